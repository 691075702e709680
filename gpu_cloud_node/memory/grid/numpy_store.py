"""The grid on NumPy. Only the voxels in use are kept, by key: 32 times the cell, plus the layer."""

import numpy as np

from ...backends.numpy.vectors import pick
from ...cloud.margins import empty_with_margins
from ...stages.rays import IS_GROUND, Rays
from . import method as m
from .floor import update_floor
from .image import RangeImage
from .method import Z_BITS, Z_MASK, Z_ZERO, Geometry, Picture, View
from .steps import find_steps
from .surfaces import describe_surfaces
from .voxels import aged, hits, is_obstacle, look, positions, renewed


class NumpyStore:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry, self._first = geometry, (0, 0)
        self._floor = np.zeros((geometry.side, geometry.side), np.int32)
        self._keys, self._voxels = np.empty(0, np.int32), np.empty(0, np.int64)

    def update(self, rays: Rays, view: View) -> Picture:
        assert rays.ends is not None and rays.tags is not None
        if view.is_new:
            self.load(view.first, np.zeros_like(self._floor), self._keys[:0], self._voxels[:0])
        self._move(view.first)
        geometry, images, marks = self._geometry, [], []
        for sensor, eye in enumerate(view.eyes):
            ends, tags = rays.ends, rays.tags
            if len(view.eyes) > 1:
                of_sensor = slice(*np.searchsorted(tags % IS_GROUND, (sensor, sensor + 1)))
                ends, tags = ends[:, of_sensor], tags[of_sensor]
            images.append(image := RangeImage(ends, tags, eye, view))
            if view.heights.doubts_ground:
                find_steps(image, eye, view)
            describe_surfaces(image, view.heights.highest, geometry)
            update_floor(self._floor, image, eye, view, geometry)
            marks.append(hits(ends, image, eye, view.heights.highest, geometry))

        keys, voxels, sight = self._marked(view, *map(np.concatenate, zip(*marks)))
        xyz, missed = positions(keys >> 5, voxels, geometry.side), np.flatnonzero(sight == 0)
        places = xyz.take(missed, axis=1), pick(voxels, missed)
        for image, eye in zip(images, view.eyes):
            sight[missed] |= look(*places, image, eye, geometry)
        changed = slice(None) if view.ticks else np.flatnonzero(sight | ~is_obstacle(voxels))
        voxels[changed] = aged(voxels[changed], sight[changed], view)
        alive, sure = voxels > 0, np.flatnonzero(is_obstacle(voxels))
        self._keys, self._voxels = keys[alive], voxels[alive]
        return self._picture(pick(keys, sure), pick(voxels, sure), xyz.take(sure, axis=1), view)

    def load(
        self, first: tuple[int, int], floor: np.ndarray, keys: np.ndarray, voxels: np.ndarray
    ) -> None:
        self._first, self._floor, self._keys, self._voxels = first, floor, keys, voxels

    def close(self) -> None:
        pass

    def _marked(
        self, view: View, cells: np.ndarray, layers: np.ndarray, marks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The keys, voxels and traits of what was remembered or has been hit."""
        # A table of only the columns in use merges the two without a sort.
        used, remembered = np.zeros(self._floor.size, bool), self._keys >> 5
        used[cells] = used[remembered] = True
        columns, starts = np.flatnonzero(used).astype(np.int32), np.empty(used.size, np.int32)
        starts[columns] = np.arange(len(columns), dtype=np.int32) << 5
        old, new = pick(starts, remembered) + (self._keys & 31), pick(starts, cells) + layers
        used = np.zeros(32 * len(columns), bool)
        used[old] = used[new] = True
        slots, places = np.flatnonzero(used), np.empty(used.size, np.int32)
        places[slots] = np.arange(len(slots), dtype=np.int32)

        voxels, best = np.zeros((2, len(slots)), np.int64)
        voxels[pick(places, old)] = self._voxels
        np.maximum.at(best, pick(places, new), marks)
        hit = np.flatnonzero(best > 0)
        voxels[hit] = renewed(pick(voxels, hit), pick(best, hit), view.is_still)
        keys = (columns << 5).take(slots >> 5) | slots.astype(np.int32) & 31
        return keys, voxels, (best >> m.STATUS_AT).astype(np.int32)

    def _move(self, first: tuple[int, int]) -> None:
        if first == self._first:
            return
        side, floor = self._geometry.side, np.zeros_like(self._floor)
        dx, dy = (min(max(new - old, -side), side) for new, old in zip(first, self._first))
        row, column = np.divmod(self._keys >> 5, side)
        stays = (row >= dy) & (row < side + dy) & (column >= dx) & (column < side + dx)
        kept = self._floor[_overlap(dy, side), _overlap(dx, side)]
        floor[_overlap(-dy, side), _overlap(-dx, side)] = kept
        self.load(first, floor, self._keys[stays] - 32 * (dy * side + dx), self._voxels[stays])

    def _picture(
        self, keys: np.ndarray, voxels: np.ndarray, xyz: np.ndarray, view: View
    ) -> Picture:
        """The cloud has the voxels in their order, and then the drops."""
        floor, side = self._floor.reshape(-1), self._geometry.side
        cells = (floor > 0).view(np.int8) - np.int8(1)
        edges = np.flatnonzero(floor >= m.EDGE << Z_BITS)
        cells[edges] = cells[keys >> 5] = 100
        row, column = np.divmod(edges, side)
        z = (pick(floor, edges) & Z_MASK) + (m.EDGE_HEIGHT - Z_ZERO)
        drops = np.array([column + 0.5, row + 0.5, z], np.float32)

        data = empty_with_margins(16 * (len(keys) + len(edges)))
        rows = data.view(np.float32).reshape(-1, 4)
        units = np.array([self._geometry.resolution / 1000] * 2 + [0.001], np.float32)
        for part, places in ((rows[: len(keys)], xyz), (rows[len(keys) :], drops)):
            for axis in range(3):
                part[:, axis] = places[axis] * units[axis] + np.float32(view.corner[axis])
        notes = (voxels >> m.UP_AT).astype(np.int32) << m.NOTE_REACH_AT
        rows.view(np.int32)[: len(keys), 3] = notes | (keys & 31) << m.NOTE_LAYER_AT
        rows.view(np.int32)[len(keys) :, 3] = 1
        underfoot = self._floor[int(view.eyes[0].y), int(view.eyes[0].x)]
        return Picture(cells.reshape(side, side), data, int(underfoot))


def _overlap(shift: int, side: int) -> slice:
    return slice(max(shift, 0), side + min(shift, 0))
