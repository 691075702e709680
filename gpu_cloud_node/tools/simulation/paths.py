"""Paths in the x-y plane, exact at any time. Unless `Placed`, each starts at the origin along x."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np


class State(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    yaw: np.ndarray
    speed: np.ndarray  # m/s, forward
    yaw_rate: np.ndarray  # rad/s


class Path(Protocol):
    def state(self, seconds: np.ndarray) -> State: ...


@dataclass(frozen=True)
class Arc:
    """A constant twist. `Arc()` stands still; `Arc(15, 1.2)` circles the street's open square."""

    speed: float = 0.0
    yaw_rate: float = 0.0

    def state(self, seconds: np.ndarray) -> State:
        x, y, yaw = _advance(0.0, 0.0, 0.0, self.speed * seconds, self.yaw_rate * seconds)
        return State(x, y, yaw, np.full_like(x, self.speed), np.full_like(x, self.yaw_rate))


_RADIUS = 10.0
_LEFT, _RIGHT = (_RADIUS * np.pi / 2, 1 / _RADIUS), (_RADIUS * np.pi / 2, -1 / _RADIUS)
# (length in m, curvature in 1/m) around three of the street's blocks, back to the start
_LAP = (
    *[(15, 0), _LEFT, (30, 0), _LEFT, (30, 0), _RIGHT, (30, 0), _LEFT],
    *[(30, 0), _LEFT, (80, 0), _LEFT, (65, 0)],
)


@dataclass(frozen=True)
class Drive:
    """From rest, endless laps: by default 374 m through `street()`, turning left and right."""

    speed: float = 8.0
    ramp: float = 1.0  # s, the time constant of the start
    lap: Sequence[tuple[float, float]] = _LAP  # legs of (length in m, curvature in 1/m)
    start: float = 0.0  # m along the lap
    wait: float = 0.0  # s at rest before it starts

    def state(self, seconds: np.ndarray) -> State:
        moving = np.maximum(seconds - self.wait, 0.0)
        share = -np.expm1(-moving / self.ramp)
        lengths, curvatures = np.array(self.lap).T
        starts = [np.zeros(3)]
        for length, curvature in self.lap:
            x, y, yaw = starts[-1]
            starts.append(np.array(_advance(x, y, yaw, length, length * curvature)))
        marks = np.cumsum(lengths) - lengths
        along = (self.start + self.speed * (moving - self.ramp * share)) % lengths.sum()
        leg = np.searchsorted(marks, along, side="right") - 1
        along = along - marks[leg]
        start = np.moveaxis(np.array(starts)[leg], -1, 0)
        x, y, yaw = _advance(start[0], start[1], start[2], along, along * curvatures[leg])
        return State(x, y, yaw, self.speed * share, self.speed * share * curvatures[leg])


@dataclass(frozen=True)
class Placed:
    """Another path, started at (x, y) with this heading."""

    path: Path
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    def state(self, seconds: np.ndarray) -> State:
        x, y, yaw, speed, yaw_rate = self.path.state(seconds)
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        x, y = self.x + cos * x - sin * y, self.y + sin * x + cos * y
        return State(x, y, yaw + self.yaw, speed, yaw_rate)


_Numbers = float | np.ndarray


def _advance(
    x: _Numbers, y: _Numbers, yaw: _Numbers, length: _Numbers, turn: _Numbers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    chord = length * np.sinc(turn / (2 * np.pi))
    heading = yaw + turn / 2
    return x + chord * np.cos(heading), y + chord * np.sin(heading), np.add(yaw, turn)


def rigid(translation: Sequence[float] = (0, 0, 0), rpy: Sequence[float] = (0, 0, 0)) -> np.ndarray:
    """A 4x4 transform from metres and ROS's roll, pitch and yaw in radians."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(rpy), np.sin(rpy)
    matrix = np.eye(4)
    matrix[:3, :3] = (
        np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
        @ np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
        @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    )
    matrix[:3, 3] = translation
    return matrix
