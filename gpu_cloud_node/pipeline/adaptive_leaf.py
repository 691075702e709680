"""`voxel.target_points`: the leaf for the next frame, from the counts of the last few."""

import math

from ..settings import Settings

_DEAD_BAND = 0.085  # a leaf that stays still keeps the grid still for the consumer


class AdaptiveLeaf:
    """Models the count as a power of the leaf, and solves for the target."""

    def __init__(self, settings: Settings) -> None:
        self._target = settings["voxel.target_points"]
        self._bounds = settings["voxel.min_leaf_size"], settings["voxel.max_leaf_size"]
        self._shape = self.leaf = settings["voxel.leaf_size"]
        self._tried: list[tuple[float, float]] = []  # recent leaves that missed, and by how much
        if self._target:
            self._resize(min(self._shape))

    def is_unsettled(self, used: tuple[float, ...]) -> bool:
        """Whether three tries in a row have missed, and there is a leaf to try after `used`."""
        return len(self._tried) == 3 and self.leaf != used

    def update(self, points_out: int, voxels: int, points: int) -> None:
        """`points` went into `voxels`, of which the later stages left `points_out`."""
        if not self._target or not voxels:
            return
        # Minimum counts and outlier filters remove more at a finer leaf. Chasing their output
        # alone could shrink the leaf until nothing is left.
        ratio = max(points_out, voxels / 8) / self._target
        if abs(ratio - 1) <= _DEAD_BAND:
            self._tried.clear()
            return
        size, error = min(self.leaf), math.log(ratio)
        self._tried = [*self._tried[-2:], (size, error)]
        across = [(s, e) for s, e in self._tried if e * error < 0 < (s - size) * error]
        if across and abs(error) < 1:
            # Walls that lie along cell faces make the count jump by 15% between close leaves,
            # and a model would overshoot for ever. The target lies between these two tries.
            other, its_error = across[-1]
            self._resize(size * (other / size) ** (error / (error - its_error)))
            return
        # A real scene's count goes with about leaf^-1.8, and flattens as voxels near one point
        # each. Take the slope halfway to the target.
        filled = min(voxels / math.sqrt(ratio) / points, 0.95)
        self._resize(size * min(max(ratio ** (1 / (1.8 * (1 - filled))), 1 / 6), 6))

    def _resize(self, size: float) -> None:
        # Four digits hide the last-bit differences between machines' `pow` and `log`.
        size = min(max(float(f"{size:.4g}"), self._bounds[0]), self._bounds[1])
        self.leaf = tuple(min(size * (edge / min(self._shape)), 1e6) for edge in self._shape)
