"""The ground as a plane: the best of a fixed set of guesses through low points, then least squares.

It has the form z = slope[0] x + slope[1] y + slope[2] about `anchor`, the guess's first corner.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...backends.arithmetic import SUM_GROUPS
from ...backends.cuda.graph import Graph
from ...backends.cuda.searches import partial_sums
from ...backends.job import Context
from ...backends.numpy.sums import frame_sum
from .cells import CELLS, MIDDLE, RINGS, SECTORS, UNITS, locate, scatter
from .upright import Found, Reader, Upright

PLANE_GUESSES = 256
PLANE_SAMPLES = 2048
PLANE_MOST_BELOW = PLANE_SAMPLES // 6  # with more samples under it, a plane is a ceiling or a table
PLANE_TRIES = 16  # a guess's corner is the lowest of up to this many points
PLANE_BANDS = (0.5, 0.25)  # inlier distance of each refinement, as a part of `ground.distance`
CAMERA_RANGE = 20.0  # m; a plane higher than this above the sensor is in a map frame
CONSTANTS = {
    "CAMERA_RANGE": CAMERA_RANGE,
    "PLANE_GUESSES": PLANE_GUESSES,
    "PLANE_SAMPLES": PLANE_SAMPLES,
    "PLANE_MOST_BELOW": PLANE_MOST_BELOW,
    "PLANE_TRIES": PLANE_TRIES,
}


class Plane(NamedTuple):
    """`normal . p + offset = 0` in the output frame; `normal` has unit length and points up."""

    normal: tuple[float, float, float]
    offset: float
    rms: float
    inliers: int


class PlaneMode:
    def __init__(self, context: Context) -> None:
        self.distance: float = context.settings["ground.distance"]
        self.steepest = math.tan(context.settings["ground.max_tilt"]) ** 2  # the slope, squared

    def find(self, xyz: np.ndarray, upright: Upright) -> Found | None:
        distance = self.distance
        guess = _best_guess(xyz, distance, self.steepest) if xyz.shape[1] else None
        if guess is None:
            return None
        anchor, slope = guess
        local = xyz - anchor[:, None]
        for band in PLANE_BANDS:
            slope = _least_squares(local, np.abs(_heights(local, slope)) <= distance * band)
            if not _within_tilt(slope, self.steepest):
                return None

        heights = _heights(local, slope)
        is_ground = np.abs(heights) <= distance
        inliers = int(np.count_nonzero(is_ground))
        # A slice through walls or clutter has as many points in the layers above it. A floor has
        # not, though kerbs or grass may fill the first.
        above = min(
            int(np.count_nonzero((heights > low * distance) & (heights <= high * distance)))
            for low, high in ((1, 3), (3, 7))
        )
        if not (4 * inliers > 5 * above and (inliers - above) ** 2 > 16 * (inliers + above)):
            return None
        squares = float(frame_sum(np.where(is_ground, heights * heights, 0.0)))
        details = _details(upright, anchor.tolist(), slope, inliers, squares)
        if not self._suits_sensor(xyz, is_ground, squares, upright, details["sensor_height"]):
            return None
        return Found(is_ground, heights, details)

    def launch(self, graph: Graph, upright: Any) -> Reader:
        points, (fit, returned) = graph.points, graph.report("PlaneFit")
        search = graph.struct("PlaneSearch", distance=self.distance, steepest=self.steepest)
        search.fit, search.upright = graph.block.address(fit), graph.block.address(upright)
        search.partial_sums = partial_sums(graph)
        search.guesses = graph.array("plane guesses", size=48 * PLANE_GUESSES)
        search.rings = graph.array("plane rings", size=8 * SECTORS)
        graph.launch("plane_guess", points, search, blocks=PLANE_GUESSES)
        for band in PLANE_BANDS:
            graph.launch("plane_sums", points, search, band, blocks=SUM_GROUPS)
            graph.launch("plane_refine", search, blocks=1)
        graph.launch("plane_sums", points, search, 1.0, blocks=SUM_GROUPS)
        graph.launch("plane_label", points, search, graph.heights)

        def read(upright: Upright) -> dict[str, Any]:
            if not returned.found:
                return {}
            p = returned.plane
            anchor, slope = (p.anchor.x, p.anchor.y, p.anchor.z), (p.a, p.b, p.c)
            return _details(upright, anchor, slope, returned.inliers, returned.squares)

        return read

    def _suits_sensor(
        self,
        xyz: np.ndarray,
        is_ground: np.ndarray,
        squares: float,
        upright: Upright,
        height: float,
    ) -> bool:
        """A cloud in base_link or a map frame has its "sensor" on the ground or under it. So such
        a plane is refused only where neither the frame's name nor its points say so."""
        if upright.sensor_height:
            return upright.height_range[0] <= height <= upright.height_range[1]
        if upright.hidden or not -CAMERA_RANGE < height <= self.distance:
            return True
        seen = np.zeros(CELLS, bool)
        seen[locate(xyz[:, is_ground], upright.sensor).cell] = True
        seen = seen.reshape(SECTORS, RINGS)
        cells, sectors, inliers = seen.sum(), seen.any(axis=1).sum(), is_ground.sum()
        if height < -self.distance:  # within 45 degrees of straight up, it is a camera's wall
            rings = int(height / (height - MIDDLE / UNITS) * RINGS) + 1
            return bool(4 * seen[:, :rings].sum() <= 3 * cells)
        # Level beams keep to any plane through the sensor, but stop at one range in each
        # direction, where ground is seen at many. Several such beams make a thick layer, and one
        # alone crowds a small share of the points into few cells.
        thin = squares <= 0.2 * self.distance * self.distance * inliers
        floor = thin and (inliers <= 3 * cells or 5 * inliers >= len(is_ground))
        return bool(cells >= 4 * sectors or 4 * inliers >= 3 * len(is_ground) or floor)


