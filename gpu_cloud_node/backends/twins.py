"""Finds outputs whose point stages leave the same points, so that they can share what follows."""

from typing import Any

import numpy as np

from .job import PLACING_STAGES, BranchJob, Job


def first_twins(job: Job) -> tuple[int, ...]:
    """For each branch, the number of the first with the same points. That may be its own."""
    if len(job.branches) < 2:
        return (0,)
    return tuple(
        next(
            n
            for n, other in enumerate(job.branches)
            if other is branch_job or _are_twins(branch_job, other)
        )
        for branch_job in job.branches
    )


def _are_twins(one: BranchJob, other: BranchJob) -> bool:
    return one.branch.placing == other.branch.placing and all(
        _equal(a.get(stage), b.get(stage))
        for a, b in zip(one.values, other.values)
        for stage in PLACING_STAGES
    )


def _equal(a: Any, b: Any) -> bool:
    """For what a stage's `prepare` returns: matrices and plain values, alone or in sequences."""
    if isinstance(a, list | tuple):
        return all(map(_equal, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.tobytes() == b.tobytes()
    return type(a) is type(b) and a == b
