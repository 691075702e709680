"""Follows one pose through the map, and says when it cannot be trusted.

Each sweep corrects the pose that dead reckoning has carried on. While no pose is trusted,
`hypotheses.py` looks for one; in a live pipeline it does so beside the frames. An audit is a
search while a pose is tracked, for a place that fits better.
"""

import math
from concurrent.futures import Future
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...geometry import IDENTITY
from ...geometry import poses as se3
from ...matching.method import STILL, MovingPose
from ...matching.verdict import Verdict
from .engines import Engines
from .evidence import Judgement
from .following import Refinement, align
from .hypotheses import LEAST_AGREEMENT, Hint, Hypotheses, Observation, SearchResult
from .method import LEAST_FOOTING, Engine
from .placing import Placer, is_near
from .reckoning import Step
from .view import Rows, SensorView, look

GUESS_DOUBT = 2.0  # m

# The doubt, in metres, up to which a pose is tracked along a direction that the map leaves open;
# up to which it is taken up again with no search; and up to which it serves as a guess.
_TRACKED_DOUBT, _RESUMED_DOUBT, _GUESSED_DOUBT = 0.3, 1.0, 5.0
_MOST_CORRECTION = 0.6, 8.0  # m and degrees. A greater one may have slid to a place that is alike
# The share of surfaces that miss the map may grow by this factor and this much from its usual
# value. A greater change calls for a search, and is a kidnapping if the odometry has stumbled too.
_MISFIT_FACTOR, _MISFIT_STEP = 1.5, 0.06
_PLUNGE = 0.25  # a change that is one in any case
_SMOOTHING = 0.5  # each sweep's share of the usual value
_AUDIT_DROP = 0.15  # a fit that has fallen by so much since its best calls for a search
# After a sudden step among places that are alike, a smaller fall does, for this many metres.
_WARY_DROP, _WARY_WAY = 0.03, 50.0
# A sweep's votes cost more than its alignment, so the last ones stand for this many sweeps, unless
# the matcher's score falls to this share or the pose needs this correction.
_CHECK_EVERY, _LIKE_SCORE, _LIKE_POSE = 10, 0.92, (0.15, 2.0)


class _Check(NamedTuple):
    """The last sweep whose votes were counted."""

    judgement: Judgement
    score: float
    sweep: int

    def covers(self, aligned: Refinement, guess: np.ndarray, sweep: int) -> bool:
        is_alike = aligned.score > _LIKE_SCORE * self.score and is_near(
            aligned.pose, guess, *_LIKE_POSE
        )
        return is_alike and sweep < self.sweep + _CHECK_EVERY


class _Sweep:
    def __init__(self, engine: Engine, rows: Rows) -> None:
        self.engine, self.rows = engine, rows

    @cached_property
    def view(self) -> SensorView:
        return look(self.engine, self.rows)

    def placer(self, pose: np.ndarray) -> Placer:
        return Placer(self.engine, self.view, pose[2, :3])

    def aligned(self, pose: np.ndarray, judgement: Judgement | None) -> Refinement:
        """The judgement is a recent one at this place."""
        rows = self.rows
        if judgement is not None and judgement.lacks_floor:
            points = self.view.points[self.placer(pose).evidence.off_floor]
            rows = Rows(points, None, MovingPose(IDENTITY, STILL))
        return align(self.engine, rows, pose)

    def judged(self, aligned: Refinement) -> tuple[Refinement, Judgement]:
        placer = self.placer(aligned.pose)
        pose, judgement = placer.standing(*placer.judged([aligned.pose]))
        return aligned._replace(pose=pose), judgement


