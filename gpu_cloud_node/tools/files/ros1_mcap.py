"""MCAP files in ROS 1 encoding, which rosbags does not take, in terms of its connections."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import ToolError
from ..optional import require


def mcap_profile(path: Path) -> str:
    with path.open("rb") as file:
        return str(require("mcap.reader").make_reader(file).get_header().profile)


class Ros1McapReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.connections: list[Any] = []

    def open(self) -> None:
        with self._path.open("rb") as file:
            summary = require("mcap.reader").make_reader(file).get_summary()
        self._indexed = bool(summary and summary.chunk_indexes)
        if summary and summary.statistics and summary.channels and summary.schemas:
            counts = summary.statistics.channel_message_counts
            found = {c.id: (summary.schemas.get(c.schema_id), c) for c in summary.channels.values()}
        else:
            counts, found = {}, {}
            for schema, channel, _ in self._records(None):
                found[channel.id] = schema, channel
                counts[channel.id] = counts.get(channel.id, 0) + 1
        self.connections = [self._connection(s, c, counts.get(c.id, 0)) for s, c in found.values()]

    def close(self) -> None:
        """Each pass over the messages has the file open for itself."""

    def messages(self, connections: Collection[Any]) -> Iterator[tuple[Any, int, bytes]]:
        wanted = {connection.id: connection for connection in connections}
        for _, channel, message in self._records({c.topic for c in connections}):
            if channel.id in wanted:
                yield wanted[channel.id], message.log_time, message.data

    def _records(self, topics: set[str] | None) -> Iterator[Any]:
        with self._path.open("rb") as file:
            reader = require("mcap.reader").make_reader(file, validate_crcs=True)
            # With no index, sorting by time would hold the whole file in memory.
            yield from reader.iter_messages(topics, log_time_order=self._indexed)

    def _connection(self, schema: Any, channel: Any, count: int) -> Any:
        if channel.message_encoding != "ros1" or schema is None:
            raise ToolError(
                f"{self._path}: {channel.topic} is encoded as {channel.message_encoding!r}; an "
                f"MCAP file has to hold ROS 1 messages, or ROS 2 ones under the profile `ros2`"
            )
        types, about = require("rosbags.interfaces"), channel.metadata
        return types.Connection(
            channel.id,
            channel.topic,
            "/msg/".join(schema.name.rsplit("/", 1)),
            types.MessageDefinition(types.MessageDefinitionFormat.MSG, schema.data.decode()),
            about.get("md5sum", ""),
            count,
            types.ConnectionExtRosbag1(
                about.get("callerid"), int(about.get("latching") in ("1", "true"))
            ),
            self,
        )


class Ros1McapWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._writer = require("mcap.writer").Writer(file)
        self._writer.start(profile="ros1")

    def add(self, connection: Any) -> Any:
        name, text = connection.msgtype.replace("/msg/", "/"), connection.msgdef.data
        schema = self._writer.register_schema(name, "ros1msg", text.encode())
        about = {
            "callerid": connection.ext.callerid or "",
            "latching": str(connection.ext.latching or 0),
            "md5sum": connection.digest,
            "topic": connection.topic,
        }
        return self._writer.register_channel(connection.topic, "ros1", schema, about)

    def write(self, handle: Any, time_ns: int, data: bytes) -> None:
        self._writer.add_message(handle, time_ns, data, time_ns)

    def finish(self) -> None:
        self._writer.finish()
