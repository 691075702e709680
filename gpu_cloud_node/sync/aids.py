"""The odometry's aids for one cloud: each topic's samples, and the sensor's mount."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import CloudError
from ..pipeline import Motion
from .cloud_set import NotYet
from .motions import MotionTopic

MountOf = Callable[[str, int], "np.ndarray | None"]  # a frame and a stamp give frame_from_sensor


class TopicFeed(NamedTuple):
    """A `Feed`. It reads the topic when it is asked, as only the odometry knows how far back."""

    topic: MotionTopic
    body_from_sensor: np.ndarray | None
    fault: str = ""  # why the mount is not known

    @property
    def name(self) -> str:
        return self.topic.name

    @property
    def latest_ns(self) -> int | None:
        return None if self.fault else self.topic.history.latest_ns

    def during(self, start_ns: int, end_ns: int) -> Motion | None:
        return None if self.fault else self.topic.history.within(start_ns, end_ns)

    def why_not(self, start_ns: int, end_ns: int) -> str:
        return self.fault or self.topic.why_not(start_ns, end_ns)


class Aids:
    """If it is `live`, an aid that has fallen silent holds up one cloud, and no more."""

    def __init__(self, live: bool) -> None:
        self._live = live
        self._missed: dict[str, tuple[int, int]] = {}  # by source: the last cloud that it failed

    def feed(
        self, topic: MotionTopic, stamp_ns: int, end_ns: int, mount_of: MountOf, may_wait: bool
    ) -> TopicFeed:
        """For a cloud whose sweep ends at `end_ns`. Raises `NotYet` where it should wait."""
        feed = self._feed(topic, stamp_ns, mount_of)
        if self._serves(feed, end_ns):
            self._missed.pop(topic.source, None)
            return feed
        missed = self._missed.get(topic.source) if self._live else None
        if may_wait and (
            missed is None or self._serves(self._feed(topic, missed[0], mount_of), missed[1])
        ):
            raise NotYet(feed.why_not(stamp_ns, end_ns), "deskew")
        self._missed[topic.source] = stamp_ns, end_ns
        return feed

    def _feed(self, topic: MotionTopic, stamp_ns: int, mount_of: MountOf) -> TopicFeed:
        try:
            return TopicFeed(topic, mount_of(topic.frame, stamp_ns))
        except CloudError as error:
            return TopicFeed(topic, None, f"{error}; publish its mount on /tf_static")

    def _serves(self, feed: TopicFeed, end_ns: int) -> bool:
        return not feed.fault and feed.topic.history.reaches(end_ns)
