"""The map on NumPy. `engine.cu` is its twin."""

import numpy as np

from ...matching.numpy_matcher import NumpyMatcher
from . import method
from .map import Map
from .method import CELL, SECTORS, TURNS, surfaces, window_at

single = np.float32


class NumpyEngine:
    def __init__(self, site: Map) -> None:
        self._map, self.plan, self.matcher = site, site.plan, NumpyMatcher(CELL, site.windows)
        self._span = 2 + site.is_sparse  # cells along each axis that count as near a point
        self._around = np.indices((self._span,) * 3).reshape(3, -1, 1)

    def survey(self, points: np.ndarray) -> np.ndarray:
        return surfaces(self.matcher.cells.planes, points.T[:3])

    def vote(self, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        xyz = np.ascontiguousarray(points.T[:3])
        ranges = np.sqrt((xyz * xyz).sum(axis=0))
        votes = np.zeros((len(poses), len(points)), np.uint8)
        for vote, pose in zip(votes, poses.astype(single)):
            arms, sensor = pose[:3, :3] @ xyz, pose[:3, 3:]
            vote[self._is_mapped(arms + sensor)] = method.MAPPED
            vote[self._is_on(arms + sensor, ranges)] = method.MAPPED | method.ON
            self._trace(sensor, arms, ranges, vote)
        return votes

    def correlate(self, probes: np.ndarray, start: int, count: int) -> np.ndarray:
        best, pixels = np.zeros((SECTORS, count), np.uint16), self.plan.pixels
        for heading, offsets in enumerate((probes + start).tolist()):
            total = np.zeros(count, np.uint16)
            for first in range(0, len(offsets), method.ADDS_PER_BYTE):
                part = np.zeros(count, np.uint8)  # bytes add twice as fast
                for offset in offsets[first : first + method.ADDS_PER_BYTE]:
                    part += pixels[offset : offset + count]
                total += part
            sector, turn = divmod(heading, TURNS)
            np.maximum(best[sector], total << method.TURN_BITS | turn, out=best[sector])
        return best

    def close(self) -> None:
        pass

    def _is_mapped(self, placed: np.ndarray) -> np.ndarray:
        plan = self.plan
        return plan.contains(placed[:2]) & (placed[2] > plan.lowest) & (placed[2] < plan.highest)

    def _is_on(self, placed: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """Near one of the map's points, or in a thinned map on the plane between them."""
        first = np.floor(placed / single(CELL) - single(self._span - 1) / 2).astype(np.int64)
        is_on = self._map.holds(first[:, None] + self._around).any(axis=0)
        for level in (1, 2):
            off = np.flatnonzero(~is_on)
            at = placed.take(off, axis=1)
            normals, means, is_flat, _ = window_at(self._map.windows.planes, level, at)
            most = single(method.ON_DISTANCE) + single(method.ON_ANGLE) * ranges.take(off)
            reach = single(method.ON_REACH + method.ON_REACH_PER_EDGE * CELL * 2**level)
            is_near = ((at - means) ** 2).sum(axis=0) < reach * reach
            is_on[off] = is_flat & is_near & (np.abs((normals * (at - means)).sum(axis=0)) < most)
        return is_on

    def _trace(
        self, sensor: np.ndarray, arms: np.ndarray, ranges: np.ndarray, votes: np.ndarray
    ) -> None:
        """Adds to the votes of the rays that pass through a surface."""
        steps, planes = (ranges / single(method.RAY_STEP)).astype(np.intp), self._map.windows.planes
        rays = np.repeat(np.arange(len(steps)), steps)
        along = (np.arange(len(rays)) - np.repeat(steps.cumsum() - steps, steps)).astype(single)
        at = sensor + (arms * (single(method.RAY_STEP) / ranges)).take(rays, axis=1) * along
        level = 1 + self._map.is_sparse
        normals, means, is_flat, _ = window_at(planes, level, at)
        flat = np.flatnonzero(is_flat)
        rays, normals, means = rays.take(flat), normals[:, flat], means[:, flat]
        arms, towards = arms.take(rays, axis=1), means - sensor
        before, whole = (normals * towards).sum(axis=0), (normals * arms).sum(axis=0)
        depth = np.minimum(np.abs(before), (whole - before) * np.sign(before))
        with np.errstate(all="ignore"):
            miss = ((arms * (before / whole) - towards) ** 2).sum(axis=0)
        through = np.flatnonzero((depth > method.SOLID_DEPTH) & (miss < (CELL * level) ** 2))
        rays, means = rays.take(through), means.take(through, axis=1)
        votes[rays] |= method.THROUGH
        normals, _, is_flat, _ = window_at(planes, level + 1, means)
        votes[rays[is_flat & (np.abs(normals[2]) < method.UPRIGHT)]] |= method.THROUGH_WALL
