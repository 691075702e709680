"""The square of the fixed frame that the grid covers."""

from math import floor

import numpy as np

from .method import Z_ZERO, Eye, Geometry

_STEPS = 8  # in a side. Nav2 logs each move of the origin, so the window moves seldom.


class Window:
    def __init__(self, geometry: Geometry, position: np.ndarray) -> None:
        self._side, self._cell = geometry.side, geometry.resolution / 1000
        self._z = float(round(position[2]))
        self.first = self._around(position)  # its first column and row, from the frame's origin

    @property
    def corner(self) -> tuple[float, float, float]:
        return self.first[0] * self._cell, self.first[1] * self._cell, self._z

    def holds_z(self, position: np.ndarray) -> bool:
        """Whether the z of all rays from there fits into a cell's and a voxel's bits."""
        return bool(abs(position[2] - self._z) * 1000 < Z_ZERO / 2)

    def follow(self, position: np.ndarray) -> None:
        x, y = (
            old if abs(new - old) < self._side // _STEPS else new
            for old, new in zip(self.first, self._around(position))
        )
        self.first = x, y

    def eye(self, position: np.ndarray, foot: float) -> Eye:
        x, y, z = (position - self.corner).tolist()
        x, y = np.array([x / self._cell, y / self._cell], np.float32).tolist()
        return Eye(x, y, round(z * 1000), float(round(min(max(foot, -1e3), 1e3) * 1000)))

    def _around(self, position: np.ndarray) -> tuple[int, int]:
        x, y = (floor(each / self._cell + 0.5) - self._side // 2 for each in position[:2])
        return x, y
