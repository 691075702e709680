"""Judges a sweep at poses in the map, and aligns it roughly from many at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...geometry import poses as se3
from ...matching.method import RIGID, STILL, MovingPose, Schedule
from .evidence import Evidence, Judgement
from .method import LEAST_FOOTING, THROUGH, THROUGH_WALL, Engine
from .view import SensorView

_SCHEDULE = Schedule(384, steps=10)
_LEAST_SHARE, _BEHIND = 0.6, 0.25  # of the upright points that are on the map
_MOST_THROUGH = (THROUGH, 0.05), (THROUGH_WALL, 0.005)  # of the rays
_RISES = np.arange(-16, 9) * 0.1  # m, that are tried where the map lacks the floor
_SOME_FOOTING = 0.1
_LEAST_RISE = 0.25  # the walls' feet give the height no better than this


class Place(NamedTuple):
    pose: np.ndarray  # map_from_sensor, from the map's centre
    judgement: Judgement

    @property
    def fit(self) -> float:
        return self.judgement.fit


class Placer:
    """For one sweep. `up` is in its axes."""

    def __init__(self, engine: Engine, view: SensorView, up: np.ndarray) -> None:
        self._engine, self._view, self._up = engine, view, up
        self.evidence = Evidence(view, up)

    def promising(self, poses: Sequence[np.ndarray]) -> list[Place]:
        """As `rough`, without those that a few votes show to be far behind."""
        first = self.judged(poses[:1])
        found = self._aligned(poses, any(place.judgement.lacks_floor for place in first))
        if not found:
            return []
        view = self._view.first(_SCHEDULE.most)
        shares = self.evidence.shares(self._engine.vote(view.points, np.array(found)))
        least = max(_LEAST_SHARE, shares.max() - _BEHIND)
        return self.judged([pose for pose, share in zip(found, shares) if share >= least])

    def rough(self, poses: Sequence[np.ndarray], lacks_floor: bool = False) -> list[Place]:
        """Many at once, by a few of the points."""
        return self.judged(self._aligned(poses, lacks_floor))

    def beats(self, place: Place, rival: Place, margin: float) -> bool:
        """By that margin of fit, or by its misfits."""
        is_better = place.fit > rival.fit + margin
        return is_better or self.evidence.refutes(place.judgement, rival.judgement)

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
        is_good = scores >= scores.max() - 2
        lowest = is_good.argmax()
        # Where the map merely ends, the floor that it has is the better guide.
        stays = place.judgement.footing > _SOME_FOOTING and is_good[np.abs(_RISES).argmin()]
        if stays or abs(_RISES[lowest]) < _LEAST_RISE:
            return place
        return self.judged([poses[lowest]])[0]

    def judged(self, poses: Sequence[np.ndarray]) -> list[Place]:
        if not poses:
            return []
        stacked = np.array(poses)
        votes = self._engine.vote(self._view.points, stacked)
        inside = self._engine.plan.contains(stacked[:, :2, 3].T).tolist()
        return list(map(Place, map(se3.tidy, poses), map(self.evidence.judge, votes, inside)))

    def _aligned(self, poses: Sequence[np.ndarray], lacks_floor: bool) -> list[np.ndarray]:
        if not poses:
            return []
        points = self._view.points[self.evidence.off_floor] if lacks_floor else self._view.points
        self._engine.matcher.load(points[: _SCHEDULE.most])
        fits = self._engine.matcher.align(
            [MovingPose(pose, STILL) for pose in poses], RIGID, _SCHEDULE
        )
        return [fit.motion.pose for fit in fits]


def is_near(pose: np.ndarray, other: np.ndarray, metres: float, degrees: float) -> bool:
    """In x, y and heading."""
    (xx, xy), (yx, yy) = (pose[:2, :3] @ other[:2, :3].T).tolist()
    gap, turn = math.dist(pose[:2, 3], other[:2, 3]), math.atan2(yx - xy, xx + yy)
    return gap < metres and abs(turn) < math.radians(degrees)
