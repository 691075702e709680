"""Keeps watch on one input's sensor, and tells its silence from a paused clock or recording."""

from collections.abc import Callable
from time import monotonic
from typing import NamedTuple

from rclpy.node import Node

from ...cloud import Cloud
from ...settings import Settings
from ..log import log
from .vitals import Vitals

_DEAD = 2.5  # a silence this many times too long is an error
_START_UP = 10.0  # seconds that a driver gets to send its first cloud
_PLAYERS = ("rosbag2_player", "gpu_cloud_play")  # their nodes' names start with these


class Fault(NamedTuple):
    sentence: str
    dead: bool = False


class Watch:
    def __init__(self, node: Node, topic: str, unreadable: Callable[[], str] = str) -> None:
        """`unreadable` says why the type that is published cannot be taken, if it cannot."""
        self._node, self._topic, self._unreadable = node, topic, unreadable
        self._clock = _RunningTime(node)
        self._vitals = Vitals(Settings())
        self._heard = self._heard_lately = self._readable = False
        self._since = self._clock.read()  # of the last message, or of subscribing
        self._logged: set[str] = set()
        self._proven: set[bytes] = set()  # the GIDs of the publishers while clouds came

    def hear(self, cloud: Cloud | None) -> None:
        """`cloud` is None for a message that could not be read."""
        self._heard = self._heard_lately = True
        self._since, self._readable = self._clock.read(), cloud is not None
        if cloud is not None:
            age = (self._since.ros_ns - cloud.stamp_ns) * 1e-9
            self._vitals.add(self._since.running, cloud.stamp_ns, age, cloud)

    @property
    def quiet(self) -> bool:
        """True well before it counts as silent: a pause finds each input at another phase."""
        return self._silence() > self._vitals.patience / 2

    @property
    def explains_gaps(self) -> bool:
        """Whether `faults` last found one that leaves gaps in the stamps, or does when it ends."""
        return not self._logged.isdisjoint(("rate", "silence", "stamp"))

    def faults(self, settings: Settings, all_quiet: bool, lossy: bool, advice: str) -> list[Fault]:
        """What is wrong now. Logs each fault's start and end.

        `all_quiet` says that no input has clouds, and `lossy` that the driver is known to have
        sent more than came. `advice` is for clouds that get lost on the way.
        """
        self._vitals.settings = settings
        self._clock.check_source()
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        played = any(publisher.node_name.startswith(_PLAYERS) for publisher in publishers)
        silence, patience = self._silence(), self._vitals.patience
        gids = {bytes(publisher.endpoint_gid) for publisher in publishers}
        if self._heard_lately:
            self._proven, self._heard_lately = gids, False
        if silence <= patience or (played and all_quiet and self._heard):
            found = self._vitals.faults(by_stamps=played)
            faults = {kind: Fault(f"{self._topic} has {what}") for kind, what in found}
            if lossy:  # the node or the middleware is slow, which has its own warning
                faults.pop("rate", None)
        else:
            dead = silence > max(_DEAD * patience, 0 if self._heard else _START_UP)
            cause = self._unreadable() or self._cause_of_silence(gids, advice)
            sentence = f"no input on {self._topic} for {silence:.0f} s; {cause}"
            faults = {"silence": Fault(sentence, dead)}
        self._log(faults)
        return list(faults.values())

    def _silence(self) -> float:
        """Seconds. Simulated time may also leap or race, so the wall clock has to agree."""
        now = self._clock.read()
        return min(now.running - self._since.running, now.wall - self._since.wall)

    def _cause_of_silence(self, gids: set[bytes], advice: str) -> str:
        if gids - self._proven:
            return f"it has a publisher, so check the sensor; if it sends large clouds, {advice}"
        if gids:
            return "the sensor has gone silent: its driver runs, so check its power and cable"
        if self._heard:
            return "the sensor has gone silent: its driver has stopped"
        return "nothing publishes it, so check the driver and the topic's name"

    def _log(self, faults: dict[str, Fault]) -> None:
        if self._logged and not faults and self._readable:
            log.info(f"{self._topic} is healthy again")
        # Drivers take a while to start, which is not worth a line.
        due = {kind for kind, fault in faults.items() if self._heard or fault.dead}
        for kind in sorted(due - self._logged):
            log.warning(faults[kind].sentence)
        self._logged = due


class _Reading(NamedTuple):
    wall: float
    ros_ns: int
    running: float  # seconds since the start, without pauses


class _RunningTime:
    """Follows simulated time, but never back. Without a source of that, the wall clock."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._last = _Reading(monotonic(), 0, 0.0)
        self.check_source()

    def check_source(self) -> None:
        """A simulator that has died is no pause."""
        clock_topic = self._node.resolve_topic_name("/clock")
        simulated = bool(self._node.get_parameter("use_sim_time").value)
        self._simulated = simulated and self._node.count_publishers(clock_topic) > 0

    def read(self) -> _Reading:
        last, wall, ros_ns = self._last, monotonic(), self._node.get_clock().now().nanoseconds
        step = wall - last.wall
        if self._simulated:  # the clock reads 0 until its first message
            step = max(ros_ns - last.ros_ns, 0) * 1e-9 if last.ros_ns else 0.0
        self._last = _Reading(wall, ros_ns, last.running + step)
        return self._last
