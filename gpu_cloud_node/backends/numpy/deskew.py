"""Moves each point by the pose that the sensor had when it was measured."""

import numpy as np

from ..arithmetic import POSE_STEPS
from ..job import Source
from .transform import apply_row


def deskew(xyz: np.ndarray, index: np.ndarray, source: Source, shift: bool = True) -> np.ndarray:
    table = source.deskew
    if table is None:
        return xyz
    place = np.zeros(len(index))
    if table.column is not None:
        times = table.column.of(source.cloud.rows)[index].astype(np.float64)
        place = (times - table.origin) * table.scale
        place[~np.isfinite(place)] = 0.0
    place = np.clip(place - table.start, -POSE_STEPS, 2 * POSE_STEPS)
    before = np.clip(np.floor(place), 0, POSE_STEPS - 1)
    fraction = place - before
    step = before.astype(np.intp)

    poses = np.ascontiguousarray(table.poses.transpose(1, 2, 0))
    moved = np.empty_like(xyz)
    for axis, values, changes in zip(moved, poses, np.diff(poses)):
        row = [value.take(step) + fraction * by.take(step) for value, by in zip(values, changes)]
        apply_row(row, xyz, axis, shift)
    return moved
