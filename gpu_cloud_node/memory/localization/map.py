"""What is made of a map's points, once."""

import numpy as np

from ...matching.cells import code
from ...matching.fixed import FixedMap
from ...matching.table import Table
from .method import BRICK_BITS, CELL, surfaces
from .plan import Plan

_AT_ONCE = 1 << 16  # points, so that the arrays stay in the cache
_DENSE = 1.6  # cells with a point, in each 2 x 2 x 2 that have one. A surface fills four
_AXIS_BITS = 16  # of a brick's place in a key


class Map:
    """Its planes for the matcher, the cells that hold a point, and its plan for the search."""

    def __init__(self, xyz: np.ndarray, centre: np.ndarray) -> None:
        """From (3, N) float32 points that count from `centre`."""
        self.centre, self.points = centre, xyz.shape[1]
        self.windows = FixedMap(xyz, CELL)
        keys = np.concatenate([_keys(part) for part in _parts(xyz)])
        order = keys.argsort()
        keys.sort()
        starts = _firsts(keys >> 3 * BRICK_BITS)
        bricks = np.floor(xyz.take(order.take(starts), axis=1) / CELL).astype(np.int64)
        self.bricks = Table(code(0, bricks >> BRICK_BITS))
        bits = np.uint64(1) << (keys & (1 << 3 * BRICK_BITS) - 1).view(np.uint64)
        self.masks = np.append(np.uint64(0), np.bitwise_or.reduceat(bits, starts))
        some = xyz.take(order.take(_firsts(keys >> 3)), axis=1)  # one for each 2 x 2 x 2 cells
        # Whether its points lie about two cells apart. It is then read one level coarser.
        self.is_sparse = len(_firsts(keys)) < _DENSE * some.shape[1]
        del keys, order, bits
        found = [surfaces(self.windows.planes, part) for part in _parts(some)]
        self.plan = Plan(some, np.hstack(found))

    def holds(self, cells: np.ndarray) -> np.ndarray:
        """Whether each of (3, ...) finest cells has a point."""
        masks = self.masks.take(self.bricks.find(code(0, cells >> BRICK_BITS)))
        return (masks >> _bit(cells).view(np.uint64)) & np.uint64(1) != 0


def _keys(xyz: np.ndarray) -> np.ndarray:
    """In their order, a brick's points lie side by side."""
    cells = np.floor(xyz / CELL).astype(np.int64)
    x, y, z = (cells >> BRICK_BITS) + (1 << _AXIS_BITS - 1)
    return ((x << _AXIS_BITS | y) << _AXIS_BITS | z) << 3 * BRICK_BITS | _bit(cells)


def _bit(cells: np.ndarray) -> np.ndarray:
    """A cell's number in its brick. The three low bits tell it from its seven siblings."""
    x, y, z = cells & 1 | (cells & 2) << 2
    return x << 2 | y << 1 | z


def _firsts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


def _parts(xyz: np.ndarray) -> list[np.ndarray]:
    return [xyz[:, start : start + _AT_ONCE] for start in range(0, xyz.shape[1], _AT_ONCE)]
