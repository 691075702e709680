"""When a sweep fits worse than usual: align many guesses roughly, and the best few exactly."""

from collections.abc import Iterable, Iterator
from itertools import combinations, product

import numpy as np

from ...geometry import exp_twist
from ...matching.method import RIGID, Motion, Schedule
from ...matching.verdict import scores
from ...stages.sample import sample
from .guess import Guess, Match
from .local_map import LocalMap
from .sweep import between, length

ROUGH = Schedule(256, 8.0, 10)
# On real sequences right poses score 0.4 to 0.9, and wrong ones under 0.4 times the right one.
_DROP = 0.75  # of the usual score; less is a reason to search
_FIRST = 0.9  # stands for the usual score of a map that has matched nothing yet
_GOOD = 0.35  # less is always in doubt
_LEAST = 0.12  # less is never believed
_WRONG = 0.5  # of the usual score; less is believed only where the sweep was expected
_TIE = 0.87  # of the best score; such a rival is as likely
_RIVAL = 0.6  # of a best score that is in doubt; with such a rival, it is one wrong pose of many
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
_SCATTERED = 60


def is_usual(score: float, within: LocalMap) -> bool:
    return score >= max(_DROP * (within.usual or _FIRST), _GOOD)


class Search:
    """For one sweep in one map."""

    def __init__(self, within: LocalMap, guess: Guess, found: Match) -> None:
        """`found` is the alignment from the guess itself."""
        self._map, self._guess, self._found = within, guess, [found]
        points = guess.state.sweep.points
        ranges = np.linalg.norm(points[sample(len(points), 255), :3].astype(float), axis=1)
        self._arm = max(float(np.median(ranges[np.isfinite(ranges)])), within.cell)
        turn = min(_TURN * within.cell / self._arm, _MOST_TURN)
        self._spacing = np.repeat([turn, min(_SHIFT * within.cell, self._arm / 3)], 3)

    def run(self, likely: np.ndarray, further: bool, losses: int | None) -> Match | None:
        """None if no pose stands out. `likely` are poses to try first, and the rest lie around the
        first of them. With a count of `losses` they may lie anywhere nearby, and differ each time.
        """
        for starts in self._rounds(likely, further, losses):
            self._try(starts)
            if self._best >= _DROP * (self._map.usual or _FIRST):
                break
        return self._choose()

    @property
    def _best(self) -> float:
        return max(match.score for match in self._found)

    def _rounds(
        self, likely: np.ndarray, further: bool, losses: int | None
    ) -> Iterator[np.ndarray]:
        expected = self._guess.state.pose
        yield np.vstack([[expected], likely, expected @ exp_twist(_NEAR * self._spacing)])
        if further:
            yield likely[0] @ exp_twist(_FAR * self._spacing)
        if losses is not None and self._best < _GOOD:
            yield np.resize(likely, (_SCATTERED, 4, 4)) @ self._scattered(losses)

    def _scattered(self, losses: int) -> np.ndarray:
        """Any turn about one axis, mostly z, and a shift across it that grows with the losses."""
        random = np.random.default_rng(losses)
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
        fits = self._map.load(state).align([Motion(pose, twist) for pose in starts], RIGID, ROUGH)
        ranked = sorted(zip(scores(fits), fits), key=lambda each: -each[0])
        tried: list[np.ndarray] = []
        for score, (motion, *_) in ranked:
            if score <= _PROMISING * self._best or len(tried) == _FINALISTS:
                break
            known = [*tried, *(match.state.pose for match in self._found)]
            if not any(self._are_same(pose, motion.pose) for pose in known):
                tried.append(motion.pose)
                self._found.append(self._guess.align(self._map, motion.pose))

    def _choose(self) -> Match | None:
        best, expected = self._best, self._guess.state.pose
        is_sure = is_usual(best, self._map)
        leaders = [one for one in self._found if one.score >= (_TIE if is_sure else _RIVAL) * best]
        top = max(leaders, key=lambda one: one.score)
        if not is_sure:
            is_alone = all(self._are_same(top.state.pose, one.state.pose) for one in leaders)
            is_expected = self._are_same(top.state.pose, expected)
            least = _LEAST if is_expected else max(_LEAST, _WRONG * self._map.usual)
            return top if is_alone and best >= least else None
        # In a scene that repeats itself, take the nearest, and let the covariance cover the others.
        chosen = min(leaders, key=lambda one: length(between(expected, one.state.pose), self._arm))
        pose = chosen.state.pose
        others = [one.state.pose for one in leaders if not self._are_same(pose, one.state.pose)]
        weak = np.column_stack([chosen.verdict.weak, *(between(pose, other) for other in others)])
        return chosen._replace(verdict=chosen.verdict._replace(weak=weak))

    def _are_same(self, one: np.ndarray, other: np.ndarray) -> bool:
        return length(between(one, other), self._arm) < _SAME * self._map.cell
