"""The site from above, as Nav2's map server reads it. It is pieced together from a rolling grid."""

from collections import deque
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...cloud import Cloud
from ...errors import ToolError
from ...formats.kinds import SIGNATURE
from ...memory.grid.occupancy import OccupancyGrid
from .voxels import Voxels

OCCUPIED, FREE, UNKNOWN = 100, 0, -1
_MOST_CELLS = 500_000_000
_SPARE = 256  # cells by which the site grows beyond what it needs, so that it seldom has to
_REFRESH = 8  # grids after which all their points are taken again, and not only the new cells'
_NARROW = 0.2  # m; such a gap in an obstacle is not free, but lies between two beams
_ROUGH = 0.1  # m by which a floor's far returns stray from it
# What is known of a cell: the grid's last word; whether it ever showed the floor there; and whether
# the cell was free when the sensor was nearer, and was blocked only as that moved off.
_OPEN, _BLOCKED, _DROP, _FLOOR, _LATE = map(np.uint8, (1, 2, 4, 8, 16))


class FloorPlan(NamedTuple):
    cells: np.ndarray  # int8 [row, column], rows along y
    corner: np.ndarray  # x and y of the first cell's
    resolution: float

    @property
    def greys(self) -> np.ndarray:
        """As Nav2's map saver has them, with the first row at the top."""
        greys = np.full(self.cells.shape, 205, np.uint8)
        greys[self.cells == FREE], greys[self.cells == OCCUPIED] = 254, 0
        return greys[::-1]

    def write(self, description: Path, image: Path) -> None:
        rows, columns = self.cells.shape
        image.write_bytes(f"P5\n{columns} {rows}\n255\n".encode() + self.greys.tobytes())
        description.write_text(
            f"# {SIGNATURE}\nimage: {image.name}\nmode: trinary\nresolution: {self.resolution}\n"
            f"origin: [{self.corner[0]:.6f}, {self.corner[1]:.6f}, 0.0]\nnegate: 0\n"
            f"occupied_thresh: 0.65\nfree_thresh: 0.196\n"  # with 0.25, unknown would be free
        )


class Patchwork:
    def __init__(self, resolution: float) -> None:
        self._resolution, self._obstacles = resolution, Voxels(resolution)
        self._cells, self._first = np.zeros((1, 1), np.uint8), np.zeros(2, int)  # row and column
        self._last = np.empty((0, 0), np.int8), self._first  # the grid before, and its first cell
        self._way: deque[np.ndarray] = deque(maxlen=200)
        self._grids = 0

    def add(self, grid: OccupancyGrid, remembered: Cloud, position: np.ndarray) -> None:
        """Follows the grid's changes, as it knows nothing of a place that it returns to."""
        now, first = grid.data, np.rint(np.array(grid.origin)[::-1] / self._resolution).astype(int)
        self._grow(first, first + now.shape)
        before = np.full_like(now, UNKNOWN)
        last, shift = self._last[0], self._last[1] - first
        before[_part(shift, last.shape, now.shape)] = last[_part(-shift, now.shape, last.shape)]
        self._last = now, first

        cells = self._cells[_part(first - self._first, now.shape, self._cells.shape)]
        changed = now != before
        at = np.nonzero(changed)
        old, is_free, is_blocked = cells[at], now[at] == FREE, now[at] == OCCUPIED
        new = (old & _FLOOR) | is_free * (_OPEN | _FLOOR) | is_blocked * _BLOCKED
        self._way.append(position[1::-1] / self._resolution)
        marked = np.flatnonzero(is_blocked & (old & _OPEN > 0))
        new[marked[self._was_nearer(np.transpose(at)[marked] + first)]] |= _LATE
        # From afar, a low obstacle looks like floor.
        stays = is_free & (before[at] == UNKNOWN) & (old & _BLOCKED > 0)
        cells[at] = np.where(stays, old, new)

        points, is_drop = remembered.xyz(), remembered.to_numpy()["drop"] > 0
        cells[now == OCCUPIED] &= ~_DROP
        self._cells[self._places(points[is_drop])] |= _DROP
        taken, self._grids = ~is_drop, self._grids + 1
        if self._grids % _REFRESH:
            places = np.transpose(self._places(points)) + self._first - first
            taken &= changed.take(places @ [now.shape[1], 1], mode="clip")
        self._obstacles.add(points[taken].astype(np.float64))

    def plan(self, site: Voxels, offset: np.ndarray) -> FloorPlan:
        """Without the obstacles that `site` no longer holds. `offset` is added to positions."""
        points, cells = self._obstacles.points(), self._cells
        stayed = site.holds(points)
        places = np.ravel_multi_index(self._places(points), cells.shape, "clip")
        places, which = np.unique(places, return_inverse=True)
        # Far returns from a floor are rough, and a sensor that moves off never corrects them.
        late = np.flatnonzero(cells.flat[places[which]] & _LATE)
        stayed[late] &= ~(np.abs(points[late, 2] - site.floor_at(points[late])) < _ROUGH)
        share = np.bincount(which, stayed) / np.bincount(which)
        # Where the floor was seen, the little that is left of a passer-by is no obstacle.
        moved = places[share <= np.where(cells.flat[places] & _FLOOR, 1 / 3, 0)]
        moved = moved[cells.flat[moved] & (_BLOCKED | _DROP) == _BLOCKED]
        cells.flat[moved] = (cells.flat[moved] & _FLOOR > 0) * _OPEN

        values = np.full(cells.shape, UNKNOWN, np.int8)
        blocked, reach = cells & _BLOCKED > 0, round(_NARROW / 2 / self._resolution)
        values[(cells & _OPEN > 0) & _spread(~_spread(blocked, reach), reach)] = FREE
        values[blocked] = OCCUPIED
        known = [np.flatnonzero((values != UNKNOWN).any(axis=axis)) for axis in (1, 0)]
        low, high = np.array([one[[0, -1]] if len(one) else (0, 0) for one in known]).T
        corner = (self._first + low)[::-1] * self._resolution + offset[:2]
        return FloorPlan(values[_part(low, high + 1 - low, values.shape)], corner, self._resolution)

    def _was_nearer(self, places: np.ndarray) -> np.ndarray:
        nearest = np.full(len(places), np.inf)
        for position in self._way:
            np.minimum(nearest, distances := np.hypot(*(places - position).T), out=nearest)
        return (distances - nearest) * self._resolution > 1  # type: ignore[no-any-return]

    def _places(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        places = np.floor(points[:, 1::-1] / self._resolution).astype(int) - self._first
        return tuple(np.clip(places, 0, np.array(self._cells.shape) - 1).T)

    def _grow(self, low: np.ndarray, high: np.ndarray) -> None:
        lacking = np.array([self._first - low, high - self._first - self._cells.shape])
        if (margins := (lacking + _SPARE) * (lacking > 0)).any():
            if np.prod(margins.sum(axis=0) + self._cells.shape, dtype=float) > _MOST_CELLS:
                raise ToolError(
                    f"the 2D map would exceed {_MOST_CELLS:,} cells; raise grid.resolution"
                )
            self._cells, self._first = np.pad(self._cells, margins.T), self._first - margins[0]


def _spread(mask: np.ndarray, reach: int) -> np.ndarray:
    mask = mask.copy()
    for view in (mask, mask.T) * reach:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return mask


def _part(first: np.ndarray, shape: tuple[int, ...], whole: tuple[int, ...]) -> tuple[slice, ...]:
    """What an array of `shape`, laid at `first`, covers of one of shape `whole`."""
    return tuple(map(slice, np.clip(first, 0, whole), np.clip(first + shape, 0, whole)))
