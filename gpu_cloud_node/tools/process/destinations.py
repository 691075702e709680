"""Where results go: files, or topics of a recording."""

import argparse
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import LaserScan
from ...cloud import Cloud
from ...formats import write_file
from ...formats.messages import (
    CLOUD,
    ODOMETRY,
    SCAN,
    encode_cloud,
    encode_odometry,
    encode_scan,
    retyped,
)
from ...formats.points import Style
from ...pipeline import Result
from ...registration import Odometry
from ...settings import Settings
from ...sync.poses import runs_odometry
from ..errors import ToolError
from ..files.recording import Message, Recording
from ..files.replacing import SCAN_HEADER
from ..files.writers import Writer
from .places import SCAN_SUFFIX, split_name
from .streams import Stream, streams_of

_log = logging.getLogger("gpu_cloud_node")


class FileDestination:
    def __init__(self, places: dict[Stream, Path], encoding: str | None) -> None:
        """A place is a file, or a folder where each result has a name."""
        self._places, self._encoding = places, encoding
        self._warned: set[str] = set()

    def write(self, result: Result, name: str, styles: dict[str, Style]) -> None:
        """`styles` go by the output's name."""
        for stream, place in self._places.items():
            if (content := stream.of(result)) is None:
                continue
            path = place / (split_name(name)[0] + SCAN_SUFFIX if name and stream.is_scan else name)
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                raise ToolError(f"two clouds would both be written to {path.name}")
            if stream.is_scan:
                _write_scan(path, content)
            else:
                self._write_cloud(path, content, styles.get(stream.output, Style()))

    def _write_cloud(self, path: Path, cloud: Cloud, style: Style) -> None:
        style = style._replace(encoding=self._encoding or style.encoding)
        if lost := [what for what in write_file(path, cloud, style) if what not in self._warned]:
            self._warned.update(lost)
            _log.warning(f"a {path.suffix} file has no place for {', '.join(lost)}; PCD has")


def _write_scan(path: Path, scan: LaserScan) -> None:
    angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    table = np.column_stack([angles, scan.ranges])
    np.savetxt(path, table, "%.9g", ",", header=SCAN_HEADER, comments="")


class TopicPlan:
    """The output's topics. Raises `ToolError` where one would be mixed into another."""

    def __init__(
        self,
        recording: Recording,
        inputs: Sequence[Any],
        args: argparse.Namespace,
        settings: Settings,
    ) -> None:
        streams = list(streams_of(settings, bool(args.ground)))
        self.inputs, self._namespace = inputs, args.output_namespace or ""
        replaced = set() if args.keep_input else {connection.id for connection in inputs}
        self.copied = [c for c in recording.connections if c.id not in replaced]
        self._taken = {connection.topic for connection in self.copied}
        single = len({connection.topic for connection in inputs}) == 1
        in_place = single and not args.keep_input and not streams[0].is_scan
        output = args.output_topic and _absolute(args.output_topic)
        chosen = {
            "output": ("--output-topic", output or (inputs[0].topic if in_place else None)),
            "ground": ("--ground", args.ground and _absolute(args.ground)),
        }
        self.topics = {s: self._take(s.topic, *chosen.get(s.topic, ())) for s in streams}
        self.odometry = self._take("lidar_odom") if runs_odometry(settings) else None

    def _take(self, name: str, option: str = "--output-namespace", given: str | None = None) -> str:
        topic = given or _absolute(f"{self._namespace.rstrip('/')}/{name}")
        if topic in self._taken:
            raise ToolError(f"the topic {topic} is taken; name another with {option}")
        self._taken.add(topic)
        return topic


class RecordingDestination:
    def __init__(self, writer: Writer, plan: TopicPlan, ros1: bool, odom_frame: str) -> None:
        self._writer, self._ros1, self._odom_frame, self._sequence = writer, ros1, odom_frame, 0
        self._last_ns = 0
        self._copies = {connection.id: writer.add(connection) for connection in plan.copied}

        def add(topic: str, msgtype: str) -> Any:
            return writer.add(retyped(plan.inputs[0], topic, msgtype, ros1))

        self._handles = {s: add(t, SCAN if s.is_scan else CLOUD) for s, t in plan.topics.items()}
        self._odometry = plan.odometry and add(plan.odometry, ODOMETRY)

    def copy(self, message: Message) -> None:
        if message.connection.id in self._copies:
            self._writer.write(self._copies[message.connection.id], message.time_ns, message.data)

    def write(self, result: Result, odometry: Odometry | None, time_ns: int) -> None:
        stamp_ns = result.cloud.stamp_ns
        period = max(stamp_ns - self._last_ns, 0) * 1e-9 if self._sequence else 0.0
        self._last_ns = stamp_ns
        for stream, handle in self._handles.items():
            if (content := stream.of(result)) is None:
                continue
            if stream.is_scan:
                data = encode_scan(content, period, self._ros1, self._sequence)
            else:
                data = encode_cloud(content, self._ros1, self._sequence)
            self._writer.write(handle, time_ns, data)
        if odometry is not None:
            data = encode_odometry(odometry, self._odom_frame, self._ros1, self._sequence)
            self._writer.write(self._odometry, time_ns, data)
        self._sequence += 1


def _absolute(topic: str) -> str:
    topic = "/" + topic.lstrip("/")
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", topic):
        raise ToolError(f"{topic!r} is not a topic name, such as /points/filtered")
    return topic
