"""Reads rosbag2 and ROS 1 recordings one message at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...cloud import Cloud
from ..errors import ToolError
from ..optional import require
from .formats import MCAP_MAGIC, kind_of, reading
from .messages import CLOUD, decode
from .ros1_mcap import Ros1McapReader, mcap_profile


class Message(NamedTuple):
    connection: Any  # rosbags.interfaces.Connection
    time_ns: int  # when it was recorded
    data: bytes


class Recording:
    """A context manager. Whatever is wrong with the files becomes a `ToolError`."""

    def __init__(self, path: Path) -> None:
        self.path, self.kind = path, kind_of(path)
        with reading(path, "recording"):
            self._reader = self._choose_reader()
            self._reader.open()
        self.connections: list[Any] = list(self._reader.connections)
        self.ros1 = self.kind == ".bag" or isinstance(self._reader, Ros1McapReader)
        in_mcap = self.kind == ".mcap" or (path.is_dir() and any(path.glob("*.mcap*")))
        self.storage = "mcap" if in_mcap or self.ros1 else "sqlite3"

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def messages(self, connections: Collection[Any]) -> Iterator[Message]:
        """In the order of recording. Finish one pass before starting another."""
        count, expected = 0, sum(connection.msgcount for connection in connections)
        if connections:
            with reading(self.path, "recording"):
                for message in self._reader.messages(connections):
                    count += 1
                    yield Message(*message)
        if count < expected:
            raise ToolError(
                f"{self.path}: truncated or damaged recording: it lists {expected} messages, "
                f"but {count} could be read"
            )

    def decode(self, message: Message) -> Any:
        """Raises `CloudError` for bytes that are not a message of their type."""
        return decode(message.data, message.connection.msgtype, self.ros1)

    def cloud(self, message: Message) -> Cloud:
        return Cloud.from_msg(self.decode(message))

    def on(self, topics: Collection[str], *msgtypes: str) -> list[Any]:
        """The connections of these topics and types."""
        return [c for c in self.connections if c.topic in topics and c.msgtype in msgtypes]

    def topics(self, *msgtypes: str) -> Counter[str]:
        """The number of messages on each topic of these types."""
        counts: Counter[str] = Counter()
        for connection in self.connections:
            if connection.msgtype in msgtypes:
                counts[connection.topic] += connection.msgcount
        return counts

    def choose(self, name: str | None, msgtype: str = CLOUD, option: str = "--topic") -> str:
        """The topic called `name`, or the only one of its type."""
        counts, kind = self.topics(msgtype), msgtype.rpartition("/")[2]
        listed = ", ".join(f"{topic} ({count} messages)" for topic, count in sorted(counts.items()))
        if not counts:
            others = ", ".join(sorted({c.topic for c in self.connections})) or "no topics"
            raise ToolError(f"{self.path}: no {kind} topic; it has {others}")
        if name is None:
            used = list(+counts or counts)
            if len(used) > 1:
                raise ToolError(
                    f"{self.path} has several {kind} topics; choose one with {option}: {listed}"
                )
            return used[0]
        for topic in counts:
            if topic.lstrip("/") == name.lstrip("/"):
                return topic
        raise ToolError(f"{self.path}: no {kind} topic {name} for {option}; it has {listed}")

    def _choose_reader(self) -> Any:
        if self.kind == ".bag":
            return require("rosbags.rosbag1").Reader(self.path)
        if self.kind == ".mcap":
            _check_end(self.path)
            if mcap_profile(self.path) != "ros2":
                return Ros1McapReader(self.path)
        if self.kind == "rosbag2":
            for part in self.path.glob("*.mcap"):
                _check_end(part)
        reader = require("rosbags.rosbag2").Reader
        if self.kind == "rosbag2":
            return reader(self.path)
        return reader.STORAGE_PLUGINS[self.kind](self.path)  # by content, whatever the suffix


def _check_end(path: Path) -> None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(MCAP_MAGIC)))
        if file.read() != MCAP_MAGIC:
            raise ToolError(
                f"{path}: truncated: the MCAP file has no end; `mcap recover` saves what is there"
            )
