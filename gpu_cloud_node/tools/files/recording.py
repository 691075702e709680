"""Reads rosbag2 and ROS 1 recordings, in one file or in parts, one message at a time."""

from collections import Counter
from collections.abc import Collection, Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import CloudError, ToolError
from ...formats.images import DEPTH_ENCODINGS, decode_image
from ...formats.kinds import ZSTD_MAGIC, reading
from ...formats.messages import CLOUD, CLOUD_TYPES, IMAGE, decode
from ...optional import require
from .parts import Listed, find_parts
from .storages import SqliteReader, make_connection, open_storage, ros2_ext


class Message(NamedTuple):
    connection: Any  # rosbags.interfaces.Connection
    time_ns: int  # when it was recorded
    data: bytes


class Recording:
    """A context manager. Whatever is wrong with the files becomes a `ToolError`.

    `connections` are the topics in ROS's encoding. `foreign` describes the others, such as JSON.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        paths, listed = find_parts(path)
        with ExitStack() as stack:
            self._parts = []
            for part in paths:
                with reading(part, "recording"):
                    self._parts.append((part, open_storage(part, stack)))
            found = _joined([c for _, part in self._parts for c in part.connections], listed)
            self._stack = stack.pop_all()
        encodings = set(map(_encoding, found))
        self.ros1 = "ros1" in encodings and "cdr" not in encodings
        encoding = "ros1" if self.ros1 else "cdr"
        self.connections: list[Any] = [c for c in found if _encoding(c) == encoding]
        self.foreign = [f"{c.topic} (in {_encoding(c)})" for c in found if _encoding(c) != encoding]
        self.storage = "sqlite3" if isinstance(self._parts[0][1], SqliteReader) else "mcap"

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def messages(self, connections: Collection[Any]) -> Generator[Message, None, None]:
        """In the order of recording. Finish one pass before starting another."""
        count, expected = 0, sum(connection.msgcount for connection in connections)
        wanted = {_identity(connection): connection for connection in connections}
        for path, part in self._parts:
            in_part = [c for c in part.connections if _identity(c) in wanted]
            joined = {c.id: wanted[_identity(c)] for c in in_part}
            with reading(path, "recording"):
                for connection, time_ns, data in part.messages(in_part) if in_part else ():
                    count += 1
                    # rosbag2 can compress each message. CDR never starts with these bytes.
                    if data[:4] == ZSTD_MAGIC and not self.ros1:
                        data = require("zstandard").ZstdDecompressor().stream_reader(data).read()
                    yield Message(joined[connection.id], time_ns, data)
        if count < expected:
            raise ToolError(
                f"{self.path}: truncated or damaged recording: it lists {expected} messages, "
                f"but {count} could be read"
            )

    def decode(self, message: Message) -> Any:
        """Raises `CloudError` for bytes that are not a message of their type."""
        return decode(message.data, message.connection.msgtype, self.ros1)

    def on(self, topics: Collection[str], *msgtypes: str) -> list[Any]:
        """The connections of these topics and types."""
        return [c for c in self.connections if c.topic in topics and _is_one_of(c, msgtypes)]

    def topics(self, *msgtypes: str) -> Counter[str]:
        """The number of messages on each topic of these types."""
        counts: Counter[str] = Counter()
        for connection in self.connections:
            if _is_one_of(connection, msgtypes):
                counts[connection.topic] += connection.msgcount
        return counts

    def choose(self, name: str | None, msgtype: str = CLOUD, option: str = "--topic") -> str:
        """The topic called `name`, or the only one of its type.

        A depth topic counts as a cloud's if it is named, or if there is no other.
        """
        counts, kind = self.topics(msgtype), msgtype.rpartition("/")[2]
        if msgtype == CLOUD and name is not None:
            for topic in (*counts, *self.topics(IMAGE)):
                if topic.lstrip("/") == name.lstrip("/"):
                    return topic
        if msgtype == CLOUD and (name is not None or not +counts):
            depths = {topic: n for topic, n in self.topics(IMAGE).items() if self._has_depth(topic)}
            counts.update(depths)
            kind += " or depth image" * bool(depths)
        listed = ", ".join(f"{topic} ({count} messages)" for topic, count in sorted(counts.items()))
        if not counts:
            names = sorted({c.topic for c in self.connections})
            others = ", ".join([*names, *self.foreign]) or "no topics"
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

    def _has_depth(self, topic: str) -> bool:
        """By its first readable image."""
        with closing(self.messages(self.on([topic], IMAGE))) as messages:
            for message in messages:
                with suppress(CloudError):
                    return decode_image(message.data, self.ros1).encoding in DEPTH_ENCODINGS
        return False


def _is_one_of(connection: Any, msgtypes: Collection[str]) -> bool:
    """Livox's own message counts as a cloud."""
    return (CLOUD if connection.msgtype in CLOUD_TYPES else connection.msgtype) in msgtypes


def _encoding(connection: Any) -> str:
    return getattr(connection.ext, "serialization_format", "ros1")


def _identity(connection: Any) -> tuple[Any, ...]:
    """The same for a topic in every part. ROS 1 keeps a topic's publishers apart."""
    c, encoding = connection, _encoding(connection)
    return c.topic, c.msgtype, encoding, *((c.digest, c.ext) if encoding == "ros1" else ())


def _joined(connections: list[Any], listed: list[Listed]) -> list[Any]:
    """One connection for each topic of the parts and of the metadata."""
    found: dict[tuple[Any, ...], Any] = {}
    for new in connections:
        old = found.setdefault(_identity(new), new._replace(msgcount=0))
        found[_identity(new)] = old._replace(msgcount=old.msgcount + new.msgcount)
    for one in listed:
        ext = ros2_ext(one.topic, one.encoding, one.qos)
        new = make_connection(0, one.topic, one.msgtype, ("", ""), one.digest, ext)
        old = found.get(_identity(new), new)
        found[_identity(new)] = old._replace(
            msgcount=max(old.msgcount, one.messages),  # so that a lost message is noticed
            digest=old.digest or new.digest,
            ext=ext if ext.offered_qos_profiles else old.ext,  # `ros2 bag play` obeys the metadata
        )
    return [c._replace(id=number) for number, c in enumerate(found.values(), 1)]
