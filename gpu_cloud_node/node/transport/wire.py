"""Takes messages and publishes clouds: as serialized bytes where that works, else through rclpy."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2

from ...cloud import MAX_BYTES, Cloud, with_margins
from ...cloud.message import to_msg
from ...errors import BackendError, CloudError, SettingsError
from ...formats import cdr
from ...formats.images import image_of
from ...formats.messages import CAMERA_INFO, CLOUD, DECODERS, IMAGE
from ...pipeline import Pipeline
from ...settings import Settings
from ..log import log
from .buffers import Buffers
from .libraries import Unavailable
from .rcl import NO_BYTES, Rcl, Receipt

_MAX_MESSAGE = MAX_BYTES + (1 << 20)  # the data, and what goes before it
_CHECK_SECONDS = 3.0  # for the trial message, which normally comes at once

Taken = tuple[Any, Receipt]  # what `DECODERS` give, or a `CloudError`


class TopicDecoder:
    """Decodes one topic's messages."""

    def __init__(self, msgtype: str) -> None:
        self.msgtype = msgtype
        self.clouds = cdr.Reader()  # for PointCloud2; it remembers the driver's layout

    def read(self, serialized: np.ndarray) -> Any:
        if self.msgtype != CLOUD:
            return DECODERS[self.msgtype](serialized, False)
        try:
            return self.clouds.read(serialized)
        except CloudError:
            if not cdr.has_other_encoding(serialized):
                raise
        return Cloud.from_msg(deserialize_message(serialized.tobytes(), PointCloud2))


class Wire:
    """`mode` is "serialized" or "rclpy". `reason` says why."""

    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self.mode, self.reason, self.udp_detour = "rclpy", "", False
        self._node, self._pipeline = node, pipeline
        self._buffers = Buffers(self._allocate)
        self._rcl: Rcl | None = None
        self._last_size = self._data_offset = 0
        self._asked, self._backend = "", pipeline.backend

    def configure(self, settings: Settings) -> None:
        """Raises `SettingsError` if the settings insist on a path that does not work here."""
        if (asked := settings["transport.mode"]) != self._asked:
            self._choose(asked)
            self._asked = asked
        self.udp_detour = settings["transport.udp_detour"]

    def close(self) -> None:
        self._use(None, "closed")

    def take(self, subscription: Any, reader: TopicDecoder) -> Taken | None:
        """The next message. One that cannot be read comes as its error, so that it is counted."""
        try:
            # A CameraInfo is small, and would use up the memory that `prepare` has set aside.
            if self._rcl is None or reader.msgtype == CAMERA_INFO:
                return _take_plain(subscription, reader)
            return self._take_serialized(self._rcl, subscription, reader)
        except Exception as error:  # rclpy has many types for bytes that it cannot convert
            return _unreadable(error), Receipt(0)

    def prepare(self) -> None:
        """Set memory aside for the next cloud. Finding it while the cloud waits takes longer."""
        if self._rcl is not None and self._last_size and not len(self._rcl.offered):
            with suppress(MemoryError):  # the take will count it
                self._rcl.offer(self._lend(self._last_size))

    def publish(self, publisher: Any, cloud: Cloud) -> None:
        if self._rcl is None:
            publisher.publish(to_msg(cloud))
        else:
            self._rcl.publish(publisher, _serialized(cloud))

    def _take_serialized(self, rcl: Rcl, subscription: Any, reader: TopicDecoder) -> Taken | None:
        taken = rcl.take(subscription)
        if taken is None:
            return None
        serialized, receipt = taken
        try:
            cloud = reader.read(serialized)
        except Exception as error:
            return _unreadable(error), receipt
        self._last_size, self._data_offset = len(serialized), reader.clouds.data_offset
        return cloud, receipt

    def _lend(self, size: int) -> np.ndarray:
        if size > _MAX_MESSAGE:
            raise CloudError(f"{size} bytes exceed the limit of {MAX_BYTES}", "too_large")
        if self._backend != self._pipeline.backend:  # it may want another kind of memory
            self._backend = self._pipeline.backend
            self._buffers.clear()
        return self._buffers.lend(size, self._data_offset)

    def _allocate(self, size: int) -> np.ndarray:
        try:
            return self._pipeline.empty(size, np.uint8)
        except (BackendError, MemoryError):  # a GPU's failure is raised again by the cloud
            return np.empty(size, np.uint8)

    def _choose(self, asked: str) -> None:
        rcl, reason = None, "transport.mode is set to rclpy"
        if asked != "rclpy":
            try:
                rcl, reason = self._checked_rcl(), "a trial cloud came through"
            except Exception as error:  # of any kind, on a distribution that we have not seen
                reason = f"serialized messages do not work here: {str(error) or repr(error)}"
                if asked == "serialized":
                    raise SettingsError(f"transport.mode is serialized, but {reason}") from None
                log.warning(f"{reason}; clouds go through rclpy, which takes longer")
        self._use(rcl, reason)

    def _use(self, rcl: Rcl | None, reason: str) -> None:
        if self._rcl is not None:
            self._rcl.offer(NO_BYTES)
        self._buffers.clear()
        self._rcl, self.reason, self.mode = rcl, reason, "serialized" if rcl else "rclpy"

    def _checked_rcl(self) -> Rcl:
        """Sends a cloud to this node itself, from rclpy to our code and from our code to rclpy."""
        rcl, node, reader = Rcl(self._lend), self._node, TopicDecoder(CLOUD)
        dtype = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("ring", "u1")])
        points = np.arange(6 * dtype.itemsize, dtype=np.uint8).view(dtype).reshape(2, 3)
        cloud = Cloud.from_numpy(points, 1_234_567_890_123, "check")
        with _trial_topic(node) as (publisher, subscription):
            _expect(
                cloud,
                "taken",
                lambda: publisher.publish(to_msg(cloud)),
                lambda: self._take_serialized(rcl, subscription, reader),
            )
        with _trial_topic(node) as (publisher, subscription):
            _expect(
                cloud,
                "published",
                lambda: rcl.publish(publisher, _serialized(cloud)),
                lambda: _take_plain(subscription, reader),
            )
        return rcl


