"""Writes a recording with the topics of another, and their types and QoS as they were."""

import errno
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PosixPath
from typing import Any, Protocol
from urllib.parse import quote

from ...errors import ToolError
from ...formats.kinds import one_line
from ...formats.messages import typestore
from ...optional import require
from .recording import Recording
from .ros1_mcap import Ros1McapWriter

_log = logging.getLogger("gpu_cloud_node")

_HEADER = "std_msgs/msg/Header"


class Writer(Protocol):
    def add(self, connection: Any) -> Any:
        """Declare a topic as the input has it. The result is for `write`."""

    def write(self, handle: Any, time_ns: int, data: bytes) -> None:
        """`data` is in the input's encoding."""


@contextmanager
def open_writer(path: Path, source: Recording, storage: str | None = None) -> Iterator[Writer]:
    """A .bag, .mcap or .db3 file by the suffix, and otherwise a rosbag2 folder."""
    if source.foreign:
        _log.warning(f"not in ROS's encoding, so left out: {', '.join(source.foreign)}")
    suffix = path.suffix.lower()
    if suffix == ".bag":
        if not source.ros1:
            raise ToolError(f"{source.path} is a ROS 2 recording, which a .bag file cannot hold")
        with require("rosbags.rosbag1").Writer(path) as writer:
            yield _Ros1Writer(writer)
    elif suffix == ".mcap" and source.ros1:
        with path.open("xb") as file:
            mcap = Ros1McapWriter(file)
            yield mcap
            mcap.finish()
    else:
        bare = {".mcap": "mcap", ".db3": "sqlite3"}.get(suffix)
        folder = path.with_name("recording") if bare else path
        with rosbag2_writer(folder, bare or storage or source.storage) as writer:
            yield _Ros1To2Writer(writer) if source.ros1 else _Ros2Writer(writer)
        if bare:
            next(folder.glob(f"*{suffix}")).rename(path)
            shutil.rmtree(folder)


@contextmanager
def rosbag2_writer(folder: Path, storage: str) -> Iterator[Any]:
    """rosbags' own writer, open. `storage` is `sqlite3` or `mcap`."""
    rosbag2 = require("rosbags.rosbag2")
    # Version 9 spells QoS in a way that Humble does not read.
    writer = rosbag2.Writer(
        folder, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()]
    )
    writer.path = _UriPath(folder)
    try:
        with writer:
            yield writer
    except sqlite3.Error as error:
        raise OSError(errno.EIO, f"{error}; is the disk full?") from error


class _UriPath(PosixPath):
    """rosbags formats a path into a URI for SQLite, where a bare #, ? or % is syntax."""

    def __format__(self, spec: str) -> str:
        return quote(os.fsencode(self))


class _Ros1Writer:
    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._handles: dict[tuple[Any, ...], Any] = {}

    def add(self, connection: Any) -> Any:
        c = connection
        key = c.topic, c.msgtype, c.msgdef, c.digest, c.ext
        if key not in self._handles:
            digest = c.digest or _types_of(c).generate_msgdef(c.msgtype)[1]
            self._handles[key] = self._writer.add_connection(
                c.topic, c.msgtype, msgdef=c.msgdef.data, md5sum=digest, **c.ext._asdict()
            )
        return self._handles[key]

    def write(self, handle: Any, time_ns: int, data: bytes) -> None:
        self._writer.write(handle, time_ns, data)


class _Ros2Writer:
    def __init__(self, writer: Any) -> None:
        self._writer = writer

    def add(self, connection: Any) -> Any:
        writer, c = self._writer, connection
        for known in writer.connections:
            if (known.topic, known.msgtype, known.ext) == (c.topic, c.msgtype, c.ext):
                return known
        if not c.msgdef.data:
            types, text = require("rosbags.interfaces"), ""
            if c.msgtype in typestore(False).fielddefs:
                text = typestore(False).generate_msgdef(c.msgtype, ros_version=2)[0]
            c = c._replace(msgdef=types.MessageDefinition(types.MessageDefinitionFormat.MSG, text))
        # `add_connection` insists on a type hash, which Humble's and bare MCAP files do not have.
        c = c._replace(id=len(writer.connections) + 1, msgcount=0, owner=writer)
        if all(known.msgtype != c.msgtype for known in writer.connections):
            writer.storage.add_msgtype(c)
        qos = require("rosbags.rosbag2.metadata").dump_qos_v8(c.ext.offered_qos_profiles)
        writer.storage.add_connection(c, qos)
        writer.connections.append(c)
        writer.counts[c.id] = 0
        return c

    def write(self, handle: Any, time_ns: int, data: bytes) -> None:
        self._writer.write(handle, time_ns, data)


class _Ros1To2Writer:
    """Each type keeps its ROS 1 definition, apart from the header's sequence number."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer
        self._handles: dict[tuple[str, str], tuple[Any, Any]] = {}

    def add(self, connection: Any) -> Any:
        key = connection.topic, connection.msgtype
        if key not in self._handles:
            store = _types_of(connection, {_HEADER: typestore(False).fielddefs[_HEADER]})
            latched = connection.ext.latching or connection.topic == "/tf_static"
            qos = require("rosbags.convert.converter").LATCH if latched else ()
            added = self._writer.add_connection(*key, typestore=store, offered_qos_profiles=qos)
            self._handles[key] = added, store
        return self._handles[key]

    def write(self, handle: Any, time_ns: int, data: bytes) -> None:
        connection, store = handle
        try:
            converted = store.ros1_to_cdr(data, connection.msgtype)
        except Exception as error:  # generated code, which fails on damaged bytes in many ways
            raise ToolError(
                f"a message on {connection.topic} cannot be converted to ROS 2 "
                f"({one_line(error)}); write a .bag or .mcap file, which copies it as it is"
            ) from error
        self._writer.write(connection, time_ns, converted)


def _types_of(connection: Any, replaced: dict[str, Any] | None = None) -> Any:
    typesys = require("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.EMPTY)
    try:
        types = typesys.get_types_from_msg(connection.msgdef.data, connection.msgtype)
        store.register({**types, **(replaced or {})})
    except typesys.TypesysError as error:
        raise ToolError(
            f"the type of {connection.topic} is unreadable: {one_line(error)}"
        ) from None
    return store
