"""The map on NumPy. `cells.cu` is its twin."""

import numpy as np

from . import method
from .method import KEY_BITS, LEVELS, MOMENTS, QUANTUM_BITS, SLOT_BITS

_MIXERS = np.array(method.MIXERS, np.uint64).view(np.int64)
_KNOWN_BITS = 16
_NO_SLOT = 1 << SLOT_BITS  # its sums stay 0
_KEY_MASK = (1 << KEY_BITS) - 1
_PAIRS = np.triu_indices(3)
_AROUND = -(np.indices((2, 2, 2)).reshape(3, 8).T @ _MIXERS[1:4])  # from a corner to its cells


class Cells:
    """Each cell has one slot. Of two that want it, the one seen last stays, then the greater key.

    So the map needs no pass to bound it, and a window that has lost a cell fits the other seven.
    """

    def __init__(self, narrow: float = 0.0) -> None:
        self._narrow, self._epoch = narrow, 0
        self._tags = np.zeros(1 << SLOT_BITS, np.int64)
        self._sums = np.zeros((_NO_SLOT + 1, MOMENTS), np.int64)
        # Iterations and guesses ask for the same windows again and again.
        self._known_codes = np.full(1 << _KNOWN_BITS, -1, np.int64)
        self._known = np.empty((1 << _KNOWN_BITS, 8), np.float32)

    def clear(self) -> None:
        self._tags[:], self._known_codes[:] = 0, -1

    def insert(self, quanta: np.ndarray, first_level: np.ndarray, epoch: int) -> None:
        """Add (3, N) whole coordinates, each to the levels from its first one up."""
        self._epoch = epoch + method.MEMORY + 1  # so that a tag of 0 is too old to count
        self._known_codes[:] = -1
        sums = moments(quanta)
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
            codes, totals = map(np.concatenate, zip(*found))
            self._store(codes, np.ascontiguousarray(totals))

    def planes(self, levels: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """(7, N) for each window: normal, mean from the corner and variance, in finest cells.

        A window with no plane has a variance of infinity.
        """
        codes = code(levels, corners)
        places = stirred(codes) >> 64 - _KNOWN_BITS & (1 << _KNOWN_BITS) - 1
        planes = self._known.take(places, axis=0)
        if len(missed := np.flatnonzero(self._known_codes.take(places) != codes)):
            new, back = np.unique(codes.take(missed), return_inverse=True)
            one = np.empty(len(new), np.int64)
            one[back] = missed
            fitted = self._fit(new, levels.take(one), corners.take(one, axis=1))
            _rows(planes).put(missed, _rows(fitted).take(back))
            _rows(self._known).put(places.take(one), _rows(fitted))
            self._known_codes.put(places.take(one), new)
        return planes.T[:7]

    def _fit(self, codes: np.ndarray, levels: np.ndarray, corners: np.ndarray) -> np.ndarray:
        slots, keys = self._locate(_AROUND[:, None] + codes)
        slots = np.where(self._holds(slots, keys), slots, _NO_SLOT)
        totals = self._sums.take(slots[0], axis=0)
        for cell in slots[1:]:
            totals += self._sums.take(cell, axis=0)
        return fit_windows(totals, levels, corners, self._narrow)

    def _store(self, codes: np.ndarray, totals: np.ndarray) -> None:
        slots, keys = self._locate(codes)
        tags = self._epoch << KEY_BITS | keys
        held = self._holds(slots, keys)
        claiming = np.flatnonzero(tags > self._tags.take(slots))
        while len(claiming):  # until each slot has its greatest tag
            self._tags[slots[claiming]] = tags[claiming]
            claiming = claiming[tags[claiming] > self._tags[slots[claiming]]]
        won = np.flatnonzero(self._tags.take(slots) == tags)
        totals += self._sums.take(np.where(held, slots, _NO_SLOT), axis=0)
        _rows(self._sums).put(slots.take(won), _rows(totals).take(won))

    def _locate(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hashes = stirred(codes)
        return hashes >> 64 - SLOT_BITS & (1 << SLOT_BITS) - 1, hashes & _KEY_MASK

    def _holds(self, slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
        tags = self._tags.take(slots)
        return (tags & _KEY_MASK == keys) & (tags >> KEY_BITS >= self._epoch - method.MEMORY)


def _rows(table: np.ndarray) -> np.ndarray:
    """Each row as one element, which NumPy copies much faster than it assigns a row."""
    return table.view(f"V{table.shape[1] * table.itemsize}")[:, 0]


def moments(quanta: np.ndarray) -> np.ndarray:
    """(MOMENTS, N). Their sums may overflow, and come right again when their origin is moved."""
    return np.vstack([np.ones_like(quanta[:1]), quanta, quanta[_PAIRS[0]] * quanta[_PAIRS[1]]])


def fit_windows(
    totals: np.ndarray, levels: np.ndarray, corners: np.ndarray, narrow: float = 0.0
) -> np.ndarray:
    """(N, 8) from the (N, MOMENTS) sums over windows: what `Cells.planes` gives, and padding."""
    planes = np.zeros((len(totals), 8), np.float32)
    planes[:, 6] = np.inf
    full = np.flatnonzero(totals[:, 0] >= method.LEAST_POINTS)
    count, firsts, seconds = np.split(totals.take(full, axis=0).T.copy(), [1, 4])
    levels, single, (i, j) = levels.take(full), np.float32, _PAIRS
    # The sums move to the whole quantum nearest to the mean, where float32 loses nothing.
    origin, weight = corners.take(full, axis=1) << QUANTUM_BITS + levels, count.astype(single)
    near = np.rint((firsts - count * origin).astype(single) / weight)
    origin = origin + near.astype(np.int64)
    moved = firsts - count * origin
    seconds = seconds - origin[i] * moved[j] - firsts[i] * origin[j]
    rest, quantum = moved.astype(single) / weight, single(2.0**-QUANTUM_BITS)
    covariance = (seconds.astype(single) / weight - rest[i] * rest[j]) * (quantum * quantum)
    with np.errstate(all="ignore"):
        normal, thickness, width = flattest(*covariance)
        width, edge = np.sqrt(width - single(method.TRACE_WIDTH**2)), (1 << levels).astype(single)
    flat = (width > single(method.LEAST_WIDTH) * edge) & np.isfinite(normal[0])
    lacking = np.maximum(single(method.FULL_WIDTH) * edge - width, 0)
    thickness += single(narrow) * lacking * lacking
    planes[full[flat], :7] = np.vstack([normal, (near + rest) * quantum, thickness]).T[flat]
    return planes


def code(level: int | np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A number for each cell or corner, which no other nearby has."""
    x, y, z = cells
    return x * _MIXERS[1] + y * _MIXERS[2] + z * _MIXERS[3] + np.multiply([1], level) * _MIXERS[0]


def stirred(codes: np.ndarray) -> np.ndarray:
    return (codes ^ codes >> 32 & 0xFFFFFFFF) * _MIXERS[4]


def flattest(*covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