class Localizer:
    """Poses are map_from_sensor, from the map's centre."""

    def __init__(self) -> None:
        self._travel = np.eye(4)
        self._job: Future[SearchResult] | None = None
        self.hypotheses = Hypotheses()
        self.searches = self._sweeps = 0
        self._step = Step(IDENTITY, 0.0)
        self.restart(None)

    def restart(
        self, guess: np.ndarray | None, mount: np.ndarray = IDENTITY, has_height: bool = False
    ) -> None:
        """The guess is the pose of a frame in which the sensor lies at `mount`."""
        self._state, self._has_height = "searching", has_height
        self.pose = None if guess is None else guess @ mount
        self._guessed_at = self._travel @ se3.inverse(mount)
        self.doubt = np.inf if guess is None else GUESS_DOUBT
        self.verdict: Verdict | None = None  # of the last sweep, while tracking
        self.fit, self.places = 0.0, 0
        self._check: _Check | None = None  # while tracking
        self._judgement: Judgement | None = None  # of the last pose that was tracked
        self._is_suspect = False  # the fit has fallen suddenly, and the audit is still to come
        self._usual = self._best_fit = 0.0  # the smoothed agreement, and the best recent fit
        self._jolted = False  # the odometry or the map says that the robot may be anywhere
        self._wary_way = 0.0  # m that are left of _WARY_WAY
        self._has_leapt = False  # since the last audit, so that a look-alike is as likely
        self.forget_search()

    def forget_search(self) -> None:
        self.hypotheses.cancelled = True
        self.hypotheses, self._job = Hypotheses(), None

    @property
    def state(self) -> str:
        return "lost" if self._is_suspect else self._state

    @property
    def is_believed(self) -> bool:
        """Whether the pose is tracked, or has left the map in good order."""
        return self._state != "searching" and not self._jolted

    @property
    def has_searched(self) -> bool:
        return self.hypotheses.searches > 0

    def carry(self, step: Step) -> None:
        self._travel, self.doubt = self._travel @ step.pose, self.doubt + step.doubt
        self.pose = None if self.pose is None else self.pose @ step.pose
        self._sweeps, self._step = self._sweeps + 1, step
        self._wary_way -= math.hypot(*step.pose[:3, 3].tolist())
        if step.is_sudden and self._state == "tracking":
            self._has_leapt |= step.is_leap
            self.forget_search()  # an audit of an earlier sweep says nothing of this place

    def correct(self, engines: Engines, rows: Rows, up: np.ndarray, least_fit: float) -> None:
        """After a GPU fault it can be called again for the same sweep."""
        if self.hypotheses.cancelled:  # the device has changed
            self.forget_search()
        sweep = _Sweep(engines.near, rows)
        if self.is_believed or self.doubt < _RESUMED_DOUBT:
            self._follow(sweep, least_fit)
        self._collect(sweep)
        is_tracking, hypotheses = self._state == "tracking", self.hypotheses
        is_due = self._is_suspect or not is_tracking or self._has_fallen
        # The odometry's twist in a sudden step may have bent the sweep, so the next one is audited.
        is_bent = is_tracking and self._step.is_sudden and self._has_fallen
        if is_due and not is_bent and self._job is None:
            guess = self._guess()
            up = up if guess is None else guess.pose[2, :3]
            sight = Observation(sweep.view, up, self._travel, guess, least_fit)
            work = hypotheses.audit if is_tracking else hypotheses.weigh
            self._best_fit = self.fit if is_tracking else self._best_fit
            self._job = engines.start(partial(work, sight), hypotheses)
            self._collect(sweep)

    @property
    def _has_fallen(self) -> bool:
        return self.fit < self._best_fit - (_WARY_DROP if self._wary_way > 0 else _AUDIT_DROP)

    def _guess(self) -> Hint | None:
        if self.pose is None or self._jolted or self.doubt > _GUESSED_DOUBT:
            return None
        doubt = max(self.doubt, GUESS_DOUBT)
        back = se3.inverse(self._travel) @ self._guessed_at
        back = back if self._state == "searching" else IDENTITY
        return Hint(self.pose, doubt, self._has_height, self._state == "lost", back)

    def _follow(self, sweep: _Sweep, least_fit: float) -> None:
        assert self.pose is not None
        aligned, step = sweep.aligned(self.pose, self._judgement), self._step
        is_smooth = self._check is not None and not step.is_blind
        last = self._check if is_smooth and not step.is_sudden else None
        if last and last.covers(aligned, self.pose, self._sweeps):
            judgement = last.judgement
        else:
            aligned, judgement = sweep.judged(aligned)
            self._check = _Check(judgement, aligned.score, self._sweeps)
        agreement = judgement.agreement
        is_usual = 1 - agreement < _MISFIT_FACTOR * (1 - self._usual) + _MISFIT_STEP
        holds = is_usual or (is_smooth and agreement > self._usual - _PLUNGE)
        holds &= is_near(aligned.pose, self.pose, *_MOST_CORRECTION)
        # On a smooth way a wall may come or go. Otherwise it speaks for another place.
        is_sudden = step.is_sudden or step.is_blind or self._jolted
        if is_sudden and self._judgement is not None:
            holds &= judgement.fit > min(least_fit, self._judgement.fit - _MISFIT_STEP)
        most_doubt = _TRACKED_DOUBT if aligned.is_open(judgement) else _RESUMED_DOUBT
        if holds and agreement >= LEAST_AGREEMENT and self.doubt < most_doubt:
            self._wary_way = _WARY_WAY if is_sudden else self._wary_way
            self._accept(aligned, judgement)
            self._is_suspect |= not is_usual or self._has_leapt or (is_sudden and self._has_fallen)
            return
        self._check = None
        # The scene also changes at once in a door that leads off the map, but the floor ends there.
        is_carried = step.is_sudden and (judgement.footing or 0) > LEAST_FOOTING
        if step.is_blind or is_carried or sweep.placer(self.pose).contradicts(self.pose):
            self._jolted = True
        if self._state == "tracking":
            self._lose()
            self.fit = judgement.fit

    def _collect(self, sweep: _Sweep) -> None:
        """Take the search's result, if it is ready. It may be of an earlier sweep."""
        job = self._job
        if job is None or not job.done():
            return
        self._job = None
        if job.exception() is not None:
            self.forget_search()
        finding = job.result()
        self.searches += finding.searched
        if self._state == "tracking":
            self.forget_search()
            if finding.leader is not None or (self._has_leapt and finding.places > 1):
                self._lose()
                self._jolted, self.doubt = True, np.inf
            elif finding.places == 1:
                self._wary_way = 0.0
            self._is_suspect = self._has_leapt = False
            return
        self.fit, self.places = finding.fit, finding.places
        if finding.leader is None:
            return
        pose = finding.leader @ self._travel
        if self._state == "searching" and self._guess() is None:
            self.pose = pose
        if finding.is_certain:
            [rough] = sweep.placer(pose).judged([pose])
            aligned, judgement = sweep.judged(sweep.aligned(pose, rough.judgement))
            holds = judgement.fit > finding.fit - _AUDIT_DROP and not aligned.is_open(judgement)
            if holds and is_near(aligned.pose, pose, *_MOST_CORRECTION):
                self._usual, self._best_fit = judgement.agreement, 0.0
                self._check = _Check(judgement, aligned.score, self._sweeps)
                self._accept(aligned, judgement)

    def _accept(self, aligned: Refinement, judgement: Judgement) -> None:
        if self._state != "tracking":
            self.forget_search()
            self._state, self._jolted, self._has_height = "tracking", False, True
        self.pose, self.verdict = aligned.pose, aligned.verdict
        self._judgement, self.fit, self.places = judgement, judgement.fit, 1
        self._usual += _SMOOTHING * (judgement.agreement - self._usual)
        self._best_fit = max(self._best_fit, judgement.fit)
        if not aligned.is_open(judgement):
            self.doubt = 0.0

    def _lose(self) -> None:
        self._state, self.places, self._check, self._is_suspect = "lost", 0, None, False
        if self._has_leapt:
            self._jolted, self.doubt, self._has_leapt = True, np.inf, False
        self.forget_search()
