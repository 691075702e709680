"""The IMU as an aid: the turn by its gyroscope, and the travel and up by its accelerometer."""

from dataclasses import dataclass

import numpy as np

from ....cloud.scan import Feed
from ....geometry import IDENTITY, poses
from ....motion.imu import ImuTrack, Integrals
from ....motion.inertial import GyroBias, Prediction, Translation, resting_force, unit_of
from ..sweep import State
from .source import EYE, GYRO_TURN, Reading, Source, Times

_LONGEST_GAP = 0.11  # s; across more, a hand's turn cannot be interpolated
_FASTEST_TURN = 35.0  # rad/s, the range of a gyroscope
_UP_WINDOW_NS = 10**9  # on each side of the first sweep, as far as there are samples
_CLOCK_ERROR = 0.002  # s, between the IMU's stamps and the LiDAR's
_USUAL = 0.2  # the gyroscope's usual error, as a share of the deviation that it is judged by
_MOUNT_ERROR = 0.05  # m; Livox gives its IMU the LiDAR's frame, though it lies this far off
_SURE_SPEED = 0.4  # m/s; with a larger deviation, the accelerometer no longer predicts the travel
_OPEN = 0.1  # m; with a larger deviation, the LiDAR's position is only the guess handed back
_NO_GRAVITY = (
    "the IMU's acceleration shows no gravity, so only its gyroscope is used; it has to be in m/s² "
    "or g, with gravity left in"
)


@dataclass(frozen=True)
class ImuReading(Reading):
    track: ImuTrack
    sums: Integrals
    prediction: Prediction | None
    own_turn: np.ndarray  # the turn's covariance without the bias's
    spin_up: np.ndarray  # the change of the angular velocity over the step


class ClockCheck:
    """An IMU that is stamped late misses a turn by its delay times the gain in angular speed."""

    def __init__(self) -> None:
        self.delay = 0.0  # s; 0 unless the last sweeps show one clearly
        self._sums = np.zeros(3)

    def add(self, miss: np.ndarray, spin_up: np.ndarray) -> None:
        self._sums = 0.95 * self._sums + (spin_up @ spin_up, spin_up @ miss, miss @ miss)
        spin, shared, missed = self._sums.tolist()
        is_clear = spin > 2.0 and shared**2 > 0.6 * spin * missed
        self.delay = shared / spin if is_clear and abs(shared) > 2 * _CLOCK_ERROR * spin else 0.0


