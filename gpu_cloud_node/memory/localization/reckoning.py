"""The sensor's motion from sweep to sweep: by our odometry, or by another's where ours is blind."""

import math
from typing import NamedTuple

import numpy as np

from ...geometry import IDENTITY
from ...geometry import poses as se3
from ..odometry.odometry import Odometry

_DRIFT = 0.02  # m for each metre, as of wheels
_LEAST_SPEED = 1.0  # m/s at which a robot may have moved while nothing measured it
_NO_STAMPS = 0.1  # s between clouds whose stamps do not rise
# Carried to a like aisle, the odometry finds a match there and reports nothing. Two signs remain.
# One is a step that no body could make: it misses the last twist's by more than these metres and
# radians, and as many more for each second squared. The other is this fall of its inliers.
_LEAP, _LEAP_GROWTH = np.array([0.7, 0.25]), np.array([5.0, 9.0])
_FEWER_INLIERS = 0.88


class Step(NamedTuple):
    pose: np.ndarray
    doubt: float  # m by which it may be wrong
    is_blind: bool = False  # the sweep has not confirmed it
    is_sudden: bool = False  # the scene has changed at once, so the robot may have been carried
    is_leap: bool = False  # it has been, or the odometry has slipped


class Fix(NamedTuple):
    """One sweep's poses of the sensor."""

    odometry: Odometry
    ours: np.ndarray  # in our odometry's frame
    other: np.ndarray | None  # in another node's, if one sends it
    has_wheels: bool  # an aid carries our odometry along a direction that the scene leaves open

    def step_since(self, last: "Fix | None", max_gap: float) -> Step:
        """After `max_gap` seconds with no cloud, a match may be of another place."""
        if last is None:
            return Step(IDENTITY, 0.0)
        now, before = self.odometry, last.odometry
        seconds = max((now.stamp_ns - before.stamp_ns) * 1e-9, 0) or _NO_STAMPS
        is_broken = now.resets != before.resets
        is_unsure = now.lost or now.degenerate or seconds > max_gap
        is_blind = is_broken or (is_unsure and not self.has_wheels)
        step = IDENTITY if is_broken else se3.inverse(last.ours) @ self.ours
        if is_blind and self.other is not None and last.other is not None:
            step, is_blind = se3.inverse(last.other) @ self.other, False
        metres = math.hypot(*step[:3, 3].tolist())
        doubt = max(metres, _LEAST_SPEED * seconds) if is_blind else _DRIFT * metres
        is_measured = not any(each.lost or each.degenerate for each in (now, before))
        is_leap = is_measured and not is_broken and _is_leap(before, now, seconds)
        is_sudden = is_leap or seconds > max_gap or now.inliers < _FEWER_INLIERS * before.inliers
        return Step(step, doubt, is_blind or now.lost, is_sudden, is_leap)


def _is_leap(before: Odometry, now: Odometry, seconds: float) -> bool:
    expected = before.pose @ se3.exp(before.twist.take(se3.ROS_ORDER) * seconds)
    cosine = (np.vdot(expected[:3, :3], now.pose[:3, :3]) - 1) / 2
    miss = math.dist(expected[:3, 3], now.pose[:3, 3]), math.acos(min(max(cosine, -1), 1))
    return bool((miss > _LEAP + _LEAP_GROWTH * seconds**2).any())
