"""One point for each occupied cell."""

import numpy as np

from ..arithmetic import COARSE_CELL, grid
from ..job import Job
from .fields import reduce_field
from .grouping import Groups, group
from .transform import squared_length


def voxel(
    xyz: np.ndarray, index: np.ndarray, all_rows: np.ndarray, job: Job, counts: dict[str, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The voxels' coordinates, the row number of the point behind each, and a copy of that row."""
    settings = job.plan.settings
    mode = settings["voxel.mode"]
    if mode == "none":
        xyz, index = _within(np.isfinite(xyz).all(axis=0), counts, xyz, index)
        return xyz, index, all_rows.take(index, axis=0)

    cells = cells_of(xyz, job)
    if cells.size and not (cells.min() > -COARSE_CELL and cells.max() < COARSE_CELL):
        fits = ((cells >= -(2.0**31)) & (cells < 2.0**31)).all(axis=0)
        xyz, index, cells = _within(fits, counts, xyz, index, cells)
        counts["coarse"] = int(np.count_nonzero((np.abs(cells) >= COARSE_CELL).any(axis=0)))
    groups = group(cells.astype(np.int32))

    if mode == "centroid":
        chosen, points = groups.first, _centroids(xyz, groups, job).astype(xyz.dtype)
    else:
        chosen = groups.first if mode == "first" else _nearest(xyz, groups, job)
        points = xyz.take(chosen, axis=1)
    row_numbers = index.take(chosen)
    rows = all_rows.take(row_numbers, axis=0)
    for rule in job.plan.rules:
        reduce_field(rule, rule.column.of(all_rows)[index], groups, rows)

    if settings["voxel.min_points"] > 1:
        full = groups.size >= settings["voxel.min_points"]
        counts["min_points"] = int(groups.size[~full].sum())
        points, row_numbers, rows = points[:, full], row_numbers[full], rows[full]
    counts["voxels"] = len(groups.first)
    counts["merged"] = len(index) - counts["min_points"] - len(rows)
    return points, row_numbers, rows


def cells_of(xyz: np.ndarray, job: Job) -> np.ndarray:
    """PCL's rule, in the coordinates' own type."""
    inverse, _ = grid(job.leaf, job.plan.layout.xyz[0].datatype)
    cells = xyz * np.array(inverse, xyz.dtype)[:, None]
    return np.floor(cells, out=cells)


def _within(fits: np.ndarray, counts: dict[str, int], *arrays: np.ndarray) -> list[np.ndarray]:
    counts["out_of_grid"] = len(fits) - int(np.count_nonzero(fits))
    return [array.compress(fits, axis=-1) for array in arrays]


def _centroids(xyz: np.ndarray, groups: Groups, job: Job) -> np.ndarray:
    _, units = grid(job.leaf, job.plan.layout.xyz[0].datatype)
    centroids = np.empty((3, len(groups.first)))
    for axis, values, leaf, unit in zip(centroids, xyz, job.leaf, units):
        base, offsets = groups.offsets(values)
        offsets *= unit
        # A float32 cell can be wider than the leaf, but its offsets then have few digits.
        mean = groups.mean(np.rint(offsets, out=offsets), 2 * leaf * unit)
        axis[:] = base + mean / unit
    return centroids


def _nearest(xyz: np.ndarray, groups: Groups, job: Job) -> np.ndarray:
    """Each voxel's point nearest to its centroid; of equally near ones, the first."""
    distance = squared_length(xyz - _centroids(xyz, groups, job).take(groups.voxel, axis=1))
    least = groups.reduce(np.minimum, distance, np.inf)
    candidates = np.flatnonzero(distance == least.take(groups.voxel))[::-1].copy()
    chosen = np.empty_like(groups.first)
    chosen[groups.voxel.take(candidates)] = candidates
    return chosen
