"""Which TF and motion topics of a recording belong to the robot that has the clouds."""

import logging
from collections.abc import Collection, Sequence
from typing import Any

from ...errors import ToolError
from ...formats.messages import CLOUD, OLD_TF, TF
from ...sync.motions import MESSAGE_TYPES
from .recording import Recording

_log = logging.getLogger("gpu_cloud_node")


class RobotTopics:
    def __init__(self, recording: Recording, node: str, cloud_topics: Sequence[str]) -> None:
        self._recording = recording
        self._cloud_topics = cloud_topics
        # Where the robot's own topics may be, the likeliest first.
        of_clouds = [_namespaces(topic) for topic in cloud_topics]
        shared = [name for name in of_clouds[0] if all(name in each for each in of_clouds)]
        self._own = [*_namespaces(node)[:-1], *shared]

    def motion(self, source: str, given: str | None) -> list[Any]:
        """The connections of a `deskew.source` that the recording has a topic for."""
        recording, msgtypes = self._recording, MESSAGE_TYPES[source]
        topic = given or self._nearest(source, +recording.topics(*msgtypes))  # as the node's
        wanted = f"/{(topic or '').lstrip('/')}"
        present = [kind for kind in msgtypes if recording.topics(kind)]
        msgtype = next((k for k in present if wanted in recording.topics(k)), present[0])
        chosen = recording.choose(topic, msgtype, "--motion-topic")
        if not topic and self._is_foreign(chosen):
            raise ToolError(
                f"{chosen} is in a namespace with other clouds, so it may be another robot's "
                f"motion; if it is this one's, name it with --motion-topic"
            )
        return recording.on([chosen], msgtype)

    def tf(self, name: str, given: str | None) -> list[Any]:
        """The connections of the robot's own topic of this name.

        Where it has none, those of every namespace that is not another robot's.
        """
        option, counts = f"--{name.replace('_', '-')}", self._recording.topics(TF, OLD_TF)
        if given:
            topics = [topic for topic in counts if topic.lstrip("/") == given.lstrip("/")]
            if not topics:
                raise ToolError(f"no TF topic {given} for {option}; there are {sorted(counts)}")
            return self._recording.on(topics, TF, OLD_TF)
        found = sorted(topic for topic in +counts if topic.rpartition("/")[2] == name)
        nearest = self._nearest(name, found)
        topics = [nearest] if nearest else [topic for topic in found if not self._is_foreign(topic)]
        if topics != found:
            used, left = ", ".join(topics) or "none", [t for t in found if t not in topics]
            _log.warning(f"using {used} and not {', '.join(left)}; {option} chooses another")
        return self._recording.on(topics, TF, OLD_TF)

    def _nearest(self, name: str, topics: Collection[str]) -> str | None:
        return next((f"{space}/{name}" for space in self._own if f"{space}/{name}" in topics), None)

    def _is_foreign(self, tf_topic: str) -> bool:
        """Whether its namespace has clouds, and none of them is one of ours."""
        space = tf_topic.rpartition("/")[0]
        clouds = [topic for topic in self._recording.topics(CLOUD) if space in _namespaces(topic)]
        return bool(clouds) and set(clouds).isdisjoint(self._cloud_topics)


def _namespaces(name: str) -> list[str]:
    """Those around a topic or a node, from the innermost to the root, which is empty."""
    parts = name.strip("/").split("/")[:-1]
    return ["".join(f"/{part}" for part in parts[:depth]) for depth in range(len(parts), -1, -1)]
