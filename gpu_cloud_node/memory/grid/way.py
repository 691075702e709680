"""The sensors' way through the fixed frame: whether it is unbroken, and where its floor lies.

It runs in every frame on a few numbers, for which Python's floats are faster than NumPy.
"""

from collections import deque
from math import acos, dist, hypot
from operator import mul
from typing import NamedTuple

import numpy as np

# A sensor may move this fast from any frame to the next, and faster if it did so before.
_SPEED, _TURN_RATE = 5.0, 1.5  # m/s, rad/s
_TOP_SPEED = 50.0  # m/s, while its speed is unknown
_LATE = 0.15  # s that a stamp may lie before the last, as those of merged sensors do
_STILL, _LEVER = 0.01, 5.0  # m that a point at this range moves at most, if the sensor stands
_STRIDE = 0.2  # m between the places at which a sensor's height is noted
_HEIGHTS, _PLACES = 100, 6  # that are kept
_JITTER = 0.03  # m by which a z may differ on level ground
_SWAY = 0.25  # m by which a carried sensor's height varies


def time_jump(last_ns: int, stamp_ns: int, max_gap: float) -> str:
    """Why this stamp cannot follow the last, or "" if it can."""
    gap = (stamp_ns - last_ns) * 1e-9
    return "" if -_LATE <= gap <= max_gap else f"the clouds' stamps jump by {gap:+.3f} s"


class Passage(NamedTuple):
    """A sensor in one frame."""

    stamp_ns: int
    position: list[float]
    rotation: list[float]
    seconds: float = 0.0  # since the one before
    step: list[float] | None = None  # m, likewise
    turn: float = 0.0  # rad, likewise

    @classmethod
    def of(cls, pose: np.ndarray, stamp_ns: int, last: "Passage | None") -> "Passage":
        x, y, z, _ = pose.tolist()
        position, rotation = [x.pop(), y.pop(), z.pop()], x + y + z
        if last is None:
            return cls(stamp_ns, position, rotation)
        step = [new - old for new, old in zip(position, last.position)]
        turn = acos(min(max((sum(map(mul, rotation, last.rotation)) - 1) / 2, -1), 1))
        seconds = max((stamp_ns - last.stamp_ns) * 1e-9, 0)
        return cls(stamp_ns, position, rotation, seconds, step, turn)

    @property
    def is_still(self) -> bool:
        """Whether its rays fall where they fell in the frame before."""
        return self.step is not None and hypot(*self.step) + self.turn * _LEVER < _STILL

    def jump(self, last: "Passage | None", max_jump: float) -> str:
        """Why it cannot follow the last, or "" if it can."""
        if last is None or self.step is None:
            return ""
        seconds, metres, turn = self.seconds, hypot(*self.step), self.turn
        ratio = seconds / last.seconds if seconds and last.seconds else 1.0
        if last.step is None:
            excess = metres - _TOP_SPEED * seconds
        else:
            expected = [each * ratio for each in last.step]
            excess = min(metres, dist(self.step, expected)) - _SPEED * seconds
        if excess > max_jump or turn - last.turn * ratio - _TURN_RATE * seconds > max_jump / 3:
            return f"the pose jumps by {metres:.2f} m and {turn:.2f} rad in {seconds:.3f} s"
        return ""


class Footing:
    """A sensor's usual height above the floor. At a dock, a frame may take the yard for ground."""

    def __init__(self) -> None:
        self.grade = 0.0  # how steeply it has just risen or fallen
        self._heights: deque[float] = deque(maxlen=_HEIGHTS)
        self._places: deque[list[float]] = deque(maxlen=_PLACES)
        self._zs: deque[float] = deque(maxlen=_HEIGHTS)  # at which those were found
        self._ordered: list[float] = []
        self._span = 0.0  # of those z

    def height(
        self, position: list[float], found: float | None, over_seen: float | None = None
    ) -> float | None:
        """`found` is this frame's, by the settings or the ground stage.

        The floor that was seen under the sensor tells better, unless a lift has taken it away.
        """
        places, ordered = self._places, self._ordered
        if over_seen and ordered and abs(over_seen - ordered[len(ordered) // 4]) < _SWAY:
            found = over_seen
        if not places or dist(position, places[-1]) >= _STRIDE:
            places.append(position)
            x, y, z = (new - old for new, old in zip(position, places[0]))
            self.grade = max(abs(z) - _JITTER, 0) / max(hypot(x, y), (_PLACES - 2) * _STRIDE)
        if found is not None and (places[-1] is position or not self._heights):
            self._heights.append(found)
            self._zs.append(position[2])
            self._ordered, self._span = sorted(self._heights), max(self._zs) - min(self._zs)
        if not (ordered := self._ordered):
            return None
        # A mistake nearly always makes it greater.
        low, usual, middle = (ordered[len(ordered) * share // 100] for share in (10, 25, 50))
        # By hand or on legs it does vary, but with its z, and evenly: two heaps are two levels.
        sway = min(5 * min(usual - low, middle - usual), self._span, _SWAY)
        return found if found and max(abs(found - middle), middle - usual) < sway else usual
