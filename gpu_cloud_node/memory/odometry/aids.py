"""The wheels and the IMU: what each says of the output frame's motion, and whether it was right."""

from typing import NamedTuple

import numpy as np

from ...cloud.scan import Feed
from ...geometry import IDENTITY, as_matrix, exp_twist, poses
from ...motion.imu import ImuTrack, Integrals
from ...motion.inertial import GyroBias, Prediction, Translation, resting_force, unit_of
from .sweep import State

_EYE = np.eye(3)
_CONTRADICTS = 4.0**2  # a miss's square over its variance
_FIRST_REST, _LONGEST_REST = 3, 48  # sweeps

# A step's standard deviation: a least value, and a share of the step. Each is in rad or m.
_WHEEL_TURN, _WHEEL_TRAVEL, _GYRO_TURN = (0.01, 0.15), (0.004, 0.06), (0.002, 0.02)
_BUMPS = np.array([0.03, 0.03, 0.0, 0.0, 0.0, 0.02])  # roll, pitch and height, which wheels miss
_CLOCK_ERROR = 0.002  # s, between the IMU's stamps and the LiDAR's
_IMU_GAP = 0.11  # s; across more, a hand's turn cannot be interpolated
_LEAST_ERROR = 0.003  # m, of the LiDAR's position, whatever its covariance says
_OPEN = 0.1  # m; with a larger deviation, the LiDAR's position is only the guess handed back
_SURE_SPEED = 0.4  # m/s; with a larger deviation, the accelerometer no longer predicts the travel
_UP_WINDOW_NS = 10**9  # on each side of the first sweep, as far as there are samples
_MOUNT_ERROR = 0.02  # m; a turn moves the IMU by this much a radian more than its mount says
_USUAL = 0.2  # the gyroscope's usual error, as a share of the deviation that it is judged by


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


