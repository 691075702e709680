"""The base: a plane for the floor under the sensor. base.cu is the same on CUDA."""

import numpy as np

from ...backends.cuda.source import singles
from .cells import UNITS, Lows, heights, scatter
from .limits import TerrainLimits
from .upright import Upright

GUESSES, VOTERS = 256, 512  # planes that are tried as the base, and lows that score them
CLOSE_TO_BASE, NEAR_BASE, UNDER = 32, 96, 192  # 3, 9 and 19 cm from a plane, in the grid's units
LEAST_WIDTH = 0.25 * UNITS  # of a guess's triangle, where the base's height is bounded
CLEARANCE = 0.3 * UNITS  # a ray that passes this far under a low shows that it is no ground
# A body stands on a floor at its frame's origin or a little under it. Where that runs unbroken from
# the robot it counts many times, so that a narrow dock wins over the yard.
BELOW_BODY, ABOVE_BODY, BODY_TILT = 0.3 * UNITS, 0.05 * UNITS, 0.03
BODY_WEIGHT, LEVEL_GUESSES = 24, 64
CONSTANTS = {
    "GUESSES": GUESSES,
    "VOTERS": VOTERS,
    "CLOSE_TO_BASE": CLOSE_TO_BASE,
    "NEAR_BASE": NEAR_BASE,
    "UNDER": UNDER,
    "LEAST_WIDTH": LEAST_WIDTH,
    "BODY_WEIGHT": BODY_WEIGHT,
    "LEVEL_GUESSES": LEVEL_GUESSES,
    **singles(CLEARANCE=CLEARANCE, BELOW_BODY=BELOW_BODY, ABOVE_BODY=ABOVE_BODY),
    **singles(BODY_TILT=BODY_TILT),
}


def overhead(lows: Lows) -> np.ndarray:
    """Above the sensor, with rays passing under it, like a ceiling. Nothing passes under a hill."""
    distance = np.maximum(lows.range, 1)
    lowest_ray = lows.least_outward(np.maximum(lows.z, 0) / distance)
    return lows.z - CLEARANCE > lowest_ray * distance


def votes(lows: Lows) -> np.ndarray:
    """Most at 4 m: nearer may be the robot, and from 16 m on says little of the ground under it."""
    return np.maximum(np.minimum(3 * lows.ring + 1, 64 - 2 * lows.ring), 1)


def find_base(
    lows: Lows, possible: np.ndarray, limits: TerrainLimits, upright: Upright
) -> np.ndarray | None:
    """Of the guesses through trusted lows, the best supported."""
    doubtful = _perched(lows, limits) | _too_steep(lows, limits)
    trusted = possible & lows.bare & (~doubtful | _under_body(lows.z, upright))
    if not trusted.any() or not (guesses := _guesses(lows.where(trusted), limits, upright)).size:
        return None
    places = scatter(3 * GUESSES + np.arange(VOTERS), len(lows.cell))
    voters = lows.where(places)
    height, weight = heights(guesses[..., None], *voters[1:4]), votes(voters).astype(np.int16)
    size = np.abs(height)
    support = ((size < NEAR_BASE).view(np.int8) + (size < CLOSE_TO_BASE)) * (
        weight * trusted[places]
    )
    underfoot = _unbroken(lows) & _under_body(lows.z, upright)
    bonus = _is_footing(guesses, upright) * BODY_WEIGHT * support[:, underfoot[places]].sum(axis=1)
    against = ((height < -UNDER) * weight).sum(axis=1)
    return guesses[:, (2 * (support.sum(axis=1) + bonus) - against).argmax()]


def _guesses(trusted: Lows, limits: TerrainLimits, upright: Upright) -> np.ndarray:
    """Planes through three lows each, (3, N), with a slope and a height that ground may have."""
    corners = scatter(np.arange(3 * GUESSES), len(trusted.cell)).reshape(3, GUESSES)
    first, second, third = np.array(trusted[1:4], np.float64)[:, corners].swapaxes(0, 1)
    u, v = second - first, third - first
    up = u[0] * v[1] - u[1] * v[0]
    a, b = (u[2] * v[1] - u[1] * v[2]) / up, (u[0] * v[2] - u[2] * v[0]) / up
    least, greatest = upright.height_range
    # Noise can tilt a sliver on a table until it meets the floor's height.
    longer = np.maximum(u[0] * u[0] + u[1] * u[1], v[0] * v[0] + v[1] * v[1])
    sliver = (up * up < LEAST_WIDTH * LEAST_WIDTH * longer) & (least > 0)
    if upright.mount_height:  # a level guess takes one low, so it finds a small floor too
        a[:LEVEL_GUESSES] = b[:LEVEL_GUESSES] = sliver[:LEVEL_GUESSES] = 0
    c = first[2] - a * first[0] - b * first[1]
    fits = (a * a + b * b <= limits.slope * limits.slope) & ~sliver
    return np.array([a, b, c], np.float32)[
        :, fits & (-c >= least * UNITS) & (-c <= greatest * UNITS)
    ]


def _under_body(z: np.ndarray, upright: Upright) -> np.ndarray:
    above_origin = z + upright.mount_height * UNITS
    return (above_origin > -BELOW_BODY) & (above_origin < ABOVE_BODY) & (upright.mount_height > 0)


def _is_footing(guesses: np.ndarray, upright: Upright) -> np.ndarray:
    """A tilted plane has to pass nearer, or it is the floor beside the ramp that the body is on."""
    a, b, c = guesses
    is_near = c + upright.mount_height * UNITS > -BELOW_BODY / 2
    return _under_body(c, upright) & (is_near | (np.sqrt(a * a + b * b) < BODY_TILT))


def _unbroken(lows: Lows) -> np.ndarray:
    """Level with all before it in its sector, unlike a pallet's top or the road below a kerb."""
    return -lows.least_inward(-lows.z) - lows.least_inward(lows.z) < NEAR_BASE


def _too_steep(lows: Lows, limits: TerrainLimits) -> np.ndarray:
    """Higher than the ground could climb from another low in the sector, like a car's roof."""
    climb = limits.slope * lows.range
    # A low counts against others only as far as a cell beside it agrees: it may be a stray return.
    agreed = np.maximum(lows.z, lows.least_beside(lows.z))
    inward, outward = lows.least_inward(agreed - climb), lows.least_outward(agreed + climb)
    return (lows.z - climb > inward + limits.step) | (lows.z + climb > outward + limits.step)


def _perched(lows: Lows, limits: TerrainLimits) -> np.ndarray:
    """Higher than the foot of something nearer. It may be a hill, but also that thing's top."""
    return lows.z > lows.least_inward(np.where(lows.standing, lows.z, np.inf)) + limits.rise
