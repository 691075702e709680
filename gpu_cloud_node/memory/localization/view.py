"""A sweep as the localiser uses it: a few points, spread evenly, and the surface at each."""

from typing import NamedTuple

import numpy as np

from ...matching.cells import code, stirred
from ...matching.method import DevicePoints, MovingPose
from ...stages.sample import MOST_SAMPLES, sample
from .method import MOST_POINTS, Engine

MIRROR = np.array([1.0, -1.0, 1.0])

_RANGE = 50.0  # m; further out, a map has seldom been seen closely enough
_LOOKED_AT = 6144
_SPACING = 0.4  # m. One point stands for each such cell, or what is near would outvote the rest
_SLOT_BITS = 14
_REACH = 15.0  # m, of the finest cells in which the sweep's planes are fitted


class Rows(NamedTuple):
    """A sweep's samples, and what takes them to its stamp, with the sensor at the origin."""

    on_host: np.ndarray  # (N, 4) float32: x, y, z and time
    on_device: DevicePoints | None
    motion: MovingPose


class SensorView(NamedTuple):
    points: np.ndarray  # (N, 4) float32 with times of 0. The first few are a fair sample too
    surfaces: np.ndarray  # as `method.surfaces` gives them

    def first(self, count: int) -> "SensorView":
        return SensorView(self.points[:count], self.surfaces[:, :count])

    def mirrored(self) -> "SensorView":
        flip = np.append(MIRROR, 1).astype(np.float32)
        return SensorView(self.points * flip, self.surfaces * flip[:, None])


def look(engine: Engine, rows: Rows) -> SensorView:
    matcher = engine.matcher
    matcher.clear()
    matcher.load(rows.on_device or rows.on_host)
    matcher.insert(rows.motion, 0, MOST_SAMPLES, _REACH)
    points = _spread(rows)  # while the GPU inserts
    return SensorView(points, engine.survey(points))


def levelling(up: np.ndarray) -> np.ndarray:
    """A rotation that takes `up` to z."""
    x, y, z = up.tolist()
    sign = 1.0 if z >= 0 else -1.0
    a = -1 / (sign + z)
    first = 1 + sign * x * x * a, sign * x * y * a, -sign * x
    return np.array([first, (x * y * a, sign + y * y * a, -y), (x, y, z)])


def _spread(rows: Rows) -> np.ndarray:
    pose, twist = (part.astype(np.float32) for part in rows.motion)
    columns = rows.on_host.take(sample(len(rows.on_host), _LOOKED_AT), axis=0).T.copy()
    xyz, time = columns[:3], columns[3]
    with np.errstate(all="ignore"):
        if twist.any():  # to second order, as in the matcher
            x, y, z = twist[:3].tolist()
            turn = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]], np.float32)
            velocity = turn @ xyz + twist[3:, None]
            xyz = xyz + time * (velocity + time / 2 * (turn @ velocity))
        xyz = pose[:3, :3] @ xyz + pose[:3, 3:]
        squared = xyz[0] ** 2 + xyz[1] ** 2 + xyz[2] ** 2
        xyz = xyz.compress((squared < _RANGE**2) & (squared > _SPACING**2), axis=1)
    cells = code(0, np.floor(xyz / np.float32(_SPACING)).astype(np.int64))
    slots = np.full(1 << _SLOT_BITS, -1, np.int16)
    slots[stirred(cells) >> 64 - _SLOT_BITS] = np.arange(len(cells))
    chosen = slots[slots >= 0][:MOST_POINTS]
    points = np.zeros((len(chosen), 4), np.float32)
    points[:, :3] = xyz.take(chosen, axis=1).T
    return points
