"""`voxel.target_points`: the leaf for the next frame, from the counts of the last two."""

import math

from ..settings import Settings

_DEAD_BAND = 0.03  # a leaf that stays still keeps the grid still for the consumer


class AdaptiveLeaf:
    """Models the count as a power of the leaf, and solves for the target."""

    def __init__(self, settings: Settings) -> None:
        self._target = settings["voxel.target_points"]
        self._bounds = settings["voxel.min_leaf_size"], settings["voxel.max_leaf_size"]
        self._shape = self.leaf = settings["voxel.leaf_size"]
        self._last: tuple[float, float] | None = None
        if self._target:
            self._resize(min(self._shape))

    def update(self, points_out: int, voxels: int) -> None:
        if not self._target or not voxels:
            return
        # Minimum counts and outlier filters remove more at a finer leaf. Chasing their output
        # alone could shrink the leaf until nothing is left.
        count, size = max(points_out, voxels / 8), min(self.leaf)
        power = 1.5  # between a line's 1 and a surface's 2
        if self._last is not None and abs(math.log(size / self._last[0])) > 0.01:
            measured = math.log(self._last[1] / count) / math.log(size / self._last[0])
            if 0 <= measured < 3.2:  # otherwise the scene changed between the two
                power = max(measured, 0.25)
        self._last = size, count
        if abs(count / self._target - 1) > _DEAD_BAND:
            self._resize(size * min(max((count / self._target) ** (1 / power), 1 / 6), 6))

    def _resize(self, size: float) -> None:
        # Four digits hide the last-bit differences between machines' `pow` and `log`.
        size = min(max(float(f"{size:.4g}"), self._bounds[0]), self._bounds[1])
        self.leaf = tuple(min(size * (edge / min(self._shape)), 1e6) for edge in self._shape)
