"""The job as plain array calls, as one would first write it with CuPy."""

from types import ModuleType
from typing import Any

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.workload import LEAF, MAX_RANGE, MIN_RANGE, TARGET_FROM_SENSOR

FIELDS = ("x", "y", "z", "intensity")  # all float32


def downsample(xp: ModuleType, cloud: Cloud) -> Any:
    """(voxels, 4) of `FIELDS`. `xp` is CuPy or NumPy."""
    rows = xp.asarray(cloud.data).reshape(len(cloud), cloud.point_step)
    offsets = [cloud.layout.named[name].offset for name in FIELDS]
    columns = [xp.ascontiguousarray(rows[:, at : at + 4]).ravel().view("float32") for at in offsets]
    x, y, z, _ = columns
    square = x * x + y * y + z * z
    kept = xp.flatnonzero((square >= MIN_RANGE**2) & (square <= MAX_RANGE**2))
    x, y, z, intensity = (column[kept] for column in columns)
    moved = [a * x + b * y + c * z + d for a, b, c, d in TARGET_FROM_SENSOR[:3].tolist()]
    i, j, k = (xp.floor(axis * (1 / LEAF)).astype("int64") + (1 << 20) for axis in moved)
    _, voxel = xp.unique(k << 42 | j << 21 | i, return_inverse=True)
    sums = xp.stack([xp.bincount(voxel, weights=column) for column in (*moved, intensity)], axis=1)
    return (sums / xp.bincount(voxel)[:, None]).astype("float32")
