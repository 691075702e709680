"""Points as rows of bytes: into the working layout, and out to the result."""

import numpy as np

from ...cloud import Layout
from ..job import Plan, Source
from .deskew import deskew
from .transform import transform


def repack(source: Source, plan: Plan) -> np.ndarray:
    points = source.cloud.rows
    rows = np.zeros((len(points), plan.row_size), np.uint8)
    if not len(rows):
        return rows
    for copy in filter(None, (*source.plan.copies, source.time_copy)):
        if copy.size:
            target = _bytes(rows, copy.target.offset, copy.size)
            target[:] = _bytes(points, copy.source.offset, copy.size)
        else:
            values = copy.source.of(points).astype(np.float64)
            _store(copy.target.of(rows), (values - copy.origin) * copy.scale)
    if plan.source_index is not None:
        plan.source_index.of(rows)[:] = source.plan.index
    return rows


def turn_normals(rows: np.ndarray, index: np.ndarray, source: Source) -> None:
    if not source.plan.normals or (source.deskew is None and source.target_from_sensor is None):
        return
    columns = [column.of(rows) for column in source.plan.normals]
    normals = np.array([column[index] for column in columns], np.float64)
    normals = deskew(normals, index, source, shift=False)
    normals = transform(normals, source.target_from_sensor, shift=False)
    finite = np.isfinite(normals).all(axis=0)
    for column, axis in zip(columns, normals):
        column[index[finite]] = axis[finite]


def place_points(rows: np.ndarray, xyz: np.ndarray, layout: Layout) -> None:
    for column, axis in zip(layout.xyz, xyz):
        column.of(rows)[:] = axis


def pack(rows: np.ndarray, chosen: np.ndarray | None, layout: Layout) -> np.ndarray:
    if chosen is not None:
        rows = rows.take(chosen, axis=0)
    return np.ascontiguousarray(rows[:, : layout.point_step]).reshape(-1)


def _bytes(rows: np.ndarray, offset: int, size: int) -> np.ndarray:
    return np.ndarray(len(rows), np.dtype((np.void, size)), rows, offset, (rows.shape[1],))


def _store(target: np.ndarray, values: np.ndarray) -> None:
    if target.dtype.kind == "f":
        target[:] = np.where(np.isnan(values), np.nan, values)  # one NaN pattern on every device
    else:
        bounds = np.iinfo(target.dtype)
        target[:] = np.rint(np.clip(np.where(np.isnan(values), 0, values), bounds.min, bounds.max))
