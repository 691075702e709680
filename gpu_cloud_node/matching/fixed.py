"""A map that never changes: the plane of each window is fitted once, and no cell is lost."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .cells import code, fit_windows, moments
from .method import LEVELS, MOMENTS, QUANTUM_BITS
from .table import Table

_POINTS_AT_ONCE = 1 << 16  # so that the arrays stay in the cache
_BITS = 20  # of each axis in a key
_SHIFTS = np.array([[2 * _BITS], [_BITS], [0]])
_MIDDLE = 1 << _BITS - 1
# A cell is left out if the cell above it has fewer points. Its windows would seldom have enough
# for a plane, and in a thinned map most cells are such.
_LEAST_ABOVE = 6

_Cells = tuple[np.ndarray, np.ndarray]  # rising keys, and (N, MOMENTS) sums


class FixedMap:
    """Takes the place of `Cells` in a matcher."""

    def __init__(self, xyz: np.ndarray, cell: float) -> None:
        """From (3, N) points within 8,000 cells of the origin."""
        none = np.array([[0, 0, 0, 0, 0, 0, np.inf]], np.float32)
        codes, patches = zip(*_fitted(xyz, cell))
        self.table, self.patches = Table(np.concatenate(codes)), np.vstack([none, *patches])

    def planes(self, levels: np.ndarray | int, corners: np.ndarray) -> np.ndarray:
        """As `Cells.planes`."""
        return self.patches.take(self.table.find(code(levels, corners)), axis=0).T


def _fitted(xyz: np.ndarray, cell: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The codes and the planes of the windows that have one, slab by slab along x."""
    widest = QUANTUM_BITS + LEVELS - 1
    strips = (_quanta(xyz[0], cell) >> widest).astype(np.int16)
    order = strips.argsort(kind="stable")
    strips = strips.take(order)
    cuts = np.unique(np.append(strips.searchsorted(strips[::_POINTS_AT_ONCE]), len(order)))
    # A window also holds the cells before its corner, so each slab hands its last ones on.
    handed = [(np.zeros(0, np.int64), np.zeros((0, MOMENTS), np.int64))] * LEVELS
    first = -_MIDDLE
    for start, end in pairwise(cuts):
        quanta = _quanta(xyz.take(order[start:end], axis=1), cell)
        stop = int(strips[end - 1]) + 1 + (end == len(order)) << LEVELS - 1  # in finest cells
        for level, of_level in enumerate(_cells(quanta)):
            keys, sums = map(np.concatenate, zip(handed[level], of_level))
            edges = (np.array([first, stop - 1, stop]) >> level) + _MIDDLE << _SHIFTS[0]
            last = keys.searchsorted(edges[1])
            handed[level] = keys[last:], sums[last:]
            for step in 1 << _SHIFTS.ravel():
                keys, sums = _summed(np.append(keys, keys + step), sums)
            inside = slice(*keys.searchsorted(edges[::2]))
            corners = _unpacked(keys[inside])
            planes = fit_windows(sums[inside], np.full(corners.shape[1], level), corners)
            has_one = planes[:, 6] < np.inf
            yield code(level, corners)[has_one], planes[has_one, :7]
        first = stop


def _cells(quanta: np.ndarray) -> list[_Cells]:
    """Of each level."""
    levels = [_summed(_packed(quanta >> QUANTUM_BITS), moments(quanta).T)]
    for below in range(LEVELS - 1):
        keys, sums = levels[below]
        parents = _packed(_unpacked(keys) >> 1)
        levels.append(_summed(parents, sums))
        dense = levels[-1][1][:, 0].take(levels[-1][0].searchsorted(parents)) >= _LEAST_ABOVE
        levels[below] = keys[dense], sums[dense]
    return levels


def _summed(keys: np.ndarray, sums: np.ndarray) -> _Cells:
    """Adds up the rows with equal keys. The rows repeat if there are more keys."""
    order = keys.argsort(kind="stable")
    keys = keys.take(order)
    ends = np.flatnonzero(np.diff(keys, append=-1))
    totals = sums.take(order, axis=0, mode="wrap").cumsum(axis=0).take(ends, axis=0)
    totals[1:] -= totals[:-1].copy()
    return keys.take(ends), totals


def _quanta(metres: np.ndarray, cell: float) -> np.ndarray:
    return np.rint(metres * np.float32(2**QUANTUM_BITS / cell)).astype(np.int64)


def _packed(cells: np.ndarray) -> np.ndarray:
    return (cells + _MIDDLE << _SHIFTS).sum(axis=0)


def _unpacked(keys: np.ndarray) -> np.ndarray:
    return (keys >> _SHIFTS & (1 << _BITS) - 1) - _MIDDLE
