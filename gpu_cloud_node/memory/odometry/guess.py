"""Where a sweep is expected, how firmly, and the alignment that starts from there."""

from typing import NamedTuple

import numpy as np

from ...geometry import poses
from ...matching.method import RIGID, Prior, Schedule
from ...matching.verdict import Verdict, score, solve
from .local_map import LocalMap
from .sweep import NO_AID, Course, SampledSweep, State, between, filled

MATCHED = Schedule(2048, steps=20)  # samples of a sweep
# Of the information. A corridor leaves under 0.0007 along itself, and a narrow real sensor that
# faces a wall still has 0.0017.
_WEAK_SHARE = 0.001
# How far a sweep's twist may be from what its step suggests, in rad/s and m/s.
_STEADY = np.repeat([0.02, 0.03], 3)
_GUIDED = np.repeat([0.005, 0.03], 3)  # where the aid has measured the path
_FREE = np.repeat([0.3, 1.5], 3)  # where the step says nothing of it, as after a gap
_OF_POSE, _OF_TWIST = np.eye(12)[:6], np.eye(12)[6:]


class Match(NamedTuple):
    state: State
    verdict: Verdict
    score: float


class Guess(NamedTuple):
    state: State
    prior: Prior
    rate: float = 0.0  # a step that differs from the guess's changes the twist by this, per second

    @classmethod
    def after(
        cls, last: State, sweep: SampledSweep, seconds: float, twist: np.ndarray, rate: float
    ) -> "Guess":
        """The aid's step from `last`. What the aid lacks, `twist` fills in for `seconds`."""
        course, aid = Course.of(sweep), sweep.aid
        if aid is NO_AID:
            state = State(sweep, course, last.pose @ poses.exp(twist * seconds), twist)
            return cls(state, Prior(_tied(_STEADY if rate else _FREE, rate)), rate)
        if rate:
            twist = filled(aid.step * rate, twist)
        twist = filled(course.measured, twist)
        pose = last.pose @ poses.exp(filled(aid.step, twist * seconds))
        unguided = _STEADY if rate else _FREE
        information = _tied(np.where(np.isnan(course.measured), unguided, _GUIDED), rate)
        # The aid measures a step, so its pose is no surer than the last one.
        variances = aid.deviation**2 + last.covariance.diagonal()
        information[:6, :6] += np.diag(np.where(np.isnan(aid.step), 0.0, 1 / variances))
        return cls(State(sweep, course, pose, twist), Prior(information), rate)

    def rigid(self) -> "Guess":
        """The same, with the twist held."""
        return Guess(self.state, RIGID)

    def align(
        self, to: LocalMap, start: np.ndarray | None = None, slack: float = MATCHED.slack
    ) -> Match:
        """From another `start`, it still keeps to the guess where the scene says nothing."""
        state, prior = self.state, self.prior
        if start is not None:
            step = between(state.pose, start)
            state = state._replace(pose=start, twist=state.twist + step * self.rate)
            prior = prior._replace(offset=np.append(step, step * self.rate))
        verdict = solve(
            to.load(state), state.motion, prior, MATCHED._replace(slack=slack), to.cell, _WEAK_SHARE
        )
        return Match(state.moved_to(verdict.fit.motion), verdict, score(verdict.fit))


def _tied(spread: np.ndarray, rate: float) -> np.ndarray:
    """The information that the twist changes by `rate` times the pose, give or take `spread`."""
    rows = (_OF_TWIST - rate * _OF_POSE) / spread[:, None]
    return rows.T @ rows
