"""Writes MCAP files in ROS 1 encoding, which rosbags does not, from its connections."""

from typing import Any, BinaryIO

from ...optional import require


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
