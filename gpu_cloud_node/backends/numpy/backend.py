"""Runs a job's stages on the CPU."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...cloud.depth import DepthCloud
from ...cloud.scan import Scan
from ..job import Job
from ..twins import first_twins
from .points import BLOCK_POINTS, Block, Front, InputPoints, Points, blocks


class NumpyBackend:
    def __init__(self) -> None:
        # glibc keeps up to twice the largest block freed so far, and hands the rest back to the
        # kernel. Without this block, faulting a frame's arrays in again takes 40% of its time.
        np.empty(30 << 20, np.uint8)

    def run(self, job: Job) -> None:
        """Fills in each branch's outcome."""
        if job.has_depth or any(scan.cloud.on_device for scan in job.scans):
            job = job._replace(scans=[_as_rows(scan, job.edge_angle) for scan in job.scans])
        for branch_job in job.branches:
            branch_job.outcome.counts = dict.fromkeys(branch_job.branch.counters, 0)
        with np.errstate(all="ignore"):  # NaN and overflow are data here, handled by each stage
            twins = first_twins(job)
            survivors, shared = _run_point_stages(job, twins), _for_each(twins)
            for branch_job, twin in zip(job.branches, twins):
                points = Points(survivors.pop(0), job, branch_job, shared[twin])
                for stage in branch_job.branch.cloud_stages:
                    stage.preview(points)
                for stage in branch_job.branch.cloud_stages:
                    stage.run(points)


def _as_rows(scan: Scan, edge_angle: float) -> Scan:
    if isinstance(scan.cloud, DepthCloud):
        return scan._replace(cloud=scan.cloud.unprojected(edge_angle))
    return scan._replace(cloud=scan.cloud.to_host())


def _run_point_stages(job: Job, twins: tuple[int, ...]) -> list[list[Block]]:
    """For each branch, what is left of each block of each input."""
    shared = sum(branch_job.branch.uses_front for branch_job in job.branches) > 1
    survivors: list[list[Block]] = [[] for _ in job.branches]
    first = 0
    for place, (scan, values) in enumerate(zip(job.scans, job.front_values)):
        steps = [(stage, values[stage.NAME]) for stage in job.front if stage.NAME in values]
        for part in _in_blocks(scan):
            front, done = Front(part, steps, shared), _for_each(twins)
            for branch_job, twin, left in zip(job.branches, twins, survivors):
                points = InputPoints(front, branch_job.branch.uses_front, branch_job.outcome.counts)
                points.shared = done[twin]
                for stage in branch_job.branch.point_stages[place]:
                    stage.run(points, branch_job.values[place].get(stage.NAME))
                points.turns.clear()  # they refer to `points`, and a cycle would keep it alive
                index = points.index + first if first else points.index
                too_close = [points.too_close.xyz] if points.too_close else []
                left.append(Block(points.xyz, index, points.rows, too_close, points.masked))
            first += len(part.cloud)
    return survivors


def _for_each(twins: tuple[int, ...]) -> list[dict[Any, Any]]:
    return [{} for _ in twins]


def _in_blocks(scan: Scan) -> list[Scan]:
    cloud = scan.cloud
    if len(cloud) <= BLOCK_POINTS:
        return [scan]
    parts = [cloud.rows[block] for block in blocks(len(cloud))]
    clouds = [replace(cloud, data=rows.reshape(-1), width=len(rows), height=1) for rows in parts]
    return [scan._replace(cloud=each) for each in clouds]
