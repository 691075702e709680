"""TF and motion from a recording's own topics."""

import argparse
from collections.abc import Sequence
from typing import Any

from ...errors import CloudError, ToolError
from ...formats.messages import OLD_TF, TF
from ...settings import Settings
from ...sync import Backlog
from ...sync.motions import MESSAGE_TYPES, MotionTopic, motion_sources
from ...sync.poses import tf_topics
from ...sync.values import links_of
from ..files.recording import Message, Recording
from ..files.robot_topics import RobotTopics


class RecordedFeeds:
    """Feeds a backlog: the static transforms from the start, and all else message by message."""

    def __init__(
        self,
        recording: Recording,
        settings: Settings,
        args: argparse.Namespace,
        cloud_topics: Sequence[str],
        backlog: Backlog,
    ) -> None:
        self._recording, self._tree, self._motions = recording, backlog.transforms, backlog.motions
        robot = RobotTopics(recording, args.node, cloud_topics)
        self._topic_of: dict[tuple[str, bool], str] = {}  # by child frame, and whether static
        self._sources: dict[int, MotionTopic] = {}  # by connection

        motion = self._motion_connections(robot, motion_sources(settings), args.motion_topic or [])
        needed = tf_topics(settings)
        self._static = robot.tf("tf_static", args.tf_static) if "/tf_static" in needed else []
        dynamic = robot.tf("tf", args.tf) if "/tf" in needed else []
        self.connections = [*motion, *self._static, *dynamic]
        self._read_static()
        # Where the robot's own links go: among its others, or beside its static ones.
        beside = [
            connection.topic.removesuffix("_static") for connection in (*dynamic, *self._static)
        ]
        self.tf_topic: str = next((t for t in beside if args.tf or t.endswith("tf")), "/tf")

    def feed(self, message: Message) -> bool:
        """False for a message that is damaged, or holds no usable numbers."""
        try:
            msg = self._recording.decode(message)
        except CloudError:
            return False
        if message.connection.msgtype not in (TF, OLD_TF):
            return self._sources[message.connection.id].add(msg)
        static = any(message.connection.id == connection.id for connection in self._static)
        added = [self._add(message, link, static) for link in links_of(msg)]
        return all(added)

    def _add(self, message: Message, link: tuple[str, str, int, Any, Any], static: bool) -> bool:
        child, topic = link[1].lstrip("/"), message.connection.topic
        other = self._topic_of.setdefault((child, static), topic)
        if other != topic:
            raise ToolError(
                f"{other} and {topic} both place the frame {child!r}; choose the robot with "
                f"--node, or the topic with {'--tf-static' if static else '--tf'}"
            )
        return self._tree.add(*link, static=static)

    def _motion_connections(
        self, robot: RobotTopics, users: dict[str, str], given: list[str]
    ) -> list[Any]:
        """`users` are as `motion_sources` gives them. A `given` topic's type shows its source."""
        if given and not users:
            raise ToolError(
                "--motion-topic needs odometry.aids, or deskew.source: twist, odom or imu"
            )
        connections, left = [], {f"/{topic.lstrip('/')}" for topic in given}
        for source, user in users.items():
            msgtypes = MESSAGE_TYPES[source]
            if not (present := self._recording.topics(*msgtypes)):
                key = user.partition(":")[0]
                nothing = "none" if key == "deskew.source" else "[]"
                raise ToolError(
                    f"{self._recording.path} has no {msgtypes[0]} topic for {user}; "
                    f"choose another source, or --set {key}={nothing}"
                )
            fitting = left.intersection(f"/{topic.lstrip('/')}" for topic in present)
            topic = min(fitting or (left if len(users) == 1 else ()), default=None)
            left.discard(topic or "")
            found = robot.motion(source, topic)
            self._motions.topics[source].name = found[0].topic
            self._sources.update((each.id, self._motions.topics[source]) for each in found)
            connections += found
        if left:
            raise ToolError(
                f"--motion-topic {min(left)} is no topic for {' or '.join(users.values())}"
            )
        return connections

    def _read_static(self) -> None:
        """They are latched, so they held before the recorder came to write them down."""
        seen = set()
        for message in self._recording.messages(self._static):
            try:
                links = list(links_of(self._recording.decode(message)))
            except CloudError:
                continue  # counted when it is fed
            for link in links:
                key = message.connection.topic, link[1]
                if key not in seen and self._add(message, link, True):
                    seen.add(key)
