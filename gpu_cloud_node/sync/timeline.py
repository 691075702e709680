"""Samples in order of time, kept so that one with a wrong stamp spoils no other."""

from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict
from collections.abc import Sequence
from itertools import islice
from typing import Generic, TypeVar

Value = TypeVar("Value")

KEPT_NS = 10 * 10**9  # as tf2 keeps by default
JUMP_NS = 10**9  # a stamp this far before the one that came before it means another clock
MOST_SAMPLES = 1 << 17  # 20 minutes at 100 Hz
_IN_A_ROW = 4  # arrivals in order that show a sample ahead of them to have a wrong stamp


class Timeline(Generic[Value]):
    """Samples may come in any order, and are forgotten in the order in which they came.

    A sample that came before the four that precede it in time has a wrong stamp, and is discarded.
    When the samples and the clouds both go back by more than `JUMP_NS`, the later samples are
    forgotten, so a looping bag needs no /clock.

    `trim` leaves at least `least` of them, and there are never more than `most`.
    """

    def __init__(self, least: int, most: int = MOST_SAMPLES) -> None:
        self.times: list[int] = []
        self._least, self._most = least, most
        self._samples: OrderedDict[int, tuple[int, Value]] = OrderedDict()  # with a serial number
        self._serial = self._latest_ns = 0  # of the sample that came last
        self._jump: tuple[int, int] | None = None  # the serial and stamp at which time went back
        self._left_ns = 0  # the stamp from which it went back

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, stamp_ns: int) -> Value:
        return self._samples[stamp_ns][1]

    @property
    def latest_ns(self) -> int | None:
        """The stamp of the sample that came last."""
        return self._latest_ns if self.times else None

    def latest(self, count: int) -> list[tuple[int, Value]]:
        """The stamps and the samples that came last."""
        return [(time, self[time]) for time in islice(reversed(self._samples), count)]

    def get(self, stamp_ns: int) -> Value | None:
        """The sample with this stamp, unless time has gone back since it came."""
        found = self._samples.get(stamp_ns)
        if found is None or stamp_ns < self._latest_ns - JUMP_NS:
            return None
        return None if self._jump and found[0] < self._jump[0] else found[1]

    def add(self, stamp_ns: int, value: Value) -> None:
        """Replaces a sample with the same stamp."""
        if self.times and self.times[-1] > self._latest_ns:
            passed = bisect_left(self.times, stamp_ns) - 1
            if self._came_early(passed):
                self._remove(self.times[passed])
        self._serial += 1
        if stamp_ns < self._latest_ns - JUMP_NS:
            self._jump, self._left_ns = (self._serial, stamp_ns), self._latest_ns
        elif stamp_ns > self._latest_ns + JUMP_NS and stamp_ns >= self._left_ns:
            self._jump = None  # time goes on where it was, so what went back was a stray
        self._latest_ns = stamp_ns
        if self._samples.pop(stamp_ns, None) is None:
            insort(self.times, stamp_ns)
        self._samples[stamp_ns] = self._serial, value
        if len(self.times) > self._most:
            self._remove(next(iter(self._samples)))

    def around(self, start_ns: int, end_ns: int) -> list[int]:
        """The stamps from the last at or before the start to the first at or after the end.

        Empty where the samples do not reach that far.
        """
        if self._jump and abs(end_ns - self._latest_ns) < JUMP_NS:
            self._follow_jump(*self._jump)
        times = self.times
        first, last = bisect_right(times, start_ns) - 1, bisect_left(times, end_ns)
        if first < 0 or last == len(times) or (times[last] > end_ns and self._is_stray(last)):
            return []
        return times[first : last + 1]

    def trim(self, needed_ns: Sequence[int]) -> None:
        """Forget what lies far from the latest sample, and from each time that clouds need."""
        ends = self._latest_ns, *needed_ns
        while len(self.times) > self._least:
            oldest_ns = next(iter(self._samples))
            if any(abs(oldest_ns - end_ns) <= KEPT_NS for end_ns in ends):
                return
            self._remove(oldest_ns)

    def _follow_jump(self, serial: int, stamp_ns: int) -> None:
        """Samples and clouds are both back at an earlier time. What lay ahead of it was a stray
        or is from before the clock began again, so it must not mix with what comes now."""
        self._jump = None
        for later_ns in self.times[bisect_left(self.times, stamp_ns) :]:
            if self._samples[later_ns][0] < serial:
                self._remove(later_ns)

    def _is_stray(self, place: int) -> bool:
        """Whether this is the last sample, and later arrivals go on several steps behind it."""
        if place < 2 or place != len(self.times) - 1:
            return False
        a, b, c = self.times[place - 2 :]
        overtaken = self._samples[c][0] < self._samples[b][0] and b == self._latest_ns
        return overtaken and (c - b > 4 * (b - a) or self._came_early(place))

    def _came_early(self, place: int) -> bool:
        """Whether the samples just before this one are the latest arrivals, in their order."""
        return place >= _IN_A_ROW and all(
            self._samples[self.times[place - 1 - back]][0] == self._serial - back
            for back in range(_IN_A_ROW)
        )

    def _remove(self, stamp_ns: int) -> None:
        del self._samples[stamp_ns], self.times[bisect_left(self.times, stamp_ns)]
