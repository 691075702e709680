"""The output frame turned so that z is up, and where the sensor is in it. All modes work there."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.job import BranchJob, Job, sensor_positions
from .viewpoint import BODY_FRAMES, EYE_HEIGHT, hides_sensor, viewpoint

Vector = tuple[float, float, float]

_Z, _OPTICAL = (0.0, 0.0, 1.0), (0.0, -1.0, 0.0)


class Upright(NamedTuple):
    rotation: np.ndarray | None  # upright_from_output; None where z is up already
    sensor: Vector  # the first input's
    sensor_height: float  # as `ground.sensor_height` gives it; 0 if unknown
    hidden: bool  # the cloud arrived in a body's or a map's frame, so `sensor` is no real one
    lift: float  # m that `sensor` was raised to look from; a reported height leaves it out
    least_height: float  # of `sensor` above what may be its ground, without `sensor_height`
    mount_height: float  # `sensor_height`, or else `sensor` above a body frame's origin; or 0

    @classmethod
    def of(cls, job: Job, branch_job: BranchJob) -> "Upright":
        settings, first = branch_job.branch.context.settings, job.scans[0]
        up, sensor_height = settings["ground.up"], settings["ground.sensor_height"]
        hidden, lift = not sensor_height and hides_sensor(first), 0.0
        least = -0.2  # a cloud in an unnamed body frame has its "sensor" on the ground
        if hidden and settings["ground.mode"] == "terrain":
            job, lift = (
                job._replace(scans=[first._replace(origin=viewpoint(first.cloud))]),
                EYE_HEIGHT,
            )
            least += lift * first.cloud.frame_id.endswith(BODY_FRAMES)  # which rules a table out
        rotation = _rotation(up or (_OPTICAL if "optical" in branch_job.frame_id.lower() else _Z))
        x, y, z = sensor_positions(job, branch_job)[0].tolist()
        if rotation is not None:
            x, y, z = (a * x + b * y + c * z for a, b, c in rotation.tolist())
        # In a merge that lacks an input, the first sensor may be another one.
        sensor_height *= len(job.scans) == len(branch_job.branch.context.layouts)
        # A sensor at or under the body's origin says nothing of where the floor is.
        above_body = z if branch_job.frame_id.endswith(BODY_FRAMES) and z > 0.1 else 0.0
        mount_height = sensor_height or above_body
        return cls(rotation, (x, y, z), sensor_height, hidden, lift, least, mount_height)

    @property
    def height_range(self) -> tuple[float, float]:
        """The least and the greatest height of the sensor above what may be its ground."""
        if not self.sensor_height:
            return self.least_height, math.inf
        tolerance = 0.2 + 0.1 * self.sensor_height
        return self.sensor_height - tolerance, self.sensor_height + tolerance

    @property
    def fallback_z(self) -> float:
        """What heights count from in a frame where no ground is found."""
        return self.sensor[2] - self.sensor_height if self.sensor_height else 0.0

    def write(self, struct: Any) -> None:
        """Into ground.cu's struct of this name."""
        struct.turns = self.rotation is not None
        if self.rotation is not None:
            struct.rotation[:] = self.rotation.ravel().tolist()
        struct.sensor, struct.knows_height = self.sensor, self.sensor_height > 0
        struct.least_height, struct.greatest_height = self.height_range
        struct.fallback_z, struct.hidden = self.fallback_z, self.hidden
        struct.mount_height = self.mount_height


class UprightOnDevice:
    """ground.cu's struct, filled in for each frame."""

    current: Upright

    def __init__(self, graph: Graph) -> None:
        self.struct = graph.struct("Upright")
        graph.before.append(self._write)

    def _write(self, job: Job, branch_job: BranchJob) -> None:
        self.current = Upright.of(job, branch_job)
        self.current.write(self.struct)


class Found(NamedTuple):
    """What a mode makes of a frame on NumPy."""

    is_ground: np.ndarray
    heights: np.ndarray  # m above the ground
    details: dict[str, Any]  # members of `Stats`


# What a mode's `launch` returns: it gives `Found.details` once the kernels are done.
Reader = Callable[[Upright], dict[str, Any]]


@lru_cache(maxsize=16)
def _rotation(up: tuple[float, ...]) -> np.ndarray | None:
    z = np.array(up) / math.hypot(*up)
    if tuple(z) == _Z:
        return None
    axis = 0 if abs(z[0]) < 0.9 else 1
    x = np.eye(3)[axis] - z[axis] * z
    x /= math.hypot(*x)
    return np.array([x, np.cross(z, x), z])
