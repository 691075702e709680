"""The stages, in order."""

import numpy as np

from ..job import COUNTERS, Job, Output, Plan, Source
from .crop import crop
from .deskew import deskew
from .filter import filter_points
from .ground import find_ground
from .order import order
from .outliers import find_inliers
from .rows import pack, place_points, repack, turn_normals
from .transform import round_to, transform
from .voxel import voxel


class NumpyBackend:
    def __init__(self) -> None:
        # glibc keeps up to twice the largest block freed so far, and hands the rest back to the
        # kernel. Without this block, faulting a frame's arrays in again takes 40% of its time.
        np.empty(30 << 20, np.uint8)

    def run(self, job: Job) -> Output:
        with np.errstate(all="ignore"):  # NaN and overflow are data here, handled by each stage
            return _run(job)


def _run(job: Job) -> Output:
    plan, settings = job.plan, job.plan.settings
    counts = dict.fromkeys(COUNTERS, 0)
    xyz, index, all_rows = _merge([_load(source, plan, counts) for source in job.sources])
    xyz, index, rows = voxel(xyz, index, all_rows, job, counts)
    place_points(rows, xyz, plan.layout)

    kept, ground, plane = None, None, None  # kept: places in `rows`; None is all, in order
    if settings["outliers.mode"] != "none":
        kept = np.flatnonzero(find_inliers(xyz, settings))
        counts["outliers"] = len(rows) - len(kept)
    if settings["ground.mode"] != "none":
        kept = np.arange(len(rows)) if kept is None else kept
        is_ground, plane = find_ground(xyz.take(kept, axis=1), plan)
        kept, ground = kept[~is_ground], kept[is_ground]
        counts["ground"] = len(ground)
    counts["kept"] = len(rows if kept is None else kept)

    if settings["output.organized"]:
        holes = all_rows.copy()
        place_points(holes, np.full((3, 1), np.nan), plan.layout)
        chosen = slice(None) if kept is None else kept
        holes[index[chosen]] = rows[chosen]
        data = pack(holes, None, plan.layout)
    else:
        data = pack(rows, order(kept, xyz, rows, job), plan.layout)
    if ground is None or not job.pack_ground:
        return Output(data, None, counts, plane)
    return Output(data, pack(rows, order(ground, xyz, rows, job), plan.layout), counts, plane)


def _load(source: Source, plan: Plan, counts: dict[str, int]) -> tuple[np.ndarray, ...]:
    """One input's surviving points in the output frame, their row numbers, and all its rows."""
    in_sensor, index = filter_points(source, plan.settings["filter.drop_zeros"], counts)
    in_sensor = deskew(in_sensor, index, source)
    xyz = round_to(transform(in_sensor, source.target_from_sensor), plan.layout.xyz[0].datatype)
    if source.boxes:
        passed = np.flatnonzero(crop(xyz, in_sensor, source.boxes))
        counts["crop"] += len(index) - len(passed)
        xyz, index = xyz.take(passed, axis=1), index.take(passed)
    if not plan.repack:
        return xyz, index, source.cloud.rows
    rows = repack(source, plan)
    turn_normals(rows, index, source)
    return xyz, index, rows


def _merge(loaded: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    if len(loaded) == 1:
        return loaded[0]
    xyz, index, rows = zip(*loaded)
    starts = np.cumsum([0, *map(len, rows)])
    shifted = [part + start for part, start in zip(index, starts)]
    return np.concatenate(xyz, axis=1), np.concatenate(shifted), np.concatenate(rows)
