"""What an IMU needs to know before it can predict, learnt from poses that something else finds.

The poses' rotations are taken as they are. That leaves two linear Kalman filters: one for the
gyroscope's bias, and one for position, velocity, gravity and the accelerometer's bias.
"""

from typing import NamedTuple

import numpy as np

from .imu import ImuTrack, Integrals

G = 9.80665
_POSITION, _VELOCITY, _GRAVITY, _BIAS = (slice(n, n + 3) for n in range(0, 12, 3))
_EYE = np.eye(3)

# Standard deviations at the start, of a cheap MEMS chip that may already be moving.
_GYRO_BIAS = 0.03  # rad/s
_FIRST = np.repeat([1e3, 30.0, 3.0, 0.1], 3)  # m, m/s, m/s² and m/s²
# What a second adds to them. Gravity wanders as the map's tilt drifts.
_GYRO_WANDER = 1e-4
_WANDER = np.repeat([0.003, 0.02, 0.003, 0.002], 3)
BIAS_TILT = _FIRST[-1] / G  # rad; until the IMU turns, its bias leaves up this unsure
_AT_REST = 0.1  # rad/s; a gyroscope that never reads more may be showing only its bias


class Prediction(NamedTuple):
    """The translation filter's state at a later time."""

    state: np.ndarray
    covariance: np.ndarray
    travel_covariance: np.ndarray  # 3x3, of the way there


class GyroBias:
    def __init__(self) -> None:
        self.value, self.covariance = np.zeros(3), _EYE * _GYRO_BIAS**2

    def correct(
        self, missed: np.ndarray, noise: np.ndarray, by_bias: np.ndarray, seconds: float
    ) -> None:
        """The body turned further by `missed` than predicted; `by_bias` is how the bias acts."""
        covariance = self.covariance + _EYE * (_GYRO_WANDER**2 * seconds)
        self.value, self.covariance = _update(self.value, covariance, by_bias, missed, noise)


class Translation:
    """Of the IMU, in the frame that the poses are given in."""

    def __init__(self, force: np.ndarray, unit: float) -> None:
        """`force` is as `resting_force` gives it, but in that frame."""
        self.unit = unit
        self._state, self._covariance = np.zeros(12), np.diag(_FIRST**2)
        self._state[_GRAVITY] = -force

    @property
    def up(self) -> tuple[np.ndarray, float] | None:
        """A unit vector, and its deviation in radians. None unless it is gravity that pulls."""
        gravity = self._state[_GRAVITY]
        size, spread = np.linalg.norm(gravity), self._covariance[_GRAVITY, _GRAVITY].trace() / 3
        if abs(size - G) > min(0.15 * G + 3 * spread**0.5, 0.7 * G):
            return None
        return -gravity / size, float(spread**0.5 / G)

    def travel(self, turn: np.ndarray, offsets: np.ndarray, sums: Integrals) -> np.ndarray:
        """(N, 3) from the state's position, in the IMU's axes then, which `turn` leads from."""
        velocity, gravity = self._state[3:9].reshape(2, 3) @ turn
        times, weights = offsets[:, None], np.append(-self._state[_BIAS], self.unit)
        return times * (velocity + times / 2 * gravity) + sums.position @ weights

    def predict(
        self, turn: np.ndarray, seconds: float, sums: Integrals, index: int, tilt: float
    ) -> Prediction:
        """For the time of `sums[index]`. Meanwhile the axes are unsure by `tilt` radians."""
        added = np.vstack([turn @ sums.position[index], turn @ sums.velocity[index]])
        change = np.eye(12)
        change[_POSITION, _VELOCITY] = change[_VELOCITY, _GRAVITY] = _EYE * seconds
        change[_POSITION, _GRAVITY] = _EYE * (seconds**2 / 2)
        change[:6, _BIAS] = -added[:, :3]
        state = change @ self._state
        state[:6] += added[:, 3] * self.unit

        noise = _WANDER**2 * abs(seconds)
        noise[_VELOCITY] += (G * tilt * seconds) ** 2
        noise[_POSITION] += noise[_VELOCITY] * seconds**2 / 3
        way, unsure = change[_POSITION, 3:], self._covariance[3:, 3:]
        return Prediction(
            state,
            change @ self._covariance @ change.T + np.diag(noise),
            way @ unsure @ way.T + np.diag(noise[_POSITION]),
        )

    def accept(self, prediction: Prediction) -> None:
        self._state, self._covariance = prediction.state, prediction.covariance

    def correct(self, position: np.ndarray, noise: np.ndarray) -> None:
        missed, seen = position - self._state[_POSITION], np.eye(3, 12)
        self._state, self._covariance = _update(self._state, self._covariance, seen, missed, noise)

    def forget(self, velocity: bool) -> None:
        """The position, after a jump in the poses. The velocity too, after a gap in the samples."""
        for index in range(6 if velocity else 3):
            self._covariance[index] = self._covariance[:, index] = 0.0
            self._covariance[index, index] = _FIRST[index] ** 2


def resting_force(track: ImuTrack, stamp_ns: int, end_ns: int) -> np.ndarray:
    """A first guess at what the accelerometer reads at rest, in m/s² and its axes at the stamp."""
    past = track.during(int(track.times_ns[0]), end_ns)
    if np.abs(past.angular).max() < _AT_REST:
        # A median leaves out a jolt. Starting or braking adds to the force, so the lesser is truer.
        halves = [np.median(half, axis=0) for half in np.array_split(past.acceleration, 2)]
        return min(halves, key=lambda force: force @ force) * unit_of(track)
    # What is swung to and fro accelerates little on average. The taper keeps out part of a swing.
    sample_times = (track.times_ns - stamp_ns) * 1e-9
    offsets, weights = np.union1d(sample_times, [0.0]), np.hanning(len(sample_times) + 2)[1:-1]
    turns = track.integrate(stamp_ns, offsets, np.zeros(3)).turns[
        offsets.searchsorted(sample_times)
    ]
    forces = (turns @ track.acceleration[:, :, None])[..., 0]
    return weights @ forces * (unit_of(track) / weights.sum())


def unit_of(track: ImuTrack) -> float:
    """The m/s² in one of the accelerometer's units. Nothing carries a LiDAR at 3 g for long."""
    return G if np.median(np.linalg.norm(track.acceleration, axis=1)) < 3.5 else 1.0


def _update(
    state: np.ndarray,
    covariance: np.ndarray,
    seen: np.ndarray,
    missed: np.ndarray,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In Joseph's form, which stays positive where one variance is 1e12 times another."""
    shared = seen @ covariance
    gain = np.linalg.solve(shared @ seen.T + noise, shared).T
    kept = np.eye(len(state)) - gain @ seen
    return state + gain @ missed, kept @ covariance @ kept.T + gain @ noise @ gain.T
