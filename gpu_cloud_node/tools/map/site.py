"""Gathers posed sweeps into the cloud and the 2D map."""

import pickle
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from ...cloud import MAX_POINTS, Cloud
from ...errors import ToolError
from ...pipeline import Pipeline, Scan
from .plan import FloorPlan, Patchwork
from .poses import PosedSweep
from .sight import Sight, Witness
from .voxels import Voxels

_NEAREST, _FARTHEST = 0.05, 150.0  # m from the sensor; other returns are strays
# A sweep is used after this many metres, radians or seconds since the last one that was.
_STEP, _TURN, _PAUSE = 0.2, 0.15, 0.4
# One place, a metre across with a sixth of the headings, gives only so many sweeps. So time and
# disk follow the site as memory does, however long the robot stands or however often it returns.
_MOST_SWEEPS = 24


class BuiltMap(NamedTuple):
    points: np.ndarray
    removed: np.ndarray
    plan: FloorPlan
    path: np.ndarray  # the positions of the sweeps that were used


class Site:
    """What moved shows only when all is known, so each sweep's `Sight` waits in `spool`."""

    def __init__(self, leaf: float, grid: Pipeline, spool: IO[bytes]) -> None:
        self._voxels, self._grid, self._spool = Voxels(leaf), grid, spool
        self._patchwork = Patchwork(grid.settings["grid.resolution"])
        self._visits: Counter[Any] = Counter()
        # By a frame's inputs, or a fast camera's frames would crowd out the LiDAR's.
        self._last: dict[tuple[int, ...], PosedSweep] = {}
        self._skewed: PosedSweep | None = None
        self._offset = np.zeros(3)  # taken off all positions, so that float32 holds those of UTM
        self.path: list[np.ndarray] = []
        self.sights = 0

    def add(self, sweep: PosedSweep) -> None:
        self._skewed = sweep if sweep.is_skewed else None
        if sweep.is_skewed or not self._is_new(sweep):
            return
        if not self._last:
            self._offset = np.round(sweep.pose[:3, 3])
        self._last[tuple(sweep.sensors)] = sweep
        self.path.append(sweep.pose[:3, 3].copy())
        scans: list[Scan | None] = [None] * (max(sweep.sensors) + 1)
        for place, (pose, points) in sweep.sensors.items():
            pose, ranges = pose.copy(), np.linalg.norm(points, axis=1)
            pose[:3, 3] -= self._offset
            points = points[(ranges > _NEAREST) & (ranges < _FARTHEST)]
            scans[place] = Scan(Cloud.from_numpy(points, sweep.stamp_ns, "sensor"), pose)
            if len(points):
                rays = points @ pose[:3, :3].T.astype(np.float32)
                self._voxels.add(rays + pose[:3, 3], points)
                pickle.dump(Sight.of(pose[:3, 3], rays), self._spool)
                self.sights += 1
        if len(self._voxels) > MAX_POINTS:  # now, and not after the whole drive
            raise ToolError(f"the map would exceed {MAX_POINTS:,} points; raise --leaf")
        result = self._grid.merge(scans, ground=False)
        if result.grid is not None:
            self._patchwork.add(result.grid, result.cloud, self.path[-1] - self._offset)

    def end(self) -> None:
        """A sweep that could not be deskewed would double the walls, so it serves only alone."""
        if self._skewed and not self.path:
            self.add(self._skewed._replace(is_skewed=False))

    def votes(self) -> Iterator[None]:
        """Lets each sweep vote on all voxels, one at each step."""
        self._spool.seek(0)
        for _ in range(self.sights):
            self._voxels.vote(Witness(pickle.load(self._spool)))
            yield

    def finish(self) -> BuiltMap:
        removed = self._voxels.drop_what_moved() + self._offset
        plan = self._patchwork.plan(self._voxels, self._offset)
        return BuiltMap(self._voxels.points() + self._offset, removed, plan, np.array(self.path))

    def _is_new(self, sweep: PosedSweep) -> bool:
        if (last := self._last.get(tuple(sweep.sensors))) is not None:
            change = np.linalg.inv(last.pose) @ sweep.pose
            moved = np.linalg.norm(change[:3, 3]) >= _STEP
            turned = np.trace(change[:3, :3]) <= 1 + 2 * np.cos(_TURN)
            if not (moved or turned or abs(sweep.stamp_ns - last.stamp_ns) >= _PAUSE * 1e9):
                return False
        place = *np.rint(sweep.pose[:3, 3]), round(np.arctan2(sweep.pose[1, 0], sweep.pose[0, 0]))
        visit = place, *sweep.sensors
        self._visits[visit] += 1
        return self._visits[visit] <= _MOST_SWEEPS