class Imu(Source):
    def __init__(self) -> None:
        super().__init__("imu")
        self._bias, self._clock = GyroBias(), ClockCheck()
        self._translation: Translation | None = None  # in the map's frame
        self._swing = 0.0  # rad, of the latest steps. It turns a mount's error into a travel.

    @property
    def up(self) -> tuple[np.ndarray, float] | None:
        """In the map's frame, with its deviation in radians."""
        return self._translation.up if self._translation else None

    def read(
        self, feed: Feed, mount: np.ndarray, times: Times, last: State | None, max_gap: float
    ) -> Reading | None:
        if (track := self._track(feed, times, max_gap)) is None:
            return None
        sums = track.integrate(times.anchor_ns, times.offsets, self._bias.value)
        path, mounts = np.tile(IDENTITY, (len(times.offsets), 1, 1)), self._mounts(feed, mount)
        path[:, :3, :3] = sums.turns
        before, after = track.angular_at(times.anchor_ns, np.array([0.0, times.seconds]))
        spin_up, angle = after - before @ sums.turns[times.step], _angle(path[times.step])
        lag = max(_CLOCK_ERROR, abs(self._clock.delay))
        noise = EYE * (GYRO_TURN.at(angle) + lag * np.linalg.norm(spin_up)) ** 2
        turn = noise + self._bias.covariance * times.seconds**2

        travel = prediction = None
        if self._translation and last:
            axes, tilt = (last.pose @ mounts[0])[:3, :3], 2 * lag * float(np.linalg.norm(after))
            prediction = self._translation.predict(axes, times.seconds, sums, times.step, tilt)
            spread = prediction.travel_covariance
            if self.up and spread.trace() / 3 < (_SURE_SPEED * times.seconds) ** 2 + 1e-5:
                path[:, :3, 3] = self._translation.travel(axes, times.offsets, sums)
                travel = axes.T @ spread @ axes + EYE * (_MOUNT_ERROR * angle) ** 2
        return ImuReading(
            path, turn, travel, mounts, times, track, sums, prediction, noise, spin_up
        )

    def learn(
        self, reading: Reading | None, last: State | None, state: State, wheels: Reading | None
    ) -> None:
        """A step that contradicts the LiDAR teaches nothing, and the velocity is found anew."""
        found = self._miss(reading, last, state)
        if not isinstance(reading, ImuReading) or not state.timely:
            if self._translation:
                self._translation.forget(velocity=True)
            return
        track, map_from_imu = reading.track, state.pose @ reading.mounts[1]
        agrees = found is not None and self._judge(reading, *found)
        if self._translation is None:
            force = resting_force(track, reading.times.step_ns, reading.times.span_ns()[1])
            force = map_from_imu[:3, :3] @ force
            force = force if wheels is None else _without_thrust(force, wheels, state)
            self._translation = Translation(force, unit_of(track))
        elif last and reading.prediction:
            self._translation.accept(reading.prediction)
            if not agrees:
                self._translation.forget(velocity=found is not None or not last.timely)
        self._swing = max(_angle(reading.step), 0.9 * self._swing)
        if last and not state.lost:  # the first sweep's middle is not known before its velocity is
            noise = (
                _position_noise(state, wheels is not None) + EYE * (_MOUNT_ERROR * self._swing) ** 2
            )
            self._translation.correct(map_from_imu[:3, 3], noise)
        self.problem = self.problem or ("" if self.up else _NO_GRAVITY)

    def _track(self, feed: Feed, times: Times, max_gap: float) -> ImuTrack | None:
        start_ns, end_ns = times.span_ns()
        margin_ns, max_gap = 0 if self._translation else _UP_WINDOW_NS, min(max_gap, _LONGEST_GAP)
        track = feed.during(start_ns - margin_ns, end_ns + margin_ns)
        if not isinstance(track, ImuTrack) or not track.spans(start_ns, end_ns, max_gap):
            return None
        if (fastest := np.abs(track.angular).max()) > _FASTEST_TURN:
            self.problem = (
                f"the gyroscope reads {fastest:.0f}, and is not used; it has to give rad/s"
            )
            return None
        return track

    def _judge(self, reading: ImuReading, miss: np.ndarray, noise: np.ndarray) -> bool:
        """Whether both sensors agree with the LiDAR. If the gyroscope does, it learns its bias."""
        self._clock.add(miss[:3], reading.spin_up)
        if self._clock.delay:
            self.problem = (
                f"the IMU's clock differs from the LiDAR's; try adding {-self._clock.delay:+.3f} s "
                f"to odometry.imu_time_offset"
            )
        if not self.turns.judge(miss[:3], reading.turn + noise[:3, :3]):
            advice = "check its mount, that it gives rad/s, and odometry.imu_time_offset"
            self._contradict("the IMU's gyroscope", miss[:3], "°", advice)
            return False
        sums, step, seconds = reading.sums, reading.times.step, reading.times.seconds
        by_bias = -sums.turns[step].T @ sums.velocity[step, :, :3]
        self._bias.correct(miss[:3], reading.own_turn * _USUAL**2 + noise[:3, :3], by_bias, seconds)
        if reading.travel is None:
            self.travels.wait()
        elif not self.travels.judge(miss[3:], reading.travel + noise[3:, 3:]):
            advice = "check its mount, and that it does not saturate"
            self._contradict("the IMU's accelerometer", miss[3:], " m", advice)
            return False
        return True


def _angle(step: np.ndarray) -> float:
    return float(np.linalg.norm(poses.log(step)[:3]))


def _without_thrust(force: np.ndarray, wheels: Reading, state: State) -> np.ndarray:
    """A robot is taken for level if the acceleration of its wheels can explain its tilt."""
    picks = wheels.times.knots[[0, len(wheels.times.knots) // 2, -1]]
    half, places = np.ptp(wheels.times.offsets[picks]) / 2, wheels.poses[picks, :3, 3]
    thrust = np.linalg.norm((1, -2, 1) @ places) / half**2 if half else 0.0
    level = (state.pose @ wheels.mounts[1])[:3, 2] * np.linalg.norm(force)
    return level if np.linalg.norm(force - level) < 1.5 * thrust else force


def _position_noise(state: State, led: bool) -> np.ndarray:
    """In the map's axes. Along a corridor the IMU must not take its own guess for a measurement."""
    noise, turn = state.covariance[3:, 3:], state.pose[:3, :3]
    if noise.trace() > _OPEN**2:
        variances, axes = np.linalg.eigh(noise)
        noise = axes * np.where(variances > _OPEN**2, _OPEN**2 if led else 1e6, variances) @ axes.T
    return turn @ noise @ turn.T
