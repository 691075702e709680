"""Turns a recording's messages into frames. The time of recording stands for the node's clock."""

import argparse
import logging
import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ...cloud import Cloud
from ...errors import CloudError, ToolError
from ...formats.messages import CLOUD
from ...formats.products import Product
from ...settings import Settings
from ...stages.deskew.table import sweep_interval
from ...sync import Arrival, Backlog, CloudSet
from ...sync.own_links import OwnLinks
from ...sync.poses import needs_samples
from ..files.cloud_topics import CloudTopics
from ..files.clouds import describe
from ..files.recording import Message, Recording
from .feeds import RecordedFeeds
from .frame import NamedScans, Tally
from .options import warn_unused

_log = logging.getLogger("gpu_cloud_node")

_LONGEST_SWEEP_NS = 2 * 10**9


class _QueuedFrame(NamedTuple):
    """A frame's place among the messages."""

    frame: CloudSet
    time_ns: int  # at which the result is recorded


class _Ledger:
    """Names every dropped cloud, where the node's log keeps to a rate."""

    def __init__(self, tally: Tally) -> None:
        self.counts: Counter[str] = Counter()
        self._tally = tally
        self._warned: set[str] = set()

    def drop(self, reason: str, cause: str, clouds: int = 1) -> None:
        if clouds:
            self._tally.drop(CloudError(cause, reason), clouds)

    def drop_for(self, error: Exception, clouds: int = 1, where: str = "") -> None:
        self.drop(getattr(error, "reason", "error"), f"{where}{error}", clouds)

    def warn(self, kind: str, sentence: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            _log.warning(sentence)


class Replay:
    """Holds only the messages that were recorded while the oldest frame waits."""

    def __init__(
        self, recording: Recording, settings: Settings, args: argparse.Namespace, tally: Tally
    ) -> None:
        self._settings, self._tally = settings, tally
        warn_unused(args, "a recording names its own frames", "frame_id")
        self._topics = _input_topics(recording, settings, args)
        self._clouds = CloudTopics(recording, self._topics, settings["depth.color_topics"])
        self.inputs = self._clouds.inputs
        self._ledger = _Ledger(tally)
        self._backlog = Backlog(self._ledger, live=False)
        self._backlog.configure(settings, self._topics)
        self._feeds = RecordedFeeds(recording, settings, args, self._topics, self._backlog)
        self._links, self.tf_topic = OwnLinks(self._ledger.warn), self._feeds.tf_topic
        self._queue: deque[Message | _QueuedFrame] = deque()
        self._start_ns = self._last_ns = 0

    def connections(self, others: Iterable[Any] = ()) -> list[Any]:
        """What `run` has to be given: clouds, TF and motion, and any others to pass through."""
        every = (*self._clouds.connections, *self._feeds.connections, *others)
        return list({c.id: c for c in every}.values())

    def run(self, messages: Iterable[Message]) -> Iterator[Message | NamedScans]:
        """Every message, and among them each frame, in order of time."""
        fed = {c.id for c in self._feeds.connections}
        for message, cloud in self._clouds.read(messages):
            self._start_ns = self._start_ns or message.time_ns
            yield from self._release(message.time_ns)  # what timed out does not see this message
            self._last_ns = message.time_ns
            self._queue.append(message)
            if cloud is not None:
                self._accept(message, cloud)
            elif message.connection.id in fed and not self._feeds.feed(message):
                self._tally.notes[f"unusable messages on {message.connection.topic}"] += 1
            yield from self._release(message.time_ns)
            self._backlog.trim(self._seconds(message.time_ns))
        yield from self._release(math.inf)

    def to_send(self, products: Iterable[tuple[Product, Any]]) -> list[tuple[Product, Any]]:
        """Without the transforms that the node would keep off /tf."""
        tree, may_send = self._backlog.transforms, self._links.may_send
        return [(p, v) for p, v in products if p.kind != "transform" or may_send(v, p.owner, tree)]

    def _accept(self, message: Message, cloud: Cloud | CloudError) -> None:
        name, index = describe(message), self._topics.index(message.connection.topic)
        if isinstance(cloud, CloudError):
            self._ledger.drop_for(cloud, where=f"{name}: ")
            return
        # The microsecond lets in a message that is recorded exactly at a timeout.
        arrived = self._seconds(self._earliest_arrival(cloud, message.time_ns)) + 1e-6
        self._backlog.add(index, Arrival(cloud, arrived, name))

    def _earliest_arrival(self, cloud: Cloud, time_ns: int) -> int:
        """Converted data sets record a cloud at its stamp, before a driver could have sent it."""
        if needs_samples(self._settings):
            with suppress(CloudError):
                end_ns = sweep_interval(cloud, self._settings, cloud.stamp_ns)[1]
                if 0 < end_ns - time_ns < _LONGEST_SWEEP_NS:
                    return end_ns
        return time_ns

    def _release(self, now_ns: float) -> Iterator[Message | NamedScans]:
        """The messages and frames that no waiting frame stands before."""
        now = self._seconds(now_ns)
        while (frame := self._backlog.group(now)) is not None:
            self._queue.append(_QueuedFrame(frame, self._last_ns))
        self._backlog.resolve(now)
        while self._queue:
            head = self._queue[0]
            if isinstance(head, Message):
                yield head
            elif len(head.frame):  # or it has been dropped
                if self._backlog.pop() is None:
                    return
                self._tally.notes["frames merged without every input"] += not head.frame.whole
                yield NamedScans(head.frame.name, head.frame.scans, head.time_ns, head.frame.errors)
            self._queue.popleft()

    def _seconds(self, time_ns: float) -> float:
        return (time_ns - self._start_ns) * 1e-9


def _input_topics(recording: Recording, settings: Settings, args: argparse.Namespace) -> list[str]:
    if not settings["merge.inputs"]:
        return [recording.choose(args.topic)]
    if args.topic:
        raise ToolError("merge.inputs names the topics, so --topic cannot")
    namespace = args.node.rpartition("/")[0]
    names = [n if n.startswith("/") else f"{namespace}/{n}" for n in settings["merge.inputs"]]
    topics = [recording.choose(name, CLOUD, "merge.inputs") for name in names]
    if len(set(topics)) < len(topics):
        raise ToolError(f"merge.inputs names a topic twice: {', '.join(topics)}")
    return topics
