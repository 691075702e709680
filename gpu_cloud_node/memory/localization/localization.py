"""What `Result.localization` holds."""

from dataclasses import dataclass, replace

import numpy as np

from ...geometry.poses import ROS_ORDER
from ...matching.verdict import Verdict
from ..odometry.odometry import axes

UNKNOWN = np.eye(6) * 1e4  # the covariance of a pose that is not tracked

# The Hessian takes a sweep's matches for independent, and the map for exact. They are not.
_OVERCONFIDENCE = 10.0
_OF_THE_MAP = np.diag(np.repeat([0.003, 0.03], 3) ** 2)  # rad and m
_LEAST_DOUBT, _LEAST_INFORMATION = 0.15, np.linalg.inv(UNKNOWN)


@dataclass(frozen=True, eq=False)
class Localization:
    """Unless the state is `tracking`, the pose is only a guess, and nothing to steer by."""

    stamp_ns: int
    frame_id: str  # the frame that moves
    fixed_frame: str  # the map's
    state: str  # "searching", "tracking" or "lost"
    pose: np.ndarray  # 4x4, at the stamp; identity while there is no guess at all
    covariance: np.ndarray  # 6x6 in the map's axes: x, y, z, then the rotations about them
    fit: float = 0.0  # from 0 to 1: how well the sweep agrees with the map there
    places: int = 0  # that still fit

    def of_frame(self, frame_from_other: np.ndarray, frame_id: str) -> "Localization":
        """The same for another frame on the same body."""
        pose, errors = self.pose @ frame_from_other, np.eye(6)
        x, y, z = (pose[:3, 3] - self.pose[:3, 3]).tolist()
        errors[:3, 3:] = (0, z, -y), (-z, 0, x), (y, -x, 0)
        covariance = errors @ self.covariance @ errors.T
        return replace(self, frame_id=frame_id, pose=pose, covariance=covariance)


def covariance_of(verdict: Verdict, doubt: float) -> np.ndarray:
    """Of the aligned pose, as in `Localization`. Along an open direction it is `doubt` metres."""
    fitted = np.linalg.inv(verdict.fit.hessian[:6, :6] + _LEAST_INFORMATION) * _OVERCONFIDENCE
    fitted += _OF_THE_MAP + verdict.weak @ verdict.weak.T * max(doubt, _LEAST_DOUBT) ** 2
    turn = axes(verdict.fit.motion.pose).take(ROS_ORDER, axis=0)
    covariance = turn @ fitted @ turn.T
    return (covariance + covariance.T) / 2
