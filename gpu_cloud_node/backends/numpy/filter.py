"""Valid points, range and field limits, in the sensor's frame."""

import numpy as np

from ..job import Source
from .transform import squared_length


def filter_points(
    source: Source, drop_zeros: bool, counts: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates and row numbers of the points that pass."""
    rows = source.cloud.rows
    xyz = np.empty((3, len(rows)))
    for axis, column in zip(xyz, source.plan.layout.xyz):
        axis[:] = column.of(rows)
    squared = squared_length(xyz)

    keep = squared < np.inf
    if drop_zeros:
        keep &= (xyz != 0).any(axis=0)
    valid = int(np.count_nonzero(keep))

    low, high = source.plan.range_squared
    keep &= (squared >= low) & (squared <= high)
    in_range = int(np.count_nonzero(keep))

    for limit in source.plan.limits:
        values = limit.column.of(rows).astype(np.float64)
        if limit.invert:
            keep &= (values < limit.low) | (values > limit.high)
        else:
            keep &= (values >= limit.low) & (values <= limit.high)

    index = np.flatnonzero(keep)
    counts["invalid"] += len(rows) - valid
    counts["range"] += valid - in_range
    counts["field"] += in_range - len(index)
    return (xyz if len(index) == len(rows) else xyz.take(index, axis=1)), index
