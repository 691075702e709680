"""A polar grid around the sensor, and the lowest point in each of its cells.

Coordinates are about the sensor, with z up, in whole units of 1/1024 m. That makes every sum over
cells exact, whatever its order. The rest is float32, which a robot's GPU runs 64 times as fast as
float64. cells.cu is the same on CUDA.
"""

from typing import NamedTuple

import numpy as np

from ...backends.cuda.source import singles

UNITS = 1024.0  # in a metre
FARTHEST = 256 * UNITS  # coordinates are clipped to this, which keeps the sums below 2^53
SECTORS, RINGS = 128, 64
CELLS = SECTORS * RINGS
MIDDLE = 16 * UNITS  # half the rings lie within it: the first is 0.25 m wide, and this one 1 m
# A cell divides into columns, narrow enough that two points in one are above each other.
SECTOR_COLUMNS, RING_COLUMNS = 4, 8
COLUMNS = CELLS * SECTOR_COLUMNS * RING_COLUMNS
# What is higher than this over a cell's lowest point hangs above it, like a branch or a ceiling.
# The limit grows with range, as the gap between beams does.
HEADROOM, HEADROOM_GROWTH = 0.6 * UNITS, 0.04
# Two points in a column that lie farther apart in height than this are on an upright face. The
# limit grows with range, as the columns do.
RISER, RISER_GROWTH = 0.05 * UNITS, 0.004
NO_TOP = -(1 << 30)  # for a column with no point over `RISER` above its cell's low
CONSTANTS = {
    "GRID_UNITS": UNITS,
    "SECTORS": SECTORS,
    "RINGS": RINGS,
    "GRID_CELLS": CELLS,
    "MIDDLE_RANGE": MIDDLE,
    "SECTOR_COLUMNS": SECTOR_COLUMNS,
    "RING_COLUMNS": RING_COLUMNS,
    "GRID_COLUMNS": COLUMNS,
    "NO_TOP": NO_TOP,
    **singles(GRID_REACH=FARTHEST, HEADROOM=HEADROOM, HEADROOM_GROWTH=HEADROOM_GROWTH),
    **singles(RISER=RISER, RISER_GROWTH=RISER_GROWTH),
}

_NO_POINT = np.iinfo(np.int64).max


class Located(NamedTuple):
    """Points in the grid. The coordinates are float32, which holds them exactly."""

    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    range: np.ndarray  # in the x-y plane
    cell: np.ndarray  # sector * RINGS + ring
    column: np.ndarray


class Lows(NamedTuple):
    """The lowest point of each cell that has any, in the cells' order."""

    cell: np.ndarray
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    range: np.ndarray
    bare: np.ndarray  # nothing in its cell rises above it
    standing: np.ndarray  # something rises right above it, so it is the foot of a wall or a car
    stepped: np.ndarray  # its cell holds an upright face, however low

    @property
    def ring(self) -> np.ndarray:
        return self.cell % RINGS

    def where(self, chosen: np.ndarray) -> "Lows":
        return Lows(*(values[chosen] for values in self))

    def least_inward(self, values: np.ndarray) -> np.ndarray:
        """For each low, the least value in its sector from the sensor up to itself."""
        return np.minimum.accumulate(self._grid(values), axis=1).take(self.cell)

    def least_outward(self, values: np.ndarray) -> np.ndarray:
        """Likewise, from itself outward."""
        return np.minimum.accumulate(self._grid(values)[:, ::-1], axis=1)[:, ::-1].take(self.cell)

    def least_beside(self, values: np.ndarray) -> np.ndarray:
        """Of the two cells next to it in its ring; infinite if both are empty."""
        grid = self._grid(values)
        return np.minimum(*(grid.take(self.cell + step, mode="wrap") for step in (-RINGS, RINGS)))

    def _grid(self, values: np.ndarray) -> np.ndarray:
        grid = np.full(CELLS, np.inf, values.dtype)
        grid[self.cell] = values
        return grid.reshape(SECTORS, RINGS)


def locate(xyz: np.ndarray, sensor: tuple[float, float, float]) -> Located:
    local = np.subtract(xyz, np.array(sensor)[:, None], out=np.empty(xyz.shape, np.float32))
    local *= UNITS
    np.fmin(np.fmax(local, -FARTHEST, out=local), FARTHEST, out=local)  # NaN too
    x, y, z = np.rint(local, out=local)
    distance = np.sqrt(x * x + y * y)
    # From 0 to 4 around the sensor, as an angle would go, but without trigonometry.
    side = y / np.maximum(np.abs(x) + np.abs(y), 1)
    turn = np.where(x < 0, 3 - side, 1 + side)
    across, along = SECTORS * SECTOR_COLUMNS, RINGS * RING_COLUMNS
    sector = np.minimum((turn * (across // 4)).astype(np.int32), across - 1)
    ring = (distance / (distance + MIDDLE) * along).astype(np.int32)
    cell = sector // SECTOR_COLUMNS * RINGS + ring // RING_COLUMNS
    return Located(x, y, z, distance, cell.astype(np.intp), (sector * along + ring).astype(np.intp))


def find_lows(points: Located, rise: float) -> tuple[Lows, np.ndarray]:
    """The lows, and how far each point lies under the top of its column."""
    z = points.z.astype(np.int32)
    keys = np.full(CELLS, _NO_POINT)
    np.minimum.at(keys, points.cell, (z.astype(np.int64) << 32) + np.arange(len(z)))
    above = points.z - (keys >> 32).astype(np.float32).take(points.cell)
    raised = np.flatnonzero((above > RISER) & (above < HEADROOM + HEADROOM_GROWTH * points.range))
    tops = np.full(COLUMNS, NO_TOP, np.int32)
    np.maximum.at(tops, points.column.take(raised), z.take(raised))
    bare, stepped = np.ones(CELLS, bool), np.zeros(CELLS, bool)
    bare[points.cell.take(raised[above.take(raised) > rise])] = False
    below_top = tops.take(points.column).astype(np.float32) - points.z
    stepped[points.cell[below_top > RISER + RISER_GROWTH * points.range]] = True

    cells = np.flatnonzero(keys != _NO_POINT)
    lowest = keys[cells] & 0xFFFFFFFF
    # Range noise spreads a wall over the columns before and behind.
    top = tops.take(points.column[lowest] + np.array([[-1], [0], [1]]), mode="clip").max(axis=0)
    x, y, low, distance = (values[lowest] for values in points[:4])
    standing = top - low > rise
    return Lows(cells, x, y, low, distance, bare[cells], standing, stepped[cells]), below_top


def heights(plane: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Above a plane, which is (a, b, c) of z = a x + b y + c."""
    return z - (plane[0] * x + plane[1] * y + plane[2])


def scatter(seeds: np.ndarray, count: int) -> np.ndarray:
    """A scattered number below `count` for each seed."""
    mixed = (seeds + 1).astype(np.uint32) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> np.uint32(16)) * np.uint32(0x85EBCA6B)
    mixed = (mixed ^ mixed >> np.uint32(13)) * np.uint32(0xC2B2AE35)
    return mixed.astype(np.int64) * count >> 32
