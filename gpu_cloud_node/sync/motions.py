"""The motion that deskew and the odometry need, from `twist`, `odom`, `imu` or TF."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..pipeline import Motion, PoseTrack
from ..settings import Settings
from .cloud_set import NotYet
from .history import MotionHistory
from .transforms import TransformTree
from .values import stamp_ns_of, xyz_of, xyzw_of

MESSAGE_TYPES = {  # the usual one first
    "twist": ("geometry_msgs/msg/TwistStamped", "geometry_msgs/msg/TwistWithCovarianceStamped"),
    "odom": ("nav_msgs/msg/Odometry",),
    "imu": ("sensor_msgs/msg/Imu",),
}
_TF_STEP_NS = 10_000_000
_MAX_TF_STEPS = 32


def motion_sources(settings: Settings) -> dict[str, str]:
    """The motion topics that are needed, each with the setting that asks for it."""
    aids = (aid for memory in settings.memories.values() for aid in memory.aids)
    sources, deskew = {aid: f"odometry.aids: {aid}" for aid in aids}, settings["deskew.source"]
    return sources | ({deskew: f"deskew.source: {deskew}"} if deskew in MESSAGE_TYPES else {})


class MotionTopic:
    """The recent samples of one of `MESSAGE_TYPES`."""

    def __init__(self, source: str) -> None:
        self.source = self.name = source  # the name is the topic's, once that is known
        self.history = MotionHistory()
        self._named_frame, self._offset_ns = "", 0  # from the settings
        self._frame = ""  # of the messages
        self._other_frame: str | None = None  # of the last message, if it named another body

    @property
    def frame(self) -> str:
        """The body that the samples describe."""
        return self._named_frame or self._frame

    def configure(self, settings: Settings) -> None:
        is_imu, deskews = self.source == "imu", self.source == settings["deskew.source"]
        self._named_frame = settings["odometry.imu_frame"] if is_imu else ""
        self._named_frame = (deskews and settings["deskew.frame"]) or self._named_frame
        offset_ns = round(settings["odometry.imu_time_offset"] * 1e9) if is_imu else 0
        if offset_ns != self._offset_ns:
            self._offset_ns = offset_ns
            self.history.clear()

    def add(self, msg: Any) -> bool:
        """False if the message is of no use."""
        source, history = self.source, self.history
        stamp_ns = stamp_ns_of(msg.header.stamp) + self._offset_ns
        frame = (msg.child_frame_id if source == "odom" else msg.header.frame_id).lstrip("/")
        if frame != self._frame and not self._named_frame:
            if len(history) > 1 and frame != self._other_frame:  # one alone may be a stray
                self._other_frame = frame
                return False
            history.clear()
        self._frame, self._other_frame = frame, None
        if source == "twist":
            twist = getattr(msg.twist, "twist", msg.twist)  # with a covariance, it lies deeper
            return history.add_twist(stamp_ns, xyz_of(twist.linear), xyz_of(twist.angular))
        if source == "odom":
            pose = msg.pose.pose
            return history.add_pose(stamp_ns, xyz_of(pose.position), xyzw_of(pose.orientation))
        if msg.angular_velocity_covariance[0] == -1:  # the message's sign for "none"
            return False
        if msg.linear_acceleration_covariance[0] == -1:
            return history.add_imu(stamp_ns, xyz_of(msg.angular_velocity))
        return history.add_imu(
            stamp_ns, xyz_of(msg.angular_velocity), xyz_of(msg.linear_acceleration)
        )

    def why_not(self, start_ns: int, end_ns: int) -> str:
        topic, sweep = self.name, f"the sweep at {start_ns * 1e-9:.3f} s"
        if not len(self.history):
            return f"no motion has arrived on {topic}; check that it is the right topic"
        if self.history.starts_after(start_ns):
            return f"{topic} starts after {sweep} began; if that goes on, check its clock"
        if self.history.reaches(end_ns):
            return f"{topic} has a gap over {sweep}; check its clock, or raise deskew.max_gap"
        return f"{topic} is behind {sweep}; check its clock, or raise deskew.timeout"


class Motions:
    def __init__(self, transforms: TransformTree) -> None:
        self.topics: dict[str, MotionTopic] = {}  # by source, of those that the settings need
        self._transforms = transforms
        self._settings = Settings()

    @property
    def frame(self) -> str:
        """The body that deskew's messages describe."""
        topic = self.topics.get(self._settings["deskew.source"])
        return topic.frame if topic else ""

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self.topics = {s: self.topics.get(s) or MotionTopic(s) for s in motion_sources(settings)}
        for topic in self.topics.values():
            topic.configure(settings)

    def clear(self) -> None:
        for topic in self.topics.values():
            topic.history.clear()

    def trim(self, needed_ns: Sequence[int]) -> None:
        for topic in self.topics.values():
            topic.history.trim(needed_ns)

    def between(self, start_ns: int, end_ns: int, body: str) -> Motion:
        """For deskew: the motion of the frame `body` over this time. Raises `NotYet`."""
        if self._settings["deskew.source"] == "tf":
            return self._from_tf(start_ns, end_ns, body)
        topic = self.topics[self._settings["deskew.source"]]
        motion = topic.history.motion(start_ns, end_ns, self._settings["deskew.max_gap"])
        if motion is None:
            raise NotYet(topic.why_not(start_ns, end_ns), "deskew")
        return motion

    def _from_tf(self, start_ns: int, end_ns: int, body: str) -> Motion:
        steps = min(math.ceil((end_ns - start_ns) / _TF_STEP_NS), _MAX_TF_STEPS)
        times = [start_ns + (end_ns - start_ns) * step // steps for step in range(steps + 1)]
        world = self._settings["deskew.fixed_frame"]
        # The last is the one that is still missing, so it goes first.
        poses = [self._transforms.lookup(world, body, time) for time in reversed(times)]
        return PoseTrack(times, np.array(poses[::-1]))
