"""Alignment on NumPy. `align.cu` is its twin."""

import math
from collections.abc import Sequence

import numpy as np

from ..geometry import poses
from ..stages.sample import sample
from . import method
from .cells import Cells
from .fixed import FixedMap
from .method import LEVELS, UNKNOWNS, UNTIMED, WHOLE, Fit, Motion, Prior, Schedule, Timing

single = np.float32
_EDGES = single(2) ** np.arange(LEVELS, dtype=single)


class NumpyMatcher:
    def __init__(self, cell: float, fixed: FixedMap | None = None) -> None:
        """With a `fixed` map it aligns to that, and not to what is inserted."""
        self._cell, self.cells = cell, Cells()
        self._map = fixed or self.cells
        self.load(np.empty((0, 4), single))

    def load(self, points: np.ndarray, timing: Timing = UNTIMED) -> None:
        self._points, self._half, self._path = points, timing.half or 1.0, timing.path

    def clear(self) -> None:
        self.cells.clear()

    def settle(self) -> None:
        pass

    def close(self) -> None:
        pass

    def insert(self, motion: Motion, epoch: int, most: int, reach: float) -> None:
        points, times, _ = self._sampled(most)
        squared, limit = _dot(points, points), single((reach / self._cell) ** 2)
        first_level = sum((squared > limit * single(4**level) for level in range(LEVELS)), 0)
        origin = method.origin_of(motion.pose[:3, 3], self._cell)
        placed = self._place(points, times, motion, origin)[1]
        quanta = np.rint(placed * single(2**method.QUANTUM_BITS)).astype(np.int64)
        quanta += origin[:, None] << method.QUANTUM_BITS
        self.cells.insert(quanta, np.asarray(first_level), epoch)

    def align(self, guesses: Sequence[Motion], prior: Prior, schedule: Schedule) -> list[Fit]:
        sampled = self._sampled(schedule.most)
        return [self._iterate(sampled, guess, prior, schedule) for guess in guesses]

    def _iterate(
        self, sampled: tuple[np.ndarray, ...], motion: Motion, prior: Prior, schedule: Schedule
    ) -> Fit:
        (points, times, phases), cell = sampled, self._cell
        origin, units = method.origin_of(motion.pose[:3, 3], cell), method.units(cell, self._half)
        matches = _Matches(self._map, origin, phases)
        moved, slack, rematch, iterations, converged = prior.offset, schedule.slack, True, 0, False
        while iterations < schedule.steps and not converged:
            local, placed = self._place(points, times, motion, origin)
            if rematch:
                matches.update(placed)
            noise = single(method.NOISE * method.NOISE + slack * slack)
            scale = np.append(units[:-1] / float(np.sqrt(noise)), units[-1])
            sums = matches.linearize(local, placed, motion.pose, noise) * scale[:, None] * scale
            hessian, gradient = sums[:-1, :-1], sums[:-1, -1]
            step, length = _step(hessian, gradient + prior.information @ moved, prior.information)
            motion = Motion(motion.pose @ poses.exp(step[:6]), motion.twist + step[6:])
            moved, length, iterations = moved + step, length / cell, iterations + 1
            converged = not slack and length < method.TOLERANCE
            rematch = rematch and (slack > 0 or length >= method.KEEP_MATCHES)
            slack = min(slack, max(slack / 4, 4 * length))
            slack = slack if slack >= method.LEAST_SLACK else 0.0
        return method.fit_of(motion, converged, iterations, sums, *matches.evidence(), cell)

    def _sampled(self, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(3, N) points in finest cells, their times, and those again from -1 to 1."""
        rows, per_metre = self._points, single(1 / self._cell)
        rows = (rows.take(sample(len(rows), most), axis=0) if len(rows) > most else rows).T.copy()
        usable = np.abs(rows) < single(method.FAR) / per_metre
        if not usable.all():
            rows = rows.compress(usable.all(axis=0), axis=1)
        points, times = rows[:3], rows[3]
        phases = np.clip(times * single(1 / self._half), -1, 1)
        if self._path is not None:
            along = (phases + 1) * single(method.KNOTS // 2)
            knots = np.minimum(along.astype(np.int32), method.KNOTS - 2)
            path = self._path[:, :3].astype(single).transpose(1, 2, 0).copy()
            before, after = (_transform(path.take(knots + n, axis=2), points) for n in (0, 1))
            points = before + (along - knots.astype(single)) * (after - before)
        return points * per_metre, times, phases

    def _place(
        self, local: np.ndarray, times: np.ndarray, motion: Motion, origin: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points at time 0 in their own frame, and in the map from `origin`."""
        if motion.twist.any() and times.any():
            # To second order: 1 mm off at 25 m for a sweep at 1.2 rad/s.
            turn, move = motion.twist[:3].astype(single), motion.twist[3:, None] / self._cell
            velocity = _cross(turn, local) + move.astype(single)
            local = local + times * (velocity + times / 2 * _cross(turn, velocity))
        pose = motion.pose[:3, :, None].astype(single)
        pose[:, 3, 0] = motion.pose[:3, 3] / self._cell - origin
        return local, _transform(pose, local)


class _Matches:
    """Each sample's window and plane at each level, as (LEVELS, N) arrays."""

    def __init__(self, cells: Cells | FixedMap, origin: np.ndarray, phases: np.ndarray) -> None:
        self._cells, self._origin, self._phases = cells, origin[:, None], phases
        self._corners = np.full((3, LEVELS, len(phases)), np.nan, single)
        self._planes = np.empty((7, LEVELS, len(phases)), single)

    def update(self, placed: np.ndarray) -> None:
        corners = np.rint(placed[:, None] / _EDGES[:, None])
        x, y, z = corners != self._corners
        new, self._corners = np.flatnonzero(x | y | z), corners
        levels, corners = new // max(len(self._phases), 1), corners.reshape(3, -1).take(new, axis=1)
        planes = self._cells.planes(levels, corners.astype(np.int64) + (self._origin >> levels))
        planes[3:6] += corners * _EDGES.take(levels)
        self._planes.reshape(7, -1)[:, new] = planes

    def linearize(
        self, local: np.ndarray, placed: np.ndarray, pose: np.ndarray, noise: np.float32
    ) -> np.ndarray:
        """The sums over the products of the rounded rows, 13x13."""
        normal, mean, thickness = self._planes[:3], self._planes[3:6], self._planes[6]
        turned = _dot(pose[:3, :3, None, None].astype(single), normal)
        lever = _cross(local * single(1 / method.LONGEST_ARM), turned)
        residual, ranges = _dot(normal, placed[:, None] - mean), np.sqrt(_dot(local, local))
        variance = single(method.THICKNESS_WEIGHT) * thickness + noise
        excess = residual * residual / (single(method.KERNEL_WIDTH**2) * variance)
        kept = 1 / (1 + excess)
        bound = single(WHOLE * method.LONGEST_ARM) / np.maximum(ranges, single(method.LONGEST_ARM))
        share = np.minimum(ranges / single(method.FULL_RANGE), 1)
        root = np.sqrt(share * noise / variance) * kept * bound
        self._last = turned, lever, residual, bound, (share, excess, kept)
        parts = [root * lever, root * turned, [root * (residual / np.sqrt(noise))]]
        if not self._phases.any():
            sums = np.zeros((UNKNOWNS + 1, UNKNOWNS + 1))
            sums[_WITHOUT_TWIST] = _products(parts)
            return sums
        timed = root * self._phases
        return _products([*parts[:2], timed * lever, timed * turned, parts[2]])

    def evidence(self) -> tuple[np.ndarray, np.ndarray, list[float]]:
        """The other sums of the last `linearize`, which only the verdict needs."""
        turned, lever, residual, bound, (share, excess, kept) = self._last
        least, covered = single(method.EVEN_NOISE**2), self._planes[6] < np.inf
        even = np.sqrt(least / (self._planes[6] + least)) * bound
        near = covered & (np.abs(residual) < single(method.INLIER_DISTANCE))
        cost = np.rint(share * excess * kept * single(WHOLE)).sum(dtype=np.float64)
        counts = [cost, near.any(axis=0).sum(), covered.any(axis=0).sum(), len(self._phases)]
        offered, even = _products([even * turned]), even * near
        return offered, _products([even * lever, even * turned]), counts


_WITHOUT_TWIST = np.ix_(*[[0, 1, 2, 3, 4, 5, UNKNOWNS]] * 2)


def _products(parts: Sequence[Sequence[np.ndarray] | np.ndarray]) -> np.ndarray:
    """Float64 holds these integers' products exactly, so BLAS agrees with the kernel."""
    columns = [column.ravel() for part in parts for column in part]
    rows = np.empty((len(columns), len(columns[0])))
    for row, column in zip(rows, columns):
        row[:] = np.rint(column, out=column)
    return rows @ rows.T


def _step(hessian: np.ndarray, gradient: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, float]:
    """The Gauss-Newton step, and about how many metres it moves a point."""
    traces = (hessian.diagonal().reshape(4, 3).sum(axis=1) + 1e-9).repeat(3)
    damped = hessian + prior + np.diag(method.DAMPING * traces + method.LEAST_DAMPING)
    step = -np.linalg.solve(damped, gradient)
    return step, math.sqrt((step * step) @ traces / traces[3])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array(
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    )


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Along the first axis. Not by BLAS, whose rounding the kernels could not repeat."""
    total = a[0] * b[0]
    total += a[1] * b[1]
    total += a[2] * b[2]
    return total


def _transform(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """By (3, 4, 1 or N) poses."""
    return _dot(poses.swapaxes(0, 1), points) + poses[:, 3]
