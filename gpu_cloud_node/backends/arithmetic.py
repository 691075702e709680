"""The numbers that both backends have to agree on for their bytes to agree.

Geometry is float64 without fused multiply-add, rounded once to the coordinates' type. Sums over a
voxel are integers, so their order is free. Sums over a frame follow one fixed order.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..cloud.layout import FLOAT32
from .job import Plane

POSE_STEPS = 32  # chord error at 100 m and 2 rad/s over 0.1 s: 0.5 mm
MEAN_BITS = 29  # a float field's mean is exact to 2^-29 of its spread in the voxel
COARSE_CELL = 1 << 21

# A frame's sum: element i goes to lane i mod (SUM_GROUPS * SUM_LANES). Each lane adds in order,
# each group of lanes folds in halves, and the groups add in order.
SUM_GROUPS = 64
SUM_LANES = 256

PLANE_GUESSES = 256
PLANE_SAMPLES = 2048
PLANE_MOST_BELOW = PLANE_SAMPLES // 6  # with more samples under it, a plane is a ceiling or a table
PLANE_TRIES = 16  # a guess's corner is the lowest of up to this many points
PLANE_BANDS = (0.5, 0.25)  # inlier distance of each refinement, as a part of `ground.distance`


def rounded(value: float, datatype: int) -> float:
    """`value` as a field of this type holds it, so that a limit of 0.1 includes float32 0.1."""
    return float(np.float32(value)) if datatype == FLOAT32 and abs(value) < 3e38 else value


@lru_cache(maxsize=16)
def grid(leaf: tuple[float, ...], datatype: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Per axis: PCL's inverse leaf, and the fixed-point units per metre of a centroid's sum."""
    inverse = tuple(rounded(1.0 / rounded(size, datatype), datatype) for size in leaf)
    units = tuple(2.0 ** max(28 - math.frexp(size)[1], 17) for size in leaf)
    return inverse, units


def squared_radius(radius: float) -> float:
    """The greatest square whose root is within `radius`, so that either may be compared."""
    square = radius * radius
    while math.sqrt(larger := math.nextafter(square, math.inf)) <= radius:
        square = larger
    return square


def describe_plane(
    anchor: Sequence[float], slope: Sequence[float], inliers: float, squares: float
) -> Plane:
    """From the fit's own form: z = slope[0] x + slope[1] y + slope[2], about `anchor`."""
    a, b, c = (float(value) for value in slope)
    up = 1.0 / math.sqrt(a * a + b * b + 1.0)
    offset = float(a * anchor[0] + b * anchor[1] - anchor[2] - c) * up
    return Plane((-a * up, -b * up, up), offset, math.sqrt(squares / inliers), int(inliers))
