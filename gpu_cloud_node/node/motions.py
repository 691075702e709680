"""The motion that deskew needs, from `twist`, `odom`, `imu` or TF."""

import importlib
import math
from typing import Any

import numpy as np

from ..errors import SettingsError
from ..pipeline import Motion, PoseTrack
from ..pipeline.history import MotionHistory
from ..settings import Settings
from .feeds import Feeds
from .health import Health
from .messages import stamp_ns_of, xyz_of, xyzw_of
from .scans import NotYet
from .topics import Inbox, Info, best_effort
from .transforms import Transforms

_MESSAGES = {
    "twist": ("geometry_msgs", "TwistStamped"),
    "odom": ("nav_msgs", "Odometry"),
    "imu": ("sensor_msgs", "Imu"),
}
_DEPTH = 1000  # a second of the fastest IMUs
_TF_STEP_NS = 10_000_000


class Motions:
    def __init__(self, health: Health, feeds: Feeds, transforms: Transforms) -> None:
        self._inbox: Inbox | None = None
        self.frame = ""  # the body that the messages describe
        self._health, self._feeds, self._transforms = health, feeds, transforms
        self._history = MotionHistory()
        self._settings = Settings()
        self._source = "none"

    def configure(self, settings: Settings) -> None:
        self._settings, source = settings, settings["deskew.source"]
        if source == self._source:
            return
        inbox = None
        if source in _MESSAGES:
            package, name = _MESSAGES[source]
            try:
                kind = getattr(importlib.import_module(f"{package}.msg"), name)
            except ImportError:
                raise SettingsError(
                    f"deskew.source: {source} needs {package}; install it"
                ) from None
            inbox = self._feeds.open(kind, source, best_effort(_DEPTH), self._receive)
        if self._inbox:
            self._feeds.close(self._inbox)
        self._inbox, self._source, self.frame = inbox, source, ""
        self.clear()

    def clear(self) -> None:
        self._history.clear()

    def between(self, start_ns: int, end_ns: int, body: str) -> Motion:
        if self._inbox is None:
            return self._from_tf(start_ns, end_ns, body)
        motion = self._history.motion(start_ns, end_ns, self._settings["deskew.max_gap"])
        if motion is not None:
            return motion
        if not len(self._history):
            cause = f"no motion has arrived on {self._inbox.name}; remap `{self._source}`"
        elif self._history.reaches(end_ns):
            cause = f"{self._inbox.name} has a gap there; check its clock, or raise deskew.max_gap"
        else:
            cause = f"{self._inbox.name} is behind; check its clock, or raise deskew.timeout"
        raise NotYet(cause, "deskew")

    def _from_tf(self, start_ns: int, end_ns: int, body: str) -> Motion:
        steps = min(math.ceil((end_ns - start_ns) / _TF_STEP_NS), 32)
        times = [start_ns + (end_ns - start_ns) * step // steps for step in range(steps + 1)]
        world = self._settings["deskew.fixed_frame"]
        # The last is the one that is still missing, so it goes first.
        poses = [self._transforms.lookup(world, body, time) for time in reversed(times)]
        return PoseTrack(times, np.array(poses[::-1]))

    def _receive(self, msg: Any, _: Info) -> None:
        history, stamp_ns = self._history, stamp_ns_of(msg.header.stamp)
        frame = (msg.child_frame_id if self._source == "odom" else msg.header.frame_id).lstrip("/")
        if frame != self.frame and not self._settings["deskew.frame"]:
            history.clear()
        self.frame = frame
        if self._source == "twist":
            usable = history.add_twist(
                stamp_ns, xyz_of(msg.twist.linear), xyz_of(msg.twist.angular)
            )
        elif self._source == "odom":
            pose = msg.pose.pose
            usable = history.add_pose(stamp_ns, xyz_of(pose.position), xyzw_of(pose.orientation))
        else:
            measured = msg.angular_velocity_covariance[0] != -1  # the message's sign for "none"
            usable = measured and history.add_imu(stamp_ns, xyz_of(msg.angular_velocity))
        if not usable:
            self._health.counts["motion_rejected"] += 1
            advice = "its values are missing or not finite; check its publisher"
            self._health.warn("motion", f"ignored a message on `{self._source}`: {advice}")
