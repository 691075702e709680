"""A read-only hash table that numbers the cells of a grid. `cells.cu` looks them up alike."""

import numpy as np

from .cells import stirred

_HALF = np.uint64(32)
_SLOTS_PER_CELL = 3  # most look-ups miss, and a miss goes on to the next empty slot


class Table:
    """Linear probing. A slot holds half of a cell's hash and the cell's number, or 0."""

    def __init__(self, codes: np.ndarray) -> None:
        """Numbers the cells with these `codes`, from 1."""
        self.size = _SLOTS_PER_CELL * len(codes) + 1
        homes, tags = self._locate(codes)
        order, ranks = homes.argsort(), np.arange(len(homes))
        # In the order of their homes, each cell takes its own or the slot after the last cell's.
        places = np.maximum.accumulate(homes.take(order) - ranks) + ranks
        self.slots = np.zeros((places.max(initial=self.size) + 2, 2), np.uint32)
        self.slots[places, 0], self.slots[places, 1] = tags.take(order), order + 1

    def find(self, codes: np.ndarray) -> np.ndarray:
        """The number of each cell, or 0."""
        places, tags = self._locate(codes.ravel())
        held, found = self.slots.take(places, axis=0).T
        left = np.flatnonzero((held != tags) & (found != 0))
        places, found = places.take(left), found.astype(np.intp)
        while len(left):
            places += 1
            held, numbers = self.slots.take(places, axis=0).T
            found[left] = numbers
            goes_on = np.flatnonzero((held != tags.take(left)) & (numbers != 0))
            left, places = left.take(goes_on), places.take(goes_on)
        return found.reshape(codes.shape)

    def _locate(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hashes = stirred(codes).view(np.uint64)
        homes = (hashes >> _HALF) * np.uint64(self.size) >> _HALF
        return homes.view(np.int64), hashes.astype(np.uint32)
