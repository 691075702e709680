"""Poses worth checking: the sweep's upright surfaces are tried at every place and heading."""

from collections.abc import Iterator

import numpy as np

from ...geometry import poses as se3
from . import method
from .method import FACINGS, MOST_PLACES, PIXEL, SECTORS, TURNS, UPRIGHT, Engine
from .plan import REACH, Plan, facing, is_upright
from .view import SensorView, levelling

_HEADINGS = np.arange(SECTORS * TURNS) * (2 * np.pi / (SECTORS * TURNS))
_LEAST_PROBES = 12
_MOST_TILT = np.radians(50)  # between what is given as up and what the sweep shows
_PEAKS = 8192  # scores that are kept of each run of pixels
_APART, _TURN_APART = 1.3, np.radians(12)  # nearer peaks would be aligned to the same pose
_LEAST_SCORE = 0.65  # of the best one's
_VOTERS = 256  # points that decide a pose's height


class Outline:
    """A sweep's surfaces, turned so that z is up."""

    def __init__(self, view: SensorView, up: np.ndarray) -> None:
        self.up = _find_up(view.surfaces[:3, view.surfaces[3] > 0].T, up)
        self._levelling = levelling(self.up)
        xyz, normals = self._levelling @ view.points.T[:3], self._levelling @ view.surfaces[:3]
        voters = np.flatnonzero(normals.any(axis=0))[:_VOTERS]
        level = np.abs(normals[2, voters]) >= UPRIGHT
        self._voters = xyz[:, voters], level, level & (xyz[2, voters] < 0)
        walls = np.flatnonzero(is_upright(normals) & (np.hypot(*xyz[:2]) < REACH - PIXEL))
        walls = walls[np.argsort(-view.surfaces[3, walls], kind="stable")]  # the flat ones first
        x, y = np.floor(xyz[:2, walls] / PIXEL).astype(np.int64)
        walls = walls[np.sort(np.unique(x * 1024 + y, return_index=True)[1])[: method.MOST_PROBES]]
        self._walls = xyz[:2, walls] / PIXEL, facing(normals[:, walls])

    def peaks(self, engine: Engine, places: range) -> Iterator[np.ndarray]:
        """For each run of `places`, its best poses as rows of score, x, y and heading."""
        plan, probes = engine.plan, self._probes(engine.plan)
        for start in places[::MOST_PLACES] if probes.shape[1] >= _LEAST_PROBES else ():
            count = min(MOST_PLACES, places.stop - start)
            scores = engine.correlate(probes, start, count).ravel()
            least = max(int(_LEAST_SCORE * int(scores.max())), 1 << method.TURN_BITS)
            best = np.flatnonzero(scores > least)
            best = best[np.argsort(~scores.take(best), kind="stable")[:_PEAKS]]
            sums, turns = np.divmod(scores.take(best), 1 << method.TURN_BITS)
            headings = _HEADINGS.take(best // count * TURNS + turns)
            yield np.column_stack([sums, plan.position(best % count + start), headings])

    def poses(self, plan: Plan, peaks: np.ndarray) -> Iterator[np.ndarray]:
        """Of the peaks that lie apart, best first, each at the heights that suit it."""
        peaks = peaks[np.argsort(-peaks[:, 0], kind="stable")[:_PEAKS]]
        scores, x, y, headings = np.ascontiguousarray(peaks.T)
        cos, sin = np.cos(headings), np.sin(headings)
        left = np.flatnonzero(scores >= _LEAST_SCORE * scores.max(initial=0))
        while len(left):
            best = left[0]
            yield from self._raised(plan, x[best], y[best], headings[best])
            near = left[(x.take(left) - x[best]) ** 2 + (y.take(left) - y[best]) ** 2 < _APART**2]
            alike = cos.take(near) * cos[best] + sin.take(near) * sin[best] > np.cos(_TURN_APART)
            scores[near[alike]] = 0
            left = left[scores.take(left) > 0]

    def _raised(self, plan: Plan, x: float, y: float, heading: float) -> list[np.ndarray]:
        pose = se3.shift(np.array([x, y, 0])) @ se3.exp(np.array([0, 0, heading, 0, 0, 0]))
        xyz, *kinds = self._voters
        heights = plan.heights(pose[:3, :3] @ xyz + pose[:3, 3:], *kinds)
        pose[:3, :3] = pose[:3, :3] @ self._levelling
        return [se3.shift(np.array([0, 0, height])) @ pose for height in heights]

    def heading(self, pose: np.ndarray) -> float:
        (xx, xy), (yx, yy) = (pose[:3, :3] @ self._levelling.T)[:2, :2]
        return float(np.arctan2(yx - xy, xx + yy))

    def _probes(self, plan: Plan) -> np.ndarray:
        (x, y), facings = self._walls
        cos, sin = np.cos(_HEADINGS)[:, None], np.sin(_HEADINGS)[:, None]
        probes = np.rint(facings + _HEADINGS[:, None] * (FACINGS / np.pi)) % FACINGS * plan.layer
        probes += np.rint(sin * x + cos * y) * plan.width + np.rint(cos * x - sin * y)
        return np.sort(probes.astype(np.int32), axis=1)  # neighbours share cache lines


def _find_up(normals: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """The direction near `rough` along which most surfaces lie or stand."""
    normals = normals[:1024].astype(np.float64)
    some = normals[:128]
    tries = np.vstack([some, np.cross(some, np.roll(some, 1, axis=0))])
    tries /= np.maximum(np.linalg.norm(tries, axis=1, keepdims=True), 0.5)
    tries = tries[np.linalg.norm(tries, axis=1) > 0.99]
    tries = np.vstack([rough, tries[np.abs(tries @ rough) > np.cos(_MOST_TILT)]])
    cosines = np.abs(tries @ normals.T)
    support = ((cosines > 0.995) | (cosines < 0.07)).sum(axis=1)
    # In a square building the walls' normals have as much support, so nearness counts too.
    up = tries[(support * (2 + np.abs(tries @ rough))).argmax()]
    for _ in range(2):
        cosines = np.abs(normals @ up)
        lying, standing = normals[cosines > 0.985], normals[cosines < 0.17]
        # On a slope it is the walls that stand upright, so the ground counts for less.
        spread = standing.T @ standing - 0.1 * lying.T @ lying - np.outer(up, up)
        up = np.linalg.eigh(spread)[1][:, 0]
    return up * np.sign(up @ rough)
