"""The site as one point to a voxel, and the vote on which of them moved."""

from collections.abc import Iterator

import numpy as np

from .sight import REACH, Witness

_SIDE = 128  # of a tile, in voxels
_BLOCK = 8  # voxels along the side of a patch of floor
_LAYERS = 1 << 17  # a key is a voxel's column in its tile times this, plus its layer
# A voxel's values: its point from the tile's corner; the number of sweeps that hit it; the first of
# those, and its spot on the robot in that sweep; and the votes.
_XYZ, _HITS, _FIRST, _SPOT, _VOTES = slice(3), 3, 4, 5, slice(6, 9)
_BODY_REACH, _BODY_CELL = 2.5, 0.125  # m; spots on the robot are cubes around the sensor
_SPOTS = round(2 * _BODY_REACH / _BODY_CELL)  # along each axis
_LEAST_TRAIL = 8  # voxels that a spot has to leave behind to be a part of the robot


class Tile:
    def __init__(self) -> None:
        self.keys = np.empty(0, np.int32)  # sorted
        self.values = np.empty((9, 0), np.float32)

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        """`keys` are sorted and differ. A known voxel's point moves to the mean."""
        places, known = self.find(keys)
        old = places[known]
        self.values[_HITS, old] += 1
        self.values[_SPOT, old] *= values[_SPOT, known] > 0  # seen from afar, it is no body
        step = values[_XYZ, known] - self.values[_XYZ, old]
        self.values[_XYZ, old] += step / self.values[_HITS, old]
        if not known.all():
            self.keys = np.insert(self.keys, places[~known], keys[~known])
            self.values = np.insert(self.values, places[~known], values[:, ~known], axis=1)

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.searchsorted(self.keys, keys)
        return places, np.append(self.keys, np.int32(-1)).take(places) == keys

    def moved(self) -> np.ndarray:
        hits, first, _, seen, below, above = self.values[_HITS:]
        # Rays pass close by one side of any floor or shelf, but never by both.
        both = np.minimum(below, above)
        moved = (both >= 1) & (both > seen / 6) & (both > (below + above) / 8)
        # No ray fits between the floor and a foot. It goes with the leg that it appeared with.
        joined = (np.diff(self.keys) <= 2) & (np.diff(first) == 0)
        for _ in range(4):
            moved[:-1] |= moved[1:] & joined & (hits[:-1] <= hits[1:] + 1)
            moved[1:] |= moved[:-1] & joined & (hits[1:] <= hits[:-1] + 1)
        return moved  # type: ignore[no-any-return]


