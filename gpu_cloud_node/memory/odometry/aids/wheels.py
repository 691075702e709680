"""Wheel odometry, a twist, or whatever else deskews the clouds, as an aid."""

import numpy as np

from ....cloud.scan import Feed
from ....geometry import exp_twist, poses
from ..sweep import State, between
from .source import EYE, GYRO_TURN, Reading, Source, Spread, Times

_TURN, _TRAVEL = Spread(0.01, 0.15), Spread(0.004, 0.06)
_BUMPS = np.array([0.03, 0.03, 0.0, 0.0, 0.0, 0.02])  # roll, pitch and height, which wheels miss
_GYRO_BIAS = 0.03  # rad/s; only the `imu` aid learns it


class Wheels(Source):
    """Unless it is known to be wheels, a motion is taken for a gyroscope until it shows travel."""

    def __init__(self, name: str, has_travel: bool) -> None:
        super().__init__(name)
        self._has_travel = has_travel

    def read(
        self, feed: Feed, mount: np.ndarray, times: Times, last: State | None, max_gap: float
    ) -> Reading | None:
        if (path := self._path(feed, times, max_gap)) is None:
            return None
        path, mounts = poses.inverse(path[times.anchor]) @ path, self._mounts(feed, mount)
        self._has_travel |= self.name != "imu" and bool(np.abs(path[:, :3, 3]).max() > 1e-9)
        angle, way = np.linalg.norm(poses.log(path[times.step]).reshape(2, 3), axis=1)
        if not self._has_travel:
            turn = GYRO_TURN.at(angle) + _GYRO_BIAS * abs(times.seconds)
            return Reading(path, EYE * turn**2, None, mounts, times)
        variances = (_BUMPS + np.repeat([_TURN.at(angle), _TRAVEL.at(way)], 3)) ** 2
        return Reading(path, np.diag(variances[:3]), np.diag(variances[3:]), mounts, times)

    def learn(
        self, reading: Reading | None, last: State | None, state: State, wheels: Reading | None
    ) -> None:
        if (found := self._miss(reading, last, state)) is None:
            return
        assert reading is not None
        (miss, noise), name = found, f"the {self.name} aid"
        if not self.turns.judge(miss[:3], reading.turn + noise[:3, :3]):
            self._contradict(name, miss[:3], "°", "check its axes and its frame")
        if reading.travel is None:
            return
        if not self.travels.judge(miss[3:], reading.travel + noise[3:, 3:]):
            self._contradict(name, miss[3:], " m", "if no wheel slips, check its scale and frame")

    def _path(self, feed: Feed, times: Times, max_gap: float) -> np.ndarray | None:
        """A motion that covers only the sweep is taken to have come at the speed it has there."""
        for first in (0, int(times.knots[0])):
            start_ns, end_ns = times.span_ns(first)
            motion = feed.during(start_ns, end_ns)
            if motion is not None and motion.covers(start_ns, end_ns, max_gap):
                break
        else:
            return None
        if any(a < end_ns and start_ns < b for a, b in getattr(motion, "jumps_ns", ())):
            self.problem = f"{feed.name} jumped; the odometry goes on at the speed that it had"
        missing, known = times.offsets[:first], times.offsets[first:]
        path, seconds = motion.poses(times.anchor_ns, known), known[-1] - known[0]
        if not first:
            return path
        if not 0 < known[0] < 2 * seconds:
            return None
        twist = between(path[0], path[-1]) / seconds
        return np.vstack([path[0] @ exp_twist(np.outer(missing - known[0], twist)), path])
