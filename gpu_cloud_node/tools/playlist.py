"""What `play` publishes, on which topic, when, and under which stamp."""

import argparse
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..cloud import Cloud
from ..errors import CloudError, ToolError
from ..formats.messages import TF, typestore
from ..sync.motions import MESSAGE_TYPES
from .files.cloud_topics import CloudTopics
from .files.clouds import describe, read_clouds
from .files.recording import Message, Recording
from .files.robot_topics import RobotTopics
from .stamps import restamped, shift

_log = logging.getLogger("gpu_cloud_node")

STATIC = "/tf_static"
_LONGEST_PAUSE = 2.0  # s; a longer one in a recording is cut to this
_CATCH_UP = 0.1  # s of a recording that may come at once after a stall

Item = tuple[str, Cloud | bytes]  # a topic, and a cloud or a message in CDR


class Playlist:
    """Iterating takes as long as playing does. `others` has the type of each further topic."""

    def __init__(self, args: argparse.Namespace, recording: Recording | None) -> None:
        self._args, self._recording = args, recording
        self.topic: str = args.to or args.topic or "input"
        self.others: dict[str, str] = {}
        self._routes: dict[int, list[str]] = {}  # by connection: the topics that it goes to
        self._static: dict[str, Any] = {}  # by child frame
        self._due = 0.0
        self._last_ns = 0  # the stamp of the last cloud that was published
        if recording is not None:
            recorded = recording.choose(args.topic)
            self._recorded = recorded
            self._connections = CloudTopics(recording, [recorded]).connections
            if not args.clouds_only:
                self._add_others(recording, RobotTopics(recording, "/", [recorded]))
        self._fault = ""  # of the last cloud that was skipped
        first = next((item for item in self._read(False) if item[1] is not None), None)
        if first is None:
            raise ToolError(f"{args.file}: no readable cloud{self._fault}")
        self._first = first

    def __iter__(self) -> Iterator[Item]:
        moving = any(topic != STATIC for topic in self.others)
        self._due = time.monotonic()
        if self._static:
            yield self._static_item()
        yield from self._lap(moving)
        while self._args.loop:
            if moving and self._args.rate is None:
                self._pause(0.1)  # a recording of one moment would repeat at full speed
            yield from self._lap(moving)

    def _add_others(self, recording: Recording, robot: RobotTopics) -> None:
        """Motion goes to the node's name for it, and to the recorded one for a remapped node."""
        args = self._args
        static = robot.tf("tf_static", args.tf_static)
        self._route(robot.tf("tf", args.tf), TF, "/tf")
        self._route(static, TF, STATIC)
        given = f"/{(args.motion_topic or '').lstrip('/')}"
        for source, msgtypes in MESSAGE_TYPES.items():
            topics = recording.topics(*msgtypes)
            named = given in (f"/{topic.lstrip('/')}" for topic in topics)
            try:
                found = robot.motion(source, given if named else None) if topics else []
            except ToolError as error:
                _log.warning(f"no {source} is played: {error}")
                continue
            # A recorded command would drive a robot that is listening.
            if found and (named or "cmd" not in found[0].topic):
                recorded = f"/{found[0].topic.lstrip('/')}"
                also = [recorded] * (recorded != f"/{source}" and "cmd" not in recorded)
                self._route(found, found[0].msgtype, f"/{source}", *also)
            given = "/" if named else given
        if given != "/":
            raise ToolError(f"{recording.path}: no twist, odometry or IMU topic {given}")
        # Static transforms held before the recorder came to write them down.
        for message in recording.messages(static):
            for link in getattr(self._decoded(message), "transforms", ()):
                self._static.setdefault(link.child_frame_id, link)

    def _route(self, connections: list[Any], msgtype: str, *topics: str) -> None:
        for connection in connections:
            self._connections.append(connection)
            self._routes[connection.id] = list(topics)
            self.others.update(dict.fromkeys(topics, msgtype))

    def _lap(self, moving: bool) -> Iterator[Item]:
        """With TF or motion, one offset moves every stamp, so that they still fit each other."""
        as_recorded = moving and self._args.rate is None
        offset_ns, previous_ns, clouds = None, 0, 0
        for message, cloud in self._read(True):
            if as_recorded and message:
                pause = (message.time_ns - (previous_ns or message.time_ns)) * 1e-9
                self._pause(min(max(pause, 0), _LONGEST_PAUSE))
                previous_ns = message.time_ns
            elif cloud is not None:
                self._await_turn(1 / (self._args.rate or 10))
            if offset_ns is None:
                offset_ns = self._offset(message if as_recorded else None)
            if cloud is not None:
                cloud = replace(cloud, frame_id=self._args.frame or cloud.frame_id or "lidar")
                if not self._args.keep_stamps:
                    self._last_ns = max(cloud.stamp_ns + offset_ns, 0) if moving else time.time_ns()
                    cloud = restamped(cloud, self._last_ns)
                clouds += 1
                yield self.topic, cloud
            elif message:
                yield from self._passed_on(message, offset_ns)
        if not clouds:
            raise ToolError(f"{self._args.file}: no readable cloud")

    def _offset(self, opening: Message | None) -> int:
        """Gives the first cloud the time at which it will go out, and a later one on each lap."""
        message, cloud = self._first
        if self._args.keep_stamps or cloud is None:
            return 0
        lead_ns = message.time_ns - opening.time_ns if message and opening else 0
        due_ns = time.time_ns() + min(lead_ns, int(_LONGEST_PAUSE * 1e9))
        return max(due_ns, self._last_ns + 10**8) - cloud.stamp_ns

    def _passed_on(self, message: Message, offset_ns: int) -> Iterator[Item]:
        topics, msg = self._routes[message.connection.id], self._decoded(message)
        if msg is None:
            return
        if topics == [STATIC]:
            self._static.update((link.child_frame_id, link) for link in msg.transforms)
            yield self._static_item()
            return
        shift(msg, offset_ns)
        data = bytes(typestore(False).serialize_cdr(msg, self.others[topics[0]]))
        yield from ((topic, data) for topic in topics)

    def _static_item(self) -> Item:
        """All of them, because a late subscriber gets only the last message."""
        store = typestore(False)
        return STATIC, bytes(store.serialize_cdr(store.types[TF]([*self._static.values()]), TF))

    def _read(self, report: bool) -> Iterator[tuple[Message | None, Cloud | None]]:
        """A file's cloud, or a recording's message with its cloud if it has one."""

        def skipped(error: object) -> None:
            self._fault = f"; {error}"
            if report:
                _log.warning(f"skipped {error}")

        if self._recording is None:
            if report and not self._args.file.is_dir():
                yield self._first  # parsing a large file again could take longer than the period
            else:
                yield from ((None, cloud) for cloud in read_clouds(self._args.file, None, skipped))
            return
        clouds = CloudTopics(self._recording, [self._recorded])
        for message, cloud in clouds.read(self._recording.messages(self._connections)):
            if isinstance(cloud, CloudError):
                skipped(f"{describe(message)}: {cloud}")
            elif cloud is not None or message.connection.id in self._routes:
                yield message, cloud

    def _decoded(self, message: Message) -> Any:
        assert self._recording is not None
        try:
            return self._recording.decode(message)
        except CloudError as error:
            _log.warning(f"skipped {describe(message)}: {error}")
            return None

    def _await_turn(self, period: float) -> None:
        time.sleep(max(self._due - time.monotonic(), 0))
        self._due = max(self._due + period, time.monotonic() + period / 2)  # no burst after a stall

    def _pause(self, seconds: float) -> None:
        self._due = max(self._due + seconds, time.monotonic() - _CATCH_UP)
        time.sleep(max(self._due - time.monotonic(), 0))
