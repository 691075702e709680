"""The output's order. Ties keep the input's order."""

import numpy as np

from ..job import Job
from .voxel import cells_of

_SPREAD = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


def order(
    chosen: np.ndarray | None, xyz: np.ndarray, rows: np.ndarray, job: Job
) -> np.ndarray | None:
    """`chosen`, which lists places in `rows` (None for all), in the output's order."""
    plan = job.plan
    if plan.order == "input":
        return chosen
    chosen = np.arange(len(rows)) if chosen is None else chosen
    if plan.order == "time" and plan.time is not None:
        return chosen.take(np.argsort(plan.time.of(rows)[chosen], kind="stable"))
    cells = cells_of(xyz.take(chosen, axis=1), job).astype(np.float64)
    # Cells within 2^20 of the origin differ in the low key alone; the high key orders the rest.
    biased = np.clip(cells, -(2.0**40), 2.0**40).astype(np.int64) + ((1 << 41) + (1 << 20))
    return chosen.take(np.lexsort((_morton(biased), _morton(biased >> 21))))


def _morton(cells: np.ndarray) -> np.ndarray:
    """The low 21 bits of x, y and z interleaved, x lowest."""
    bits = cells & 0x1FFFFF
    for shift, mask in _SPREAD:
        bits = (bits | bits << shift) & mask
    return bits[0] | bits[1] << 1 | bits[2] << 2
