"""Odometry: each sweep is registered to a map of the sweeps before it.

A sweep fixes the pose at its middle best, whatever motion it was deskewed by, so that pose is
what is kept and extrapolated. The twist during the sweep is estimated with it.
"""

import logging
from time import perf_counter

import numpy as np

from ...backends.device import Device, Resident
from ...geometry import poses
from ...matching import make_matcher
from ...matching.method import RIGID, STILL, Matcher, Motion, Prior, Schedule, Timing
from ...matching.verdict import LEAST_INLIERS, Verdict, solve
from ...stages.sample import MOST_SAMPLES
from .odometry import Odometry, axes
from .sweep import State, Sweep

_log = logging.getLogger("gpu_cloud_node")

_MATCHED = Schedule(4096)  # samples of a sweep; all of them go into the map
_REACH = 160  # in a level's cells; further out, a sweep is too sparse to fill them
# The least agreement and share of inliers. Traffic moves, so they are lower than for a pair, and
# a sweep with no point times disagrees with the map whenever a turn begins.
_CREDIBLE, _CREDIBLE_UNTIMED = (0.35, 0.15), (0.1, 0.3)
_PATIENCE = 3  # lost sweeps in a row, after which the map starts again
_LAST_EPOCH = 1 << 22  # the map starts again before its tags overflow: 1,000 km by default
# How far a sweep's twist may be from the mean twist since the last sweep, in rad/s and m/s.
_TWIST_CHANGE = np.diag(np.repeat([0.01, 0.03], 3) ** -2.0)
_OF_POSE, _OF_TWIST = np.eye(12)[:6], np.eye(12)[6:]
# The Hessian takes a sample's matches, and the map's errors, for independent. They are not.
_OVERCONFIDENCE = 10.0
_UNKNOWN = np.eye(12) * 1e4  # the covariance of what was not measured
_LEAST_INFORMATION = np.linalg.inv(_UNKNOWN)
_ROS_ORDER = np.array([3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8])


