"""The square of the fixed frame that the grid covers."""

from collections.abc import Sequence
from math import floor

from .method import Z_ZERO, Eye, Geometry

_STEPS = 8  # in a side. Nav2 logs each move of the origin, so the window moves seldom.
_FINEST = 1024  # places in a cell for a sensor; few enough for float32 to hold them exactly
_DEEPEST = 1e3  # m from a sensor to its floor


class Window:
    def __init__(self, geometry: Geometry, position: Sequence[float]) -> None:
        self._side, self._cell = geometry.side, geometry.resolution / 1000
        # Its first column and row, counted from the frame's origin
        self.first = self._around(position[0]), self._around(position[1])
        self.corner = self.first[0] * self._cell, self.first[1] * self._cell, round(position[2], 0)

    def holds_z(self, z: float) -> bool:
        """Whether the z of all rays from there fits into a cell's and a voxel's bits."""
        return abs(z - self.corner[2]) * 1000 < Z_ZERO / 2

    def follow(self, x: float, y: float) -> None:
        column, row = (
            old if abs(new - old) < self._side // _STEPS else new
            for old, new in zip(self.first, (self._around(x), self._around(y)))
        )
        self.first = column, row
        self.corner = column * self._cell, row * self._cell, self.corner[2]

    def eye(self, position: Sequence[float], floor_z: float) -> Eye:
        (x, y, z), (left, bottom, base), scale = position, self.corner, _FINEST / self._cell
        x, y = round((x - left) * scale) / _FINEST, round((y - bottom) * scale) / _FINEST
        foot = min(max(floor_z - z, -_DEEPEST), _DEEPEST)
        return Eye(x, y, round((z - base) * 1000), round(foot * 1000, 0))

    def _around(self, coordinate: float) -> int:
        return floor(coordinate / self._cell + 0.5) - self._side // 2
