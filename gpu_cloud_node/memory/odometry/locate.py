"""Where one sweep lies in a map: by its guess where that fits as usual, and else by a search."""

from typing import NamedTuple

import numpy as np

from ...geometry import exp_twist, poses
from ...matching.method import FIRST_SLACK
from ...matching.verdict import LEAST_INLIERS
from .continuity import Clock
from .guess import Guess, Match
from .local_map import LocalMap
from .search import TIE, Search, is_usual
from .sweep import NO_AID, Course, SampledSweep, State, between, filled, length
from .uncertainty import with_covariances

_COAST = 0.5  # seconds for which a lost tracker keeps its velocity
_ALONG = np.arange(1, 7)[:, None] / 4  # guesses after a gap, as shares of the steady way
_STRAIGHT = np.repeat([0.0, 1.0], 3)
_LEAST_SLACK = 0.5  # cells
_SLIDE = 2.0  # cells from the guess; further along a facade, the next window fits nearly as well


class Progress(NamedTuple):
    """What the tracker knows after a sweep, besides its maps."""

    state: State
    clock: Clock
    has_twist: bool = False
    matched_at: float = 0.0  # `State.time` of the last sweep that was not lost
    losses: int = 0  # since then, of sweeps that had enough points
    slack: float = FIRST_SLACK  # for the next sweep, by how far this one lay from its guess


