"""Which kernels a frame needs, in order. Frames with the same `Shape` share one graph."""

from collections.abc import Iterator
from typing import NamedTuple

from ..arithmetic import PLANE_BANDS, PLANE_GUESSES, SUM_GROUPS
from ..job import Plan
from .structs import ALL_POINTS, BLOCK_BITS, LEAF_POINTS, NO_LIST, RULES_PER_PASS, SORT_KEYS

_KEPT, _GROUND = 1, 2  # frame.cuh's State


class Shape(NamedTuple):
    sources: int
    voxel: str
    field_passes: int
    outliers: str
    ground: str
    order: str

    @classmethod
    def of(cls, plan: Plan, sources: int) -> "Shape":
        passes = -(-len(plan.rules) // RULES_PER_PASS)
        voxel, outliers, ground = (
            plan.settings[f"{s}.mode"] for s in ("voxel", "outliers", "ground")
        )
        return cls(sources, voxel, passes, outliers, ground, plan.order)


class Launch(NamedTuple):
    stage: str
    kernel: str
    arguments: tuple[float, ...] = ()
    blocks: int = 0  # 0 is enough to fill the device
    rows: int = 1


def schedule(shape: Shape, capacity: int) -> Iterator[Launch]:
    """`current` is the list that holds the surviving points."""
    yield Launch("filter", "filter_points", rows=shape.sources)  # with deskew, transform and crop
    yield from _voxel(shape)
    current = 0
    yield from _select("select", ALL_POINTS, _KEPT, current)
    if shape.outliers != "none":
        yield from _outliers(shape.outliers, current, capacity)
        yield from _select("outliers", current, _KEPT, 1)
        current = 1
    if shape.ground != "none":
        yield from _ground(shape.ground, current)
    if shape.order != "input":
        yield from _sort("order", current, shape.order, capacity)
        yield Launch("order", "sort_apply", (current,))
    yield Launch("pack", "place_points", (current,))
    if shape.ground == "none":
        yield Launch("pack", "pack", (current, NO_LIST))
    else:
        yield from _select("ground", current, _KEPT, 1 - current)
        yield from _select("ground", current, _GROUND, 2)
        yield Launch("pack", "pack", (1 - current, 2))


def _voxel(shape: Shape) -> Iterator[Launch]:
    if shape.voxel == "none":
        return
    for kernel in ("voxel_insert", "voxel_sum", "voxel_centroid"):
        yield Launch("voxel", kernel)
    if shape.voxel == "nearest":
        yield from (Launch("voxel", "voxel_nearest", (step,)) for step in range(2))
    for step in range(shape.field_passes):
        for kernel in ("field_extremes", "field_sums", "field_store"):
            yield Launch("fields", kernel, (step * RULES_PER_PASS,))


def _select(stage: str, source: int, state: int, target: int) -> Iterator[Launch]:
    yield Launch(stage, "select_count", (source, state))
    yield Launch(stage, "select_write", (source, state, target))


def _sort(stage: str, current: int, key: str, capacity: int) -> Iterator[Launch]:
    yield Launch(stage, "sort_tiles", (current, SORT_KEYS.index(key)))
    for step in range((capacity - 1).bit_length() - BLOCK_BITS):
        yield Launch(stage, "sort_merge", (current, step))


def _outliers(mode: str, current: int, capacity: int) -> Iterator[Launch]:
    yield from _sort("outliers", current, "neighbors", capacity)
    levels = ((capacity - 1) // LEAF_POINTS).bit_length()
    for step in range(max(1, -(-levels // BLOCK_BITS))):
        yield Launch("outliers", "neighbor_tree", (current, step))
    if mode == "radius":
        yield Launch("outliers", "outliers_radius", (current,))
    else:
        yield Launch("outliers", "outliers_distances", (current,))
        yield Launch("outliers", "outliers_sums", (current,), SUM_GROUPS)
        yield Launch("outliers", "outliers_statistical", (current,))


def _ground(mode: str, current: int) -> Iterator[Launch]:
    if mode == "height":
        yield Launch("ground", "ground_height", (current,))
        return
    yield Launch("ground", "ground_guess", (current,), PLANE_GUESSES)
    for band in PLANE_BANDS:
        yield Launch("ground", "ground_sums", (current, band), SUM_GROUPS)
        yield Launch("ground", "ground_refine", (), 1)
    yield Launch("ground", "ground_sums", (current, 1.0), SUM_GROUPS)
    yield Launch("ground", "ground_plane", (current,))
