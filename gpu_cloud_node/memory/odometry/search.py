"""When a sweep fits worse than usual: align many guesses roughly, and the best few exactly."""

from collections.abc import Iterable
from itertools import combinations, product

import numpy as np
from numpy.random import default_rng

from ...geometry import exp_twist, poses
from ...matching.method import RIGID, MovingPose, Schedule
from ...matching.verdict import score
from ...stages.sample import sample
from .guess import Guess, Match
from .local_map import GOOD, LocalMap
from .sweep import between, length

ROUGH = Schedule(256, 8.0, 10)
# On real sequences right poses score 0.4 to 0.9, and wrong ones under 0.4 times the right one.
_DROP = 0.75  # of the usual score; less is a reason to search
_FIRST = 0.9  # stands for the usual score of a map that has matched nothing yet
_LEAST = 0.1  # less is never believed
_WRONG = 0.5  # of the usual score; less is believed only where the sweep was expected
_ASKEW = 0.7  # rad from the guess after a long time; only a usual score rules out a twin of it
_MOSTLY = 0.5  # a share of inliers that wrong poses do not reach
TIE = 0.87  # of the best score; such a pose is as likely
_RIVAL = 0.7  # of the best score; such a pose may be the right one
_PROMISING = 0.5  # of the best score; a rough fit with less is not worth aligning exactly
_FINALISTS = 3  # of each round
_SAME = 2.0  # cells; poses that move the points by less are the same
# Guesses lie about twice as far apart as an alignment reaches.
_SHIFT = 10.0  # cells
_TURN = 16.0  # cells, at the sweep's median range
_MOST_TURN = 0.45  # rad

_AXES = np.vstack([np.eye(6), -np.eye(6)])
_DIAGONALS = [
    a * _AXES[i] + b * _AXES[j]
    for part in (range(3), range(3, 6))
    for (i, j), a, b in product(combinations(part, 2), (1, -1), (1, -1))
]
_NEAR, _FAR = _AXES, np.vstack([2 * _AXES, 3 * _AXES, _DIAGONALS])  # in spacings
_QUARTERS = np.outer([1, 2, 3], _AXES[2]) * np.pi / 2
_SCATTERED = 60
_LONG = 1.0  # s


def is_usual(scored: float, within: LocalMap) -> bool:
    return scored >= max(_DROP * (within.usual or _FIRST), GOOD)