class Locator:
    def __init__(self, last: Progress, sweep: SampledSweep, max_gap: float) -> None:
        self._last, self._clock = last, last.clock.next(sweep)
        self._seconds = self._clock.expected(max_gap)
        # An aid is read at the sweep's times, so it is no better than they are.
        runs_on = self._clock.middle != sweep.middle
        self._is_timely = not runs_on and self._clock.stamped >= self._seconds
        self._sweep = sweep if self._is_timely else sweep._replace(aid=NO_AID)
        self.has_points = len(sweep.points) >= 2 * LEAST_INLIERS
        self.guesses = 1  # tried so far

    def find(self, within: LocalMap) -> tuple[Progress, Match] | None:
        last, mapped = self._last, within.last
        if mapped is None or not self.has_points:
            return None
        guess = self._guess(within, self._sweep, self._seconds)
        match = guess.align(within, slack=last.slack)
        if not is_usual(match.score, within) and self._sweep.aid.says_anything:
            unaided = self._guess(within, self._sweep._replace(aid=NO_AID), self._seconds)
            other = unaided.align(within)
            if TIE * other.score > match.score:
                guess, match = unaided, other
        unseen, clock = 0.0, self._clock
        if last.state.lost or clock.is_gap(clock.stamped):
            unseen = last.state.time - mapped.time + max(clock.stamped, self._seconds)
        missed = between(guess.state.pose, match.state.pose)
        has_slid = length(missed, 0.0) > _SLIDE * within.cell
        if unseen or within.sweeps == 1 or has_slid or not is_usual(match.score, within):
            search = Search(within, guess, match)
            found = search.run(self._likely(mapped, unseen), unseen, last.losses)
            self.guesses += search.guesses
            if found is None:
                return None
            match, missed = found, between(guess.state.pose, found.state.pose)
        match = self._timed(within, match)
        slack = min(max(4 * length(missed) / within.cell, _LEAST_SLACK), FIRST_SLACK)
        return Progress(match.state, self._clock, True, match.state.time, 0, slack), match

    def give_up(self) -> Progress:
        """The pose follows the aid. Without one it coasts for a moment, and then stands."""
        last = self._last
        seconds = max(self._clock.stamped, self._seconds)  # that the aid's step spans
        coasts = last.state.time + seconds - last.matched_at <= _COAST
        guess = self._predict(self._sweep, self._seconds, last.state.twist, 1 / seconds)
        twist = guess.state.twist
        if not coasts:
            step = self._sweep.aid.step / seconds
            twist = filled(guess.state.course.measured, np.nan_to_num(step))
        state = guess.state._replace(twist=twist, lost=True)
        losses = last.losses + self.has_points
        return Progress(state, self._clock, last.has_twist and coasts, last.matched_at, losses)

    def _predict(
        self, sweep: SampledSweep, seconds: float, twist: np.ndarray, rate: float
    ) -> Guess:
        last = self._last.state
        coast = min(max(self._last.matched_at + _COAST - last.time, 0.0), seconds)
        guess = Guess.after(last, sweep, coast if last.lost else seconds, twist, rate)
        state = guess.state._replace(time=last.time + seconds, timely=self._is_timely)
        return guess._replace(state=state)

    def _guess(self, within: LocalMap, sweep: SampledSweep, seconds: float) -> Guess:
        mapped, clock = within.last, self._clock
        assert mapped is not None
        if within.sweeps == 1:  # a start in motion skews both alike, so they match as they are
            return self._predict(sweep, seconds, mapped.twist, 0.0).rigid()
        is_adrift = self._last.state.lost or clock.is_gap(clock.stamped)
        is_next = not (is_adrift or clock.is_instant(seconds))
        return self._predict(sweep, seconds, mapped.twist, 1 / seconds if is_next else 0.0)

    def _likely(self, mapped: State, unseen: float) -> np.ndarray:
        """Standing still, one period's step, and places along the way since the last match."""
        last = self._last.state
        steps = mapped.twist * np.array([[0.0], [self._clock.period]])
        if unseen:
            way = mapped.twist * unseen
            steps = np.vstack([steps, _ALONG * way, _ALONG * way * _STRAIGHT])
        return np.vstack([[last.pose], mapped.pose @ exp_twist(steps)])

    def _timed(self, within: LocalMap, match: Match) -> Match:
        """Now that the step is known, settle how long it took, and with that the twist."""
        last, clock, mapped = self._last.state, self._clock, within.last
        assert mapped is not None
        sweep, elapsed = match.state.sweep, self._seconds
        if not last.lost and not clock.is_period(clock.stamped):
            by_stamps = filled(sweep.aid.step, last.twist * clock.stamped)
            elapsed = clock.elapsed(between(last.pose, match.state.pose), by_stamps, last.twist)
        if elapsed != clock.stamped:
            sweep, self._is_timely = sweep._replace(aid=NO_AID), False
        if sweep.duration and elapsed != self._seconds and not clock.is_gap(elapsed):
            match = self._guess(within, sweep, elapsed).align(within, match.state.pose)
        step, seconds = between(mapped.pose, match.state.pose), last.time + elapsed - mapped.time
        if not clock.is_instant(seconds):
            if within.sweeps == 1 and (sweep.duration or mapped.sweep.duration):
                match = self._with_first_twist(within, match.state, step, seconds)
            if not sweep.duration:
                match = match._replace(state=match.state._replace(twist=step / seconds))
        state = with_covariances(match, mapped, step, max(abs(seconds), clock.period), within.cell)
        state = state._replace(time=last.time + elapsed, timely=self._is_timely)
        return match._replace(state=state)

    def _with_first_twist(
        self, within: LocalMap, state: State, step: np.ndarray, seconds: float
    ) -> Match:
        """The map's one sweep goes in again, with its twist. The pose at its stamp stays."""
        old = within.last
        assert old is not None
        first, aid, back = old, state.sweep.aid, -old.sweep.middle
        if not aid.says_anything:  # an aid that has been overruled was no better a sweep earlier
            sweep = old.sweep._replace(aid=NO_AID)
            first = old._replace(sweep=sweep, course=Course.of(sweep))
        missed = np.nan_to_num(step - aid.step) / seconds
        first = first._replace(twist=filled(first.course.measured + missed, step / seconds))
        first = first._replace(pose=old.pose @ old.offset(back) @ poses.inverse(first.offset(back)))
        within.start(first)
        guess = Guess.after(first, state.sweep, seconds, step / seconds, 1 / seconds)
        return guess.align(within, first.pose @ poses.exp(step), _LEAST_SLACK)
