"""Where results go: files, or topics of a recording."""

import argparse
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...cloud import Cloud
from ...errors import ToolError
from ...formats import Style, write_file
from ...formats.messages import OLD_TF, TF, encode, retyped
from ...formats.products import KINDS, Product
from ...memory.frame import Frame
from ...settings import Settings
from ..files.recording import Message, Recording
from ..files.writers import Writer
from .places import split_name
from .streams import streams_of

_log = logging.getLogger("gpu_cloud_node")

Products = Sequence[tuple[Product, Any]]


class FileDestination:
    def __init__(self, places: dict[Product, Path], encoding: str | None) -> None:
        """A place is a file, or a folder where each result has a name."""
        self._places, self._encoding = places, encoding
        self._warned: set[str] = set()

    def write(self, frame: Frame, name: str, styles: dict[str, Style]) -> None:
        """`styles` go by the output's name."""
        for product, value in frame.products:
            if product not in self._places:
                continue
            kind = KINDS[product.kind]
            file = split_name(name)[0] + kind.suffix if name and kind.suffix else name
            path = self._places[product] / file
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                raise ToolError(f"two clouds would both be written to {path.name}")
            if kind.write:
                kind.write(path, value)
            else:
                self._write_cloud(path, value, styles.get(product.owner, Style()))

    def _write_cloud(self, path: Path, cloud: Cloud, style: Style) -> None:
        style = style._replace(encoding=self._encoding or style.encoding)
        if lost := [what for what in write_file(path, cloud, style) if what not in self._warned]:
            self._warned.update(lost)
            _log.warning(f"a {path.suffix} file has no place for {', '.join(lost)}; PCD has")


class TopicPlan:
    """The output's topics. Raises `ToolError` where one would be mixed into another."""

    def __init__(
        self,
        recording: Recording,
        inputs: Sequence[Any],
        args: argparse.Namespace,
        settings: Settings,
        tf_topic: str,
    ) -> None:
        streams = streams_of(settings, bool(args.ground))
        self.inputs, self._namespace = inputs, args.output_namespace or ""
        replaced = set() if args.keep_input else {connection.id for connection in inputs}
        self.copied = [c for c in recording.connections if c.id not in replaced]
        self._taken = {connection.topic for connection in self.copied}
        single = len({connection.topic for connection in inputs}) == 1
        in_place = single and not args.keep_input and streams[0].kind == "cloud"
        output = args.output_topic and _absolute(args.output_topic)
        chosen = {
            "output": ("--output-topic", output or (inputs[0].topic if in_place else None)),
            "ground": ("--ground", args.ground and _absolute(args.ground)),
        }
        self.topics = {
            s: tf_topic if s.kind == "transform" else self._take(s.topic, *chosen.get(s.topic, ()))
            for s in streams
        }

    def connection(self, product: Product, ros1: bool) -> Any:
        """A new topic has the clouds' QoS. Links join the recording's own, or are reliable."""
        topic, msgtype = self.topics[product], KINDS[product.kind].msgtype
        if product.kind != "transform":
            return retyped(self.inputs[0], topic, msgtype, ros1)
        if known := [connection for connection in self.copied if connection.topic == topic]:
            if known[0].msgtype not in (TF, OLD_TF):
                raise ToolError(f"the topic {topic} is taken, and is no TF; name another with --tf")
            return known[0]
        new = retyped(self.inputs[0], topic, msgtype, ros1)
        default: dict[str, Any] = {"latching": None} if ros1 else {"offered_qos_profiles": []}
        return new._replace(ext=new.ext._replace(**default))

    def _take(self, name: str, option: str = "--output-namespace", given: str | None = None) -> str:
        topic = given or _absolute(f"{self._namespace.rstrip('/')}/{name}")
        if topic in self._taken:
            raise ToolError(f"the topic {topic} is taken; name another with {option}")
        self._taken.add(topic)
        return topic


class RecordingDestination:
    def __init__(self, writer: Writer, plan: TopicPlan, ros1: bool) -> None:
        self._writer, self._ros1, self._sequence, self._last_ns = writer, ros1, 0, 0
        self._copies = {connection.id: writer.add(connection) for connection in plan.copied}
        self._handles = {one: writer.add(plan.connection(one, ros1)) for one in plan.topics}

    def copy(self, message: Message) -> None:
        if message.connection.id in self._copies:
            self._writer.write(self._copies[message.connection.id], message.time_ns, message.data)

    def write_frame(self, products: Products, stamp_ns: int, time_ns: int) -> None:
        period = max(stamp_ns - self._last_ns, 0) * 1e-9 if self._sequence else 0.0
        self._last_ns = stamp_ns
        self.write(products, time_ns, period)
        self._sequence += 1

    def write(self, products: Products, time_ns: int, period: float = 0.0) -> None:
        for product, value in products:
            if product in self._handles:
                data = encode(product.kind, value, self._ros1, period, self._sequence)
                self._writer.write(self._handles[product], time_ns, data)


def _absolute(topic: str) -> str:
    topic = "/" + topic.lstrip("/")
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", topic):
        raise ToolError(f"{topic!r} is not a topic name, such as /points/filtered")
    return topic
