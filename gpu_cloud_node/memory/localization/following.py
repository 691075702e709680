"""Aligns a sweep to the map from one pose, as exactly and cheaply as every frame needs."""

from typing import NamedTuple

import numpy as np

from ...geometry import poses as se3
from ...matching.method import RIGID, MovingPose, Schedule
from ...matching.verdict import Verdict, score, solve
from .evidence import Judgement
from .method import CELL, Engine
from .view import Rows

_SCHEDULE = Schedule(2048, slack=2.0, steps=12)
_LEAST_HOLD = 6.0  # points that face a direction
_PART = 0.3  # of an undetermined motion, that counts as a motion of one kind


class Refinement(NamedTuple):
    pose: np.ndarray  # map_from_sensor, from the map's centre
    verdict: Verdict
    score: float  # the matcher's own, from 0 to 1. It compares only with that of a like sweep

    def is_open(self, judgement: Judgement) -> bool:
        """Whether the scene leaves x, y or the heading undetermined, as a corridor does.

        So is the height, where neither the map nor the feet of the walls give it.
        """
        if judgement.hold < _LEAST_HOLD or not self.verdict.weak.size:
            return judgement.hold < _LEAST_HOLD
        rotation, weak = self.pose[:3, :3], self.verdict.weak
        *_, heading, x, y, z = (np.vstack([rotation @ weak[:3], rotation @ weak[3:]]) ** 2).sum(1)
        return bool(heading + x + y + z * (judgement.footing is None) > _PART**2)


def align(engine: Engine, rows: Rows, pose: np.ndarray) -> Refinement:
    """Along a direction that the scene leaves open, the pose stays as given."""
    engine.matcher.load(rows.on_device or rows.on_host)
    guess = MovingPose(pose @ rows.motion.pose, rows.motion.twist)
    verdict = solve(engine.matcher, guess, RIGID, _SCHEDULE, CELL)
    pose = se3.tidy(verdict.fit.motion.pose @ se3.inverse(rows.motion.pose))
    return Refinement(pose, verdict, score(verdict.fit))
