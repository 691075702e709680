"""How the body that carries a sensor moves during a sweep."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import CloudError
from ..geometry import IDENTITY, exp_factors, exp_twist, log_pose, twist_matrix
from .jumps import mend


class ConstantTwist:
    """A steady velocity in the body's frame: m/s and rad/s."""

    def __init__(self, linear: Sequence[float], angular: Sequence[float]) -> None:
        twist = np.concatenate([finite(part, (3,), "velocities") for part in (angular, linear)])
        matrix = twist_matrix(twist)
        squared = matrix @ matrix
        self._powers = np.array([IDENTITY, matrix, squared, squared @ matrix]).reshape(4, 16)
        self._rate = math.hypot(*twist[:3].tolist())

    def covers(self, start_ns: int, end_ns: int, max_gap: float) -> bool:
        return True

    def poses(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        second, third = exp_factors(np.abs(offsets * self._rate))
        squared = offsets * offsets
        factors = np.array([offsets, second * squared, third * squared * offsets])
        return (factors.T @ self._powers[1:] + self._powers[0]).reshape(-1, 4, 4)


class _Track:
    def __init__(self, times_ns: Any) -> None:
        self.times_ns = np.asarray(times_ns, np.int64)
        if self.times_ns.ndim != 1 or (np.diff(self.times_ns) <= 0).any():
            raise CloudError("the times of motion samples must rise", "deskew")

    def covers(self, start_ns: int, end_ns: int, max_gap: float) -> bool:
        first = self.times_ns.searchsorted(start_ns, "right") - 1
        last = self.times_ns.searchsorted(end_ns, "left")
        if first < 0 or last == len(self.times_ns):
            return False
        used = self.times_ns[first : last + 1]
        return bool((used[1:] - used[:-1]).max(initial=0) <= max_gap * 1e9)

    def _locate(self, stamp_ns: int, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each offset, the sample before it and how far it lies towards the next."""
        count = len(self.times_ns)
        place = np.interp(offsets, (self.times_ns - stamp_ns) * 1e-9, np.arange(count))
        before = np.minimum(place.astype(np.intp), count - 2)
        return before, (place - before)[:, None]


class TwistTrack(_Track):
    """Velocities in the body's frame, interpolated linearly. For a gyroscope, `linear` is None."""

    def __init__(self, times_ns: Any, linear: Any, angular: Any) -> None:
        super().__init__(times_ns)
        count, self.only_turns = len(self.times_ns), linear is None
        self._twists = _twists(np.zeros((count, 3)) if linear is None else linear, angular, count)

    def poses(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        steps = offsets[1:] - offsets[:-1]
        before, fraction = self._locate(stamp_ns, offsets[:-1] + 0.5 * steps)
        earlier = self._twists.take(before, axis=0)
        twists = earlier + fraction * (self._twists.take(before + 1, axis=0) - earlier)
        step = twist_matrix(twists * steps[:, None])
        poses = np.empty((len(offsets), 4, 4))
        poses[:] = IDENTITY
        # A step turns by milliradians, so three terms of the exponential are exact to 1e-10.
        poses[1:] += step + step @ step @ (step / 6 + IDENTITY / 2)
        reach = 1
        while reach < len(steps):  # a running product, in log N batches
            poses[reach + 1 :] = poses[1:-reach] @ poses[reach + 1 :]
            reach *= 2
        return poses


class PoseTrack(_Track):
    """Poses of the body, (N, 4, 4) `world_from_body`, joined by a steady twist each.

    Where the poses jump, the body goes on as it moved around that time. `jumps_ns` has the
    stamps before and after each jump.
    """

    def __init__(self, times_ns: Any, world_from_body: Any) -> None:
        super().__init__(times_ns)
        poses = finite(world_from_body, (len(self.times_ns), 4, 4), "poses")
        if (np.abs(np.linalg.det(poses) - 1.0) > 1e-3).any():
            raise CloudError("the motion's poses are not rigid transforms", "deskew")
        self._steps = log_pose(np.linalg.inv(poses[:-1]) @ poses[1:])
        jumps = mend(self._steps, np.diff(self.times_ns) * 1e-9)
        self.jumps_ns = self.times_ns[jumps[:, None] + (0, 1)]
        self._poses = poses.copy() if len(jumps) else poses
        for index, end in pairwise([*jumps, len(poses) - 1]):
            reached = self._poses[index] @ exp_twist(self._steps[index, None])[0]
            later = poses[index + 1 : end + 1]
            self._poses[index + 1 : end + 1] = reached @ np.linalg.inv(later[0]) @ later

    def poses(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        before, fraction = self._locate(stamp_ns, offsets)
        return self._poses[before] @ exp_twist(self._steps[before] * fraction)


class Trace:
    """Poses at close times, joined linearly. The first and the last step go on for ever."""

    def __init__(self, stamp_ns: int, offsets: np.ndarray, poses: np.ndarray) -> None:
        self._stamp_ns, self._offsets, self._poses = stamp_ns, offsets, poses

    def covers(self, start_ns: int, end_ns: int, max_gap: float) -> bool:
        return True

    def poses(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        known, offsets = self._offsets, offsets + (stamp_ns - self._stamp_ns) * 1e-9
        before = known[1:-1].searchsorted(offsets)
        fraction = (offsets - known[before]) / (known[before + 1] - known[before])
        earlier = self._poses[before]
        return earlier + fraction[:, None, None] * (self._poses[before + 1] - earlier)


def _twists(linear: Any, angular: Any, count: int) -> np.ndarray:
    return np.hstack([finite(part, (count, 3), "velocities") for part in (angular, linear)])


def finite(values: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if not array.size and not shape[0]:
        return array.reshape(shape)
    if array.shape != shape or not np.isfinite(array).all():
        raise CloudError(f"the motion's {what} must be finite and of shape {shape}", "deskew")
    return array