def _details(
    upright: Upright, anchor: Sequence[float], slope: Any, inliers: float, squares: float
) -> dict[str, Any]:
    a, b, c = (float(value) for value in slope)
    up = 1.0 / math.sqrt(a * a + b * b + 1.0)
    normal = -a * up, -b * up, up
    if upright.rotation is not None:
        normal = tuple((normal @ upright.rotation).tolist())
    offset = float(a * anchor[0] + b * anchor[1] - anchor[2] - c) * up
    x, y, z = (own - first for own, first in zip(upright.sensor, anchor))
    plane = Plane(normal, offset, math.sqrt(squares / inliers), int(inliers))
    return {"plane": plane, "sensor_height": (z - a * x - b * y - c) * up}


def _best_guess(xyz: np.ndarray, distance: float, steepest: float) -> tuple[np.ndarray, Any] | None:
    seeds = np.arange(PLANE_GUESSES * 3 * PLANE_TRIES)
    tried = scatter(seeds, xyz.shape[1]).reshape(PLANE_GUESSES, 3, PLANE_TRIES)
    allowed = np.arange(PLANE_TRIES) < (1 << np.arange(PLANE_GUESSES) % 5)[:, None, None]
    lowest = np.where(allowed, xyz[2][tried], np.inf).argmin(axis=2)
    a, b, c = (xyz[:, i] for i in np.take_along_axis(tried, lowest[..., None], 2)[..., 0].T)
    u, v = b - a, c - a
    up = u[0] * v[1] - u[1] * v[0]
    slopes = np.array(
        [(u[2] * v[1] - u[1] * v[2]) / up, (u[0] * v[2] - u[2] * v[0]) / up, np.zeros_like(up)]
    )
    level = np.flatnonzero(_within_tilt(slopes, steepest))
    if not len(level):
        return None

    samples = xyz[:, scatter(len(seeds) + np.arange(PLANE_SAMPLES), xyz.shape[1])]
    heights = _heights(samples[:, None, :] - a[:, level, None], slopes[:, level, None])
    # Close points count more, so that a guess gains little by leaning into the foot of a wall.
    near, close = ((np.abs(heights) <= limit).sum(axis=1) for limit in (distance, distance / 4))
    below = (heights < -distance).sum(axis=1)
    low = below <= PLANE_MOST_BELOW
    if not low.any():
        return None
    best = level[low][(near + 2 * close - below)[low].argmax()]
    return a[:, best], slopes[:, best]


def _within_tilt(slope: Any, steepest: float) -> Any:
    return slope[0] * slope[0] + slope[1] * slope[1] <= steepest


def _heights(local: np.ndarray, slope: Any) -> np.ndarray:
    """Signed distances from the plane."""
    a, b, c = slope
    return (local[2] - a * local[0] - b * local[1] - c) * (1.0 / np.sqrt(a * a + b * b + 1.0))


def _least_squares(local: np.ndarray, inliers: np.ndarray) -> tuple[Any, Any, Any]:
    x, y, z = np.where(inliers, local, 0.0)
    count = np.float64(np.count_nonzero(inliers))
    mx, my, mz, xx, xy, yy, xz, yz = (
        frame_sum(values) / count for values in (x, y, z, x * x, x * y, y * y, x * z, y * z)
    )
    xx, xy, yy, xz, yz = xx - mx * mx, xy - mx * my, yy - my * my, xz - mx * mz, yz - my * mz
    determinant = xx * yy - xy * xy
    a, b = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return a, b, mz - a * mx - b * my
