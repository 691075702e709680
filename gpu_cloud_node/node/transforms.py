"""Looks transforms up in tf2 without ever waiting. Works without tf2_ros until one is needed."""

from functools import partial
from time import monotonic
from typing import Any

import numpy as np
from rclpy.clock import Clock
from rclpy.qos import QoSProfile
from rclpy.time import Time

from ..errors import CloudError
from ..settings import Settings
from .feeds import Feeds
from .messages import matrix_of, stamp_ns_of
from .scans import NotYet, tf_topics
from .topics import Inbox, Info, latched

_DEPTH = 100
_STRAGGLERS = 1.0  # seconds after a jump in which transforms from before it may still arrive


class Transforms:
    def __init__(self, clock: Clock, feeds: Feeds) -> None:
        self._clock, self._feeds = clock, feeds
        self._inboxes: dict[str, Inbox] = {}
        self._buffer: Any = None
        self._tf2: Any = None
        self._jumped = -_STRAGGLERS

    def configure(self, settings: Settings) -> None:
        """/tf is busy on most robots, so the node listens only where its settings can need it."""
        topics = tf_topics(settings)
        for topic in self._inboxes.keys() - topics:
            self._feeds.close(self._inboxes.pop(topic))
            self.clear()
        if not topics:
            return
        try:
            import tf2_ros
            from tf2_msgs.msg import TFMessage
        except ImportError:
            return  # `lookup` says so, if it comes to one
        if self._buffer is None:
            self._tf2, self._buffer = tf2_ros, tf2_ros.Buffer()
        for topic in sorted(topics - self._inboxes.keys()):
            static = topic == "/tf_static"
            qos = latched(_DEPTH) if static else QoSProfile(depth=_DEPTH)
            receive = partial(self._receive, static)
            self._inboxes[topic] = self._feeds.open(TFMessage, topic, qos, receive)

    def clear(self) -> None:
        """Forget the dynamic transforms. tf2 keeps the static ones."""
        if self._buffer is not None:
            self._buffer.clear()

    def time_jumped(self) -> None:
        self._jumped = monotonic()
        self.clear()

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        failure = f"no transform from {source!r} to {target!r}"
        if not source:
            raise CloudError(f"{failure}: the frame_id is empty; set it in the driver", "transform")
        if self._buffer is None:
            advice = "install it, or use transform.source: fixed"
            raise CloudError(f"{failure}: tf2_ros is not installed; {advice}", "transform")
        try:
            time = Time(nanoseconds=max(stamp_ns, 1))  # to tf2, time 0 means the latest
            return matrix_of(self._buffer.lookup_transform_core(target, source, time).transform)
        except self._tf2.TransformException as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise NotYet(f"{failure} at {stamp_ns * 1e-9:.3f} s ({cause})", "transform") from None

    def _receive(self, static: bool, msg: Any, _: Info) -> None:
        transforms = msg.transforms
        if not static and monotonic() - self._jumped < _STRAGGLERS:
            # One from the bag's end would make tf2 refuse the whole next lap as too old.
            horizon_ns = self._clock.now().nanoseconds + 10**9
            transforms = [t for t in transforms if stamp_ns_of(t.header.stamp) <= horizon_ns]
        store = self._buffer.set_transform_static if static else self._buffer.set_transform
        for transform in transforms:
            store(transform, "unknown")
