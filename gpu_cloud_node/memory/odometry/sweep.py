"""A sweep as the tracker is given it, and where the tracker has placed it.

All is of the cloud's frame. Twists and other 6-vectors have the rotation first.
"""

import math
from typing import NamedTuple

import numpy as np

from ...geometry import exp_twist, poses
from ...matching.method import KNOTS, STILL, DevicePoints, MovingPose, SweepTimes

_PHASES = np.linspace(-1.0, 1.0, KNOTS)
_UNMEASURED = np.full(6, np.nan)
UNKNOWN = np.eye(6) * 1e4  # the covariance of what was not measured


class Aid(NamedTuple):
    """What other sensors say of a sweep. The tracker does without it where the clouds disagree."""

    step: np.ndarray = _UNMEASURED  # the log of the motion since the last sweep's middle, or NaN
    deviation: np.ndarray = np.full(6, np.inf)  # of the step, in rad and m; inf for a mere guess
    path: np.ndarray | None = None  # poses at the sweep's knots, from any origin; NaN for no travel

    @property
    def says_anything(self) -> bool:
        return self.path is not None or not np.isnan(self.step).all()


NO_AID = Aid()


class SampledSweep(NamedTuple):
    stamp_ns: int
    frame_id: str
    middle: float  # seconds from the stamp to the middle of the sweep
    duration: float  # 0 where the points have no times
    points: np.ndarray  # (N, 4) float32: x, y, z and seconds from the middle
    on_device: DevicePoints | None = None  # the same points, where the GPU has them already
    applied: np.ndarray | None = None  # stamp_from_then at `knots`, if the points are deskewed
    aid: Aid = NO_AID

    @property
    def middle_ns(self) -> int:
        return self.stamp_ns + round(self.middle * 1e9)

    @property
    def half(self) -> float:
        """Seconds from the middle to the last knot."""
        return max(self.duration / 2, abs(self.middle))

    @property
    def knots(self) -> np.ndarray:
        """Seconds from the stamp, at even steps over the sweep and the stamp."""
        return self.middle + self.half * _PHASES


class Course(NamedTuple):
    """The aid's path through a sweep. The matcher follows it, and finds only what it lacks."""

    path: np.ndarray | None  # middle_from_then at the knots; None stands still
    twist: np.ndarray  # its mean, with 0 for what it does not measure
    measured: np.ndarray  # the same, with NaN
    timing: SweepTimes

    @classmethod
    def of(cls, sweep: SampledSweep) -> "Course":
        half, path = sweep.half, sweep.aid.path
        undone = None if sweep.applied is None else np.linalg.inv(sweep.applied)
        if path is None or not half:
            return cls(None, STILL, _UNMEASURED, SweepTimes(half, undone))
        travels, path = not np.isnan(path).any(), np.nan_to_num(path)
        path = poses.inverse(path[KNOTS // 2]) @ path
        twist = (poses.log(path[-1]) - poses.log(path[0])) / (2 * half)
        measured = twist if travels else np.append(twist[:3], _UNMEASURED[3:])
        return cls(
            path, twist, measured, SweepTimes(half, path if undone is None else path @ undone)
        )


class State(NamedTuple):
    sweep: SampledSweep
    course: Course
    pose: np.ndarray  # at the sweep's middle, where its points fix it best
    twist: np.ndarray  # the mean during the sweep
    covariance: np.ndarray = UNKNOWN  # of the pose, in its own frame
    twist_covariance: np.ndarray = UNKNOWN
    lost: bool = False
    timely: bool = True  # its stamp and point times were believed
    time: float = 0.0  # seconds since the first sweep, as believed
    shake: tuple[float, float] = (0.0, 0.0)  # variances of the turn rate and the speed in a sweep

    @property
    def motion(self) -> MovingPose:
        """What brings the points into the map, once they have followed the course."""
        return MovingPose(self.pose, self.twist - self.course.twist)

    @property
    def path(self) -> np.ndarray:
        """middle_from_then at the knots: the whole estimate of the motion during the sweep."""
        steady = exp_twist(np.outer(self.sweep.half * _PHASES, self.motion.twist))
        return steady if self.course.path is None else steady @ self.course.path

    def moved_to(self, motion: MovingPose) -> "State":
        return self._replace(pose=poses.tidy(motion.pose), twist=motion.twist + self.course.twist)

    def offset(self, seconds: float) -> np.ndarray:
        """middle_from_then, this long after the middle."""
        steady, half = poses.exp(self.motion.twist * seconds), self.sweep.half
        if self.course.path is None:
            return steady
        knot = int(np.abs(half * _PHASES - seconds).argmin())
        rest = poses.exp(self.course.twist * (seconds - half * _PHASES[knot]))
        return steady @ self.course.path[knot] @ rest


def filled(measured: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(measured), otherwise, measured)


def between(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """The step from one pose to another."""
    return poses.log(poses.inverse(earlier) @ later)


def length(step: np.ndarray, arm: float = 10.0) -> float:
    """About how far the step moves a point that lies `arm` metres away."""
    x, y, z, *move = step.tolist()
    return arm * math.hypot(x, y, z) + math.hypot(*move)
