"""Decides which clouds of several sensors make one frame."""

from collections import deque
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from ..settings.definitions import USUAL_WINDOW
from .cadence import Cadence
from .timeline import JUMP_NS

Item = TypeVar("Item")

MAX_FRAMES = 64  # in each stage of the waiting, whatever the timeouts and the QoS are
_USUAL_PERIOD_NS = 100_000_000  # assumed until a sensor has sent two clouds
_REMEMBERED_FRAMES = 32
_SILENT_SWEEPS = 3  # a sensor that has skipped this many is no longer expected at a certain time
_FIRST_DELAY = 0.15  # seconds more in the first frames, for a sensor that is yet to be heard
_SLOWEST_PACE = 20.0  # seconds of waiting for each second of the stamps
_MAX_DELAY = 0.5  # seconds by which a sensor's usual lateness may prolong the window


class Interval(NamedTuple):
    start_ns: int  # when its first point was taken
    arrived: float  # in seconds on any one clock
    length_ns: int = 0  # 0 where it is unknown


@dataclass
class Group(Generic[Item]):
    items: list[Item | None]
    missing: set[int]  # the inputs that owed this frame a cloud


class _Sensor(Generic[Item]):
    """One input's waiting clouds, and what its past says about its next one."""

    def __init__(self) -> None:
        self.queue: deque[tuple[Interval, Item]] = deque()
        self.cadence = Cadence()
        self.arrivals = Cadence(3)  # few, to follow a change of pace soon
        self.served: deque[Interval] = deque(maxlen=2)  # two, in case one's stamp was wrong
        self.length_ns = 0

    @property
    def head(self) -> Interval:
        return self.queue[0][0]

    @property
    def period_ns(self) -> int:
        return self.cadence.period_ns or max(self.length_ns, _USUAL_PERIOD_NS)

    @property
    def pace(self) -> float | None:
        """Seconds between its arrivals for each second between its stamps, once that is known."""
        if len(self.cadence.steps) < 2 or not self.arrivals.period_ns:
            return None
        return self.arrivals.period_ns / self.period_ns

    @property
    def goes_back(self) -> bool:
        """Whether time goes back after its next cloud: a wrong stamp, or a recording that loops."""
        return len(self.queue) > 1 and self.queue[1][0].start_ns < self.head.start_ns - JUMP_NS

    def is_decided(self, first_ns: int) -> bool:
        """Whether a waiting cloud settles its part in this frame.

        One stamp far from the last may be a bad message, so wait for a second that confirms it.
        """
        if len(self.queue) != 1 or not self.served:
            return bool(self.queue)
        leap_ns = self.head.start_ns - max(first_ns, self.served[-1].start_ns)
        return leap_ns <= JUMP_NS + self.period_ns

    def next_sweep(self, first_ns: int, span_ns: int, pace: float = 1.0) -> Interval | None:
        """Its first sweep that is not too early for this frame, by its rate. None if unknown."""
        for last in reversed(self.served):
            steps = max((first_ns - span_ns - last.start_ns) // self.period_ns + 1, 1)
            if steps <= _SILENT_SWEEPS and last.start_ns < first_ns + span_ns:
                ahead_ns = steps * self.period_ns
                return Interval(last.start_ns + ahead_ns, last.arrived + ahead_ns * 1e-9 * pace)
        return None

    def owes(self, first_ns: int, span_ns: int) -> bool:
        """Whether a healthy sensor would have had a cloud in this frame."""
        if self.queue and not self.served:  # it has only just been heard
            return self.head.start_ns - first_ns >= self.period_ns
        if self.queue and 0 < self.head.start_ns - self.served[-1].start_ns < 1.5 * self.period_ns:
            return False  # it has skipped nothing
        expected = self.next_sweep(first_ns, span_ns)
        return expected is None or expected.start_ns < first_ns + span_ns


class _Closed(NamedTuple):
    first_ns: int
    last_ns: int
    missing: set[int]


class MergeWindow(Generic[Item]):
    """Groups by when the sweeps began, so the order in which they arrive does not matter.

    A frame is the earliest waiting cloud and the next cloud of each other input, if that began
    near enough. It waits for an input until `window` seconds after that input's cloud is due,
    going by the sensor's own rate and delay. For a sensor that has fallen silent, the window counts
    from the frame's first cloud. A slower sensor is neither awaited nor missed between its sweeps.
    """

    def __init__(self, inputs: int, window: float) -> None:
        self.window = window
        self._sensors: list[_Sensor[Item]] = [_Sensor() for _ in range(inputs)]
        self._closed: deque[_Closed] = deque(maxlen=_REMEMBERED_FRAMES)

    def __len__(self) -> int:
        return sum(len(sensor.queue) for sensor in self._sensors)

    @property
    def absent(self) -> list[int]:
        """The inputs that have no cloud waiting."""
        return [index for index, sensor in enumerate(self._sensors) if not sensor.queue]

    @property
    def deadline(self) -> float | None:
        """When `pop` gives a frame even if nothing more arrives."""
        if not len(self):
            return None
        if any(len(sensor.queue) > MAX_FRAMES for sensor in self._sensors):
            return float("-inf")
        first, span_ns = self._first(), self._span_ns()
        opened = min(sensor.head.arrived for sensor in self._sensors if sensor.queue)
        pace = self._pace()
        waits = (self._wait(sensor, first, span_ns, opened, pace) for sensor in self._sensors)
        return opened + max(waits) * pace

    def add(self, index: int, sweep: Interval, item: Item) -> bool:
        """False for a cloud whose frame has closed without it; that cloud is not kept."""
        sensor, span_ns = self._sensors[index], self._span_ns()
        step_ns, sensor.length_ns = sensor.cadence.add(sweep.start_ns), sweep.length_ns
        sensor.arrivals.add(round(sweep.arrived * 1e9))
        if step_ns is not None and step_ns <= 0:
            self._closed.clear()  # time has gone back, so the same stamps will come again
        for frame in self._closed:
            near = frame.last_ns - span_ns < sweep.start_ns < frame.first_ns + span_ns
            if near and index in frame.missing:
                frame.missing.remove(index)
                sensor.served.append(sweep)
                return False
        sensor.queue.append((sweep, item))
        return True

    def pop(self, now: float) -> Group[Item] | None:
        """The next closed frame, with None for each input that has no cloud in it."""
        deadline = self.deadline
        if deadline is None or now < deadline:
            return None
        first_ns, span_ns = self._first().head.start_ns, self._span_ns()
        group: Group[Item] = Group([None] * len(self._sensors), set())
        last_ns = first_ns
        for index, sensor in enumerate(self._sensors):
            if sensor.queue and abs(sensor.head.start_ns - first_ns) < span_ns:
                sweep, group.items[index] = sensor.queue.popleft()
                sensor.served.append(sweep)
                last_ns = max(last_ns, sweep.start_ns)
            elif sensor.owes(first_ns, span_ns):
                group.missing.add(index)
        self._closed.append(_Closed(first_ns, last_ns, set(group.missing)))
        return group

    def clear(self) -> None:
        """Forget everything but the sensors' rates."""
        for sensor in self._sensors:
            sensor.queue.clear()
            sensor.served.clear()
        self._closed.clear()

    def _first(self) -> _Sensor[Item]:
        """The sensor whose cloud opens the next frame."""
        waiting = (sensor for sensor in self._sensors if sensor.queue)
        return min(waiting, key=lambda sensor: (not sensor.goes_back, sensor.head.start_ns))

    def _wait(
        self, sensor: _Sensor[Item], first: _Sensor[Item], span_ns: int, opened: float, pace: float
    ) -> float:
        """How long after `opened` the frame waits for this sensor, on the stamps' clock."""
        first_ns = first.head.start_ns
        if sensor.is_decided(first_ns):
            return float("-inf")
        if not sensor.served and len(self._closed) < _SILENT_SWEEPS:
            return self.window + (0.0 if self.window < USUAL_WINDOW else _FIRST_DELAY)
        expected = sensor.next_sweep(first_ns, span_ns, pace)
        if expected is None:
            return self.window
        if expected.start_ns < first_ns + span_ns:
            return self.window + min(max(expected.arrived - opened, 0.0) / pace, _MAX_DELAY)
        slower = len(sensor.cadence.steps) > 1 and sensor.period_ns > 1.25 * first.period_ns
        # Near the limit, jitter could yet bring it into the frame.
        clear = expected.start_ns > first_ns + 1.1 * span_ns
        return float("-inf") if slower and clear else self.window

    def _pace(self) -> float:
        """Above 1 where every sensor comes slower than its stamps say, as in a slow simulation."""
        pace = min(filter(None, (sensor.pace for sensor in self._sensors)), default=1.0)
        return min(pace, _SLOWEST_PACE) if pace > 1.1 else 1.0

    def _span_ns(self) -> int:
        """The sweeps of one frame begin less than this apart.

        n free-running sensors always fit into (n - 1) / n of the shortest period, and a whole
        period apart is the next sweep. The limit is period x (n - 0.9) / n; the 0.1 is a margin
        for jitter, as sensors that are locked to even phases sit right on (n - 1) / n.
        """
        periods = [s.cadence.period_ns for s in self._sensors if s.cadence.period_ns]
        period, inputs = min(periods, default=_USUAL_PERIOD_NS), len(self._sensors)
        span_ns = period - period * 9 // (10 * inputs)
        if self.window < USUAL_WINDOW:  # whoever shortens it wants sweeps that belong together
            span_ns = min(span_ns, round(self.window * 1e9))
        return max(span_ns, 1)
