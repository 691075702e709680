"""How far a matched sweep's pose and twist may be off. `benchmarks.odometry_peers` checks it."""

import numpy as np

from ...matching.verdict import agreements
from .guess import Match
from .sweep import UNKNOWN, State

# The Hessian takes a sample's matches, and the map's errors, for independent. They are not.
_OVERCONFIDENCE = 4.0
_LEAST_INFORMATION = np.kron(np.eye(2), np.linalg.inv(UNKNOWN))
# No count of points averages out the sensor's calibration, or the skew that is left in a sweep.
_LEAST_TURN, _LEAST_SHIFT = 7e-4, 0.03  # in rad, and in cells
_OF_STEP = 0.005  # a share of the step, in any direction
_OF_CHANGE = 0.5  # of a change of twist, likewise
_ARM = 5.0  # m; a turn that is missed passes for a shift of the points at about this range
_AGREES = 0.85  # a sweep that agrees less is skewed, and these errors grow with the square


def with_covariances(match: Match, step: np.ndarray, seconds: float, cell: float) -> State:
    """`step` is the motion since the last match, which took `seconds`."""
    verdict = match.verdict
    information = verdict.fit.hessian + verdict.prior + _LEAST_INFORMATION
    fitted = np.linalg.inv(information) * _OVERCONFIDENCE
    fitted = (fitted + fitted.T) / 2
    sizes = _squares(step)
    least = np.square([_LEAST_TURN, _LEAST_SHIFT * cell]) + _OF_STEP**2 * sizes
    least *= max(_AGREES / max(agreements([verdict.fit])[0], 0.1), 1.0) ** 4
    floor = np.diag(least.repeat(3))
    # Along an open direction the pose is the guess, which may miss by all of its step.
    open_ = verdict.weak @ verdict.weak.T * max(sizes[1], 1.0)
    # A twist that is unlike the step's has changed lately, and maybe during the sweep.
    change = np.where(np.isnan(match.state.course.measured), match.state.twist - step / seconds, 0)
    turn, shift = _squares(_OF_CHANGE * change)
    unsteady = np.diag(np.repeat([turn, shift + turn * _ARM**2], 3))
    return match.state._replace(
        covariance=fitted[:6, :6] + floor + open_,
        twist_covariance=fitted[6:, 6:] + 2 * floor / seconds**2 + unsteady + open_,
    )


def _squares(vector: np.ndarray) -> np.ndarray:
    """The squared lengths of its turn and of its shift."""
    return (vector * vector).reshape(2, 3).sum(axis=1)
