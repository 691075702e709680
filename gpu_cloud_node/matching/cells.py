"""The map on NumPy. `cells.cu` is its twin."""

import numpy as np

from . import method
from .method import KEY_BITS, LEVELS, MOMENTS, QUANTUM_BITS, SLOT_BITS

_MIXERS = np.array(method.MIXERS, np.uint64).view(np.int64)
_KEY_MASK = (1 << KEY_BITS) - 1
_PAIRS = np.triu_indices(3)
_AROUND = -(np.indices((2, 2, 2)).reshape(3, 8).T @ _MIXERS[1:4])  # from a corner to its cells


class Cells:
    """Each cell has one slot. Of two that want it, the one seen last stays, then the greater key.

    So the map needs no pass to bound it, and a window that has lost a cell fits the other seven.
    """

    def __init__(self) -> None:
        self._tags = np.zeros(1 << SLOT_BITS, np.int64)
        self._sums = np.empty((1 << SLOT_BITS, MOMENTS), np.int64)
        self._epoch = 0

    def clear(self) -> None:
        self._tags[:] = 0

    def insert(self, quanta: np.ndarray, first_level: np.ndarray, epoch: int) -> None:
        """Add (3, N) whole coordinates, each to the levels from its first one up."""
        self._epoch = epoch + method.MEMORY + 1  # so that a tag of 0 is too old to count
        # These sums may overflow. They come right again when `planes` moves their origin.
        sums = np.vstack([np.ones_like(quanta[:1]), quanta, quanta[_PAIRS[0]] * quanta[_PAIRS[1]]])
        found, cells, totals = [], quanta[:, :0], sums[:, :0]
        for level in range(LEVELS):  # each from the cells of the level below, which are fewer
            new = np.flatnonzero(first_level == level)
            cells = np.hstack([cells >> 1, quanta.take(new, axis=1) >> QUANTUM_BITS + level])
            totals = np.hstack([totals, sums.take(new, axis=1)])
            if cells.size:
                codes = code(level, cells)
                order = codes.argsort()
                starts = np.flatnonzero(np.append(True, np.diff(codes.take(order)) != 0))
                totals = np.add.reduceat(totals.take(order, axis=1), starts, axis=1)
                cells = cells.take(order.take(starts), axis=1)
                found.append((code(level, cells), totals.T))
        if found:
            self._store(*map(np.concatenate, zip(*found)))

    def planes(self, levels: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """(7, N) for each window: normal, mean from the corner and variance, in finest cells.

        A window with no plane has a variance of infinity.
        """
        codes, first, back = np.unique(code(levels, corners), True, True)
        levels, corners = levels.take(first), corners.take(first, axis=1)
        slots, keys = self._locate(_AROUND[:, None] + codes)
        held = self._holds(slots, keys)
        totals = np.zeros((len(codes), MOMENTS), np.int64)
        for cell in range(8):
            windows = np.flatnonzero(held[cell])
            totals[windows] += self._sums.take(slots[cell].take(windows), axis=0)
        count, firsts, seconds = np.split(np.ascontiguousarray(totals.T), [1, 4])
        origin, (i, j) = corners << QUANTUM_BITS + levels, _PAIRS
        moved = firsts - count * origin
        seconds = seconds - origin[i] * moved[j] - firsts[i] * origin[j]
        with np.errstate(all="ignore"):
            mean = moved / (count * 2.0**QUANTUM_BITS)
            covariance = seconds / (count * 4.0**QUANTUM_BITS) - mean[i] * mean[j]
            normal, thickness, width = _flattest(*covariance)
            least_width = method.LEAST_WIDTH * method.LEAST_WIDTH * (1 << 2 * levels)
            least_width += method.TRACE_WIDTH * method.TRACE_WIDTH
            flat = (
                (count[0] >= method.LEAST_POINTS) & (width > least_width) & np.isfinite(normal[0])
            )
        planes = np.where(flat, np.vstack([normal, mean, thickness]), 0.0)
        planes[6, ~flat] = np.inf
        return np.take(planes.astype(np.float32), back, axis=1)

    def _store(self, codes: np.ndarray, totals: np.ndarray) -> None:
        slots, keys = self._locate(codes)
        tags = self._epoch << KEY_BITS | keys
        held = self._holds(slots, keys)
        claiming = np.flatnonzero(tags > self._tags.take(slots))
        while len(claiming):  # until each slot has its greatest tag
            self._tags[slots[claiming]] = tags[claiming]
            claiming = claiming[tags[claiming] > self._tags[slots[claiming]]]
        won = np.flatnonzero(self._tags.take(slots) == tags)
        slots = slots.take(won)
        self._sums[slots] = totals[won] + self._sums.take(slots, axis=0) * held[won, None]

    def _locate(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hashes = (codes ^ codes >> 32 & 0xFFFFFFFF) * _MIXERS[4]
        return hashes >> 64 - SLOT_BITS & (1 << SLOT_BITS) - 1, hashes & _KEY_MASK

    def _holds(self, slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
        tags = self._tags.take(slots)
        return (tags & _KEY_MASK == keys) & (tags >> KEY_BITS >= self._epoch - method.MEMORY)


def code(level: int | np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A number for each cell or corner, which no other nearby has."""
    x, y, z = cells
    return x * _MIXERS[1] + y * _MIXERS[2] + z * _MIXERS[3] + np.multiply([1], level) * _MIXERS[0]


def _flattest(*covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The direction of least variance, that variance, and the next greater one."""
    xx, xy, xz, yy, yz, zz = covariance
    trace = xx + yy + zz
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    least = np.zeros_like(xx)
    for _ in range(3):  # Newton's method on the characteristic polynomial; enough for a plane
        value = ((least - trace) * least + minors) * least - determinant
        least = least - value / ((3 * least - 2 * trace) * least + minors)
    half = (trace - least) / 2
    middle = half - np.sqrt(np.maximum(half * half - minors + 2 * half * least, 0))
    # Every column of this adjugate lies along the normal. The longest is the most exact.
    xx, yy, zz = xx - least, yy - least, zz - least
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    d, e, f = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    x, y, z = np.where((a >= b) & (a >= c), [a, d, e], np.where(b >= c, [d, b, f], [e, f, c]))
    return np.array([x, y, z]) / np.sqrt(x * x + y * y + z * z), np.maximum(least, 0), middle
