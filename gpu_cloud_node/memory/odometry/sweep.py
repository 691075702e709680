"""A sweep as the tracker is given it, and where the tracker has placed it."""

from typing import NamedTuple

import numpy as np

from ...geometry import poses
from ...matching.method import STILL, DevicePoints, Motion


class Sweep(NamedTuple):
    """Twists are in the cloud's frame, rotation first. NaN is a part that was not measured."""

    stamp_ns: int
    frame_id: str
    middle: float  # seconds from the stamp to the middle of the sweep
    duration: float  # 0 where the points have no times
    points: np.ndarray  # (N, 4) float32: x, y, z and seconds from the middle
    on_device: DevicePoints | None = None  # the same points, where the GPU has them already
    applied: np.ndarray = STILL  # the twist by which the points were deskewed to the stamp
    measured: np.ndarray | None = None  # the twist during the sweep, by another sensor
    approach: np.ndarray | None = None  # the same, since the middle of the last sweep

    @property
    def middle_ns(self) -> int:
        return self.stamp_ns + round(self.middle * 1e9)

    def seconds_since(self, earlier: "Sweep") -> float:
        if self.stamp_ns == earlier.stamp_ns == 0:  # plain arrays: take them for 10 Hz
            return 0.1
        return max((self.middle_ns - earlier.middle_ns) * 1e-9, 1e-3)


class State(NamedTuple):
    sweep: Sweep
    pose: np.ndarray  # at the sweep's middle
    twist: np.ndarray

    def motion(self) -> Motion:
        """What brings the sweep's points, deskewed as they are, into the map."""
        applied, middle = self.sweep.applied, self.sweep.middle
        if not applied.any():
            return Motion(self.pose, self.twist)
        back = poses.exp(applied * -middle)
        return Motion(self.pose @ back, poses.adjoint(poses.inverse(back)) @ (self.twist - applied))

    def moved_to(self, motion: Motion) -> "State":
        """The inverse of `motion`."""
        applied, middle = self.sweep.applied, self.sweep.middle
        if not applied.any():
            return State(self.sweep, poses.tidy(motion.pose), motion.twist)
        ahead = poses.exp(applied * middle)
        twist = applied + poses.adjoint(poses.inverse(ahead)) @ motion.twist
        return State(self.sweep, poses.tidy(motion.pose @ ahead), twist)
