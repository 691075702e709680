"""What a cloud's stamp says of the time since the last one, and when not to believe it.

Stamps repeat, come late and freeze. The sensor's period is a second opinion, and the motion that
the clouds show decides between the two.
"""

from typing import NamedTuple

import numpy as np

from .sweep import SampledSweep, length

_USUAL_PERIOD = 0.1  # s, until the stamps or the point times have shown one
_REMEMBERED = 15  # intervals; the period is the mean of the usual ones
_JITTER = 0.1  # of the period; a stamp within this is never doubted
_GAP = 2.5  # periods; after more, the motion has had time to change
_CLEARLY = 2.5  # how much better the period has to explain a step than the stamp does
_NOTICEABLE = 0.05  # m; a stamp that explains a step this well is believed


class Clock(NamedTuple):
    """The time of the latest sweep."""

    stamp_ns: int
    frame_id: str
    middle: float  # seconds from the stamp to the middle of the sweep, as believed
    period: float
    stamped: float = 0.0  # seconds since the sweep before, by the stamps
    earlier_ns: int | None = None  # that sweep's stamp
    intervals: tuple[float, ...] = ()

    @classmethod
    def of(cls, sweep: SampledSweep) -> "Clock":
        return cls(sweep.stamp_ns, sweep.frame_id, sweep.middle, sweep.duration or _USUAL_PERIOD)

    def next(self, sweep: SampledSweep) -> "Clock":
        middle, duration = sweep.middle, sweep.duration
        # Point times that do not start again with each cloud run away from its stamp.
        if duration and abs(middle) > duration and abs(middle - self.middle) > duration / 2:
            middle = self.middle
        stamped = (sweep.stamp_ns - self.stamp_ns) * 1e-9 + middle - self.middle
        intervals, period = self.intervals, self.period
        if intervals:
            median = sorted(intervals)[(len(intervals) - 1) // 2]
            usual = [each for each in intervals if abs(each - median) < median / 2]
            period = sum(usual) / len(usual)
        if stamped > max(duration / 2, 1e-4):  # sweeps do not overlap
            intervals = (*intervals, stamped)[-_REMEMBERED:]
            period = period if self.intervals else stamped
        return Clock(
            sweep.stamp_ns, sweep.frame_id, middle, period, stamped, self.stamp_ns, intervals
        )

    def why_not_next(self, stamp_ns: int, frame_id: str) -> str:
        """Why a cloud cannot follow, or "" if it can. One step back means a late stamp."""
        if frame_id != self.frame_id:
            return f"the frame is {frame_id!r}, not {self.frame_id!r}"
        if stamp_ns < self.stamp_ns and (self.earlier_ns is None or stamp_ns <= self.earlier_ns):
            return f"the clouds' stamps jump by {(stamp_ns - self.stamp_ns) * 1e-9:+.3f} s"
        return ""

    def is_gap(self, seconds: float) -> bool:
        return seconds > _GAP * self.period

    def is_instant(self, seconds: float) -> bool:
        """Too short to tell a velocity by, as when a cloud is sent twice."""
        return abs(seconds) < min(self.period, _USUAL_PERIOD) / 4

    def expected(self, max_gap: float) -> float:
        """The seconds to predict over, before the cloud has been seen."""
        is_likely = 0 < self.stamped <= max_gap and not self.is_instant(self.stamped)
        return self.stamped if is_likely else self.period

    def elapsed(self, step: np.ndarray, by_stamps: np.ndarray, twist: np.ndarray) -> float:
        """The seconds of an unusual step. `by_stamps` is the step that the stamps would predict."""
        misses = length(step - by_stamps), length(step - twist * self.period)
        if self.is_instant(self.stamped):  # believed only of a sensor that should have moved
            return self.stamped if _CLEARLY * misses[0] < misses[1] else self.period
        # Where clouds are dropped unevenly, the period says little of an interval far from it.
        earlier = self.intervals[:-1]
        is_regular = 2 * sum(map(self.is_period, earlier)) > len(earlier)
        may_be_late = is_regular or self.is_jitter
        is_late = may_be_late and misses[0] > max(_CLEARLY * misses[1], _NOTICEABLE)
        return self.period if is_late else self.stamped

    @property
    def is_jitter(self) -> bool:
        """Whether the stamp is nearer to one period than to none or two."""
        return abs(self.stamped - self.period) < self.period / 2

    def is_period(self, seconds: float) -> bool:
        return abs(seconds - self.period) <= _JITTER * self.period