class Voxels:
    """Its memory is 40 bytes for each voxel that was ever hit."""

    def __init__(self, leaf: float) -> None:
        self._leaf, self._sweeps = leaf, 0
        self._tiles: dict[tuple[int, int], Tile] = {}

    def __len__(self) -> int:
        return sum(len(tile.keys) for tile in self._tiles.values())

    def add(self, points: np.ndarray, on_robot: np.ndarray | None = None) -> None:
        """One sweep's (N, 3) points in the map, and the same in the sensor's frame."""
        self._sweeps += 1
        spots = np.zeros(len(points))
        if on_robot is not None:
            cells = np.floor((on_robot + _BODY_REACH) / _BODY_CELL)
            near = ((cells >= 0) & (cells < _SPOTS)).all(axis=1)
            spots[near] = 1 + cells[near] @ [_SPOTS**2, _SPOTS, 1]
        for place, keys, rows in self._by_tile(points):
            keys, firsts = np.unique(keys, return_index=True)
            values, rows = np.zeros((9, len(keys)), np.float32), rows[firsts]
            values[_XYZ] = (points[rows] - self._corner(place)).T
            values[_HITS], values[_FIRST], values[_SPOT] = 1, self._sweeps, spots[rows]
            self._tiles.setdefault(place, Tile()).add(keys, values)

    def vote(self, witness: Witness) -> None:
        half = _SIDE * self._leaf / 2
        for place, tile in self._tiles.items():
            corner = self._corner(place) - witness.origin
            if np.hypot(*np.maximum(np.abs(corner[:2] + half) - half, 0)) < REACH:
                offsets = tile.values[_XYZ] + corner.astype(np.float32)[:, None]
                tile.values[_VOTES] += witness.judge(offsets)

    def drop_what_moved(self) -> np.ndarray:
        """Returns those points. The robot's body goes too, even where it stood for long."""
        moved = {place: tile.moved() for place, tile in self._tiles.items()}
        trail, total = np.zeros((2, _SPOTS**3 + 1))
        for place, tile in self._tiles.items():
            spots = tile.values[_SPOT].astype(np.intp)
            trail += np.bincount(spots, moved[place], len(trail))
            total += np.bincount(spots, minlength=len(total))
        # The body is at the spots whose points were mostly seen through later.
        is_body = (trail >= _LEAST_TRAIL) & (trail > total / 2)
        is_body[0], cube = False, is_body[1:].reshape(3 * [_SPOTS])
        for axis in range(3):  # noise puts a few of its points into the spots beside
            cube |= np.roll(cube, 1, axis) | np.roll(cube, -1, axis)
        is_body &= trail >= total / 4
        removed = []
        for place, tile in self._tiles.items():
            kept = ~moved[place] & ~is_body[tile.values[_SPOT].astype(np.intp)]
            removed.append(tile.values[_XYZ, ~kept].T + self._corner(place))
            tile.keys, tile.values = tile.keys[kept], tile.values[:, kept]
        return np.concatenate(removed)

    def holds(self, points: np.ndarray) -> np.ndarray:
        held = np.zeros(len(points), bool)
        for place, keys, rows in self._by_tile(points):
            held[rows] = self._tiles.get(place, Tile()).find(keys)[1]
        return held

    def floor_at(self, points: np.ndarray) -> np.ndarray:
        """The z under which a quarter of the voxels near each point lie; NaN if there are none."""
        floors = np.full(len(points), np.nan)
        for place, keys, rows in self._by_tile(points):
            tile = self._tiles.get(place, Tile())
            blocks, wanted, z = _block(tile.keys), _block(keys), tile.values[2]
            order = np.lexsort((z, blocks))
            start, end = (np.searchsorted(blocks[order], wanted + more) for more in (0, 1))
            floors[rows[start < end]] = z[order[(start + (end - start) // 4)[start < end]]]
        return floors

    def points(self) -> np.ndarray:
        parts = [one.values[_XYZ].T + self._corner(at) for at, one in sorted(self._tiles.items())]
        return np.concatenate([np.empty((0, 3)), *parts])

    def _corner(self, place: tuple[int, int]) -> np.ndarray:
        return np.array([*place, 0]) * (_SIDE * self._leaf)

    def _by_tile(
        self, points: np.ndarray
    ) -> Iterator[tuple[tuple[int, int], np.ndarray, np.ndarray]]:
        """Each tile with the keys of the points in it, and their rows."""
        x, y, z = np.floor(points.T / self._leaf).astype(np.int64)
        layers = np.clip(z + _LAYERS // 2, 0, _LAYERS - 1)
        keys = (((x % _SIDE) * _SIDE + y % _SIDE) * _LAYERS + layers).astype(np.int32)
        x, y = x // _SIDE, y // _SIDE
        order = np.lexsort((y, x))
        ends = np.flatnonzero(np.diff(x[order]) | np.diff(y[order])) + 1
        for rows in filter(len, np.split(order, ends)):
            yield (int(x[rows[0]]), int(y[rows[0]])), keys[rows], rows


def _block(keys: np.ndarray) -> np.ndarray:
    x, y = np.divmod(keys // _LAYERS, _SIDE)
    return x // _BLOCK * _SIDE + y // _BLOCK  # type: ignore[no-any-return]
