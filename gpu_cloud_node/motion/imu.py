"""An IMU's samples, and the motion that they add up to."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ..geometry import as_matrix, poses
from .tracks import TwistTrack, finite

_HOLD_NS = 25_000_000  # the first and the last sample stand for this long beyond the track


class Integrals(NamedTuple):
    """In the IMU's axes at one time. A 3x4 matrix times (-bias, 1) gives a vector."""

    turns: np.ndarray  # (N, 3, 3)
    velocity: np.ndarray  # (N, 3, 4): what the acceleration has added
    position: np.ndarray  # (N, 3, 4): the same, integrated again


class ImuTrack(TwistTrack):
    """A gyroscope's rad/s and an accelerometer's m/s² or g, (N, 3) each. At rest that points up.

    The axes are the LiDAR's, unless the 4x4 `sensor_from_imu` gives the mount. With no
    accelerometer, `acceleration` is None. As a `motion`, it gives the rotation alone.
    """

    def __init__(
        self, times_ns: Any, angular: Any, acceleration: Any, sensor_from_imu: Any = None
    ) -> None:
        super().__init__(times_ns, None, angular)
        self.angular, shape = self._twists[:, :3], (len(self.times_ns), 3)
        acceleration = np.zeros(shape) if acceleration is None else acceleration
        self.acceleration = finite(acceleration, shape, "accelerations")
        self.sensor_from_imu = (
            None if sensor_from_imu is None else as_matrix(sensor_from_imu, "sensor_from_imu")
        )

    def poses(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        turns = super().poses(stamp_ns, offsets)
        return (
            turns if self.sensor_from_imu is None else turns @ poses.inverse(self.sensor_from_imu)
        )

    def shifted(self, seconds: float) -> "ImuTrack":
        """With this added to every stamp."""
        track = copy(self)
        track.times_ns = self.times_ns + round(seconds * 1e9)
        return track

    def during(self, start_ns: int, end_ns: int, earlier: "ImuTrack | None" = None) -> "ImuTrack":
        """The samples in this time, and one on each side. `earlier` fills in before the first."""
        first = max(int(self.times_ns.searchsorted(start_ns, "right")) - 1, 0)
        part = slice(first, int(self.times_ns.searchsorted(end_ns)) + 1)
        columns = [self.times_ns[part], self.angular[part], self.acceleration[part]]
        if earlier is not None and len(columns[0]) and columns[0][0] > start_ns:
            earlier = earlier.during(start_ns, end_ns)
            count = earlier.times_ns.searchsorted(columns[0][0])
            before = earlier.times_ns, earlier.angular, earlier.acceleration
            columns = [np.concatenate([old[:count], new]) for old, new in zip(before, columns)]
        return ImuTrack(columns[0], columns[1], columns[2], self.sensor_from_imu)

    def spans(self, start_ns: int, end_ns: int, max_gap: float) -> bool:
        """As `covers`, but the samples may fall a little short at either end."""
        if len(self.times_ns) < 2:
            return False
        first, last = int(self.times_ns[0]), int(self.times_ns[-1])
        near = first - _HOLD_NS <= start_ns and end_ns <= last + _HOLD_NS
        return near and self.covers(max(start_ns, first), min(end_ns, last), max_gap)

    def integrate(self, stamp_ns: int, offsets: np.ndarray, gyro_bias: np.ndarray) -> Integrals:
        """From the stamp to each of the rising `offsets`, in seconds. One of them is 0."""
        sample_times = (self.times_ns - stamp_ns) * 1e-9
        times = np.union1d(
            offsets, sample_times[(sample_times > offsets[0]) & (sample_times < offsets[-1])]
        )
        origin, wanted = int(times.searchsorted(0.0)), times.searchsorted(offsets)
        gyro = TwistTrack(self.times_ns, None, self.angular - gyro_bias)
        turns = gyro.poses(stamp_ns, times)[:, :3, :3]
        turns = turns[origin].T @ turns
        force = _interpolated(self.acceleration, *self._locate(stamp_ns, times))
        rates = np.concatenate([turns, turns @ force[:, :, None]], axis=2)
        velocity = _integral(rates, times, origin)
        return Integrals(
            turns[wanted], velocity[wanted], _integral(velocity, times, origin)[wanted]
        )

    def angular_at(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        return _interpolated(self.angular, *self._locate(stamp_ns, offsets))


def _interpolated(values: np.ndarray, before: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    return values[before] + fraction * (values[before + 1] - values[before])


def _integral(values: np.ndarray, times: np.ndarray, origin: int) -> np.ndarray:
    """By trapezoids, from the time at index `origin`."""
    sums = np.zeros_like(values)
    halves = (times[1:] - times[:-1])[:, None, None] / 2
    np.cumsum((values[1:] + values[:-1]) * halves, axis=0, out=sums[1:])
    return sums - sums[origin]
