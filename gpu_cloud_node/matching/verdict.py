"""Whether an alignment can be trusted, and in which directions. Both backends share this."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .method import Fit, Matcher, Motion, Prior, Schedule

LEAST_INLIERS = 50
# Of the information on translation, or on rotation. A simulated corridor leaves up to 0.001 along
# itself, from noise in its normals; real rooms and streets give 0.02 to 0.15.
_WEAK_SHARE = 0.004
_TURN_SCALE = 0.25  # a corridor's long levers for pitch and yaw would make its roll look weak
# How far a radian has to move points off their planes, RMS in cells. Noise in the normals gives up
# to 0.9 for the yaw in a round room; the roll in a corridor 2 m wide gives 1.5.
_LEAST_LEVER = 1.0
_HOLD = 100.0  # the prior along a weak direction, as a multiple of all the information


class Verdict(NamedTuple):
    fit: Fit
    prior: np.ndarray
    weak: np.ndarray  # (6, K): small motions that the scene does not determine

    def is_credible(self, agreement: float, inlier_share: float) -> bool:
        fit = self.fit
        enough = fit.inliers >= max(LEAST_INLIERS, inlier_share * fit.samples)
        return enough and bool(agreements([fit])[0] > agreement)


def scores(fits: Sequence[Fit]) -> list[float]:
    """From 0 to 1: the share of inliers, which points on nothing lower, times the agreement."""
    shares = [fit.inliers / fit.samples if fit.inliers >= LEAST_INLIERS else 0.0 for fit in fits]
    return (agreements(fits) * shares).tolist()


def agreements(fits: Sequence[Fit]) -> np.ndarray:
    """The least share, over all directions, that the inliers have of all matches' information.

    A wrong pose in a street still fits the road, so a count of inliers is not enough.
    """
    offered = np.array([fit.offered for fit in fits])
    agreed = np.array([fit.agreed[3:, 3:] for fit in fits])
    # The margin keeps a direction with no information from deciding.
    margin = (_WEAK_SHARE * offered.trace(0, 1, 2) + 1e-9)[:, None, None] * np.eye(3)
    whiten = np.linalg.inv(np.linalg.cholesky(offered + margin))
    return np.linalg.eigvalsh(whiten @ (agreed + margin) @ whiten.swapaxes(1, 2))[:, 0]


def solve(
    matcher: Matcher,
    guess: Motion,
    prior: Prior,
    schedule: Schedule,
    cell: float,
    weak_share: float = _WEAK_SHARE,
) -> Verdict:
    """Align. Where the scene leaves directions open, do it again with those held at the guess."""
    [fit] = matcher.align([guess], prior, schedule)
    if fit.inliers < LEAST_INLIERS:
        return Verdict(fit._replace(motion=guess), prior.information, np.eye(6))
    turns, shifts = fit.agreed.diagonal().reshape(2, 3).sum(axis=1).tolist()
    turns = max(turns * _TURN_SCALE, shifts * (_LEAST_LEVER * cell) ** 2 / weak_share)
    scale = np.repeat([turns**0.5, shifts**0.5], 3)[:, None]
    shares, directions = np.linalg.eigh(fit.agreed / (scale * scale.T))
    weak = directions[:, shares < weak_share]
    if weak.size:
        strength = _HOLD * fit.hessian[3:6, 3:6].trace() / scale[3, 0] ** 2
        hold = strength * (weak * scale) @ (weak * scale).T
        held = prior._replace(information=prior.information + np.kron(np.eye(2), hold))
        [fit] = matcher.align([guess], held, schedule)
        weak = weak / scale / np.linalg.norm(weak / scale, axis=0)
    return Verdict(fit, prior.information, weak)
