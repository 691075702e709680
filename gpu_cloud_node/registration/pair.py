"""Two clouds as a matcher takes them, and the way back to the caller's frames."""

from typing import Any, NamedTuple

import numpy as np

from ..cloud import Cloud
from ..errors import CloudError
from ..geometry import poses
from ..matching.method import MOST_POINTS, STILL, Fit, MovingPose
from ..stages.sample import sample

SAMPLES = 32768  # of the source
_SMALL_SCENE = 12  # cells; half of its points lie this near its centre


class Linearization(NamedTuple):
    """The cost at `transform @ exp(d)` is about `cost + gradient @ d + d @ hessian @ d / 2`.

    d is (rx, ry, rz, x, y, z) in the source's frame, as in small_gicp and GTSAM.
    """

    hessian: np.ndarray  # Gauss-Newton's, with the robust kernel's weights
    gradient: np.ndarray
    cost: float


class Pair(NamedTuple):
    """Each cloud lies about its own centre, where float32 loses nothing of UTM coordinates."""

    source: np.ndarray
    source_centre: np.ndarray
    target: np.ndarray
    target_centre: np.ndarray
    zoom: float = 1.0  # the rows are this many times their true size

    @classmethod
    def of(cls, source: Cloud, target: Cloud) -> "Pair":
        return cls(*_centred(source, SAMPLES), *_centred(target, MOST_POINTS))

    def for_cell(self, cell: float) -> "Pair":
        """A small room is mostly corners to the cells, so the last steps double its size."""
        few = self.target.take(sample(len(self.target), 255), axis=0).astype(np.float64)
        if 2 * np.count_nonzero(np.linalg.norm(few, axis=1) < _SMALL_SCENE * cell) <= len(few):
            return self
        with np.errstate(over="ignore"):
            return self._replace(source=2 * self.source, target=2 * self.target, zoom=2.0)

    def centred(self, transform: Any, what: str) -> MovingPose:
        pose = poses.shift(-self.target_centre) @ _rigid(transform, what)
        pose = poses.tidy(pose @ poses.shift(self.source_centre))
        pose[:3, 3] *= self.zoom
        return MovingPose(pose, STILL)

    def uncentred(self, motion: MovingPose) -> np.ndarray:
        pose = motion.pose.copy()
        pose[:3, 3] /= self.zoom
        return poses.shift(self.target_centre) @ pose @ poses.shift(-self.source_centre)

    def linearization(self, fit: Fit) -> Linearization:
        change = poses.adjoint(poses.shift(-self.source_centre))
        change[3:] *= self.zoom
        hessian = change.T @ fit.hessian[:6, :6] @ change
        return Linearization((hessian + hessian.T) / 2, change.T @ fit.gradient[:6], fit.cost)


def _centred(cloud: Cloud, most: int) -> tuple[np.ndarray, np.ndarray]:
    """A matcher's rows and their centre. NaN and (0, 0, 0) stand for no return."""
    if not isinstance(cloud, Cloud):
        raise TypeError(f"expected a Cloud, not {type(cloud).__name__}; use Cloud.from_numpy")
    if not len(cloud):
        return np.zeros((0, 4), np.float32), np.zeros(3)
    rows = cloud.to_host().rows
    x, y, z = axes = [column.of(rows).copy() for column in cloud.layout.xyz]
    finite = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
    usable = np.flatnonzero(finite & ((x != 0) | (y != 0) | (z != 0)))
    if len(usable) > most:
        usable = usable.take(sample(len(usable), most))
    points, centre = np.zeros((len(usable), 4), np.float32), np.zeros(3)
    few = usable.take(sample(len(usable), 255))
    for index, axis in enumerate(axes if len(usable) else ()):
        centre[index] = median = np.sort(axis.take(few))[len(few) // 2]
        with np.errstate(over="ignore"):
            points[:, index] = axis.take(usable) - median
    return points, centre


def _rigid(transform: Any, what: str) -> np.ndarray:
    try:
        pose = np.array(transform, np.float64)
    except (TypeError, ValueError):
        raise CloudError(f"{what} is not a matrix of numbers", "transform") from None
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise CloudError(f"{what} must be a 4x4 matrix with no NaN or infinity", "transform")
    rotation = pose[:3, :3]
    errors = np.append(rotation @ rotation.T - np.eye(3), pose[3] - (0, 0, 0, 1))
    if np.abs(errors).max() > 1e-3 or np.linalg.det(rotation) < 0:
        raise CloudError(f"{what} is not a rigid transform; is it transposed?", "transform")
    return pose
