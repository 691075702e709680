"""Decides which clouds of several sensors make one frame."""

from collections import deque
from statistics import median_low
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")

_USUAL_PERIOD_NS = 100_000_000  # assumed until a sensor has sent two clouds
_REMEMBERED_FRAMES = 32


class Cadence:
    """The usual time between one sensor's stamps."""

    def __init__(self) -> None:
        self.period_ns: int | None = None
        self.steps: deque[int] = deque(maxlen=15)
        self._last_ns: int | None = None

    def add(self, stamp_ns: int) -> int | None:
        """The time since the stamp before, if there was one."""
        last_ns, self._last_ns = self._last_ns, stamp_ns
        if last_ns is None:
            return None
        if stamp_ns > last_ns:
            self.steps.append(stamp_ns - last_ns)
            self.period_ns = median_low(self.steps)
        return stamp_ns - last_ns


class _Entry(NamedTuple):
    stamp_ns: int
    arrived: float


class _Closed(NamedTuple):
    first_ns: int
    last_ns: int
    missing: set[int]


class MergeWindow(Generic[Item]):
    """Groups by stamp, so the order in which the sensors arrive does not matter.

    A frame is the earliest waiting cloud and the next cloud of each other input, if its stamp is
    near enough. It closes when every input has a cloud waiting, or `window` seconds after the
    first arrival. `now` is in seconds on any one clock.
    """

    def __init__(self, inputs: int, window: float) -> None:
        self.window = window
        self._queues: list[deque[tuple[_Entry, Item]]] = [deque() for _ in range(inputs)]
        self._cadences = [Cadence() for _ in range(inputs)]
        self._closed: deque[_Closed] = deque(maxlen=_REMEMBERED_FRAMES)

    def __len__(self) -> int:
        return sum(map(len, self._queues))

    @property
    def deadline(self) -> float | None:
        """When `pop` gives a frame even if nothing more arrives."""
        arrivals = [queue[0][0].arrived for queue in self._queues if queue]
        return min(arrivals) + self.window if arrivals else None

    @property
    def absent(self) -> list[int]:
        """The inputs that have no cloud waiting."""
        return [index for index, queue in enumerate(self._queues) if not queue]

    def add(self, index: int, stamp_ns: int, item: Item, now: float) -> bool:
        """False for a cloud whose frame has closed without it; that cloud is not kept."""
        step = self._cadences[index].add(stamp_ns)
        if step is not None and step <= 0:
            self._closed.clear()  # time has gone back, so the same stamps will come again
        span = self._span_ns()
        for frame in self._closed:
            if index in frame.missing and frame.last_ns - span < stamp_ns < frame.first_ns + span:
                frame.missing.remove(index)
                return False
        self._queues[index].append((_Entry(stamp_ns, now), item))
        return True

    def pop(self, now: float) -> list[Item | None] | None:
        """The next closed frame, with None for each input that is missing from it."""
        deadline = self.deadline
        if deadline is None or not (all(self._queues) or now >= deadline):
            return None
        heads = {i: queue[0][0].stamp_ns for i, queue in enumerate(self._queues) if queue}
        first_ns, span = min(heads.values()), self._span_ns()
        members = {i: stamp_ns for i, stamp_ns in heads.items() if stamp_ns < first_ns + span}
        missing = set(range(len(self._queues))) - members.keys()
        self._closed.append(_Closed(first_ns, max(members.values()), missing))
        return [q.popleft()[1] if i in members else None for i, q in enumerate(self._queues)]

    def clear(self) -> list[Item]:
        """Forget everything but the sensors' rates, and give back what was waiting."""
        items = [item for queue in self._queues for _, item in queue]
        for queue in self._queues:
            queue.clear()
        self._closed.clear()
        return items

    def _span_ns(self) -> int:
        """Stamps in one frame differ by less than this.

        n free-running sensors always fit into (n - 1) / n of a period, and a whole period apart
        is the next sweep, however long the window is. A tenth of the rest allows for jitter:
        sensors that are locked to even phases, against crosstalk, sit right on that limit.
        """
        periods = [cadence.period_ns for cadence in self._cadences if cadence.period_ns]
        period, inputs = min(periods, default=_USUAL_PERIOD_NS), len(self._queues)
        return max(1, min(round(self.window * 1e9), period - period * 9 // (10 * inputs)))
