"""Judges a sweep at poses in the map, and aligns it roughly from many at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...geometry import poses as se3
from ...matching.method import RIGID, STILL, Motion, Schedule
from .evidence import Evidence, Judgement
from .method import LEAST_FOOTING, THROUGH, THROUGH_WALL, Engine
from .view import View

_SCHEDULE = Schedule(384, steps=10)
_MOST_THROUGH = (THROUGH, 0.05), (THROUGH_WALL, 0.005)  # of the rays
_RISES = np.arange(-16, 9) * 0.1  # m, that are tried where the map lacks the floor
_LEAST_RISE = 0.25  # the walls' feet give the height no better than this


class Place(NamedTuple):
    pose: np.ndarray  # map_from_sensor, from the map's centre
    judgement: Judgement

    @property
    def fit(self) -> float:
        return self.judgement.fit


class Placer:
    """For one sweep. `up` is in its axes."""

    def __init__(self, engine: Engine, view: View, up: np.ndarray) -> None:
        self._engine, self._view, self._up = engine, view, up
        self.evidence = Evidence(view, up)

    def rough(self, poses: Sequence[np.ndarray]) -> list[Place]:
        """Many at once, by a few of the points."""
        if not poses:
            return []
        self._engine.matcher.load(self._view.points[: _SCHEDULE.most])
        fits = self._engine.matcher.align([Motion(pose, STILL) for pose in poses], RIGID, _SCHEDULE)
        return self.judged([fit.motion.pose for fit in fits])

    def contradicts(self, pose: np.ndarray) -> bool:
        """Whether the sweep sees through the map there, and does not merely lie beyond it."""
        [votes] = self._engine.vote(self._view.points, pose[None])
        return any(np.count_nonzero(votes & bit) > most * len(votes) for bit, most in _MOST_THROUGH)

    def standing(self, place: Place) -> Place:
        """If the map lacks the floor that the sweep sees, the lowest place that the walls allow."""
        if place.judgement.footing is None or place.judgement.footing > LEAST_FOOTING:
            return place
        view, poses = self._view.first(_SCHEDULE.most), np.repeat(place.pose[None], len(_RISES), 0)
        poses[:, 2, 3] += _RISES
        scores = Evidence(view, self._up).height_scores(self._engine.vote(view.points, poses))
        lowest = (scores >= scores.max() - 2).argmax()
        return place if abs(_RISES[lowest]) < _LEAST_RISE else self.judged([poses[lowest]])[0]

    def judged(self, poses: Sequence[np.ndarray]) -> list[Place]:
        votes = self._engine.vote(self._view.points, np.array(poses))
        return [Place(se3.tidy(p), self.evidence.judge(v)) for p, v in zip(poses, votes)]


def is_near(pose: np.ndarray, other: np.ndarray, metres: float, degrees: float) -> bool:
    """In x, y and heading."""
    (xx, xy), (yx, yy) = (pose[:2, :3] @ other[:2, :3].T).tolist()
    gap, turn = math.dist(pose[:2, 3], other[:2, 3]), math.atan2(yx - xy, xx + yy)
    return gap < metres and abs(turn) < math.radians(degrees)
