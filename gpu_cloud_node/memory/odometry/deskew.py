"""Deskew as the odometry meets it: what the points were moved by, and `deskew.source: lidar`."""

import numpy as np

from ...backends.job import Inputs
from ...cloud.scan import Motion
from ...geometry import as_matrix, poses
from ...matching.method import KNOTS, STILL
from ...motion.tracks import ConstantTwist, Trace
from .mounts import Mounts
from .sweep import SampledSweep, State, between, length

# The clouds are deskewed again if the sweep's own motion moves a point at _RANGE by more than this.
_RANGE, _MOST_SKEW = 20.0, 0.05  # m


def applied(inputs: Inputs, mounts: Mounts, sweep: SampledSweep) -> np.ndarray | None:
    """stamp_from_then of the output frame at the sweep's knots, by the scans' motion."""
    for place, scan in inputs.scans.items():
        if scan.motion is not None:
            mount = mounts.output_from_sensor[place]
            if scan.body_from_sensor is not None:
                mount = mount @ poses.inverse(as_matrix(scan.body_from_sensor, "body_from_sensor"))
            return mount @ _from_stamp(scan.motion, sweep) @ poses.inverse(mount)
    return None


def moved_by(motion: Motion, inputs: Inputs, mounts: Mounts) -> Inputs:
    """The inputs with this motion of the output frame."""
    scans = {
        place: scan._replace(motion=motion, body_from_sensor=mounts.output_from_sensor[place])
        for place, scan in inputs.scans.items()
    }
    return inputs._replace(scans=scans)


def steady(twist: np.ndarray | None) -> Motion:
    twist = STILL if twist is None else twist
    return ConstantTwist(twist[3:].tolist(), twist[:3].tolist())


def estimated(state: State) -> Motion:
    """The whole estimate of a sweep's motion, with the aids' path in it."""
    if state.course.path is None:
        return steady(state.twist)
    return Trace(state.sweep.stamp_ns, state.sweep.knots, state.path)


def is_skewed(state: State) -> bool:
    """Whether its motion would move the points noticeably from where they were deskewed to."""
    sweep = state.sweep
    assert sweep.applied is not None
    stamp_from_middle = poses.inverse(state.offset(-sweep.middle))
    return any(
        length(between(was, stamp_from_middle @ state.offset(seconds)), _RANGE) > _MOST_SKEW
        for was, seconds in zip(sweep.applied[:: KNOTS // 2], (-sweep.half, 0.0, sweep.half))
    )


def _from_stamp(motion: Motion, sweep: SampledSweep) -> np.ndarray:
    knots = sweep.knots
    place = int(knots.searchsorted(0.0))
    path = motion.poses(sweep.stamp_ns, np.concatenate([knots[:place], [0.0], knots[place:]]))
    return poses.inverse(path[place]) @ np.concatenate([path[:place], path[place + 1 :]])
