"""Aligns a sweep to the map from given poses, and judges where it ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...geometry import poses as se3
from ...matching.method import RIGID, STILL, Motion, Schedule
from ...matching.verdict import Verdict, solve
from .evidence import Evidence, Judgement
from .method import CELL, MOST_POINTS, THROUGH, THROUGH_WALL, Engine
from .view import View

ROUGH, FINE = Schedule(512, steps=12), Schedule(MOST_POINTS, slack=2.0, steps=12)

_LEAST_FOOTING = 40  # level points on the map, with which the matcher finds the height itself
_RISES = np.arange(-12, 13) * 0.08  # m
_MOST_THROUGH = (THROUGH, 0.05), (THROUGH_WALL, 0.005)  # of the rays
_LEAST_HOLD = 6.0  # points that face a direction
_SIDEWAYS = 0.3  # of an undetermined motion. Less is a change of height, roll or pitch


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
        self._engine.matcher.load(self._view.points[: ROUGH.most])
        fits = self._engine.matcher.align([Motion(pose, STILL) for pose in poses], RIGID, ROUGH)
        return self._judged([fit.motion.pose for fit in fits])

    def fine(self, pose: np.ndarray) -> tuple[Place, Verdict]:
        """Along a direction that the scene leaves open, the pose stays as given."""
        self._engine.matcher.load(self._view.points)
        verdict = solve(self._engine.matcher, Motion(pose, STILL), RIGID, FINE, CELL)
        return self._judged([verdict.fit.motion.pose])[0], verdict

    def contradicts(self, pose: np.ndarray) -> bool:
        """Whether the sweep sees through the map there, and does not merely lie beyond it."""
        [votes] = self._engine.vote(self._view.points, pose[None])
        return any(np.count_nonzero(votes & bit) > most * len(votes) for bit, most in _MOST_THROUGH)

    def standing(self, place: Place) -> np.ndarray:
        """The pose, at the lowest height that the walls allow if the map has no floor."""
        if place.judgement.footing >= _LEAST_FOOTING:
            return place.pose
        view, poses = self._view.first(ROUGH.most), np.repeat(place.pose[None], len(_RISES), 0)
        poses[:, 2, 3] += _RISES
        scores = Evidence(view, self._up).height_scores(self._engine.vote(view.points, poses))
        return poses[(scores >= scores.max() - 2).argmax()]

    def _judged(self, poses: Sequence[np.ndarray]) -> list[Place]:
        votes = self._engine.vote(self._view.points, np.array(poses))
        return [Place(se3.tidy(p), self.evidence.judge(v)) for p, v in zip(poses, votes)]


def is_open(place: Place, verdict: Verdict) -> bool:
    """Whether the scene leaves x, y or the heading undetermined, as a corridor does."""
    rotation, weak = place.pose[:3, :3], verdict.weak
    sideways = np.vstack([rotation[2] @ weak[:3], rotation[:2] @ weak[3:]])
    return place.judgement.hold < _LEAST_HOLD or bool((sideways**2).sum() > _SIDEWAYS**2)


def is_near(pose: np.ndarray, other: np.ndarray, metres: float, degrees: float) -> bool:
    """In x, y and heading."""
    (xx, xy), (yx, yy) = (pose[:2, :3] @ other[:2, :3].T).tolist()
    turn = abs(np.arctan2(yx - xy, xx + yy))
    return bool(np.hypot(*(pose[:2, 3] - other[:2, 3])) < metres and turn < np.radians(degrees))