class Reading(NamedTuple):
    """One aid's poses of its own body, from where that was at the anchor."""

    poses: np.ndarray  # (N, 4, 4), at the `Times`
    turn: np.ndarray  # 3x3 covariance of the step's rotation
    travel: np.ndarray | None  # the same of its translation; None where that is not measured
    mounts: tuple[np.ndarray, np.ndarray]  # output_from_body at the anchor, and now
    times: Times
    sums: Integrals | None = None  # the IMU's, as are the next two
    prediction: Prediction | None = None
    spin_up: np.ndarray = np.zeros(3)  # the change of the angular velocity over the step

    def miss(self, last: State, state: State) -> tuple[np.ndarray, np.ndarray]:
        """By how much the LiDAR's step went further, and that step's covariance."""
        before, now = self.mounts
        seen, said = poses.inverse(last.pose @ before) @ state.pose @ now, self.step
        miss = np.append(poses.log(poses.inverse(said) @ seen)[:3], seen[:3, 3] - said[:3, 3])
        to_body = poses.adjoint(poses.inverse(now))
        return miss, to_body @ (last.covariance + state.covariance) @ to_body.T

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

    def learn(self, reading: Reading | None, last: State | None, state: State, led: bool) -> None:
        """From where the LiDAR found the sweep. If `led`, wheels gave the tracker its travel."""
        raise NotImplementedError

    def _mounts(self, feed: Feed, mount: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if feed.body_from_sensor is not None:
            mount = mount @ poses.inverse(as_matrix(feed.body_from_sensor, "body_from_sensor"))
        return mount if self._mount is None else self._mount, mount

    def _can_judge(self, reading: Reading | None, last: State | None, state: State) -> bool:
        self._mount = None if reading is None else reading.mounts[1]
        if reading and last and all(s.timely and not s.lost for s in (last, state)):
            return reading.times.seconds > 0
        self.turns.wait()
        self.travels.wait()
        return False


class Wheels(Source):
    """Any `Motion`. Unless it is known to be wheels, it is a gyroscope until it shows travel."""

    def __init__(self, name: str, has_travel: bool) -> None:
        super().__init__(name)
        self._has_travel = has_travel

    def read(
        self, feed: Feed, mount: np.ndarray, times: Times, last: State | None, max_gap: float
    ) -> Reading | None:
        for first in (0, int(times.knots[0])):  # the whole time, or else the sweep alone
            span = times.span_ns(first)
            if (motion := feed.during(*span)) is not None and motion.covers(*span, max_gap):
                break
        else:
            return None
        offsets = times.offsets[first:]
        if first and not 0 < offsets[0] < 2 * (offsets[-1] - offsets[0]):
            return None
        path = motion.poses(times.anchor_ns, offsets)
        if first:  # it came at the speed that it had in the sweep
            twist = poses.log(poses.inverse(path[0]) @ path[-1]) / (offsets[-1] - offsets[0])
            path = np.vstack(
                [path[0] @ exp_twist(np.outer(times.offsets[:first] - offsets[0], twist)), path]
            )
        path = poses.inverse(path[times.offsets.searchsorted(0.0)]) @ path
        self._has_travel |= self.name != "imu" and bool(np.abs(path[:, :3, 3]).max() > 1e-9)
        if any(a < span[1] and span[0] < b for a, b in getattr(motion, "jumps_ns", ())):
            self.problem = f"{feed.name} jumped; the odometry goes on at the speed that it had"

        angle, way = np.linalg.norm(poses.log(path[times.step]).reshape(2, 3), axis=1)
        mounts = self._mounts(feed, mount)
        if not self._has_travel:  # with a bias that nothing here learns
            turn = _deviation(_GYRO_TURN, angle) + 0.03 * abs(times.seconds)
            return Reading(path, _EYE * turn**2, None, mounts, times)
        spread = _BUMPS + np.repeat(
            [_deviation(_WHEEL_TURN, angle), _deviation(_WHEEL_TRAVEL, way)], 3
        )
        return Reading(path, np.diag(spread[:3] ** 2), np.diag(spread[3:] ** 2), mounts, times)

    def learn(self, reading: Reading | None, last: State | None, state: State, led: bool) -> None:
        if not self._can_judge(reading, last, state):
            return
        assert reading and last
        miss, noise = reading.miss(last, state)
        if not self.turns.judge(miss[:3], reading.turn + noise[:3, :3]):
            self.problem = _contradiction(self.name, _degrees(miss), "its axes and its frame")
        if reading.travel is not None and not self.travels.judge(
            miss[3:], reading.travel + noise[3:, 3:]
        ):
            self.problem = _contradiction(self.name, _metres(miss), "for slip, and its scale")


class Imu(Source):
    def __init__(self) -> None:
        super().__init__("imu")
        self._bias = GyroBias()
        self._translation: Translation | None = None  # in the map's frame
        self._start: tuple[np.ndarray, float] | None = None  # the force at rest, and the unit
        self._lag = np.zeros(3)  # the sums of a line fitted to the misses over the spin-ups

    @property
    def up(self) -> tuple[np.ndarray, float] | None:
        """In the map's frame, with its deviation in radians."""
        return self._translation.up if self._translation else None

    def read(
        self, feed: Feed, mount: np.ndarray, times: Times, last: State | None, max_gap: float
    ) -> Reading | None:
        (start_ns, end_ns), seconds = times.span_ns(), times.seconds
        margin_ns = 0 if self._translation else _UP_WINDOW_NS
        track = feed.during(start_ns - margin_ns, end_ns + margin_ns)
        if not isinstance(track, ImuTrack) or not track.spans(
            start_ns, end_ns, min(max_gap, _IMU_GAP)
        ):
            return None
        sums, mounts = (
            track.integrate(times.anchor_ns, times.offsets, self._bias.value),
            self._mounts(feed, mount),
        )
        path = np.tile(IDENTITY, (len(times.offsets), 1, 1))
        path[:, :3, :3] = sums.turns
        before, after = track.angular_at(times.anchor_ns, np.array([0.0, seconds]))
        spin_up = after - before @ sums.turns[times.step]
        turn = _deviation(_GYRO_TURN, float(np.linalg.norm(poses.log(path[times.step]))))
        turn += _CLOCK_ERROR * float(np.linalg.norm(spin_up))
        covariance = _EYE * turn**2 + self._bias.covariance * seconds**2

        travel = prediction = None
        if self._translation is None:
            now_ns = times.anchor_ns + round(seconds * 1e9)
            self._start = resting_force(track, now_ns, end_ns), unit_of(track)
        elif last is not None:
            map_from_imu = (last.pose @ mounts[0])[:3, :3]
            prediction = self._translation.predict(map_from_imu, seconds, sums, times.step)
            spread = prediction.travel_covariance
            if spread.trace() < 3 * (_SURE_SPEED * seconds) ** 2 + 1e-4 and self.up:
                path[:, :3, 3] = self._translation.travel(map_from_imu, times.offsets, sums)
                travel = map_from_imu.T @ spread @ map_from_imu + _mount_noise(path[times.step])
        return Reading(path, covariance, travel, mounts, times, sums, prediction, spin_up)

    def learn(self, reading: Reading | None, last: State | None, state: State, led: bool) -> None:
        """A miss that contradicts the LiDAR teaches nothing, and the velocity is found anew."""
        agrees = can_judge = self._can_judge(reading, last, state)
        if can_judge:
            assert reading and last
            agrees = self._judge(reading, *reading.miss(last, state))
        if reading and self._translation is None and self._start is not None:
            force, unit = self._start
            self._translation = Translation((state.pose @ reading.mounts[1])[:3, :3] @ force, unit)
        translation = self._translation
        if translation is None:
            return
        if reading is None or reading.prediction is None or not state.timely:
            translation.forget(velocity=True)
        else:
            translation.accept(reading.prediction)
            if not agrees:
                translation.forget(velocity=can_judge or not (last and last.timely))
        # The first sweep's middle is not known before its velocity is.
        if reading and last and state.timely and not state.lost:
            position = (state.pose @ reading.mounts[1])[:3, 3]
            translation.correct(position, _position_noise(state, led) + _mount_noise(reading.step))
        if reading and not self.up and not self.problem:
            self.problem = (
                "the IMU's acceleration shows no gravity, so only its gyroscope is used; "
                "it has to be in m/s² or g, with gravity left in"
            )

    def _judge(self, reading: Reading, miss: np.ndarray, noise: np.ndarray) -> bool:
        assert reading.sums is not None
        self._check_clock(miss[:3], reading.spin_up)
        if not self.turns.judge(miss[:3], reading.turn + noise[:3, :3]):
            advice = "its mount, that it gives rad/s, and odometry.imu_time_offset"
            self.problem = self.problem or _contradiction("gyroscope", _degrees(miss), advice)
            return False
        sums, step, seconds = reading.sums, reading.times.step, reading.times.seconds
        by_bias = -sums.turns[step].T @ sums.velocity[step, :, :3]
        own = reading.turn - self._bias.covariance * seconds**2
        self._bias.correct(miss[:3], own * _USUAL**2 + noise[:3, :3], by_bias, seconds)
        if reading.travel is None:
            self.travels.wait()
        elif not self.travels.judge(miss[3:], reading.travel + noise[3:, 3:] + _EYE * 0.01**2):
            advice = "its mount, and that it does not saturate"
            self.problem = self.problem or _contradiction("accelerometer", _metres(miss), advice)
            return False
        return True

    def _check_clock(self, miss: np.ndarray, spin_up: np.ndarray) -> None:
        """An IMU that is stamped late misses a turn by its delay times the gain in speed."""
        self._lag = 0.95 * self._lag + (spin_up @ spin_up, spin_up @ miss, miss @ miss)
        spin, shared, missed = self._lag
        if spin > 2.0 and abs(shared / spin) > 2 * _CLOCK_ERROR and shared**2 > 0.6 * spin * missed:
            self.problem = (
                f"the IMU's clock differs from the LiDAR's; try adding {-shared / spin:+.3f} s "
                f"to odometry.imu_time_offset"
            )


def _position_noise(state: State, led: bool) -> np.ndarray:
    """In the map's axes. Along a corridor the IMU must not take its own guess for a measurement."""
    noise, turn = state.covariance[3:, 3:], state.pose[:3, :3]
    if noise.trace() > _OPEN**2:
        variances, axes = np.linalg.eigh(noise)
        noise = axes * np.where(variances > _OPEN**2, _OPEN**2 if led else 1e6, variances) @ axes.T
    return turn @ noise @ turn.T


def _mount_noise(step: np.ndarray) -> np.ndarray:
    swing = 3.0 - step[:3, :3].trace()  # about the square of its angle
    return _EYE * (_LEAST_ERROR**2 + _MOUNT_ERROR**2 * swing)


def _deviation(model: tuple[float, float], size: float) -> float:
    return model[0] + model[1] * size


def _degrees(miss: np.ndarray) -> str:
    return f"{np.degrees(np.linalg.norm(miss[:3])):.1f}°"


def _metres(miss: np.ndarray) -> str:
    return f"{np.linalg.norm(miss[3:]):.2f} m"


def _contradiction(name: str, by: str, advice: str) -> str:
    name = f"the IMU's {name}" if name in ("gyroscope", "accelerometer") else f"the {name} aid"
    return f"{name} contradicts the LiDAR by {by} in a sweep, and is set aside; check {advice}"
