"""The points as NumPy stages see them. No stage changes an array in place, except `rows`."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...cloud.margins import empty_with_margins
from ...cloud.scan import Scan
from ..job import BranchJob, Job
from ..stage import FrontStage
from .vectors import squared_length

# Larger arrays would be faulted in afresh for each frame. Smaller ones cost more calls than their
# place in the cache saves.
BLOCK_POINTS = 1 << 18


def blocks(count: int, most: int = 0) -> list[slice]:
    """At least one slice, and enough of equal length to cover `count` with at most `most` each."""
    parts = -(-count // (most or BLOCK_POINTS))
    if parts < 2:
        return [slice(0, count)]
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def joined(arrays: list[np.ndarray], axis: int = 0) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


class Front:
    """A block of one input, decoded once for all outputs."""

    def __init__(self, scan: Scan, steps: Sequence[tuple[FrontStage, Any]], shared: bool) -> None:
        self.scan, self.steps, self._shared = scan, steps, shared
        rows = scan.cloud.rows
        self.measured = np.empty((3, len(rows)))
        for axis, column in zip(self.measured, scan.cloud.layout.xyz):
            axis[:] = column.of(rows)
        self.squared = squared_length(self.measured)
        self.finite = self.squared < np.inf

    def select(self, index: np.ndarray, moved: bool) -> np.ndarray:
        """The points of rows `index`, after the front stages if `moved`.

        For a single output, those stages run on just these points.
        """
        shared = moved and self._shared
        xyz = self._all_moved if shared else self.measured
        xyz = xyz if len(index) == xyz.shape[1] else xyz.take(index, axis=1)
        return self.move(xyz, index, True) if moved and not shared else xyz

    def move(self, xyz: np.ndarray, index: np.ndarray, shift: bool) -> np.ndarray:
        for stage, value in self.steps:
            xyz = stage.move(value, self.scan.cloud.rows, index, xyz, shift)
        return xyz

    @cached_property
    def _all_moved(self) -> np.ndarray:
        return self.move(self.measured, np.arange(self.measured.shape[1]), True)


class InputPoints:
    """A block of one input on its way through one output's point stages."""

    index: np.ndarray  # the row numbers of the points that are left; the filter sets it
    xyz: np.ndarray  # in the output's frame and type; the transform sets it

    def __init__(self, front: Front, uses_front: bool, counts: dict[str, int]) -> None:
        self.front, self.uses_front, self.counts = front, uses_front, counts
        self.cloud = front.scan.cloud
        self.rows: np.ndarray | None = None  # working rows of all its points, if they differ
        self.turns: list[Callable[[np.ndarray], np.ndarray]] = []  # the rotations so far
        if uses_front and front.steps:
            self.turns.append(lambda vectors: front.move(vectors, self.index, False))
        self.target_from_sensor: np.ndarray | None = None  # the transform sets it
        # Only for a scan, whose beams they may block: the points within `filter.min_range`, and
        # the coordinates of those that a shape on the robot has removed.
        self.too_close: InputPoints | None = None
        self.masked: list[np.ndarray] = []
        self.shared: dict[Any, Any] = {}  # with the outputs that keep the same points
        self._in_sensor: np.ndarray | None = None

    @property
    def in_sensor(self) -> np.ndarray:
        """The coordinates of the points that are left, after the front stages."""
        if self._in_sensor is None:
            self._in_sensor = self.front.select(self.index, self.uses_front)
        return self._in_sensor

    def keep(self, passed: np.ndarray, reason: str) -> None:
        """After the transform: drop the points that have not passed, and count them."""
        places = np.flatnonzero(passed)
        if len(places) < len(self.index):
            self.counts[reason] += len(self.index) - len(places)
            self.xyz, self.index = self.xyz.take(places, axis=1), self.index.take(places)
            self._in_sensor = None


@dataclass
class Block:
    """What the point stages leave of `InputPoints`. The index runs through all inputs."""

    xyz: np.ndarray
    index: np.ndarray
    rows: np.ndarray | None
    too_close: list[np.ndarray]  # coordinates, as are the next
    masked: list[np.ndarray]


class Points:
    """The points that are left of all inputs. Stages set `is_ground`, `height` and `stand_in`."""

    def __init__(
        self, left: Sequence[Block], job: Job, branch_job: BranchJob, shared: dict[Any, Any]
    ) -> None:
        self.shared = shared  # see `CloudStage.preview`
        self.job, self.branch_job, self.counts = job, branch_job, branch_job.outcome.counts
        self.xyz = joined([block.xyz for block in left], axis=1)
        self.index = joined([block.index for block in left])
        changed = [block.rows for block in left if block.rows is not None]
        self.all_rows = joined(changed) if changed else job.scans[0].cloud.rows
        self.too_close = [xyz for block in left for xyz in block.too_close]
        self.masked = [xyz for block in left for xyz in block.masked]
        self.is_ground: np.ndarray | None = None
        self.height: np.ndarray | None = None  # above the ground, float32
        # After the voxel stage, if indices are wanted: for each row, the row that stands for it.
        self.stand_in: np.ndarray | None = None
        self._rows: np.ndarray | None = None
        self._parts: tuple[Points, Points] | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def starts(self) -> np.ndarray:
        """The number of each input's first row, and of the row after the last."""
        return np.cumsum([0, *(len(scan.cloud) for scan in self.job.scans)])

    @property
    def rows(self) -> np.ndarray:
        """A working row for each point, copied at first use. Its coordinates are set last."""
        if self._rows is None:
            self._rows = take_rows(self.all_rows, self.index)
        return self._rows

    def take(self, places: np.ndarray) -> None:
        """Keep the points at `places`, in that order."""
        self.xyz, self.index = self.xyz.take(places, axis=1), self.index.take(places)
        if self._rows is not None:
            self._rows = take_rows(self._rows, places)
        if self.is_ground is not None:
            self.is_ground = self.is_ground.take(places)
        if self.height is not None:
            self.height = self.height.take(places)

    def keep(self, passed: np.ndarray, reason: str) -> None:
        """Drop the points that have not passed, and count them."""
        places = np.flatnonzero(passed)
        if len(places) < len(self):
            self.counts[reason] += len(self) - len(places)
            self.take(places)

    @property
    def parts(self) -> tuple["Points", "Points | None"]:
        """The output's own points and the ground's. From its first use on, stages work on these."""
        if self.is_ground is None:
            return self, None
        if self._parts is None:
            kept, ground = copy(self), copy(self)
            kept.take(np.flatnonzero(~self.is_ground))
            ground.take(np.flatnonzero(self.is_ground))
            self._parts = kept, ground
        return self._parts


def take_rows(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A copy of some rows, in memory that can serve as a result."""
    taken = empty_with_margins(len(places) * rows.shape[1]).reshape(len(places), rows.shape[1])
    # With the default mode, `take` would write to a buffer of its own first.
    return rows.take(places, axis=0, out=taken, mode="clip") if len(places) else taken