class Tracker:
    def __init__(self, cell: float, device: Device) -> None:
        self._cell, self._device = cell, device
        self._map = Resident(device, lambda on: make_matcher(self._cell, on), self._restart_map)
        self.resets = 0
        self._last: State | None = None
        self._mapped: State | None = None  # the last sweep that went into the map
        self._has_twist = False
        self._losses, self._travelled = 0, 0.0
        self._undo: tuple[State, State | None, bool, int] | None = None  # for `forget_last`
        device.run(self._warm_up)

    @property
    def _matcher(self) -> Matcher:
        return self._map.state

    @property
    def last(self) -> Sweep | None:
        return None if self._last is None else self._last.sweep

    @property
    def before_last(self) -> Sweep | None:
        return None if self._undo is None else self._undo[0].sweep

    @property
    def twist(self) -> np.ndarray | None:
        """The last sweep's, once two sweeps have matched."""
        return self._last.twist if self._last is not None and self._has_twist else None

    def set_cell(self, cell: float) -> None:
        if cell != self._cell:
            self._cell = cell
            self._map.close()

    def close(self) -> None:
        self._map.close()

    def reset(self, undoable: bool = False) -> None:
        """If `undoable`, forgetting the next sweep takes the reset back too."""
        self._undo = self._progress() if undoable else None
        self.resets += 1
        self._last, self._mapped, self._has_twist, self._losses = None, None, False, 0

    def forget_last(self) -> None:
        """Go on from `before_last`."""
        assert self._undo is not None
        mapped = self._mapped
        self._last, self._mapped, self._has_twist, self._losses = self._undo
        self._undo = None
        if self._mapped is not mapped:
            self._device.run(self._restart_map)

    def track(self, sweep: Sweep) -> Odometry:
        """Sweeps come in the order of their stamps."""
        started, is_first = perf_counter(), self._last is None
        self._undo = self._progress() or self._undo
        state, verdict = self._device.run(lambda: self._locate(sweep))
        if verdict is None and not is_first and not self._losses:
            _log.warning(
                "odometry is lost: a cloud does not fit the map, so the pose is a guess; "
                "if that is usual, keep voxel.leaf_size at or below registration.cell_size"
            )
        self._losses = 0 if verdict or is_first else self._losses + 1
        self._device.run(lambda: self._extend_map(state, verdict is not None))
        self._last, self._has_twist = state, self._has_twist or verdict is not None

        motion = state.motion()
        pose = np.eye(4) if is_first else motion.pose @ poses.exp(motion.twist * -sweep.middle)
        covariance = _covariance(verdict)
        if is_first:
            covariance[:6, :6] = np.eye(6) * 1e-9  # the origin, by definition
        turn = axes(pose)
        return Odometry(
            stamp_ns=sweep.stamp_ns,
            frame_id=sweep.frame_id,
            pose=pose,
            covariance=turn @ covariance[:6, :6] @ turn.T,
            twist=state.twist.take(_ROS_ORDER[:6]),
            twist_covariance=covariance[6:, 6:],
            degenerate=verdict is not None and bool(verdict.weak.size),
            lost=self._losses > 0,
            inliers=0 if verdict is None else verdict.fit.inliers,
            iterations=0 if verdict is None else verdict.fit.iterations,
            resets=self.resets,
            backend=self._device.backend,
            total_ms=(perf_counter() - started) * 1e3,
        )

    def _progress(self) -> tuple[State, State | None, bool, int] | None:
        last = self._last
        return None if last is None else (last, self._mapped, self._has_twist, self._losses)

    def _warm_up(self) -> None:
        """Captures the graphs, which would hold up the first frames."""
        motion = Motion(np.eye(4), STILL)
        self._matcher.insert(motion, 0, MOST_SAMPLES, 0.0)
        solve(self._matcher, motion, RIGID, _MATCHED, self._cell)

    def _locate(self, sweep: Sweep) -> tuple[State, Verdict | None]:
        """The sweep's state. With no verdict it is only the guess."""
        last, first = self._last, self._mapped
        if last is None:
            twist = _filled(sweep.measured, STILL)
            return State(sweep, poses.exp(twist * sweep.middle), twist), None
        seconds = sweep.seconds_since(last.sweep)
        twist = _filled(sweep.measured, last.twist)
        guess = State(sweep, last.pose @ poses.exp(_filled(sweep.approach, twist) * seconds), twist)
        if first is None:
            return guess, None
        if not self._has_twist:
            guess = self._find_first_twist(first, guess)
        change = _OF_TWIST - _OF_POSE / seconds
        verdict = self._solve(guess, Prior(change.T @ _TWIST_CHANGE @ change))
        return (guess, None) if verdict is None else (guess.moved_to(verdict.fit.motion), verdict)

    def _find_first_twist(self, first: State, guess: State) -> State:
        """A start in motion skews the first two sweeps alike, so they match as rigid clouds.

        That gives the twist, with which the first sweep goes into the map again.
        """
        verdict = self._solve(guess, RIGID)
        if verdict is None:
            return guess
        step = poses.inverse(first.pose) @ guess.moved_to(verdict.fit.motion).pose
        twist = poses.log(step) / guess.sweep.seconds_since(first.sweep)
        # The pose at the first sweep's stamp stays as it was given out.
        middle = first.sweep.middle
        pose = first.pose @ poses.exp(first.twist * -middle) @ poses.exp(twist * middle)
        self._mapped = State(first.sweep, pose, twist)
        self._restart_map()
        return State(guess.sweep, pose @ step, twist)

    def _solve(self, guess: State, prior: Prior) -> Verdict | None:
        self._load(guess.sweep)
        verdict = solve(self._matcher, guess.motion(), prior, _MATCHED, self._cell)
        least = _CREDIBLE if guess.sweep.duration else _CREDIBLE_UNTIMED
        return verdict if verdict.is_credible(*least) else None

    def _extend_map(self, state: State, matched: bool) -> None:
        if matched and self._mapped is not None and self._travelled < _LAST_EPOCH * self._cell:
            step = state.pose[:3, 3] - self._mapped.pose[:3, 3]
            self._travelled += float(step @ step) ** 0.5
            self._mapped = state
            self._insert(state)
        elif len(state.sweep.points) < 2 * LEAST_INLIERS:
            return  # a covered sensor keeps the map, and finds it again if the guess has held
        elif matched or not self._has_twist or self._losses >= _PATIENCE:
            self._mapped = state
            self._restart_map()

    def _restart_map(self) -> None:
        """A map of the last mapped sweep alone, from its points on the host."""
        self._travelled = 0.0
        self._matcher.clear()
        if self._mapped is not None:
            self._matcher.load(self._mapped.sweep.points, Timing(self._mapped.sweep.duration / 2))
            self._insert(self._mapped)

    def _load(self, sweep: Sweep) -> None:
        is_there = sweep.on_device is not None and self._device.backend == "cuda"
        self._matcher.load(
            sweep.on_device if is_there else sweep.points, Timing(sweep.duration / 2)
        )

    def _insert(self, state: State) -> None:
        epoch = int(self._travelled / self._cell)
        self._matcher.insert(state.motion(), epoch, MOST_SAMPLES, _REACH * self._cell)


def _covariance(verdict: Verdict | None) -> np.ndarray:
    """12x12 in ROS's order, in the moving frame."""
    if verdict is None:
        return _UNKNOWN.copy()
    information = verdict.fit.hessian + verdict.prior + _LEAST_INFORMATION
    covariance = np.linalg.inv(information) * _OVERCONFIDENCE
    if verdict.weak.size:
        covariance += np.kron(np.eye(2), verdict.weak @ verdict.weak.T)
    return ((covariance + covariance.T) / 2).take(_ROS_ORDER, 0).take(_ROS_ORDER, 1)


def _filled(measured: np.ndarray | None, otherwise: np.ndarray) -> np.ndarray:
    return otherwise if measured is None else np.where(np.isnan(measured), otherwise, measured)
