"""Alignment on NumPy. `align.cu` is its twin."""

import math

import numpy as np

from ..geometry import poses
from ..stages.sample import sample
from . import method
from .cells import Cells
from .method import LEVELS, UNKNOWNS, Fit, Motion


class NumpyMatcher:
    def __init__(self, cell: float) -> None:
        self._cell, self._cells = cell, Cells()
        self._points = np.empty((0, 4), np.float32)

    def load(self, points: np.ndarray) -> None:
        self._points = points

    def clear(self) -> None:
        self._cells.clear()

    def settle(self) -> None:
        pass

    def close(self) -> None:
        pass

    def insert(self, motion: Motion, epoch: int, most: int, reach: float) -> None:
        points = self._sampled(most)
        x, y, z, _ = points
        squared = x * x + y * y + z * z
        first_level = sum(squared > reach * reach * 4**level for level in range(LEVELS))
        quanta = np.rint(self._place(points, motion)[1] * 2**method.QUANTUM_BITS)
        self._cells.insert(quanta.astype(np.int64), np.asarray(first_level), epoch)

    def align(self, guess: Motion, prior: np.ndarray, most: int, slack: float, steps: int) -> Fit:
        points = self._sampled(most)
        matches = _Matches(self._cells, points.shape[1])
        motion, moved, rematch = guess, np.zeros(UNKNOWNS), True
        for iteration in range(1, steps + 1):
            local, placed = self._place(points, motion)
            if rematch:
                matches.update(placed)
            fit = matches.linearize(local, points[3], placed, motion, slack, self._cell)
            step, length = _step(fit.hessian, fit.gradient + prior @ moved, prior)
            motion = Motion(motion.pose @ poses.exp(step[:6]), motion.twist + step[6:])
            moved, length = moved + step, length / self._cell
            converged = not slack and length < method.TOLERANCE
            fit = fit._replace(motion=motion, converged=converged, iterations=iteration)
            if converged:
                break
            rematch = rematch and (slack > 0 or length >= method.KEEP_MATCHES)
            slack = min(slack, max(slack / 4, 4 * length))
            slack = slack if slack >= method.LEAST_SLACK else 0.0
        return fit

    def _sampled(self, most: int) -> np.ndarray:
        """(4, N) float64."""
        points = self._points.take(sample(len(self._points), most), axis=0)
        points = points.T.astype(np.float64, order="C")
        return points.compress((np.abs(points) < method.FAR * self._cell).all(axis=0), axis=1)

    def _place(self, points: np.ndarray, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
        """The points at time 0 in their own frame, and in the map in finest cells."""
        local, time = points[:3], points[3]
        if motion.twist.any():  # to second order: 1 mm off at 25 m for a sweep at 1.2 rad/s
            velocity = _cross(motion.twist[:3], local) + motion.twist[3:, None]
            local = local + time * (velocity + time / 2 * _cross(motion.twist[:3], velocity))
        return local, (_rotate(motion.pose, local) + motion.pose[:3, 3:]) / self._cell


class _Matches:
    """Each sample's window and plane at each level."""

    def __init__(self, cells: Cells, count: int) -> None:
        self._cells, self._count = cells, count
        self._levels = np.repeat(np.arange(LEVELS), count)
        self._edges = 2.0 ** np.arange(LEVELS)[:, None]
        self._corners = np.full((3, LEVELS * count), np.nan)
        self._planes = np.empty((7, LEVELS * count), np.float32)

    def update(self, placed: np.ndarray) -> None:
        corners = np.rint(placed[:, None] / self._edges).reshape(3, -1)
        new = np.flatnonzero((corners != self._corners).any(axis=0))
        self._corners = corners
        self._planes[:, new] = self._cells.planes(
            self._levels.take(new), corners.take(new, axis=1).astype(np.int64)
        )

    def linearize(
        self,
        local: np.ndarray,
        times: np.ndarray,
        placed: np.ndarray,
        motion: Motion,
        slack: float,
        cell: float,
    ) -> Fit:
        single = np.float32
        used = np.flatnonzero(self._planes[6] < np.inf)
        points = used % max(self._count, 1)
        corners = self._corners.take(used, axis=1) * (1 << self._levels.take(used))
        normal, mean, thickness = np.split(self._planes.take(used, axis=1), [3, 6])
        x, y, z = normal * ((placed.take(points, axis=1) - corners).astype(single) - mean)
        residual = (x + y + z) * single(cell)
        noise = single(method.NOISE * method.NOISE + slack * slack)
        variance = (single(method.THICKNESS_WEIGHT) * thickness[0] + noise) * single(cell * cell)
        excess = residual * residual / (single(method.KERNEL_WIDTH**2) * variance)
        kept = 1 / (1 + excess)
        x, y, z = arms = local.astype(single).take(points, axis=1)
        share = np.minimum(np.sqrt(x * x + y * y + z * z) / single(method.FULL_RANGE * cell), 1)

        turned = _rotate(motion.pose.T.astype(single), normal)
        rows = np.empty((UNKNOWNS + 1, len(used)))
        rows[:3] = _cross(arms, turned)
        rows[3:6], rows[12] = turned, residual
        rows[6:12] = rows[:6] * times.take(points)
        sums = rows[:12] * (share * kept * kept / variance) @ rows.T
        even = 1 / (thickness[0] + single(method.EVEN_NOISE * method.EVEN_NOISE))
        offered = rows[3:6] * even @ rows[3:6].T
        near = np.abs(residual) < single(method.INLIER_DISTANCE * cell)
        agreed = rows[:6] * (near * even) @ rows[:6].T
        cost = float((share * excess * kept).sum(dtype=np.float64)) * method.KERNEL_WIDTH**2 / 2
        inliers = np.count_nonzero(np.bincount(points[near]))
        return Fit(
            motion, False, 0, sums[:, :12], sums[:, 12], offered, agreed, cost, inliers, self._count
        )


def _step(hessian: np.ndarray, gradient: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, float]:
    """The Gauss-Newton step, and about how many metres it moves a point."""
    traces = hessian.diagonal().reshape(4, 3).sum(axis=1) + 1e-9
    damped = hessian + prior + np.diag(np.repeat(method.DAMPING * traces + method.LEAST_DAMPING, 3))
    step = -np.linalg.solve(damped, gradient)
    return step, math.sqrt((step * step) @ np.repeat(traces, 3) / traces[1])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    )


def _rotate(pose: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Not by BLAS, whose rounding the kernels could not repeat."""
    x, y, z = vectors
    return pose[:3, 0:1] * x + pose[:3, 1:2] * y + pose[:3, 2:3] * z
