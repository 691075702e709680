"""The motion that deskew needs, from `twist`, `odom`, `imu` or TF. Needs no ROS."""

import math
from typing import Any

import numpy as np

from ..pipeline import Motion, PoseTrack
from ..pipeline.history import MotionHistory
from ..settings import Settings
from .scans import NotYet, TransformSource
from .values import stamp_ns_of, xyz_of, xyzw_of

MESSAGE_TYPES = {
    "twist": "geometry_msgs/msg/TwistStamped",
    "odom": "nav_msgs/msg/Odometry",
    "imu": "sensor_msgs/msg/Imu",
}
_TF_STEP_NS = 10_000_000
_MAX_TF_STEPS = 32


class Motions:
    def __init__(self, transforms: TransformSource) -> None:
        self.frame = ""  # the body that the messages describe
        self._transforms = transforms
        self._history = MotionHistory()
        self._settings, self._topic = Settings(), ""

    def configure(self, settings: Settings, topic: str) -> None:
        """`topic` is where the messages come from, if `deskew.source` has any."""
        if settings["deskew.source"] != self._settings["deskew.source"]:
            self.frame = ""
            self.clear()
        self._settings, self._topic = settings, topic

    def clear(self) -> None:
        self._history.clear()

    def add(self, msg: Any) -> bool:
        """Take a message of the source's type. False if its values are missing or not finite."""
        source, history = self._settings["deskew.source"], self._history
        stamp_ns = stamp_ns_of(msg.header.stamp)
        frame = (msg.child_frame_id if source == "odom" else msg.header.frame_id).lstrip("/")
        if frame != self.frame and not self._settings["deskew.frame"]:
            history.clear()
        self.frame = frame
        if source == "twist":
            return history.add_twist(stamp_ns, xyz_of(msg.twist.linear), xyz_of(msg.twist.angular))
        if source == "odom":
            pose = msg.pose.pose
            return history.add_pose(stamp_ns, xyz_of(pose.position), xyzw_of(pose.orientation))
        measured = msg.angular_velocity_covariance[0] != -1  # the message's sign for "none"
        return bool(measured) and history.add_imu(stamp_ns, xyz_of(msg.angular_velocity))

    def between(self, start_ns: int, end_ns: int, body: str) -> Motion:
        if self._settings["deskew.source"] == "tf":
            return self._from_tf(start_ns, end_ns, body)
        motion = self._history.motion(start_ns, end_ns, self._settings["deskew.max_gap"])
        if motion is not None:
            return motion
        topic, sweep = self._topic, f"the sweep at {start_ns * 1e-9:.3f} s"
        if not len(self._history):
            cause = f"no motion has arrived on {topic}; check that it is the right topic"
        elif self._history.reaches(end_ns):
            cause = f"{topic} has a gap over {sweep}; check its clock, or raise deskew.max_gap"
        else:
            cause = f"{topic} is behind {sweep}; check its clock, or raise deskew.timeout"
        raise NotYet(cause, "deskew")

    def _from_tf(self, start_ns: int, end_ns: int, body: str) -> Motion:
        steps = min(math.ceil((end_ns - start_ns) / _TF_STEP_NS), _MAX_TF_STEPS)
        times = [start_ns + (end_ns - start_ns) * step // steps for step in range(steps + 1)]
        world = self._settings["deskew.fixed_frame"]
        # The last is the one that is still missing, so it goes first.
        poses = [self._transforms.lookup(world, body, time) for time in reversed(times)]
        return PoseTrack(times, np.array(poses[::-1]))
