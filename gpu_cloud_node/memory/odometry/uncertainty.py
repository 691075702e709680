"""How far a matched sweep's pose and twist may be off. `benchmarks.odometry_peers` checks it."""

import numpy as np

from ...matching.method import STILL
from .guess import Match
from .sweep import UNKNOWN, State

# The Hessian takes a sample's matches, and the map's errors, for independent. They are not.
_OVERCONFIDENCE = 4.0
_LEAST_INFORMATION = np.kron(np.eye(2), np.linalg.inv(UNKNOWN))
# No count of points averages out the sensor's calibration, or the skew that is left in a sweep.
_LEAST_TURN, _LEAST_SHIFT = 7e-4, 0.03  # in rad, and in cells
_OF_STEP = 0.005  # a share of the step, in any direction
_OF_CHANGE = 0.7  # of a change of twist, likewise
_LINGERS = 0.8  # of its variance, a sweep later: a gait errs most where the twist seems steady
_OF_SKEW = 1 / 3  # of what a change of twist adds up to in a sweep, all of which may be missed
_SWEEP = 0.1  # s, that a sweep with no point times is taken to last
_ARM = 2.5  # m; a turn that is missed passes for a shift of the points at about this range
_AGREES = 0.85  # a sweep that agrees less is skewed, and these errors grow with the square


def with_covariances(
    match: Match, last: State, step: np.ndarray, seconds: float, cell: float
) -> State:
    """`step` is the motion since the `last` match, which took `seconds`."""
    state, verdict = match.state, match.verdict
    fitted = np.linalg.inv(verdict.fit.hessian + verdict.prior + _LEAST_INFORMATION)
    covariance = (fitted + fitted.T) * (_OVERCONFIDENCE / 2)
    agreement = match.score * verdict.fit.samples / max(verdict.fit.inliers, 1)
    skewed = max(_AGREES / max(agreement, 0.1), 1.0) ** 4
    turned, moved = _squares(step)
    turn = (_LEAST_TURN**2 + _OF_STEP**2 * turned) * skewed
    shift = ((_LEAST_SHIFT * cell) ** 2 + _OF_STEP**2 * moved) * skewed
    spin, speed = 0.0, 0.0
    since_last = state.twist - last.twist if last.time else STILL  # the first twist is a guess
    if state.sweep.duration:
        # A twist that is unlike the step's or the last one has changed, and maybe during the sweep.
        change = np.hypot(state.twist - step / seconds, since_last / 2)
        spin, speed = _squares(_OF_CHANGE * change * np.isnan(state.course.measured))
        spin, speed = max(spin, _LINGERS * last.shake[0]), max(speed, _LINGERS * last.shake[1])
    else:  # with no point times a sweep may be skewed, and then its pose is that of its middle
        more = _squares(since_last * (_OF_SKEW * min(seconds, _SWEEP)))
        turn, shift = turn + more[0], shift + more[1] + more[0] * _ARM**2
    shake = spin, speed
    spin, speed = spin + 2 * turn / seconds**2, speed + spin * _ARM**2 + 2 * shift / seconds**2
    covariance.flat[::13] += [turn] * 3 + [shift] * 3 + [spin] * 3 + [speed] * 3
    if verdict.weak.size:  # along these the pose is the guess, which may miss by all of its step
        covariance += np.kron(np.eye(2), verdict.weak @ verdict.weak.T * max(moved, 1.0))
    of_pose, of_twist = covariance[:6, :6], covariance[6:, 6:]
    return state._replace(covariance=of_pose, twist_covariance=of_twist, shake=shake)


def _squares(vector: np.ndarray) -> tuple[float, float]:
    """The squared lengths of its turn and of its shift."""
    x, y, z, u, v, w = vector.tolist()
    return x * x + y * y + z * z, u * u + v * v + w * w
