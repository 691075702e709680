"""The grid's arithmetic: which cell a point is in, and the centre of a cell's points."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...backends.arithmetic import rounded
from ...backends.cuda.graph import Graph
from ...backends.job import BranchJob, Job
from ...backends.numpy.vectors import squared_length
from .grouping import Groups

COARSE_CELL = 1 << 21  # from this cell on, float32's step is an eighth of the leaf or more

Leaf = tuple[float, ...]


@lru_cache(maxsize=16)
def grid(leaf: Leaf, datatype: int) -> tuple[Leaf, Leaf]:
    """Per axis: PCL's inverse leaf, and the fixed-point units per metre of a centroid's sum."""
    inverse = tuple(rounded(1.0 / rounded(size, datatype), datatype) for size in leaf)
    units = tuple(2.0 ** max(28 - math.frexp(size)[1], 17) for size in leaf)
    return inverse, units


def grid_struct(graph: Graph, datatype: int) -> Any:
    """A `Grid` for the kernels that follows the leaf, which may adapt from frame to frame."""
    struct, written = graph.struct("Grid", datatype=datatype), None

    def follow_leaf(job: Job, branch_job: BranchJob) -> None:
        nonlocal written
        if branch_job.leaf is not written:
            struct.inverse_leaf, struct.units = grid(branch_job.leaf, datatype)
            written = branch_job.leaf

    graph.before.append(follow_leaf)
    return struct


def cells_of(xyz: np.ndarray, leaf: Leaf, datatype: int) -> np.ndarray:
    """PCL's rule, in the coordinates' own type. Dividing by the leaf would give other cells."""
    cells = xyz * np.array(grid(leaf, datatype)[0], xyz.dtype)[:, None]
    return np.floor(cells, out=cells)


def centroids(xyz: np.ndarray, groups: Groups, leaf: Leaf, datatype: int) -> np.ndarray:
    centres = np.empty((3, len(groups.first)))
    for axis, values, edge, unit in zip(centres, xyz, leaf, grid(leaf, datatype)[1]):
        base = groups.base(values)
        parts = groups.offsets(values, base)
        whole = ((voxel, np.rint(np.multiply(x, unit, x), x)) for voxel, x in parts)
        # A float32 cell can be wider than the leaf, but its offsets then have few digits.
        axis[:] = base + groups.mean(whole, 2 * edge * unit) / unit
    return centres


def nearest(xyz: np.ndarray, groups: Groups, leaf: Leaf, datatype: int) -> np.ndarray:
    """Each voxel's point nearest to its centroid; of equally near ones, the first."""
    if 2 * len(groups.first) <= len(groups.voxel):
        return _nearest(xyz, groups, leaf, datatype)
    # With a fine leaf most points are alone in their voxels, and need no centroid.
    crowded = groups.size > 1
    places = np.flatnonzero(crowded.take(groups.voxel))
    voxel = (np.cumsum(crowded) - 1).take(groups.voxel.take(places))
    some = Groups(voxel, np.searchsorted(places, groups.first[crowded]), groups.size[crowded])
    chosen = groups.first.copy()
    chosen[crowded] = places.take(_nearest(xyz.take(places, axis=1), some, leaf, datatype))
    return chosen


def _nearest(xyz: np.ndarray, groups: Groups, leaf: Leaf, datatype: int) -> np.ndarray:
    centres = centroids(xyz, groups, leaf, datatype)
    distance = squared_length(xyz - centres.take(groups.voxel, axis=1))
    least = groups.reduce(np.minimum, [(groups.voxel, distance)], np.inf)
    candidates = np.flatnonzero(distance == least.take(groups.voxel))[::-1].copy()
    chosen = np.empty_like(groups.first)
    chosen[groups.voxel.take(candidates)] = candidates
    return chosen
