"""Whether a sensor works, judged by its clouds: their rate, their stamps and their points.

Times are in seconds on a clock that stands still while a simulation or a recording is paused.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...cloud import Cloud
from ...cloud.depth import DepthCloud
from ...settings import Settings

_SILENCE = 2.0  # seconds without a cloud, or three periods of a slow sensor
_LASTING = 2.0  # seconds for which a fault must show, so that one odd cloud is none
_SLOWED = 0.6  # share of the usual rate; a halved rate is a fault, and jitter is not
_JITTER = 1.03  # so that a sensor of 10 Hz meets a health.min_rate of 10
_RATE_WINDOW = 3.0  # seconds
_STEADY_STEPS = 10  # the usual rate is learnt from at least this many, and at least a second
_MOST_STEPS = 500  # of a faster sensor, these stand for the whole window
_LOOK_EVERY = 0.2  # seconds between counts of valid points
_SAMPLE = 500  # points; enough to tell a healthy cloud in some 20 microseconds


@dataclass
class _Run:
    """The clouds in a row that have shown one fault."""

    first: float = 0.0
    last: float = 0.0
    clouds: int = 0

    def add(self, faulty: bool, now: float) -> None:
        if not self.clouds:
            self.first = now
        self.last, self.clouds = now, self.clouds + 1 if faulty else 0

    @property
    def lasting(self) -> bool:
        return self.clouds >= 3 and self.last - self.first >= _LASTING


class Vitals:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._last: tuple[float, int] | None = None  # a cloud's arrival and its stamp in ns
        # Seconds from each cloud to the next, by arrival and by stamp.
        self._steps: deque[tuple[float, float]] = deque(maxlen=_MOST_STEPS)
        self._usual_period = math.inf
        self._frozen, self._sparse, self._stale = _Run(), _Run(), _Run()
        self._looked = -math.inf
        self._points = (0, 0)  # valid and all, at the last look
        self._age = 0.0

    def add(self, now: float, stamp_ns: int, age: float, cloud: Cloud | None) -> None:
        """`cloud` is None for a message that could not be read."""
        if self._last is not None:
            self._steps.append((now - self._last[0], (stamp_ns - self._last[1]) * 1e-9))
            self._frozen.add(stamp_ns <= self._last[1], now)
        self._last, self._age = (now, stamp_ns), age
        self._stale.add(0 < self.settings["health.max_age"] < abs(age), now)
        if cloud is not None and now - self._looked >= _LOOK_EVERY:
            least = self.settings["health.min_points"]
            self._looked, self._points = now, (valid_points(cloud, least), len(cloud))
            self._sparse.add(self._points[0] < least, now)

    @property
    def patience(self) -> float:
        """Seconds without a cloud after which the sensor counts as silent."""
        if self.settings["health.min_rate"]:
            period = 1 / self.settings["health.min_rate"]
        elif self._usual_period < math.inf:
            period = self._usual_period
        else:
            period = float(np.median([step for step, _ in self._steps] or [0.0]))
        return max(_SILENCE, 3 * period)

    def faults(self, by_stamps: bool = False) -> Iterator[tuple[str, str]]:
        """The kind of each fault, and its description. Call it about once a second.

        `by_stamps` takes the rate from the stamps, for a recording that may be played slowly.
        """
        if self._sparse.lasting:
            yield "points", self._describe_points()
        if self._frozen.lasting and self._last is not None:
            stuck = f"they have stood at {self._last[1] * 1e-9:.3f} s for {self._frozen.clouds}"
            yield "stamp", f"frozen stamps: {stuck} clouds; check the sensor's clock and the driver"
        if self._stale.lasting:
            off = f"{abs(self._age):.3g} s {'old' if self._age > 0 else 'in the future'}"
            limit = f"health.max_age is {self.settings['health.max_age']:g}"
            yield "age", f"stamps {off}, where {limit}; check the clocks and the driver's delay"
        self._learn_period()
        if slow := self._describe_rate(by_stamps):
            yield "rate", slow

    def _describe_points(self) -> str:
        valid, points = self._points
        if valid:
            least = self.settings["health.min_points"]
            what = f"too few points: {valid} valid, where health.min_points is {least}"
        elif points:
            what = f"no valid points: all {points} are NaN or zero"
        else:
            what = "no valid points: its clouds are empty"
        return f"{what}; check whether the sensor is covered or has failed"

    def _describe_rate(self, by_stamps: bool) -> str:
        steps = _latest([pair[by_stamps] for pair in self._steps], _RATE_WINDOW, 3)
        if not steps:
            return ""
        # The longest step is left out: one dropout, or a seek, is no change of rate.
        period = (sum(steps) - max(steps)) / (len(steps) - 1)
        if least := self.settings["health.min_rate"]:
            slow, expected = period * least > _JITTER, f"health.min_rate is {least:g}"
        else:
            slow = period * _SLOWED > self._usual_period
            expected = f"{1 / self._usual_period:.3g} Hz is usual (or set health.min_rate)"
        return f"a low rate: {1 / period:.3g} Hz, where {expected}" if slow else ""

    def _learn_period(self) -> None:
        """The best that the sensor has kept up. Stamps count too, or a burst would pass for it."""
        steps = _latest([step for step, _ in self._steps], 1.0, _STEADY_STEPS)
        if not steps:
            return
        stamped = float(np.median([step for _, step in self._steps][-len(steps) :]))
        if stamped > 0:
            self._usual_period = min(self._usual_period, max(sum(steps) / len(steps), stamped))


def _latest(steps: Sequence[float], seconds: float, least: int) -> Sequence[float]:
    """The fewest last steps, `least` or more, that span `seconds`; none if there are too few."""
    span = 0.0
    for count, step in enumerate(reversed(steps), 1):
        span += max(step, 0.0)
        if count >= least and (span >= seconds or count == _MOST_STEPS):
            return [max(step, 0.0) for step in steps[-count:]]
    return []


def valid_points(cloud: Cloud, enough: int) -> int:
    """Points that are finite and not (0, 0, 0). Only an estimate where it is well over `enough`."""
    if not len(cloud):
        return 0
    stride = len(cloud) // _SAMPLE | 1  # odd, so that it visits all beams of an organised cloud
    estimate = _count_valid(cloud, stride) * stride
    return estimate if stride == 1 or estimate >= 2 * enough else _count_valid(cloud, 1)


def _count_valid(cloud: Cloud, stride: int) -> int:
    if isinstance(cloud, DepthCloud):  # without making its points
        depths = cloud.depths.reshape(-1)[::stride]
        return int(np.count_nonzero(np.isfinite(depths) & (depths != 0)))
    x, y, z = (column.of(cloud.rows)[::stride] for column in cloud.layout.xyz)
    finite = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
    return int(np.count_nonzero(finite & ((x != 0) | (y != 0) | (z != 0))))