@contextmanager
def _trial_topic(node: Node) -> Iterator[tuple[Any, Any]]:
    """Volatile, as a driver's topic is. On Lyrical a latched one takes another route."""
    topic = f"~/_check_{os.urandom(4).hex()}"  # hidden, and no other node's
    with ExitStack() as stack:
        try:
            publisher = node.create_publisher(PointCloud2, topic, 1)
            stack.callback(node.destroy_publisher, publisher)
            subscription = node.create_subscription(PointCloud2, topic, lambda _: None, 1)
            stack.callback(node.destroy_subscription, subscription)
        except RuntimeError as error:
            advice = "an SROS2 policy has to allow ~/_check_*"
            raise Unavailable(f"the trial's topic was refused; {advice}: {error}") from None
        yield publisher, subscription


def _expect(
    cloud: Cloud, how: str, send: Callable[[], None], take: Callable[[], Taken | None]
) -> None:
    """Sends again and again, since a message is lost until the two ends have found each other."""
    deadline = time.monotonic() + _CHECK_SECONDS
    send()
    while (taken := take()) is None:
        if time.monotonic() > deadline:
            raise Unavailable(f"a trial cloud {how} as bytes did not arrive")
        time.sleep(0.01)
        send()
    if isinstance(taken[0], CloudError):
        raise Unavailable(f"a trial cloud {how} as bytes is unreadable ({taken[0]})")
    if to_msg(taken[0]) != to_msg(cloud):
        raise Unavailable(f"a trial cloud {how} as bytes differs from rclpy's")


def _take_plain(subscription: Any, reader: TopicDecoder) -> Taken | None:
    """rclpy would make an object of each of Livox's points, so that message always comes raw."""
    is_raw = reader.msgtype not in (CLOUD, IMAGE)
    with subscription.handle:
        taken = subscription.handle.take_message(subscription.msg_type, is_raw)
    if taken is None:
        return None
    msg, info = taken
    gid = info.get("publisher_gid")  # from Kilted on
    number = info.get("publication_sequence_number")  # from Iron on
    receipt = Receipt(info["source_timestamp"], number, gid and bytes(gid["data"]))
    try:
        if is_raw:
            return reader.read(np.frombuffer(msg, np.uint8)), receipt
        return (Cloud.from_msg(msg) if reader.msgtype == CLOUD else image_of(msg)), receipt
    except CloudError as error:
        return _unreadable(error), receipt


def _unreadable(error: Exception) -> CloudError:
    """A new error, since the traceback of the one that was raised holds the message's buffer."""
    if isinstance(error, CloudError):
        return CloudError(str(error), error.reason)
    if isinstance(error, MemoryError):
        return CloudError("there is no memory for the message", "too_large")
    return CloudError(f"the message cannot be taken: {error!r}")


def _serialized(cloud: Cloud) -> np.ndarray:
    head = cdr.head_of(cloud)
    serialized = with_margins(cloud.data, len(head), 1)  # the pipeline leaves room around a result
    if serialized is None:
        serialized = np.empty(len(head) + len(cloud.data) + 1, np.uint8)
        serialized[len(head) : -1] = cloud.data
    view = serialized.data
    view[: len(head)], view[-1] = head, bool(cloud.is_dense)
    return serialized
