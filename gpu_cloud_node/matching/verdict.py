"""Whether an alignment can be trusted, and in which directions. Both backends share this."""

import math
from typing import NamedTuple

import numpy as np

from .method import Fit, Matcher, MovingPose, Prior, Schedule

LEAST_INLIERS = 50
# Of the information on translation, or on rotation. A simulated corridor leaves up to 0.001 along
# itself, from noise in its normals; real rooms and streets give 0.02 to 0.15.
_WEAK_SHARE = 0.004
_TURN_SCALE = 0.25  # a corridor's long levers for pitch and yaw would make its roll look weak
# How far a radian has to move points off their planes, RMS in cells. Noise in the normals gives up
# to 0.9 for the yaw in a round room; the roll in a corridor 2 m wide gives 1.5.
_LEAST_LEVER = 1.0
_HOLD = 100.0  # the prior along a weak direction, as a multiple of all the information

_Symmetric = tuple[float, ...]  # xx, yy, zz, xy, xz and yz


class Verdict(NamedTuple):
    fit: Fit
    prior: np.ndarray
    weak: np.ndarray  # (6, K): small motions that the scene does not determine

    def is_credible(self, least_agreement: float, inlier_share: float) -> bool:
        fit = self.fit
        enough = fit.inliers >= max(LEAST_INLIERS, inlier_share * fit.samples)
        return enough and agreement(fit) > least_agreement


def score(fit: Fit) -> float:
    """From 0 to 1: the share of inliers, which points on nothing lower, times the agreement."""
    return fit.inliers / fit.samples * agreement(fit) if fit.inliers >= LEAST_INLIERS else 0.0


def agreement(fit: Fit) -> float:
    """The least share, over all directions, that the inliers have of all matches' information.

    A wrong pose in a street still fits the road, so a count of inliers is not enough. This is the
    least eigenvalue of offered^-1 @ agreed, in plain floats, which is five times faster.
    """
    (a, b, c), (_, d, e), (_, _, f) = fit.offered.tolist()
    (p, q, r), (_, s, t), (_, _, u) = fit.agreed[3:, 3:].tolist()
    margin = _WEAK_SHARE * (a + d + f) + 1e-9  # keeps a direction with no information from deciding
    offered, agreed = (
        (a + margin, d + margin, f + margin, b, c, e),
        (p + margin, s + margin, u + margin, q, r, t),
    )
    of_offered, of_agreed = _adjugate(*offered), _adjugate(*agreed)
    scale = _trace(of_offered, offered) / 3
    mean, pairs = _trace(of_offered, agreed) / scale / 3, _trace(of_agreed, offered) / scale
    product = _trace(of_agreed, agreed) / scale / 3
    spread = math.sqrt(max(mean * mean - pairs / 3, 1e-12))
    cosine = (product / 2 - mean * pairs / 2 + mean**3) / spread**3
    return mean + 2 * spread * math.cos((math.acos(min(max(cosine, -1), 1)) + 2 * math.pi) / 3)


def _adjugate(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> _Symmetric:
    diagonal = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    return *diagonal, xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz


def _trace(a: _Symmetric, b: _Symmetric) -> float:
    """Of their product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + 2 * (a[3] * b[3] + a[4] * b[4] + a[5] * b[5])


def solve(
    matcher: Matcher,
    guess: MovingPose,
    prior: Prior,
    schedule: Schedule,
    cell: float,
    weak_share: float = _WEAK_SHARE,
) -> Verdict:
    """Align. Where the scene leaves directions open, do it again with those held at the guess."""
    [fit] = matcher.align([guess], prior, schedule)
    if fit.inliers < LEAST_INLIERS:
        return Verdict(fit._replace(motion=guess), prior.information, np.eye(6))
    diagonal = fit.agreed.diagonal().tolist()
    turns, shifts = sum(diagonal[:3]), sum(diagonal[3:])
    turns = max(turns * _TURN_SCALE, shifts * (_LEAST_LEVER * cell) ** 2 / weak_share)
    scale = np.array([turns**0.5] * 3 + [shifts**0.5] * 3)[:, None]
    shares, directions = np.linalg.eigh(fit.agreed / (scale * scale.T))
    weak = directions[:, shares < weak_share]
    if weak.size:
        strength = _HOLD * fit.hessian[3:6, 3:6].trace() / scale[3, 0] ** 2
        hold = strength * (weak * scale) @ (weak * scale).T
        held = prior._replace(information=prior.information + np.kron(np.eye(2), hold))
        [fit] = matcher.align([guess], held, schedule)
        weak = weak / scale / np.linalg.norm(weak / scale, axis=0)
    return Verdict(fit, prior.information, weak)
