"""Beams that dropped points have blocked, which must not read as clear. scan.cu does the same.

As in REP 117, -inf is "too close to measure" and NaN is "unknown". Only points at the scan's
heights block a beam, and only where they are nearer than its return:

| Points in the beam                                     | With a return | With none |
|--------------------------------------------------------|---------------|-----------|
| two or more within `filter.min_range`                  | -inf          | -inf      |
| one, which may be dust; or any within `scan.range_min` | the return    | -inf      |
| removed by a shape on the robot, such as a mast's box  | the return    | NaN       |

The last count only from the sensor's height up: a deck below it hides nothing level with it.
"""

import numpy as np

from ...backends.numpy.points import Points

# What has been found in a beam, as bits.
MASKED, UNDER_RANGE_MIN, CLOSE, CLOSE_TWICE = 1, 2, 4, 8
CONSTANTS = {
    "BEAM_MASKED": MASKED,
    "BEAM_UNDER_RANGE_MIN": UNDER_RANGE_MIN,
    "BEAM_CLOSE": CLOSE,
    "BEAM_CLOSE_TWICE": CLOSE_TWICE,
}


def plane_ranges(xyz: np.ndarray) -> np.ndarray:
    """Distances from the z axis, as the message's float32."""
    x, y = xyz[:2].astype(np.float64, copy=False)
    return np.sqrt(x * x + y * y).astype(np.float32)


def floor_z(points: Points) -> float | None:
    """The ground's z at its nearest point, or under the nearest of any kind if none is ground.

    Dropped points skip the ground stage, so their heights count from this.
    """
    if points.height is None or points.is_ground is None or not len(points):
        return None
    places = np.flatnonzero(points.is_ground) if points.is_ground.any() else np.arange(len(points))
    nearest = places[plane_ranges(points.xyz[:2].take(places, axis=1)).argmin()]
    return float(points.xyz[2, nearest]) - float(points.height[nearest])
