"""Follows one pose through the map, and says when it cannot be trusted.

Each sweep corrects the pose that dead reckoning has carried on. While no pose is trusted,
`hypotheses.py` looks for one; in a live pipeline it does so beside the frames.
"""

from concurrent.futures import Future
from functools import partial

import numpy as np

from ...geometry import poses as se3
from ...matching.verdict import Verdict
from .engines import Engines
from .hypotheses import LEAST_AGREEMENT, Finding, Guess, Hypotheses, Sight
from .placing import Place, Placer, is_near, is_open
from .plan import Plan
from .reckoning import Step
from .view import Rows, View, look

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
_STANDING_EVERY = 20  # sweeps between checks of the height in a map with no floor


class Localizer:
    """Poses are map_from_sensor, from the map's centre."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._travel = plan, np.eye(4)
        self._job: Future[Finding] | Future[bool] | None = None
        self.hypotheses = Hypotheses(plan)
        self.searches = self._sweeps = 0
        self._has_stumbled = False
        self.restart(None)

    def restart(self, guess: np.ndarray | None, has_height: bool = False) -> None:
        self.state, self.pose, self._has_height = "searching", guess, has_height
        self.doubt = np.inf if guess is None else GUESS_DOUBT
        self.verdict: Verdict | None = None  # of the last sweep, while tracking
        self.fit, self.places = 0.0, 0
        self._usual = self._audited = 0.0  # the smoothed agreement, and the best recent fit
        self._jolted = False  # the odometry or the map says that the robot may be anywhere
        self.forget_search()

    def forget_search(self) -> None:
        self.hypotheses.cancelled = True
        self.hypotheses, self._job = Hypotheses(self._plan), None

    @property
    def is_believed(self) -> bool:
        """Whether the pose is tracked, or has left the map in good order."""
        return self.state != "searching" and not self._jolted

    @property
    def has_searched(self) -> bool:
        return self.hypotheses.searches > 0

    def carry(self, step: Step) -> None:
        self._travel, self.doubt = se3.tidy(self._travel @ step.pose), self.doubt + step.doubt
        self.pose = None if self.pose is None else self.pose @ step.pose
        self._sweeps, self._has_stumbled = self._sweeps + 1, step.is_blind

    def correct(self, engines: Engines, rows: Rows, up: np.ndarray, least_fit: float) -> None:
        """After a GPU fault it can be called again for the same sweep."""
        follows = self.is_believed or self.doubt < _RESUMED_DOUBT
        if not follows and self._job is not None and not self._job.done():
            return
        view = look(engines.near, rows)
        if follows:
            self._follow(engines, view)
        self._collect(engines, view)
        if self._job is not None:
            return
        guess, hypotheses = self._guess(), self.hypotheses
        sight = Sight(view, guess.pose[2, :3] if guess else up, self._travel, guess, least_fit)
        if self.state != "tracking":
            self._job = engines.start(partial(hypotheses.weigh, sight), hypotheses)
        elif self.fit < self._audited - _AUDIT_DROP:
            self._audited, self.searches = self.fit, self.searches + 1
            self._job = engines.start(partial(hypotheses.audit, sight), hypotheses)
        self._collect(engines, view)

    def _guess(self) -> Guess | None:
        if self.pose is None or self._jolted or self.doubt > _GUESSED_DOUBT:
            return None
        return Guess(
            self.pose, max(self.doubt, GUESS_DOUBT), self._has_height, self.state == "lost"
        )

    def _follow(self, engines: Engines, view: View) -> None:
        assert self.pose is not None
        placer = Placer(engines.near, view, self.pose[2, :3])
        place, verdict = placer.fine(self.pose)
        agreement, is_tracking = place.judgement.agreement, self.state == "tracking"
        holds = 1 - agreement < _MISFIT_FACTOR * (1 - self._usual) + _MISFIT_STEP
        if is_tracking and not holds and not self._has_stumbled:
            holds, self._audited = agreement > self._usual - _PLUNGE, np.inf
        holds &= agreement >= LEAST_AGREEMENT and is_near(place.pose, self.pose, *_MOST_CORRECTION)
        if holds and self.doubt < (_TRACKED_DOUBT if is_open(place, verdict) else _RESUMED_DOUBT):
            if self._sweeps % _STANDING_EVERY == 0:
                place = place._replace(pose=placer.standing(place))
            self._accept(place, verdict)
            return
        self._jolted = self._jolted or self._has_stumbled or placer.contradicts(self.pose)
        if is_tracking:
            self._lose()
            self.fit = place.fit

    def _collect(self, engines: Engines, view: View) -> None:
        """Take the search's result, if it is ready. It may be of an earlier sweep."""
        job = self._job
        if job is None or not job.done():
            return
        self._job = None
        if job.exception() is not None:
            self.forget_search()
        finding = job.result()
        if isinstance(finding, bool):
            self.forget_search()
            if not finding:
                self._lose()
                self._jolted, self.doubt = True, np.inf
            return
        self.fit, self.places = finding.fit, finding.places
        self.searches += finding.searched
        if finding.leader is not None and self.state == "searching" and self._guess() is None:
            self.pose = finding.leader @ self._travel
        if finding.anchor is not None:
            pose = finding.anchor @ self._travel
            place, verdict = Placer(engines.near, view, pose[2, :3]).fine(pose)
            is_steady = place.fit > finding.fit - _AUDIT_DROP
            is_steady &= is_near(place.pose, pose, *_MOST_CORRECTION)
            if is_steady and not is_open(place, verdict):
                self._usual = place.judgement.agreement
                self._accept(place, verdict)

    def _accept(self, place: Place, verdict: Verdict) -> None:
        if self.state != "tracking":
            self.forget_search()
            self.state, self._jolted, self._has_height, self._audited = "tracking", False, True, 0.0
        self.pose, self.verdict, self.fit, self.places = place.pose, verdict, place.fit, 1
        self._usual += _SMOOTHING * (place.judgement.agreement - self._usual)
        self._audited = max(self._audited, place.fit)
        if not is_open(place, verdict):
            self.doubt = 0.0

    def _lose(self) -> None:
        self.state, self.verdict, self.places = "lost", None, 0
        self.forget_search()
