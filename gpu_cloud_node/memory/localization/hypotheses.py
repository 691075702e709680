"""Keeps every place that fits, from sweep to sweep, until the evidence leaves one."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...geometry import poses as se3
from .method import MOST_POSES, Engine
from .placing import Place, Placer, is_near
from .search import Outline
from .view import MIRROR, SensorView

LEAST_AGREEMENT = 0.55  # below it a pose is given up

_GUESS_ALLOWANCE = 0.1  # less fit will do near a guess, where few places can fit by chance
_GUESS_DEGREES, _STOREY = 40.0, 2.0
_PLACE_SLACK, _PEAK_SLACK = 0.2, 0.7  # m beyond a guess's doubt, of an aligned and a rough pose
_SURROUNDINGS = 50.0  # m around a guess, which are searched for its rivals
_NEAR_GUESS, _DECOYS = 8, 12  # poses that are checked near a guess, and of the mirror image
_CHECKED, _MOST_KEPT = MOST_POSES - _NEAR_GUESS, 16
_CLEARLY = 0.06  # a fit that is less by this much is worse
_HOPELESS = 0.25
_CROWD = 4  # places that fit nearly as well. The best of more may lead by chance
_SOUND = 0.93  # a fit at which little has moved
_FLAWLESS = 0.99  # a fit that a mirror image cannot beat
_TIE = 0.012  # by which it may fit better, as in a hall that is its own mirror image
_STRIKES, _CONFIRMATIONS = 2, 3  # sweeps in a row, that remove a pose and that accept one
_LONGEST_PAUSE = 10  # sweeps between searches that find nothing
_SAME = 0.5, 5.0  # m and degrees


class Hint(NamedTuple):
    pose: np.ndarray
    doubt: float  # m
    has_height: bool
    # The robot has left the map in good order. Another place that fits is then only a look-alike.
    is_binding: bool
    # From the sensor to where the guess was given. The doubt holds there: a guess that is 30° off
    # strays half a metre for each that it is carried on.
    back: np.ndarray

    def covers(self, pose: np.ndarray) -> bool:
        metres = self.doubt + _PLACE_SLACK
        return is_near(pose @ self.back, self.pose @ self.back, metres, _GUESS_DEGREES)


class Observation(NamedTuple):
    """One sweep, and what else is known at its time."""

    view: SensorView
    up: np.ndarray  # roughly, in the sweep's axes
    travel: np.ndarray  # the sensor's pose by dead reckoning, from any start
    guess: Hint | None
    least_fit: float


class SearchResult(NamedTuple):
    searched: bool
    leader: np.ndarray | None = None  # map_from_start, of the best place so far
    fit: float = 0.0
    places: int = 0
    is_certain: bool = False  # the leader has had no rival for some sweeps


@dataclass(eq=False)
class _Hypothesis:
    anchor: np.ndarray
    place: Place
    strikes: int = 0
    leads: int = 0  # sweeps in a row in which it had no rival


class Hypotheses:
    """It serves one thread at a time. Another may set `cancelled`."""

    def __init__(self) -> None:
        self.cancelled = self.is_mirrored = False
        self._kept: list[_Hypothesis] = []
        self.searches = 0
        self._age = self._pause = 0  # sweeps since the last search, and between it and the next
        self._places = range(0)  # that the last search covered
        self._over_mirror = 0.0  # the sum of the leads in fit, so that no lucky sweep decides
        self._overflowed = False  # it found more places than are kept

    def weigh(self, sight: Observation, engine: Engine) -> SearchResult:
        outline = Outline(sight.view, sight.up)
        placer = Placer(engine, sight.view, outline.up)
        lacks_floor = any(each.place.judgement.lacks_floor for each in self._kept[:1])
        places = placer.rough([each.anchor @ sight.travel for each in self._kept], lacks_floor)
        for each, place in zip(self._kept, places):
            each.anchor, each.place = place.pose @ se3.inverse(sight.travel), place
        self._kept = self._distinct(self._kept)
        leader, alone = self._choose(placer, sight.guess, sight.least_fit)
        self._age += 1
        is_early = alone and not self._has_met_its_rivals(leader, sight.guess, engine)
        searched = is_early or (leader is None and self._age >= self._pause)
        if searched:
            self._search(engine, outline, placer, sight, everywhere=is_early)
            leader, alone = self._choose(placer, sight.guess, sight.least_fit)
        for each in self._kept:
            each.leads = each.leads + 1 if alone and each is leader else 0
            each.strikes = each.strikes + 1 if self._is_beaten(each, placer, sight.least_fit) else 0
        self._kept = [each for each in self._kept if each.strikes < _STRIKES]
        best = leader or next(iter(self._kept), None)
        if best is None:
            return SearchResult(searched)
        is_certain = best.leads >= _CONFIRMATIONS
        if is_certain:
            best.leads, best.place = 0, placer.standing(best.place)
            best.anchor = best.place.pose @ se3.inverse(sight.travel)
            if not self._beats_its_mirror_image(engine, sight, placer, best):
                if self.is_mirrored:
                    self._kept, self._age, self._pause = [], 0, _LONGEST_PAUSE
                return SearchResult(searched)
        return SearchResult(searched, best.anchor, best.place.fit, len(self._kept), is_certain)

    def audit(self, sight: Observation, engine: Engine) -> SearchResult:
        """The guess is being tracked. The leader is a place around it that fits clearly better.

        `places` counts the guess, and those that the sweep cannot tell from it.
        """
        assert sight.guess is not None
        outline = Outline(sight.view, sight.up)
        placer = Placer(engine, sight.view, outline.up)
        [tracked] = placer.judged([sight.guess.pose])
        self._search(engine, outline, placer, sight, everywhere=False)
        places = 1
        for each in self._kept:
            rival = each.place
            if rival.fit > sight.least_fit and not is_near(rival.pose, tracked.pose, *_SAME):
                if placer.beats(rival, tracked, _CLEARLY):
                    return SearchResult(True, each.anchor, rival.fit)
                places += not placer.beats(tracked, rival, _CLEARLY)
        return SearchResult(True, places=places)

    def _has_met_its_rivals(
        self, leader: _Hypothesis | None, guess: Hint | None, engine: Engine
    ) -> bool:
        """Where much has moved, rivals drop out by chance, so only a recent search counts."""
        if leader is None or _is_at(leader, guess):
            return True
        is_recent = self._age < _CONFIRMATIONS or leader.place.fit > _SOUND
        return is_recent and self._places == engine.plan.places and not self._overflowed

    def _search(
        self, engine: Engine, outline: Outline, placer: Placer, sight: Observation, everywhere: bool
    ) -> None:
        plan, guess = engine.plan, sight.guess
        self.searches += 1
        self._age, self._pause = 0, min(self.searches, _LONGEST_PAUSE)
        # The surroundings of a guess are quick to search, and it is seldom wrong.
        is_local = guess and (guess.is_binding or (not everywhere and self.searches % 3))
        self._places = (
            plan.band(guess.pose[1, 3], _SURROUNDINGS) if guess and is_local else plan.places
        )
        peaks = self._peaks(engine, outline)
        poses = list(islice(outline.poses(plan, peaks), _CHECKED))
        if guess is not None:
            _, x, y, headings = peaks.T
            turns = headings - outline.heading(guess.pose)
            given = complex(*(guess.pose @ guess.back)[:2, 3])
            way = complex(*guess.pose[:2, 3]) - given
            misses = np.abs(x + 1j * y - way * np.exp(1j * turns) - given)
            near = misses < guess.doubt + _PEAK_SLACK
            near &= np.cos(turns) > np.cos(np.radians(_GUESS_DEGREES))
            poses += islice(outline.poses(plan, peaks[near]), _NEAR_GUESS)
        back = se3.inverse(sight.travel)
        found = [_Hypothesis(place.pose @ back, place) for place in placer.promising(poses)]
        kept = self._distinct(self._kept + found)
        kept = [each for each in kept if each.place.fit > kept[0].place.fit - _HOPELESS]
        self._kept = [each for n, each in enumerate(kept) if n < _MOST_KEPT or _is_at(each, guess)]
        dropped = [each.place.fit for each in kept[_MOST_KEPT:]]
        self._overflowed = bool(dropped) and dropped[0] > kept[0].place.fit - 2 * _CLEARLY

    def _peaks(self, engine: Engine, outline: Outline) -> np.ndarray:
        found = [np.zeros((0, 4))]
        for peaks in outline.peaks(engine, self._places):
            if self.cancelled:
                return found[0]
            found.append(peaks)
        return np.vstack(found)

    def _distinct(self, hypotheses: list[_Hypothesis]) -> list[_Hypothesis]:
        """The best of each place that fits at all, best first."""
        kept: list[_Hypothesis] = []
        for each in sorted(hypotheses, key=lambda each: -each.place.fit):
            pose = each.place.pose
            for other in kept:
                rise = abs(pose[2, 3] - other.place.pose[2, 3])
                if rise < _STOREY and is_near(pose, other.place.pose, *_SAME):
                    other.leads = max(other.leads, each.leads)  # a new search finds it again
                    break
            else:
                if each.place.judgement.agreement >= LEAST_AGREEMENT:
                    kept.append(each)
        return kept

    def _choose(
        self, placer: Placer, guess: Hint | None, least_fit: float
    ) -> tuple[_Hypothesis | None, bool]:
        """The best place that fits well enough, and whether it has no rival.

        A guess decides only between places that the sweep cannot tell apart.
        """
        left = [each for each in self._kept if not self._is_beaten(each, placer, least_fit)]
        near = [each for each in left if _is_at(each, guess)]
        if guess is not None and guess.has_height:
            rises = (abs(each.place.pose[2, 3] - guess.pose[2, 3]) for each in near)
            near = [each for each, rise in zip(near, rises) if rise < _STOREY] or near
        if near and near[0].place.fit > max(
            least_fit - _GUESS_ALLOWANCE, left[0].place.fit - _CLEARLY
        ):
            return near[0], len(near) == 1
        if left and left[0].place.fit > least_fit and not (guess and guess.is_binding):
            return left[0], len(left) == 1
        return None, False

    def _is_beaten(self, hypothesis: _Hypothesis, placer: Placer, least_fit: float) -> bool:
        best, place = self._kept[0].place, hypothesis.place
        crowd = sum(each.place.fit > best.fit - 2.5 * _CLEARLY for each in self._kept)
        if place.fit < min(least_fit, best.fit - _CLEARLY * (2 if crowd > _CROWD else 1)):
            return True
        return place is not best and placer.evidence.refutes(best.judgement, place.judgement)

    def _beats_its_mirror_image(
        self, engine: Engine, sight: Observation, placer: Placer, leader: _Hypothesis
    ) -> bool:
        """A mirrored map of a plain hall fits as well as the right one does once goods have moved.

        Only the sweep's own mirror image shows the difference. In a hall that is nearly its own
        mirror image either fits better by chance, so a guess yields only to a refutation.
        """
        place = leader.place
        if place.fit > _FLAWLESS and not self.is_mirrored:
            return True
        view = sight.view.mirrored()
        outline = Outline(view, sight.up * MIRROR)
        poses = list(islice(outline.poses(engine.plan, self._peaks(engine, outline)), _DECOYS))
        decoy = max(
            Placer(engine, view, outline.up).promising(poses), key=lambda p: p.fit, default=None
        )
        if decoy is None or place.fit > decoy.fit + _CLEARLY:
            return True
        self.is_mirrored |= placer.evidence.refutes(decoy.judgement, place.judgement)
        self._over_mirror += place.fit - decoy.fit + _TIE
        return not self.is_mirrored and (self._over_mirror > 0 or _is_at(leader, sight.guess))


def _is_at(hypothesis: _Hypothesis, guess: Hint | None) -> bool:
    return guess is not None and guess.covers(hypothesis.place.pose)
