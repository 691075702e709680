"""The transforms that one output needs for a cloud."""

import numpy as np

from ..cloud import Cloud
from ..settings import Settings
from ..stages.transform import fixed_transform
from .transforms import TransformTree

Frames = dict[str, np.ndarray]  # frame_from_sensor, by the frame's name


class OutputPoses:
    def __init__(self, name: str, shared: Settings, transforms: TransformTree) -> None:
        settings, memories = shared.every_output[name], shared.memories.values()
        self.target: str = settings["transform.target_frame"]
        self.memory_frames = {
            frame: moves for m in memories if m.output == name for frame, moves in m.frames.items()
        }
        # The memory that gives the output's frame, if one does.
        self._giver = next(
            (m for m in memories if m.gives == self.target and m.output != name), None
        )
        self.timeout: float = settings["transform.timeout"]
        self.deskews = needs_motion(settings)
        self._settings, self._transforms = settings, transforms
        self._fixed = settings["transform.source"] == "fixed"
        self._box_frames = _box_frames(settings)

    @property
    def fixed_target(self) -> str:
        return self.target if self._fixed else ""

    def frames(self, index: int, cloud: Cloud, stamp_ns: int, first_frame: str) -> Frames:
        """For the output's frame, by default `first_frame`, and each crop shape's.

        Raises `NotYet`, or `CloudError` where waiting is no use.
        """
        target, found = self.target or first_frame, {}
        if not self._fixed and target != cloud.frame_id and not self._is_given():
            found[target] = self._transforms.lookup(target, cloud.frame_id, stamp_ns)
        for name in self._box_frames:
            if name not in (target, cloud.frame_id):
                found[name] = self.from_sensor(name, index, cloud, stamp_ns)
        return found

    def from_sensor(self, name: str, index: int, cloud: Cloud, stamp_ns: int) -> np.ndarray:
        """name_from_sensor. A fixed transform stands for the sensor's link in the TF tree."""
        if not self.fixed_target:
            return self._transforms.lookup(name, cloud.frame_id, stamp_ns)
        target_from_sensor = fixed_transform(self._settings, index)
        if name == self.target:
            return target_from_sensor
        return self._transforms.lookup(name, self.target, stamp_ns) @ target_from_sensor

    def _is_given(self) -> bool:
        """Whether the pipeline has the pose. A frame that another node sends is that node's."""
        if self._giver is None or not self.target:
            return False
        return self._giver.sends_tf or not self._transforms.is_parent(self.target)


def needs_motion(settings: Settings) -> bool:
    """Under `deskew.source: lidar`, the pipeline finds the motion itself."""
    return settings["deskew.source"] not in ("none", "lidar")


def needs_samples(settings: Settings) -> bool:
    """Whether clouds wait for motion, be it for deskew or for the odometry."""
    return needs_motion(settings) or any(memory.aids for memory in settings.memories.values())


def tf_topics(settings: Settings) -> set[str]:
    """The topics that a lookup can need under these settings, for any output."""
    source, target = settings["transform.source"], settings["transform.target_frame"]
    moves = source != "fixed" and (target or settings["merge.inputs"])
    memories = settings.memories.values()
    topics = {"/tf_static"} if any(m.frames for m in memories) else set()
    # A link that is sent is also listened for, as another node may send it too.
    moves = moves or any(any(m.frames.values()) or m.sends_tf for m in memories)
    if moves or _box_frames(settings) - {target} or needs_samples(settings):
        topics = {"/tf_static"} if source == "tf_static" else {"/tf_static", "/tf"}
    return topics.union(*map(tf_topics, settings.outputs.values()))


def _box_frames(settings: Settings) -> set[str]:
    return {settings[f"crop.{name}.frame"] for name in settings["crop.boxes"]} - {""}
