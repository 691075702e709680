"""The aids together: the turn of the best one that has it, and the travel of the best for that."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ....cloud.scan import Feed
from ....geometry import poses
from ...frame import Frame
from ..sweep import Aid, State
from .imu import Imu
from .source import Reading, Source, Times
from .wheels import Wheels

_BEST_TURN, _BEST_TRAVEL = ("imu", "odom", "twist"), ("odom", "twist", "imu")


class Forecast(NamedTuple):
    """Poses of the output frame, from where it was at the last sweep's middle."""

    path: np.ndarray  # (N, 4, 4), at the times that were asked for
    step: np.ndarray  # 4x4
    deviation: np.ndarray  # of the step, rotation first; inf for a travel that was not measured
    times: Times

    @property
    def travels(self) -> bool:
        return bool(np.isfinite(self.deviation[3]))

    def coasting(self, twist: np.ndarray | None) -> np.ndarray:
        """The path. A travel that was not measured goes on as in `twist`."""
        if self.travels or twist is None:
            return self.path
        path = self.path.copy()
        # Half-way between the two headings: a vehicle's chord, and near enough for a hand.
        heading = (path[:, :3, :3] @ twist[3:] + twist[3:]) / 2
        path[:, :3, 3] = heading * self.times.offsets[self.times.knots, None]
        return path

    def as_aid(self) -> Aid:
        path, step = self.path.copy(), poses.log(self.step)
        if not self.travels:
            path[:, :3, 3] = step[3:] = np.nan
        return Aid(step, self.deviation, path) if self.times.seconds > 0 else Aid(path=path)


class Guide:
    """`declared` are the names in `odometry.aids`. Another feed is the one that deskews."""

    def __init__(self, declared: tuple[str, ...]) -> None:
        self.declared = declared
        self._imu = Imu() if "imu" in declared else None
        self._sources: dict[str, Source] = {"imu": self._imu} if self._imu else {}
        self._readings: dict[str, Reading | None] = {}  # for the sweep that is being tracked
        self._wheels: Reading | None = None  # of those, the wheels that give the travel

    @property
    def up(self) -> tuple[np.ndarray, float] | None:
        return self._imu.up if self._imu else None

    def forecast(
        self,
        feeds: Mapping[str, Feed],
        mount: np.ndarray,
        times: Times,
        last: State | None,
        max_gap: float,
        for_sweep: bool = True,
    ) -> Forecast | None:
        """`mount` is output_from_sensor. One that is `for_sweep` is followed by `learn`."""
        readings: dict[str, Reading | None] = {}
        for name, feed in feeds.items():
            if name not in self._sources:
                self._sources[name] = Wheels(name, name in self.declared)
            source = self._sources[name]
            readings[name] = source.read(feed, mount, times, last, max_gap)
            if for_sweep and not (readings[name] or source.problem) and name in self.declared:
                cause = feed.why_not(*times.span_ns())
                source.problem = f"the odometry goes on without its {name} aid: {cause}"

        turn = self._best(readings, _BEST_TURN, lambda source, _: source.turns)
        travel = self._best(readings, _BEST_TRAVEL, _gives_travel)
        if for_sweep:
            self._readings = readings
            self._wheels = None if travel is readings.get("imu") else travel
        return _joined(turn, travel) if turn else None

    def learn(self, frame: Frame, last: State | None, state: State) -> None:
        for name, reading in self._readings.items():
            source = self._sources[name]
            source.learn(reading, last, state, self._wheels)
            is_trusted = source.turns and source.travels
            used = "silent" if reading is None else "used" if is_trusted else "contradicts"
            if name in self.declared:
                frame.status[f"odometry.{name}"] = used
                frame.counts[f"odometry.{name}_unused"] = used != "used"
            if source.problem:
                frame.warnings[f"odometry {name}"], source.problem = source.problem, ""
        self._readings = {}

    def _best(
        self,
        readings: Mapping[str, Reading | None],
        order: tuple[str, ...],
        serves: Callable[[Source, Reading], object],
    ) -> Reading | None:
        for name in (*order, *readings):
            if (reading := readings.get(name)) and serves(self._sources[name], reading):
                return reading
        return None


def _gives_travel(source: Source, reading: Reading) -> bool:
    """An accelerometer is no better than the gyroscope that it is integrated by."""
    is_turned_right = bool(source.turns) or not isinstance(source, Imu)
    return reading.travel is not None and bool(source.travels) and is_turned_right


def _joined(turn: Reading, travel: Reading | None) -> Forecast:
    """The body whose travel is known goes its way, but turned as the other says."""
    body = travel or turn
    (before, now), path = body.mounts, body.poses
    if body is not turn:
        axes = now[:3, :3].T @ turn.mounts[1][:3, :3]
        turns = axes @ turn.poses[:, :3, :3] @ axes.T
        change, moves = turns @ path[:, :3, :3].transpose(0, 2, 1), np.diff(path[:, :3, 3:], axis=0)
        path = path.copy()
        path[:, :3, :3], path[0, :3, 3] = turns, 0.0
        path[1:, :3, 3:] = np.cumsum((change[1:] + change[:-1]) / 2 @ moves, axis=0)
        path[:, :3, 3] -= path[body.times.anchor, :3, 3].copy()
    path = before @ path @ poses.inverse(now)

    axes = turn.mounts[1][:3, :3]
    deviation = np.append(np.sqrt((axes @ turn.turn @ axes.T).diagonal()), [np.inf] * 3)
    if travel is None or travel.travel is None:
        path[:, :3, 3] = 0.0
    else:
        lever = float(np.linalg.norm(now[:3, 3]) * deviation[:3].max())
        deviation[3:] = np.sqrt((now[:3, :3] @ travel.travel @ now[:3, :3].T).diagonal()) + lever
    deviation += np.abs(poses.log(before @ poses.inverse(now))).max()  # a joint has moved
    times = body.times
    return Forecast(path[times.knots], path[times.step], deviation, times)
