"""Rigid motion and rounding. No matrix product here: BLAS may fuse and reorder operations."""

from typing import Any

import numpy as np

from ...cloud.layout import FLOAT32


def transform(xyz: np.ndarray, matrix: np.ndarray | None, shift: bool = True) -> np.ndarray:
    """`matrix` applied to each point; without `shift`, its rotation alone."""
    if matrix is None:
        return xyz
    moved = np.empty_like(xyz)
    for axis, row in zip(moved, matrix):
        apply_row(row, xyz, axis, shift)
    return moved


def apply_row(row: Any, xyz: np.ndarray, out: np.ndarray, shift: bool) -> None:
    np.multiply(xyz[0], row[0], out=out)
    out += xyz[1] * row[1]
    out += xyz[2] * row[2]
    if shift:
        out += row[3]


def squared_length(xyz: np.ndarray) -> np.ndarray:
    total = xyz[0] * xyz[0]
    total += xyz[1] * xyz[1]
    total += xyz[2] * xyz[2]
    return total


def round_to(xyz: np.ndarray, datatype: int) -> np.ndarray:
    """The coordinates in the output's type."""
    return xyz.astype(np.float32) if datatype == FLOAT32 else xyz


def pick(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`values[places]`, wrapping around. With no bounds to report, it is up to twice as fast."""
    return values.take(places, mode="wrap")
