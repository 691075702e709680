"""The sensors' way through the fixed frame: whether it is unbroken, and where its floor lies."""

from collections import defaultdict, deque
from math import acos, hypot
from typing import NamedTuple

import numpy as np

# A sensor may move this fast from any frame to the next, and faster if it did so before.
_SPEED, _TURN_RATE = 5.0, 1.5  # m/s, rad/s
_TOP_SPEED = 50.0  # m/s, while its speed is unknown
_JITTER = 0.03  # m by which a pose's z may differ on level ground
_SWAY = 0.25  # m by which a carried sensor's height varies
_STILL, _LEVER = 0.01, 5.0  # m that a point at this range moves at most, if the sensor stands
_LATE = 0.15  # s that a stamp may lie before the last, as those of merged sensors do
_STRIDE, _STRIDES = 0.2, 100  # m between the places at which a sensor's height is noted; how many


class _Passage(NamedTuple):
    stamp_ns: int
    pose: np.ndarray
    seconds: float = 0.0  # since the one before
    step: np.ndarray | None = None  # m, likewise
    turn: float = 0.0  # rad, likewise


class Way:
    """Sensors go by their place in the merge."""

    def __init__(self) -> None:
        self._stamp_ns: int | None = None
        self._passages: dict[int, _Passage] = {}
        self._heights: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_STRIDES))
        self._places: dict[int, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=6))

    def time_jump(self, stamp_ns: int, max_gap: float) -> str:
        """Why this stamp cannot follow the last, or "" if it can."""
        last, self._stamp_ns = self._stamp_ns, stamp_ns
        gap = 0.0 if last is None else (stamp_ns - last) * 1e-9
        return "" if -_LATE <= gap <= max_gap else f"the clouds' stamps jump by {gap:+.3f} s"

    def pose_jump(self, place: int, pose: np.ndarray, stamp_ns: int, max_jump: float) -> str:
        """Likewise for a sensor's pose."""
        last, self._passages[place] = self._passages.get(place), _Passage(stamp_ns, pose)
        if last is None:
            return ""
        seconds, step = max((stamp_ns - last.stamp_ns) * 1e-9, 0), pose[:3, 3] - last.pose[:3, 3]
        turn = acos(min(max((np.vdot(pose[:3, :3], last.pose[:3, :3]) - 1) / 2, -1), 1))
        self._passages[place] = _Passage(stamp_ns, pose, seconds, step, turn)
        ratio = seconds / last.seconds if seconds and last.seconds else 1.0
        if last.step is None:
            surprise = hypot(*step) - _TOP_SPEED * seconds
        else:
            surprise = min(hypot(*step), hypot(*(step - last.step * ratio))) - _SPEED * seconds
        if surprise > max_jump or turn - last.turn * ratio - _TURN_RATE * seconds > max_jump / 3:
            return f"the pose jumps by {hypot(*step):.2f} m and {turn:.2f} rad in {seconds:.3f} s"
        return ""

    @property
    def is_still(self) -> bool:
        """Whether each sensor's rays fall where they fell in the frame before."""
        return all(
            last.step is not None and hypot(*last.step) + last.turn * _LEVER < _STILL
            for last in self._passages.values()
        )

    def sensor_height(self, place: int, position: np.ndarray, found: float | None) -> float | None:
        """The usual one along the way. At a dock's edge, one frame may take the yard for ground."""
        places, heights = self._places[place], self._heights[place]
        if found is not None and (not places or hypot(*(position - places[-1])) >= _STRIDE):
            places.append(position)
            heights.append(found)
        if not heights:
            return None
        # A mistake nearly always makes it greater.
        ordered = sorted(heights)
        low, usual, middle = (ordered[len(ordered) * share // 100] for share in (10, 25, 50))
        is_carried = middle - low > _JITTER  # by hand or on legs, so that it does vary
        if found is not None and is_carried and abs(found - middle) < _SWAY:
            return found
        return usual

    def grade(self, place: int) -> float:
        """How steeply the sensor has just risen or fallen."""
        if len(places := self._places[place]) < 2:
            return 0.0
        x, y, z = (places[-1] - places[0]).tolist()
        return float(max(abs(z) - _JITTER, 0) / max(hypot(x, y), _STRIDE))

    def forget(self) -> None:
        """But for the last stamp and poses, which the next frame has to follow."""
        self._heights.clear()
        self._places.clear()
