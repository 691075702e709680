"""Odometry: each sweep is aligned to a map of the sweeps before it."""

import logging
from time import perf_counter

import numpy as np

from ...backends.device import Device
from ...geometry import IDENTITY, poses
from ...geometry.poses import ROS_ORDER
from ...matching.method import RIGID, STILL, MovingPose
from ...matching.verdict import Verdict
from .continuity import Clock
from .guess import MATCHED, Match
from .local_map import FIRST_MAPPED, LATER_MAPPED, PROBE, LocalMap
from .locate import Locator, Progress
from .odometry import Odometry, axes
from .search import ROUGH, is_usual
from .sweep import Course, SampledSweep, State, between, filled

_log = logging.getLogger("gpu_cloud_node")

_PATIENCE = 3  # lost sweeps in a row, after which a new map starts
_ESTABLISHED = 300  # sweeps in a new map, after which the former one is given up


class Tracker:
    def __init__(self, cell: float, device: Device) -> None:
        self._device = device
        self._map = LocalMap(cell, device)
        self._former = LocalMap(cell, device)  # kept after a loss or a reset, to be found again
        self._progress: Progress | None = None
        self._before_reset: Progress | None = None  # until a second cloud confirms the reset
        self.resets, self._guesses = 0, 1
        self.max_gap = 2.0  # seconds over which a velocity may be carried on
        device.run(self._warm_up)

    @property
    def state(self) -> State | None:
        """The last sweep's; None at the start and after a reset."""
        return self._progress.state if self._progress else None

    @property
    def twist(self) -> np.ndarray | None:
        """The last sweep's, unless that is unknown: before two have matched, or when long lost."""
        return self._progress.state.twist if self._progress and self._progress.has_twist else None

    @property
    def runs_on(self) -> bool:
        """Whether the last sweep's point times had run away from its stamp, and were moved back."""
        last = self._progress
        return last is not None and last.clock.middle != last.state.sweep.middle

    def set_cell(self, cell: float) -> None:
        if cell != self._map.least_cell:
            self._map.least_cell = self._former.least_cell = cell
            self.close()

    def close(self) -> None:
        self._map.close()
        self._former.close()

    def reset(self) -> None:
        self.resets += 1
        self._progress = self._before_reset = None

    def expect(self, stamp_ns: int, frame_id: str) -> None:
        """Before each cloud. Going back in time or a new frame resets, unless it was one stray."""
        before, progress = self._before_reset, self._progress
        cause = progress.clock.why_not_next(stamp_ns, frame_id) if progress else ""
        fits_before = before and not before.clock.why_not_next(stamp_ns, frame_id)
        if before and fits_before and (cause or stamp_ns > before.clock.stamp_ns):
            _log.warning("odometry goes on from before the last cloud, which was a stray")
            self._swap_maps()
            self._progress, self._before_reset = before, None
        elif cause:
            _log.warning("odometry starts again: %s", cause)
            self.reset()
            self._before_reset = before or progress
            if not before:
                self._swap_maps()

    def track(self, sweep: SampledSweep) -> Odometry:
        started, self._guesses = perf_counter(), 1
        step = self._begin if self._progress is None else self._follow
        self._progress, verdict = self._device.run(lambda: step(sweep))
        state, middle = self._progress.state, self._progress.clock.middle
        pose, covariance = IDENTITY.copy(), state.covariance
        if step != self._begin:
            pose = state.pose @ state.offset(-middle)
            covariance = covariance + middle**2 * state.twist_covariance
        turn = axes(pose)
        return Odometry(
            stamp_ns=sweep.stamp_ns,
            frame_id=sweep.frame_id,
            pose=pose,
            covariance=turn @ _in_ros_order(covariance) @ turn.T,
            twist=state.twist.take(ROS_ORDER),
            twist_covariance=_in_ros_order(state.twist_covariance),
            degenerate=verdict is not None and bool(verdict.weak.size),
            lost=state.lost,
            inliers=0 if verdict is None else verdict.fit.inliers,
            iterations=0 if verdict is None else verdict.fit.iterations,
            resets=self.resets,
            backend=self._device.backend,
            total_ms=(perf_counter() - started) * 1e3,
            guesses=self._guesses,
        )

    def _warm_up(self) -> None:
        """Captures the graphs, which would hold up the first frames."""
        matcher, motion = self._map.matcher, MovingPose(IDENTITY, STILL)
        for most in FIRST_MAPPED, LATER_MAPPED:
            matcher.insert(motion, 0, most, 0.0)
        for schedule in MATCHED, PROBE:
            matcher.align([motion], RIGID, schedule)
        matcher.align([motion] * 2, RIGID, ROUGH)

    def _begin(self, sweep: SampledSweep) -> tuple[Progress, None]:
        """The pose at the first stamp is the origin, by definition."""
        course = Course.of(sweep)
        state = State(sweep, course, IDENTITY, filled(course.measured, STILL), np.eye(6) * 1e-9)
        state = state._replace(pose=poses.inverse(state.offset(-sweep.middle)))
        self._map.start(state)
        if self._before_reset is None:
            self._former.forget()
        return Progress(state, Clock.of(sweep)), None

    def _follow(self, sweep: SampledSweep) -> tuple[Progress, Verdict | None]:
        if self._before_reset is not None:
            self._before_reset = None
            self._former.forget()
        assert self._progress is not None
        locator = Locator(self._progress, sweep, self.max_gap)
        found = locator.find(self._map) or self._find_former(locator)
        self._guesses = locator.guesses
        if not found:
            return self._lose(locator), None
        progress, match = found
        is_stray = not (match.state.timely or progress.clock.is_jitter)
        if is_stray and self._progress.state.timely and sweep.stamp_ns:
            _log.warning("odometry goes by the sensor's period: a cloud's time is a stray")
        self._map.add(match.state, match.score)
        if self._map.sweeps >= _ESTABLISHED:
            self._former.forget()
        return progress, match.verdict

    def _find_former(self, locator: Locator) -> tuple[Progress, Match] | None:
        """The pose jumps, which counts as an open direction. So the fit has to be a sure one."""
        found = locator.find(self._former)
        if not found or found[1].verdict.weak.size or not is_usual(found[1].score, self._former):
            return None
        _log.warning("odometry has found its former map again")
        self._swap_maps()
        self._former.forget()
        assert self.state is not None
        progress, (state, verdict, scored) = found
        jump = between(self.state.pose, state.pose)[:, None]
        state = state._replace(covariance=state.covariance + jump @ jump.T)
        return progress._replace(state=state), Match(state, verdict._replace(weak=jump), scored)

    def _lose(self, locator: Locator) -> Progress:
        """A covered sensor keeps its map. One that sees a new place starts another."""
        progress = locator.give_up()
        if self.state is not None and not self.state.lost:
            _log.warning("odometry is lost: a cloud does not fit the map, so the pose is a guess")
        if locator.has_points and (progress.losses >= _PATIENCE or self._map.sweeps == 1):
            if self._map.sweeps > self._former.sweeps:
                self._swap_maps()
            self._map.start(progress.state)
        return progress

    def _swap_maps(self) -> None:
        self._map, self._former = self._former, self._map


def _in_ros_order(covariance: np.ndarray) -> np.ndarray:
    return covariance.take(ROS_ORDER, 0).take(ROS_ORDER, 1)
