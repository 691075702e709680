"""Alignment on NumPy. `align.cu` is its twin."""

from collections.abc import Sequence

import numpy as np

from ..geometry import poses
from ..stages.sample import sample
from . import method
from .cells import Cells
from .fixed import FixedMap
from .method import (
    LEVELS,
    NO_CAUTION,
    UNKNOWNS,
    UNTIMED,
    WHOLE,
    Caution,
    Fit,
    MovingPose,
    Prior,
    Schedule,
    SweepTimes,
)

single = np.float32
_EDGES = single(2) ** np.arange(LEVELS, dtype=single)
_AT_ONCE = 4096  # samples, over all guesses that iterate together; their arrays fit the cache


class NumpyMatcher:
    def __init__(
        self, cell: float, fixed: FixedMap | None = None, caution: Caution = NO_CAUTION
    ) -> None:
        """With a `fixed` map it aligns to that, and not to what is inserted."""
        self._cell, self.cells, self._caution = cell, Cells(caution.narrow), caution
        self._map = fixed or self.cells
        self.load(np.empty((0, 4), single))

    def load(self, points: np.ndarray, timing: SweepTimes = UNTIMED) -> None:
        self._points, self._half, self._path = points, timing.half or 1.0, timing.path

    def clear(self, cell: float | None = None) -> None:
        self._cell = cell or self._cell
        self.cells.clear()

    def settle(self) -> None:
        pass

    def close(self) -> None:
        pass

    def insert(self, motion: MovingPose, epoch: int, most: int, reach: float) -> None:
        points, times, _ = self._sampled(most)
        squared, limit = _dot(points, points), single((reach / self._cell) ** 2)
        first_level = sum((squared > limit * single(4**level) for level in range(LEVELS)), 0)
        origin = method.origin_of(motion.pose[:3, 3], self._cell)
        placed = self._place(points, times, motion.pose[None], motion.twist[None], origin)[1][:, 0]
        quanta = np.rint(placed * single(2**method.QUANTUM_BITS)).astype(np.int64)
        quanta += origin[:, None] << method.QUANTUM_BITS
        self.cells.insert(quanta, np.asarray(first_level), epoch)

    def align(self, guesses: Sequence[MovingPose], prior: Prior, schedule: Schedule) -> list[Fit]:
        sampled, count = self._sampled(schedule.most), max(_AT_ONCE // schedule.most, 1)
        turns = (guesses[n : n + count] for n in range(0, len(guesses), count))
        return [fit for turn in turns for fit in self._iterate(sampled, turn, prior, schedule)]

    def _iterate(
        self,
        sampled: tuple[np.ndarray, ...],
        guesses: Sequence[MovingPose],
        prior: Prior,
        schedule: Schedule,
    ) -> list[Fit]:
        """A guess that has converged stays where its last step began, and so keeps its sums."""
        (points, times, _), cell, count = sampled, self._cell, len(guesses)
        pose, twist = map(np.array, zip(*guesses))
        origins, units = method.origin_of(pose[:, :3, 3], cell), method.units(cell, self._half)
        matches, ends = _Matches(self._map, origins, sampled, self._caution), list(guesses)
        moved, slack = np.tile(prior.offset, (count, 1)), np.full(count, schedule.slack)
        rematch, going, iterations = np.ones(count, bool), list(range(count)), np.zeros(count, int)
        for _ in range(schedule.steps):
            local, placed = self._place(points, times, pose, twist, origins)
            if rematch.any():
                matches.update(placed, rematch)
            noise = (method.NOISE * method.NOISE + slack * slack).astype(single)
            scale = units / np.sqrt(noise)[:, None]
            scale[:, -1] = units[-1]
            sums = matches.linearize(local, placed, pose, noise) * scale[:, None] * scale[..., None]
            steps, lengths = _steps(sums, moved, prior.information)
            for n in going.copy():
                step, length = steps[n], lengths[n] / cell
                ends[n] = MovingPose(pose[n] @ poses.exp(step[:6]), twist[n] + step[6:])
                iterations[n] += 1
                if not slack[n] and length < method.TOLERANCE:
                    going.remove(n)
                    continue
                (pose[n], twist[n]), moved[n] = ends[n], moved[n] + step
                rematch[n] &= slack[n] > 0 or length >= method.KEEP_MATCHES
                left = min(slack[n], max(slack[n] / 4, 4 * length))
                slack[n] = left if left >= method.LEAST_SLACK else 0.0
            if not going:
                break
        converged = np.array([n not in going for n in range(count)])
        return method.fits_of(ends, converged, iterations, sums, *matches.evidence(), cell)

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
        self,
        points: np.ndarray,
        times: np.ndarray,
        pose: np.ndarray,
        twist: np.ndarray,
        origins: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(3, guesses, N): points at time 0 in their own frame, and in the map from `origins`."""
        local = points[:, None]
        if twist.any() and times.any():
            # To second order: 1 mm off at 25 m for a sweep at 1.2 rad/s.
            turn, move = twist.T[:3, :, None].astype(single), twist.T[3:, :, None] / self._cell
            velocity = _cross(turn, local) + move.astype(single)
            local = local + times * (velocity + times / 2 * _cross(turn, velocity))
        rows = pose[:, :3].astype(single)
        rows[:, :, 3] = pose[:, :3, 3] / self._cell - origins
        return local, _transform(rows.transpose(1, 2, 0)[..., None], local)


class _Matches:
    """Each sample's window and plane, as (guesses, LEVELS, N) arrays."""

    def __init__(
        self,
        cells: Cells | FixedMap,
        origins: np.ndarray,
        sampled: tuple[np.ndarray, ...],
        caution: Caution,
    ) -> None:
        points, _, phases = sampled
        self._cells, self._phases, self._grazing = cells, phases, single(caution.grazing)
        least_ranges = single(caution.nearest) * (_EDGES[:, None] - 1)
        self._far_enough = _dot(points, points) >= least_ranges * least_ranges
        self._origins = (origins.T[:, :, None] >> np.arange(LEVELS)).reshape(3, -1)
        self._corners = np.full((3, len(origins), LEVELS, len(phases)), np.nan, single)
        self._planes = np.zeros((7, *self._corners.shape[1:]), single)
        self._planes[6] = np.inf

    def update(self, placed: np.ndarray, wanted: np.ndarray) -> None:
        """For the guesses that are `wanted`, look up the windows that have changed."""
        corners = np.rint(placed[:, :, None] / _EDGES[:, None])
        x, y, z = corners != self._corners
        new = np.flatnonzero((x | y | z) & self._far_enough & wanted[:, None, None])
        self._corners = corners
        rows, corners = new // max(len(self._phases), 1), corners.reshape(3, -1).take(new, axis=1)
        levels, origins = rows % LEVELS, self._origins.take(rows, axis=1)
        planes = self._cells.planes(levels, corners.astype(np.int64) + origins)
        planes[3:6] += corners * _EDGES.take(levels)
        self._planes.reshape(7, -1)[:, new] = planes

    def linearize(
        self, local: np.ndarray, placed: np.ndarray, pose: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """The sums over the products of the rounded rows, 13x13 for each guess."""
        normal, mean, thickness = self._planes[:3], self._planes[3:6], self._planes[6]
        local, placed, noise = local[:, :, None], placed[:, :, None], noise[:, None, None]
        turned = _dot(pose[:, :3, :3].transpose(1, 2, 0)[..., None, None].astype(single), normal)
        lever = _cross(local * single(1 / method.LONGEST_ARM), turned)
        residual, squared = _dot(normal, placed - mean), _dot(local, local)
        ranges = np.sqrt(squared)
        variance = single(method.THICKNESS_WEIGHT) * thickness + noise
        if self._grazing:  # `along` is the squared cosine of the angle between beam and plane
            along = _dot(lever, lever) * single(method.LONGEST_ARM**2) / np.maximum(squared, 1)
            variance += np.square(self._grazing * ranges * along * along)
        excess = residual * residual / (single(method.KERNEL_WIDTH**2) * variance)
        kept = 1 / (1 + excess)
        bound = single(WHOLE * method.LONGEST_ARM) / np.maximum(ranges, single(method.LONGEST_ARM))
        share = np.minimum(ranges / single(method.FULL_RANGE), 1)
        root = np.sqrt(share * noise / variance) * kept * bound
        self._last = turned, lever, residual, bound, (share, excess, kept)
        parts = [root * lever, root * turned, (root * (residual / np.sqrt(noise)))[None]]
        if not self._phases.any():
            sums = np.zeros((len(pose), UNKNOWNS + 1, UNKNOWNS + 1))
            sums[_WITHOUT_TWIST] = _products(parts)
            return sums
        timed = root * self._phases
        return _products([*parts[:2], timed * lever, timed * turned, parts[2]])

    def evidence(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The other sums of the last `linearize`, which only the verdict needs."""
        turned, lever, residual, bound, (share, excess, kept) = self._last
        least, covered = single(method.EVEN_NOISE**2), self._planes[6] < np.inf
        even = np.sqrt(least / (self._planes[6] + least)) * bound
        near = covered & (np.abs(residual) < single(method.INLIER_DISTANCE))
        counts = np.full((len(near), 3), float(len(self._phases)))
        counts[:, 0] = np.rint(share * excess * kept * single(WHOLE)).sum((1, 2), np.float64)
        counts[:, 1] = near.any(axis=1).sum(axis=1)
        offered, even = _products([even * turned]), even * near
        return offered, _products([even * lever, even * turned]), counts


_WITHOUT_TWIST = (..., *np.ix_(*[[0, 1, 2, 3, 4, 5, UNKNOWNS]] * 2))


def _products(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Float64 holds these integers' products exactly, so BLAS agrees with the kernel."""
    columns = np.concatenate([np.rint(part, out=part) for part in parts], dtype=np.float64)
    rows = columns.reshape(*columns.shape[:2], -1).swapaxes(0, 1)
    return np.array([each @ each.T for each in rows])


def _steps(sums: np.ndarray, moved: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each guess's Gauss-Newton step, and about how many metres it moves a point."""
    hessian, gradient = sums[:, :-1, :-1], sums[:, :-1, -1] + moved @ prior.T
    traces = (hessian.diagonal(0, 1, 2).reshape(-1, 4, 3).sum(axis=2) + 1e-9).repeat(3, axis=1)
    damping = (method.DAMPING * traces + method.LEAST_DAMPING)[:, None] * np.eye(UNKNOWNS)
    steps = -np.linalg.solve(hessian + prior + damping, gradient[..., None])[..., 0]
    return steps, np.sqrt((steps * steps * traces).sum(axis=1) / traces[:, 3])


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
    """By (3, 4, ...) poses, whose last axes broadcast with those of the (3, ...) points."""
    return _dot(poses.swapaxes(0, 1), points) + poses[:, 3]
