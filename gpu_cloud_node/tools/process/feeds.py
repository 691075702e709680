"""TF and motion from a recording's own topics."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import CloudError
from ...node.scans import NotYet
from ...pipeline import Motion, PoseTrack
from ...pipeline.history import MotionHistory
from ...settings import Settings
from ..errors import ToolError
from ..files.messages import OLD_TF, TF
from ..files.recording import Message, Recording
from .transforms import TransformTree

_MOTION_TYPES = {
    "twist": "geometry_msgs/msg/TwistStamped",
    "odom": "nav_msgs/msg/Odometry",
    "imu": "sensor_msgs/msg/Imu",
}
_TF_STEP_NS = 10_000_000


class Feeds:
    """Knows what it has been fed so far, and the static transforms from the start."""

    def __init__(self, recording: Recording, settings: Settings, motion_topic: str | None) -> None:
        self.frame = ""  # the body that the motion's messages describe
        self._recording, self._settings = recording, settings
        self._source = settings["deskew.source"]
        self._tree, self._history = TransformTree(), MotionHistory()
        self._motion = self._motion_connections(motion_topic)
        self._static, dynamic = [], []
        if _needs_tf(settings):
            self._static = self._tf_connections("tf_static")
            dynamic = (
                [] if settings["transform.source"] == "tf_static" else self._tf_connections("tf")
            )
        self.connections = [*self._motion, *self._static, *dynamic]
        self._read_static()

    def feed(self, message: Message) -> bool:
        """False for a message that is damaged, or holds no usable numbers."""
        try:
            msg = self._recording.decode(message)
        except CloudError:
            return False
        if message.connection.msgtype in (TF, OLD_TF):
            static = message.connection.topic.endswith("tf_static")
            added = [self._tree.add(*transform, static) for transform in _transforms(msg)]
            return all(added)
        return self._add_motion(msg)

    def forget(self) -> None:
        """After time has gone back. Static transforms stay."""
        self._tree.clear_dynamic()
        self._history.clear()

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """target_from_source"""
        if not source:
            raise CloudError(f"no transform to {target!r}: the frame_id is empty", "transform")
        try:
            return self._tree.lookup(target, source, stamp_ns)
        except CloudError as error:
            raise NotYet(str(error), "transform") from None

    def between(self, start_ns: int, end_ns: int, body: str) -> Motion:
        if self._source == "tf":
            steps = min(math.ceil((end_ns - start_ns) / _TF_STEP_NS), 32)
            times = [start_ns + (end_ns - start_ns) * step // steps for step in range(steps + 1)]
            world = self._settings["deskew.fixed_frame"]
            poses = [self.lookup(world, body, time) for time in reversed(times)]
            return PoseTrack(times, np.array(poses[::-1]))
        motion = self._history.motion(start_ns, end_ns, self._settings["deskew.max_gap"])
        if motion is None:
            raise NotYet(
                f"{self._motion[0].topic} does not cover the sweep at {start_ns * 1e-9:.3f} s; "
                f"check that it is on the cloud's clock, or raise deskew.timeout or .max_gap",
                "deskew",
            )
        return motion

    def _motion_connections(self, topic: str | None) -> list[Any]:
        msgtype = _MOTION_TYPES.get(self._source)
        if msgtype is None:
            if topic:
                raise ToolError("--motion-topic needs deskew.source: twist, odom or imu")
            return []
        topics = self._recording.topics(msgtype)
        if not topics:
            raise ToolError(
                f"{self._recording.path} has no {msgtype} topic for deskew.source: {self._source}; "
                f"choose another source, or --set deskew.source=none"
            )
        if topic is None and topics[f"/{self._source}"]:
            topic = self._source  # the one that the node would take
        chosen = self._recording.choose(topic, msgtype, "--motion-topic")
        return self._recording.on([chosen], msgtype)

    def _tf_connections(self, name: str) -> list[Any]:
        """Those of /NAME, or where it is missing, of NAME in any namespace."""
        topics = [t for t in self._recording.topics(TF, OLD_TF) if t.rpartition("/")[2] == name]
        return self._recording.on([f"/{name}"] if f"/{name}" in topics else topics, TF, OLD_TF)

    def _read_static(self) -> None:
        """They are latched, so they held before the recorder came to write them down."""
        seen = set()
        for message in self._recording.messages(self._static):
            try:
                transforms = list(_transforms(self._recording.decode(message)))
            except CloudError:
                continue  # counted when it is fed
            for transform in transforms:
                if transform[1] not in seen and self._tree.add(*transform, True):
                    seen.add(transform[1])

    def _add_motion(self, msg: Any) -> bool:
        history, stamp_ns = self._history, _stamp_ns(msg)
        frame = (msg.child_frame_id if self._source == "odom" else msg.header.frame_id).lstrip("/")
        if frame != self.frame and not self._settings["deskew.frame"]:
            history.clear()
        self.frame = frame
        if self._source == "twist":
            return history.add_twist(stamp_ns, _xyz(msg.twist.linear), _xyz(msg.twist.angular))
        if self._source == "odom":
            pose = msg.pose.pose
            return history.add_pose(stamp_ns, _xyz(pose.position), _xyzw(pose.orientation))
        measured = msg.angular_velocity_covariance[0] != -1  # the message's sign for "none"
        return bool(measured) and history.add_imu(stamp_ns, _xyz(msg.angular_velocity))


def _needs_tf(settings: Settings) -> bool:
    boxes = any(settings[f"crop.{name}.frame"] for name in settings["crop.boxes"])
    moves = settings["transform.target_frame"] or settings["merge.inputs"]
    return bool(boxes or moves or settings["deskew.source"] != "none")


def _transforms(msg: Any) -> Iterator[tuple[str, str, int, tuple[float, ...], tuple[float, ...]]]:
    for one in msg.transforms:
        pose = _xyz(one.transform.translation), _xyzw(one.transform.rotation)
        yield one.header.frame_id, one.child_frame_id, _stamp_ns(one), *pose


def _stamp_ns(msg: Any) -> int:
    return int(msg.header.stamp.sec * 10**9 + msg.header.stamp.nanosec)


def _xyz(vector: Any) -> tuple[float, ...]:
    return vector.x, vector.y, vector.z


def _xyzw(quaternion: Any) -> tuple[float, ...]:
    return *_xyz(quaternion), quaternion.w
