"""The subscriptions beside a depth topic: its CameraInfo, and its colour image if it has one."""

from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any

from rclpy.node import Node

from ...cloud import Cloud
from ...errors import CloudError
from ...formats.messages import CAMERA_INFO, IMAGE
from ...sync.camera import Camera, camera_info_topic
from ..supervision.health import Health
from ..topics import steady_timer
from ..transport.subscription import Follower
from ..transport.wire import Wire

_LOOK_SECONDS = 0.02  # between looks at an image that waits


class CameraTopics:
    """`then` runs when a waiting image may be ready, and should `take` it."""

    def __init__(
        self,
        node: Node,
        health: Health,
        wire: Wire,
        topic: str,
        color_topic: str,
        then: Callable[[], None],
    ) -> None:
        self._node, self._then = node, then
        info_topic = camera_info_topic(topic)
        names = (name and node.resolve_topic_name(name) for name in (info_topic, color_topic))
        self._camera: Camera[float] = Camera(*names)

        def follow(topic: str, msgtype: str, receive: Callable[[Any], None]) -> Follower:
            return Follower(node, health, wire, topic, (msgtype,), receive, self._wake)

        self._followers = [follow(info_topic, CAMERA_INFO, self._camera.add_info)]
        if color_topic:
            self._followers.append(follow(color_topic, IMAGE, self._add_color))
        self._timer = steady_timer(node, _LOOK_SECONDS, self._wake)

    def add(self, image: Any) -> None:
        now = monotonic()
        self._camera.add(image, now, now)

    def take(self, now: float) -> list[tuple[Cloud | CloudError, float]]:
        """The images that are ready, each with the time at which it came."""
        if not self._camera:
            return []
        for follower in self._followers:
            follower.poll()
        ready = list(self._camera.pop(now))
        if self._camera:
            self._timer.reset()
        return ready

    def close(self) -> int:
        """Returns how many images still waited."""
        for follower in self._followers:
            follower.close()
        self._node.destroy_timer(self._timer)
        return len(list(self._camera.pop(inf)))

    def _add_color(self, image: Any) -> None:
        self._camera.add_color(image, monotonic())

    def _wake(self) -> None:
        if self._camera:
            self._then()
        else:
            self._timer.cancel()
