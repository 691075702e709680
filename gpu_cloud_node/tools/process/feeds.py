"""TF and motion from a recording's own topics."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import CloudError
from ...node.motions import MESSAGE_TYPES, Motions
from ...node.scans import NotYet, tf_topics
from ...node.values import stamp_ns_of, xyz_of, xyzw_of
from ...pipeline import Motion
from ...settings import Settings
from ..errors import ToolError
from ..files.messages import OLD_TF, TF
from ..files.recording import Message, Recording
from .transforms import TransformTree


class Feeds:
    """Knows what it has been fed so far, and the static transforms from the start."""

    def __init__(self, recording: Recording, settings: Settings, motion_topic: str | None) -> None:
        self._recording, self._source = recording, settings["deskew.source"]
        self._tree, self._motions = TransformTree(), Motions(self)
        motion, needed = self._motion_connections(motion_topic), tf_topics(settings)
        self._motions.configure(settings, motion[0].topic if motion else "")
        self._static = self._tf_connections("tf_static") if "/tf_static" in needed else []
        dynamic = self._tf_connections("tf") if "/tf" in needed else []
        self.connections = [*motion, *self._static, *dynamic]
        self._read_static()

    @property
    def frame(self) -> str:
        return self._motions.frame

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
        return self._motions.add(msg)

    def forget(self) -> None:
        """After time has gone back. Static transforms stay."""
        self._tree.clear_dynamic()
        self._motions.clear()

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """target_from_source"""
        if not source:
            raise CloudError(f"no transform to {target!r}: the frame_id is empty", "transform")
        try:
            return self._tree.lookup(target, source, stamp_ns)
        except CloudError as error:
            raise NotYet(str(error), "transform") from None

    def between(self, start_ns: int, end_ns: int, body: str) -> Motion:
        return self._motions.between(start_ns, end_ns, body)

    def _motion_connections(self, topic: str | None) -> list[Any]:
        msgtype = MESSAGE_TYPES.get(self._source)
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


def _transforms(msg: Any) -> Iterator[tuple[str, str, int, tuple[float, ...], tuple[float, ...]]]:
    for one in msg.transforms:
        pose = xyz_of(one.transform.translation), xyzw_of(one.transform.rotation)
        yield one.header.frame_id, one.child_frame_id, stamp_ns_of(one.header.stamp), *pose