class Search:
    """For one sweep in one map."""

    def __init__(self, within: LocalMap, guess: Guess, found: Match) -> None:
        """`found` is the alignment from the guess itself."""
        self._map, self._guess, self._found = within, guess, [found]
        self.guesses = 0  # that it has tried
        points = guess.state.sweep.points
        self._points = np.nan_to_num(points[sample(len(points), 255), :3]).astype(float)
        ranges = np.sort(np.linalg.norm(self._points, axis=1))
        self._arm = max(float(ranges[len(ranges) // 2]), within.cell)
        turn = min(_TURN * within.cell / self._arm, _MOST_TURN)
        self._spacing = np.repeat([turn, min(_SHIFT * within.cell, self._arm / 3)], 3)

    def run(self, likely: np.ndarray, unseen: float, losses: int) -> Match | None:
        """The pose that stands out, if any. Each round goes further, until one fits as usual.

        likely: poses that the motion suggests, of which the first is the last sweep's.
        unseen: seconds since the last match, or 0 if that was the sweep before.
        losses: of earlier searches in a row. Each new one tries other places.
        """
        expected, enough = self._guess.state.pose, _DROP * (self._map.usual or _FIRST)
        self._try([expected, *likely, *expected @ exp_twist(_NEAR * self._spacing)])
        # After a long time, a good fit may be one of several.
        if (self._best < enough and not losses) or (self._best >= enough and unseen > _LONG):
            self._try(likely[0] @ exp_twist(_FAR * self._spacing))
        if unseen and not is_usual(self._best, self._map):
            self._try(np.resize(likely, (_SCATTERED, 4, 4)) @ self._scattered(losses))
        if unseen > _LONG and not self._are_same(expected, self._top.state.pose):
            self._try(self._top.state.pose @ self._turned_round())
        return self._choose(unseen)

    @property
    def _top(self) -> Match:
        return max(self._found, key=lambda match: match.score)

    @property
    def _best(self) -> float:
        return self._top.score

    def _turned_round(self) -> np.ndarray:
        """Quarter turns of the sweep about its own centre, after which a room may fit again."""
        centre = np.sort(self._points, axis=0)[[2, -3]].mean(axis=0)
        return poses.shift(centre) @ exp_twist(_QUARTERS) @ poses.shift(-centre)

    def _scattered(self, losses: int) -> np.ndarray:
        """Any turn about one axis, mostly z, and a shift across it that grows with the losses."""
        random = default_rng(losses)
        turns, places = np.zeros((2, _SCATTERED, 6))
        rows, axes = np.arange(_SCATTERED), random.choice(3, _SCATTERED, p=(0.1, 0.1, 0.8))
        evenly = (random.permutation(_SCATTERED) + random.random()) * 2 / _SCATTERED - 1
        turns[rows, axes] = np.pi * evenly * np.abs(evenly)  # small turns are likelier
        places[:, 3:] = random.normal(0, self._spacing[3] * min(1 + losses, 6) / 2, (_SCATTERED, 3))
        places[rows, 3 + axes] = 0
        return exp_twist(places) @ exp_twist(turns)

    def _try(self, starts: Iterable[np.ndarray]) -> None:
        state = self._guess.state
        twist = state.motion.twist
        fits = self._map.load(state).align(
            [MovingPose(pose, twist) for pose in starts], RIGID, ROUGH
        )
        self.guesses += len(fits)
        ranked = sorted(zip(map(score, fits), fits), key=lambda each: -each[0])
        tried: list[np.ndarray] = []
        for scored, (motion, *_) in ranked:
            if scored <= _PROMISING * self._best or len(tried) == _FINALISTS:
                break
            known = [*tried, *(match.state.pose for match in self._found)]
            if not any(self._are_same(pose, motion.pose) for pose in known):
                tried.append(motion.pose)
                self._found.append(self._guess.align(self._map, motion.pose))

    def _choose(self, unseen: float) -> Match | None:
        top, expected = self._top, self._guess.state.pose
        found = [one for one in self._found if not _sees_less(one, top)]
        # In a scene that repeats itself, take the nearest.
        ties = [one for one in found if one.score >= TIE * top.score]
        chosen = min(ties, key=lambda one: length(between(expected, one.state.pose), self._arm))
        pose = chosen.state.pose
        rivals = [one.state.pose for one in found if one.score >= _RIVAL * top.score]
        ways = [between(pose, rival) for rival in rivals if not self._are_same(pose, rival)]
        is_expected = self._are_same(pose, expected)
        if is_expected and np.isfinite(self._guess.state.sweep.aid.step).all():
            ways = []  # another sensor has told them apart
        # Traffic, or a turn that skews a sweep with no point times, lowers a right pose's score.
        fit, follows = chosen.verdict.fit, self._are_same(pose, self._found[0].state.pose)
        goes_on = follows and not unseen and fit.inliers >= _MOSTLY * fit.samples
        if is_usual(top.score, self._map) or (goes_on and top.score >= _LEAST):
            weak = np.column_stack([chosen.verdict.weak, *ways])  # the covariance covers them
            return chosen._replace(verdict=chosen.verdict._replace(weak=weak))
        if unseen > _LONG and np.linalg.norm(between(expected, pose)[:3]) > _ASKEW:
            return None
        least = _LEAST if is_expected else max(_LEAST, _WRONG * self._map.usual)
        return chosen if top.score >= least and not ways else None

    def _are_same(self, one: np.ndarray, other: np.ndarray) -> bool:
        return length(between(one, other), self._arm) < _SAME * self._map.cell


def _sees_less(one: Match, other: Match) -> bool:
    """A pose that fits the road alone finds nothing to disagree with, and so scores too well."""
    is_more_open = one.verdict.weak.size > other.verdict.weak.size
    return is_more_open and one.verdict.fit.inliers < TIE * other.verdict.fit.inliers
