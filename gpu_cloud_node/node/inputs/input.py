"""One input topic: its messages as clouds, whatever their type."""

from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

from rclpy.node import Node

from ...cloud import Cloud
from ...errors import CloudError
from ...formats.messages import IMAGE, INPUT_TYPES
from ...sync import Arrival
from ...sync.cadence import Cadence
from ..supervision.health import Health
from ..transport.subscription import Follower
from ..transport.wire import Wire
from .camera_topics import CameraTopics
from .watch import Watch

_GAP = 1.75  # periods; one missing cloud makes 2


class Input:
    """`then` runs when clouds have come, and should `take` them."""

    def __init__(
        self, node: Node, health: Health, wire: Wire, topic: str, then: Callable[[], None]
    ) -> None:
        self._node, self._health, self.wire, self._then = node, health, wire, then
        self._camera: CameraTopics | None = None  # while the topic has images
        self._color_topic = ""
        self._arrivals: list[Arrival] = []
        self._unreviewed: deque[Cloud | None] = deque()  # None for an unreadable message
        self._after_unreadable = False
        self._cadence = Cadence()
        self._subscription = Follower(
            node, health, wire, topic, INPUT_TYPES, self._receive, then, self._on_type
        )
        self.name, self.keeps_all = self._subscription.name, self._subscription.keeps_all
        self.watch = Watch(node, self.name, lambda: self._subscription.unreadable)

    @property
    def advice(self) -> str:
        """The command to run if large clouds go missing."""
        return self._subscription.advice

    def set_color_topic(self, topic: str) -> None:
        changed, self._color_topic = topic != self._color_topic, topic
        if changed and self._camera:
            self._on_type(IMAGE)

    def take(self) -> list[Arrival]:
        """The clouds that have been read since the last call."""
        if self._camera:
            for cloud, arrived in self._camera.take(monotonic()):
                self._accept(cloud, arrived)
        arrivals, self._arrivals = self._arrivals, []
        return arrivals

    def close(self) -> None:
        self._subscription.close()
        self._close_camera()

    def fetch(self) -> None:
        """Read ahead of the executor."""
        self._subscription.poll()

    def review(self) -> None:
        """Judge the sensor by the clouds since the last call. No cloud needs to wait for this."""
        while self._unreviewed:
            cloud = self._unreviewed.popleft()
            if cloud is not None:
                self._check_stamp(cloud.stamp_ns)
            self._after_unreadable = cloud is None  # which explains a gap in the stamps
            self.watch.hear(cloud)
        self.wire.prepare()

    def _on_type(self, msgtype: str) -> None:
        self._close_camera()
        if msgtype == IMAGE:
            topics = self.name, self._color_topic
            self._camera = CameraTopics(self._node, self._health, self.wire, *topics, self._then)

    def _close_camera(self) -> None:
        camera, self._camera = self._camera, None
        if camera and (images := camera.close()):
            self._health.counts["received"] += images
            cause = f"{self.name} was closed while an image waited for its CameraInfo or colours"
            self._health.drop("camera_info", cause, images)

    def _receive(self, message: Any) -> None:
        if self._camera:
            self._camera.add(message)
        else:
            self._accept(message, monotonic())

    def _accept(self, cloud: Cloud | CloudError, arrived: float) -> None:
        self._health.counts["received"] += 1
        if isinstance(cloud, CloudError):
            self._health.drop_for(cloud, where=f"on {self.name}, ")
            self._unreviewed.append(None)
        else:
            self._arrivals.append(Arrival(cloud, arrived))
            self._unreviewed.append(cloud)

    def _check_stamp(self, stamp_ns: int) -> None:
        period_ns, settled = self._cadence.period_ns, len(self._cadence.steps) >= 3
        settled &= not self._after_unreadable
        step_ns = self._cadence.add(stamp_ns)
        if settled and period_ns and step_ns and step_ns > _GAP * period_ns:
            self._health.counts["stamp_gaps"] += 1
            if self.watch.explains_gaps:
                return
            if self._subscription.counts_losses:  # a loss has its own warning
                cause = "unless clouds are reported lost, the driver has skipped a sweep"
            else:
                cause = f"if the driver sent more, {self.advice}"
            self._health.warn(
                f"gap {self.name}",
                f"the stamps on {self.name} have a gap of {step_ns * 1e-9:.3g} s, where "
                f"{period_ns * 1e-9:.3g} s is usual; {cause}",
            )
