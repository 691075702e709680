"""A surface through the lows that connect to the floor: a plane for each cell, coarse to fine.

Each pass fits a plane to every block of cells and the eight blocks around it. A low counts less
the farther it is from the last pass's plane, and where there are few, that plane stays.
surface.cu is the same on CUDA.
"""

import numpy as np

from ...backends.cuda.source import singles
from .cells import MIDDLE, RINGS, SECTORS, Lows, heights
from .limits import TerrainLimits

PASSES = 7
WIDE_PASS = 3  # the last with blocks of 4 cells each way
FULL_WEIGHT = 32.0  # weights are whole numbers, so that their sums are exact
DEEPER = 3.0  # ground is the lowest surface, so a low may be this many times farther under it
STIFFNESS = 0.005  # how firmly the last pass's slope holds, in squared block lengths
LAST_WEIGHT = 0.1  # how firmly its height holds, in lows
TERMS = 9  # of a sum: 1, x, y, z, xx, xy, yy, xz and yz
CONSTANTS = {
    "PASSES": PASSES,
    "WIDE_PASS": WIDE_PASS,
    "TERMS": TERMS,
    **singles(FULL_WEIGHT=FULL_WEIGHT, DEEPER=DEEPER, STIFFNESS=STIFFNESS, LAST_WEIGHT=LAST_WEIGHT),
}


def level_of(step: int) -> int:
    """A pass's blocks are 2^level cells each way: 8, 8, 4, 4, 2, 2 and 1."""
    return (PASSES - step) // 2


def fit_surface(
    lows: Lows, usable: np.ndarray, sure: np.ndarray, base: np.ndarray, limits: TerrainLimits
) -> tuple[np.ndarray, np.ndarray]:
    """Each low's plane, (3, N), and whether any ground in the cells around it bears that out."""
    ring, sector, used = lows.ring, lows.cell // RINGS, np.flatnonzero(usable)
    exact, used_xyz, sure = (
        np.array(lows[1:4], np.float64),
        np.array(lows[1:4])[:, used],
        sure[used],
    )
    x, y, z = exact[:, used]
    terms = np.array([np.ones_like(x), x, y, z, x * x, x * y, y * y, x * z, y * z])
    width = MIDDLE * RINGS / np.square(RINGS - 0.5 - ring.astype(np.float32))  # of its ring
    planes = np.repeat(base[:, None], len(ring), axis=1)
    borne_out = []
    for step in range(PASSES):
        level = level_of(step)
        side, rings = 1 << level, RINGS >> level
        # The first pass has only the base to go by, and the last keeps the tolerance before it.
        lengths = 3 * side if step == 0 else max(side, 2)
        reach = limits.roughness + limits.bend * width[used] * lengths
        height = heights(planes.take(used, axis=1), *used_xyz)
        miss = height / np.where(height > 0, reach, DEEPER * reach)
        closeness = np.maximum(1 - miss * miss, sure)
        weighted = terms * np.rint(closeness * closeness * FULL_WEIGHT)

        block = (sector >> level) * rings + (ring >> level)
        used_block = block[used]
        sums = np.array([np.bincount(used_block, t, (SECTORS >> level) * rings) for t in weighted])
        sums = sums.astype(np.float64, copy=False).reshape(TERMS, -1, rings)
        # The sensor cannot see the ground under itself, so the base stands in for a low there.
        sums[0, :, 0] += side * FULL_WEIGHT
        sums[3, :, 0] += side * FULL_WEIGHT * round(float(base[2]))
        sums = _with_neighbors(sums).reshape(TERMS, -1).take(block, axis=1)
        borne_out.append(sums[0] > 0)
        planes = np.where(
            borne_out[-1], _solve(lows, _about(exact, sums), planes, width * side), planes
        )
    # A puddle's reflection can be the low of several cells of road, so these look farther.
    is_sunk = np.maximum(heights(planes, *lows[1:4]), heights(base, *lows[1:4])) < -limits.rise
    return planes, borne_out[-1] | borne_out[WIDE_PASS] & is_sunk


def _with_neighbors(sums: np.ndarray) -> np.ndarray:
    """Weighted 1, 2, 1 each way. Sectors wrap around, and rings do not."""
    wrapped = np.concatenate([sums[:, -1:], sums, sums[:, :1]], axis=1)
    pairs = wrapped[:, 1:] + wrapped[:, :-1]
    across = pairs[:, 1:] + pairs[:, :-1]
    total = 2 * across
    total[..., 1:] += across[..., :-1]
    total[..., :-1] += across[..., 1:]
    return total


def _about(xyz: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The sums about each low, which float32 holds well. Up to that rounding they are exact."""
    total, first = sums[0], sums[1:4]
    moved = first - xyz * total
    for term, (i, j) in zip(sums[4:], ((0, 0), (0, 1), (1, 1), (0, 2), (1, 2))):
        term -= xyz[i] * first[j]
        term -= xyz[j] * moved[i]
    first[:] = moved
    return sums.astype(np.float32)


def _solve(lows: Lows, sums: np.ndarray, last: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Least squares, drawn towards the `last` planes. One beam's line fixes only one slope."""
    count = sums[0] / (4 * FULL_WEIGHT)
    mx, my, mz, xx, xy, yy, xz, yz = sums[1:] * (1 / sums[0])
    hold = STIFFNESS * length * length * (1 + 2 / count)
    xx, xy, yy = xx - mx * mx + hold, xy - mx * my, yy - my * my + hold
    xz, yz = xz - mx * mz + hold * last[0], yz - my * mz + hold * last[1]
    determinant = xx * yy - xy * xy
    a, b = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    x, y, z = lows.x + mx, lows.y + my, lows.z + mz
    z -= heights(last, x, y, z) * (LAST_WEIGHT / (count + LAST_WEIGHT))
    return np.array([a, b, z - a * x - b * y])
