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


class Step(NamedTuple):
    pose: np.ndarray
    doubt: float  # m by which it may be wrong
    is_blind: bool = False  # the sweep has not confirmed it


class Fix(NamedTuple):
    """One sweep's poses of the sensor."""

    odometry: Odometry
    own: np.ndarray  # in our odometry's frame
    other: np.ndarray | None  # in another node's, if one sends it
    has_wheels: bool  # an aid carries our odometry along a direction that the scene leaves open

    def step_since(self, last: "Fix | None") -> Step:
        if last is None:
            return Step(IDENTITY, 0.0)
        now, before = self.odometry, last.odometry
        is_broken = now.resets != before.resets
        is_blind = is_broken or ((now.lost or now.degenerate) and not self.has_wheels)
        step = IDENTITY if is_broken else se3.inverse(last.own) @ self.own
        if is_blind and self.other is not None and last.other is not None:
            step, is_blind = se3.inverse(last.other) @ self.other, False
        metres = math.hypot(*step[:3, 3].tolist())
        seconds = max((now.stamp_ns - before.stamp_ns) * 1e-9, 0) or _NO_STAMPS
        doubt = max(metres, _LEAST_SPEED * seconds) if is_blind else _DRIFT * metres
        return Step(step, doubt, is_blind or now.lost)
