"""Writes a job into the `Frame` struct. What the last frame left there is not written again."""

import math
from typing import Any

import numpy as np

from ...settings.definitions import MAX_INPUTS
from ..arithmetic import grid, rounded, squared_radius
from ..job import Job, Plan, Source, SourcePlan
from .structs import RULE_OPERATIONS, VOXEL_MODES

_NO_COLUMN = (0, 0)
_NO_COPY = (_NO_COLUMN, _NO_COLUMN)


def table_slots(points: int) -> int:
    """A power of two that leaves the hash table at most half full."""
    return 2 << max(points - 1, 1).bit_length()


class FrameWriter:
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._sources = [_SourceWriter(frame.sources[i]) for i in range(MAX_INPUTS)]
        self._plan: Plan | None = None
        self._leaf: tuple[float, ...] = ()

    def write(self, job: Job, inputs: list[int], rows: int, output: int) -> None:
        """`inputs`, `rows` and `output` are device addresses."""
        frame, plan = self._frame, job.plan
        if plan is not self._plan:
            self._plan, self._leaf = None, ()
            self._write_plan(plan)
            self._plan = plan
        if job.leaf != self._leaf:
            frame.inverse_leaf, frame.units = grid(job.leaf, plan.layout.xyz[0].datatype)
            self._leaf = job.leaf
        frame.rows = rows if plan.repack else inputs[0]
        frame.output, frame.pack_ground = output, bool(job.pack_ground)
        frame.count, frame.slot_mask = job.points, table_slots(job.points) - 1
        first = 0
        for writer, source, address in zip(self._sources, job.sources, inputs):
            writer.write(source, address, first)
            first += len(source.cloud)

    def _write_plan(self, plan: Plan) -> None:
        frame, settings = self._frame, plan.settings
        frame.row_size, frame.step, frame.repack = (
            plan.row_size,
            plan.layout.point_step,
            plan.repack,
        )
        frame.xyz = plan.layout.xyz
        frame.time = plan.time or _NO_COLUMN
        frame.source_index = plan.source_index or _NO_COLUMN
        frame.drop_zeros = settings["filter.drop_zeros"]
        frame.voxel_mode = VOXEL_MODES.index(settings["voxel.mode"])
        frame.min_points = settings["voxel.min_points"]
        frame.rule_count = len(plan.rules)
        frame.rules = tuple((r.column, RULE_OPERATIONS.index(r.operation)) for r in plan.rules)
        frame.radius_squared = squared_radius(settings["outliers.radius"])
        frame.min_neighbors = settings["outliers.min_neighbors"]
        frame.mean_k, frame.stddev = settings["outliers.mean_k"], settings["outliers.stddev"]
        frame.max_z = rounded(settings["ground.max_z"], plan.layout.xyz[0].datatype)
        frame.ground_distance = settings["ground.distance"]
        frame.steepest = math.tan(settings["ground.max_tilt"]) ** 2
        frame.organized = settings["output.organized"]


class _SourceWriter:
    def __init__(self, struct: Any) -> None:
        self._struct = struct
        self._matrix = np.frombuffer(struct.target_from_sensor).reshape(3, 4)
        self._poses = np.frombuffer(struct.poses).reshape(-1, 3, 4)
        self._plan: SourcePlan | None = None

    def write(self, source: Source, address: int, first: int) -> None:
        struct, table = self._struct, source.deskew
        if source.plan is not self._plan:
            self._plan = None
            self._write_plan(source.plan)
            self._plan = source.plan
        struct.points, struct.count, struct.first = address, len(source.cloud), first
        struct.time_copy = source.time_copy or _NO_COPY
        struct.has_transform = source.target_from_sensor is not None
        if source.target_from_sensor is not None:
            self._matrix[:] = source.target_from_sensor[:3]
        struct.has_deskew = table is not None
        if table is not None:
            struct.time = table.column or _NO_COLUMN
            struct.time_origin, struct.time_scale = table.origin, table.scale
            struct.time_start = table.start
            self._poses[:] = table.poses
        struct.box_count = len(source.boxes)
        for place, (low, high, invert, matrix) in enumerate(source.boxes):
            numbers = () if matrix is None else tuple(matrix[:3].ravel().tolist())
            struct.boxes[place] = (low, high, invert, matrix is not None, numbers)

    def _write_plan(self, plan: SourcePlan) -> None:
        struct = self._struct
        struct.step, struct.index, struct.xyz = plan.layout.point_step, plan.index, plan.layout.xyz
        struct.min_range_squared, struct.max_range_squared = plan.range_squared
        struct.limit_count, struct.limits = len(plan.limits), plan.limits
        struct.copy_count, struct.copies = len(plan.copies), plan.copies
        struct.normals = plan.normals
