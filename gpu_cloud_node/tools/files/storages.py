"""Readers for one file of a recording. Each has rosbags' `connections` and `messages`.

rosbags' own readers of rosbag2 refuse sound files: MCAP with no message index or with foreign
channels, and sqlite3 under a path with `#`.
"""

import logging
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ...errors import ToolError
from ...formats.kinds import MCAP_MAGIC, RECORDING_SUFFIXES, ZSTD_MAGIC, first_bytes, kind_of
from ...optional import require

_log = logging.getLogger("gpu_cloud_node")


def open_storage(path: Path, stack: ExitStack) -> Any:
    """The reader for what the file holds, whatever its name. `stack` closes it."""
    kind, place = kind_of(path), path
    if kind not in RECORDING_SUFFIXES:
        raise ToolError(f"{path} is not a recording")
    if first_bytes(path, 4) == ZSTD_MAGIC:
        place = _scratch(stack)
        with path.open("rb") as packed, place.open("wb") as plain:
            require("zstandard").ZstdDecompressor().copy_stream(packed, plain)
    if kind == ".bag":
        return stack.enter_context(require("rosbags.rosbag1").Reader(place))
    if kind == ".db3":
        return SqliteReader(place, stack)
    with place.open("rb") as file:
        file.seek(-len(MCAP_MAGIC), 2)
        if file.read() != MCAP_MAGIC:
            raise ToolError(
                f"{path}: truncated: the MCAP file has no end; `mcap recover` saves what is there"
            )
    return McapReader(place)


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpu_cloud."))) / "part"


def make_connection(
    number: int, topic: str, msgtype: str, definition: tuple[str, str], digest: str, ext: Any
) -> Any:
    """`definition` is its language (`ros2msg` and so on) and its text."""
    types, (language, text) = require("rosbags.interfaces"), definition
    form = "IDL" if language.endswith("idl") else "MSG" if language.endswith("msg") else "NONE"
    msgdef = types.MessageDefinition(types.MessageDefinitionFormat[form], text * (form != "NONE"))
    msgtype = msgtype.replace("/", "/msg/") if msgtype.count("/") == 1 else msgtype
    return types.Connection(number, topic, msgtype, msgdef, digest, 0, ext, None)


def ros2_ext(topic: str, encoding: str, qos: Any) -> Any:
    """What rosbags keeps of a ROS 2 topic besides its type."""
    parse = require("rosbags.rosbag2.metadata").parse_qos
    try:
        profiles = parse(qos)
    except Exception:  # edited by hand, so it may be wrong in any way
        _log.warning(f"the recorded QoS of {topic} is unreadable, and is left out")
        profiles = []
    return require("rosbags.interfaces").ConnectionExtRosbag2(encoding, profiles)


class McapReader:
    """Any profile and encoding, with or without a summary and indexes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            summary = require("mcap.reader").make_reader(file).get_summary()
        counts = summary and summary.statistics and summary.statistics.channel_message_counts
        channels, schemas = (summary.channels, summary.schemas) if summary else ({}, {})
        described = channels and all(c.schema_id in (0, *schemas) for c in channels.values())
        self._indexed = bool(described and summary.chunk_indexes)
        found = {c.id: (schemas.get(c.schema_id), c) for c in channels.values() if described}
        if not (described and counts):
            counts = Counter()
            for schema, channel, _ in self._records(None):
                found[channel.id] = schema, channel
                counts[channel.id] += 1
        self.connections = [
            self._connection(schema, channel)._replace(msgcount=counts.get(channel.id, 0))
            for schema, channel in found.values()
        ]

    def messages(self, connections: Collection[Any]) -> Iterator[tuple[Any, int, bytes]]:
        wanted = {connection.id: connection for connection in connections}
        for _, channel, message in self._records({c.topic for c in connections}):
            if channel.id in wanted:
                yield wanted[channel.id], message.log_time, message.data

    def _records(self, topics: set[str] | None) -> Iterator[Any]:
        mcap = require("mcap.reader")
        with self._path.open("rb") as file:
            reader = mcap.SeekingReader if self._indexed else mcap.NonSeekingReader
            # With no index, sorting by time would hold the whole file in memory.
            yield from reader(file, True).iter_messages(topics, log_time_order=self._indexed)

    @staticmethod
    def _connection(schema: Any, channel: Any) -> Any:
        about, encoding = channel.metadata, channel.message_encoding
        if encoding == "ros1" and schema:
            latching = int(about.get("latching") in ("1", "true"))
            ext = require("rosbags.interfaces").ConnectionExtRosbag1(
                about.get("callerid"), latching
            )
        else:
            ext = ros2_ext(channel.topic, encoding, about.get("offered_qos_profiles"))
        name = schema.name if schema else "__schemaless__"
        definition = (schema.encoding, schema.data.decode(errors="replace")) if schema else ("", "")
        digest = about.get("md5sum", "")
        return make_connection(channel.id, channel.topic, name, definition, digest, ext)


class SqliteReader:
    """Every version of rosbag2's schema. Later ones only added columns and tables."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        journal = path.with_name(f"{path.name}-wal")
        uri = f"{path.resolve().as_uri()}?immutable=1"  # so that nothing is written beside it
        if journal.is_file() and journal.stat().st_size:
            # A killed recorder left its last messages there, and reading those needs to write.
            copy = shutil.copyfile(path, _scratch(stack))
            shutil.copyfile(journal, f"{copy}-wal")
            uri = copy.as_uri()
        self._database = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
        run = self._database.execute
        counts = dict(run("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        definitions = {
            row["topic_type"]: (row["encoding"], row["encoded_message_definition"])
            for row in self._rows("message_definitions")
        }
        self.connections = [
            make_connection(
                row["id"],
                row["name"],
                row["type"],
                definitions.get(row["type"], ("", "")),
                row.get("type_description_hash") or "",
                ros2_ext(row["name"], row["serialization_format"], row.get("offered_qos_profiles")),
            )._replace(msgcount=counts.get(row["id"], 0))
            for row in self._rows("topics")
        ]

    def messages(self, connections: Collection[Any]) -> Iterator[tuple[Any, int, bytes]]:
        wanted = {int(connection.id): connection for connection in connections}
        query = (
            f"SELECT topic_id, timestamp, data FROM messages "
            f"WHERE topic_id IN ({','.join(map(str, wanted))}) ORDER BY timestamp"
        )
        for number, time_ns, data in self._database.execute(query):
            yield wanted[number], time_ns, data

    def _rows(self, table: str) -> list[dict[str, Any]]:
        """No rows where this version has no such table."""
        names = [row[1] for row in self._database.execute(f"PRAGMA table_info({table})")]
        rows = self._database.execute(f"SELECT * FROM {table} ORDER BY id") if names else ()
        return [dict(zip(names, row)) for row in rows]
