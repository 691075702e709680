"""What all aids share: the times they are read at, their reading, and the trust that they earn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....cloud.scan import Feed
from ....geometry import as_matrix, poses
from ..sweep import State

EYE = np.eye(3)
_CONTRADICTS = 4.0**2  # a miss's square over its variance
_FIRST_REST, _LONGEST_REST = 3, 48  # sweeps


class Spread(NamedTuple):
    """A step's standard deviation, in rad or m."""

    least: float
    share: float  # of the step

    def at(self, size: float) -> float:
        return self.least + self.share * size


GYRO_TURN = Spread(0.002, 0.02)


class Times(NamedTuple):
    """When poses are asked for: rising seconds from the anchor, the last sweep's middle."""

    anchor_ns: int
    offsets: np.ndarray
    step: int  # the index at which the step from the anchor ends
    knots: np.ndarray  # the indices of the times that the caller wants

    @classmethod
    def of(cls, anchor_ns: int, knots: np.ndarray, step: float) -> "Times":
        """Also every 5 ms on the way there, as a twist is integrated from one time to the next."""
        way = np.linspace(0.0, step, min(int(abs(step) / 0.005) + 2, 2000))
        offsets = np.union1d(way, knots)
        return cls(anchor_ns, offsets, int(offsets.searchsorted(step)), offsets.searchsorted(knots))

    @property
    def seconds(self) -> float:
        return float(self.offsets[self.step])

    @property
    def anchor(self) -> int:
        """The index of the offset 0."""
        return int(self.offsets.searchsorted(0.0))

    @property
    def step_ns(self) -> int:
        return self.anchor_ns + round(self.seconds * 1e9)

    def span_ns(self, first: int = 0) -> tuple[int, int]:
        start, end = (round(self.offsets[index] * 1e9) for index in (first, -1))
        return self.anchor_ns + start, self.anchor_ns + end


class Trust:
    """A measurement that contradicts the LiDAR rests for some sweeps, and longer each time."""

    def __init__(self) -> None:
        self._rest, self._penalty = 0, float(_FIRST_REST)

    def __bool__(self) -> bool:
        return not self._rest

    def judge(self, miss: np.ndarray, covariance: np.ndarray) -> bool:
        """Whether it agrees."""
        if miss @ np.linalg.solve(covariance, miss) <= _CONTRADICTS:
            self._penalty = max(self._penalty * 0.98, _FIRST_REST)
            self.wait()
            return True
        if self:
            self._rest, self._penalty = int(self._penalty), min(2 * self._penalty, _LONGEST_REST)
        return False

    def wait(self) -> None:
        """A sweep goes by. Lost ones count too, as the tracker may be lost for want of the aid."""
        self._rest = max(self._rest - 1, 0)


@dataclass(frozen=True)
class Reading:
    """One aid's poses of its own body, from where that was at the anchor."""

    poses: np.ndarray  # (N, 4, 4), at the `Times`
    turn: np.ndarray  # 3x3 covariance of the step's rotation
    travel: np.ndarray | None  # the same of its translation; None where that is not measured
    mounts: tuple[np.ndarray, np.ndarray]  # output_from_body at the anchor, and now
    times: Times

    @property
    def step(self) -> np.ndarray:
        return self.poses[self.times.step]


class Source:
    """One of `odometry.aids`. `problem` is what is wrong with it in this frame."""

    def __init__(self, name: str) -> None:
        self.name, self.problem = name, ""
        self.turns, self.travels = Trust(), Trust()
        self._mount: np.ndarray | None = None  # output_from_body at the last sweep

    def read(
        self, feed: Feed, mount: np.ndarray, times: Times, last: State | None, max_gap: float
    ) -> Reading | None:
        """None if the samples do not cover the times. `mount` is output_from_sensor."""
        raise NotImplementedError

    def learn(
        self, reading: Reading | None, last: State | None, state: State, wheels: Reading | None
    ) -> None:
        """From where the LiDAR found the sweep. `wheels` gave the tracker its travel, if any."""
        raise NotImplementedError

    def _mounts(self, feed: Feed, mount: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if feed.body_from_sensor is not None:
            mount = mount @ poses.inverse(as_matrix(feed.body_from_sensor, "body_from_sensor"))
        return mount if self._mount is None else self._mount, mount

    def _miss(
        self, reading: Reading | None, last: State | None, state: State
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """By how much the LiDAR's step went further, and that step's covariance.

        None where the LiDAR's step is no measure. The first sweep moves once its velocity is known.
        """
        self._mount = None if reading is None else reading.mounts[1]
        is_measured = last and last.time and all(s.timely and not s.lost for s in (last, state))
        if not (reading and last and is_measured and reading.times.seconds > 0):
            self.turns.wait()
            self.travels.wait()
            return None
        before, now = reading.mounts
        seen, said = poses.inverse(last.pose @ before) @ state.pose @ now, reading.step
        miss = np.append(poses.log(poses.inverse(said) @ seen)[:3], seen[:3, 3] - said[:3, 3])
        to_body = poses.adjoint(poses.inverse(now))
        return miss, to_body @ (last.covariance + state.covariance) @ to_body.T

    def _contradict(self, name: str, miss: np.ndarray, unit: str, advice: str) -> None:
        size = np.linalg.norm(np.degrees(miss) if unit == "°" else miss)
        cause = f"{name} contradicts the LiDAR by {size:.2f}{unit} in a sweep, and is set aside"
        self.problem = self.problem or f"{cause}; {advice}"
