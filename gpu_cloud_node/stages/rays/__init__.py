"""Hands a grid the points as rays: each from its own sensor, with its height above the ground.

Lengths are whole millimetres in float32, in which both backends compute the same.
"""

from typing import NamedTuple

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.job import BranchJob, Context, Job, sensor_positions
from ...backends.numpy.points import Points
from ...backends.stage import CloudStage

LONGEST_RAY = 2e6  # mm along each axis; a longer one is cut
IS_GROUND = 128  # in a tag, beside the sensor's number


class DeviceRays(NamedTuple):
    """Addresses that hold until the next frame."""

    ends: int  # four floats for each ray
    tags: int
    length: int  # an int, which counts the rays


class Rays(NamedTuple):
    poses: np.ndarray  # (sensors, 4, 4), in the output's frame
    ends: np.ndarray | None  # (4, N): x, y and z from the sensor, and the height
    tags: np.ndarray | None
    on_device: DeviceRays | None  # in place of those two


class RayStage(CloudStage):
    NAME = "rays"
    OUTPUT_TYPES = ("grid",)
    CONSTANTS = {"LONGEST_RAY": LONGEST_RAY, "IS_GROUND": IS_GROUND}

    def __init__(self, context: Context) -> None:
        pass

    def run(self, points: Points) -> None:
        poses, count = _poses(points.job, points.branch_job), len(points)
        ends, tags = np.empty((4, count), np.float32), np.empty(count, np.uint8)
        bounds = np.searchsorted(points.index, points.starts)
        for sensor, of_sensor in enumerate(map(slice, bounds, bounds[1:])):
            tags[of_sensor] = sensor
            for axis in range(3):
                offset = np.subtract(
                    points.xyz[axis, of_sensor], poses[sensor, axis, 3], dtype="f8"
                )
                ends[axis, of_sensor] = offset
        ends[3] = points.xyz[2] if points.height is None else points.height
        ends *= 1000
        np.rint(ends, out=ends).clip(-LONGEST_RAY, LONGEST_RAY, out=ends)
        if points.is_ground is not None:
            tags += points.is_ground * np.uint8(IS_GROUND)
        points.branch_job.outcome.for_memory["rays"] = Rays(poses, ends, tags, None)

    def launch(self, graph: Graph) -> None:
        stage = graph.struct("RayStage", heights=graph.heights)
        stage.ends = graph.array(f"rays of {graph.name}", 16)
        stage.tags = graph.array(f"ray tags of {graph.name}", 1)
        stage.count = graph.array(f"ray count of {graph.name}", size=4)
        graph.launch("rays", graph.points, graph.inputs, stage)
        addresses = DeviceRays(stage.ends, stage.tags, stage.count)
        sensors = np.frombuffer(stage.sensors).reshape(-1, 3)

        def prepare(job: Job, branch_job: BranchJob) -> None:
            poses = _poses(job, branch_job)
            sensors[: len(poses)] = poses[:, :3, 3]
            branch_job.outcome.for_memory["rays"] = Rays(poses, None, None, addresses)

        graph.before.append(prepare)


def _poses(job: Job, branch_job: BranchJob) -> np.ndarray:
    matrices = (values["transform"] for values in branch_job.values)
    poses = np.array([np.eye(4) if matrix is None else matrix for matrix in matrices])
    poses[:, :3, 3] = sensor_positions(job, branch_job)
    return poses
