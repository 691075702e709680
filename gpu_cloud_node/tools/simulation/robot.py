"""The warehouse robot of the tutorial: a LiDAR, an IMU and wheels, each with its usual errors."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from ...geometry.poses import exp, log
from ...motion.imu import ImuTrack
from ...motion.tracks import PoseTrack
from .indoors import robot_body, warehouse, warehouse_drive
from .lidar import EPOCH_NS, Lidar
from .paths import rigid

_GRAVITY = np.array([0, 0, -9.80665])
_GYRO_BIAS, _GYRO_NOISE = (0.002, -0.001, 0.003), 0.002  # rad/s
_FORCE_BIAS, _FORCE_NOISE = (0.03, -0.02, 0.05), 0.02  # m/s²
_WHEEL_SCALE, _WHEEL_NOISE = 1.01, 0.01  # the tyres are worn, and slip by this share of the speed
_WHEEL_PULL = 0.002  # rad/m: one tyre is smaller than the other


class Measurement(NamedTuple):
    seconds: float
    angular: np.ndarray  # rad/s, in the IMU's frame
    acceleration: np.ndarray  # m/s², in the IMU's frame: at rest it points up
    odom_from_body: np.ndarray  # by the wheels, so it drifts
    twist: np.ndarray  # by the wheels: angular, then linear


@dataclass(frozen=True, eq=False)
class Robot:
    lidar: Lidar
    body_from_imu: np.ndarray = field(default_factory=lambda: rigid((0.1, 0.05, 0.25)))
    rate: float = 100.0  # readings a second
    gyro_bias: tuple[float, float, float] = _GYRO_BIAS

    def tracks(self, seconds: float) -> tuple[ImuTrack, PoseTrack]:
        """The readings until then, as the library takes them."""
        readings = islice(self.readings(), round(seconds * self.rate) + 1)
        times, angular, force, wheels, _ = zip(*readings)
        times_ns = [self.lidar.stamp_ns(time) for time in times]
        mount = np.linalg.solve(self.lidar.body_from_sensor, self.body_from_imu)
        return ImuTrack(times_ns, angular, force, mount), PoseTrack(times_ns, wheels)

    def readings(self) -> Iterator[Measurement]:
        """The IMU and the wheels, from the path's time 0 for ever."""
        rng, step = np.random.default_rng(self.lidar.seed), 1 / self.rate
        odom_from_body = np.eye(4)
        for index in count():
            seconds = index * step
            bodies = self.lidar.world_from_body(seconds + np.array([-step, 0, step]))
            # Differences, not derivatives: a turn starts at once, which jolts an IMU off the axis.
            before, now, after = bodies @ self.body_from_imu
            angular = log(np.linalg.solve(before, after))[:3] / (2 * step)
            force = now[:3, :3].T @ ((before - 2 * now + after)[:3, 3] / step**2 - _GRAVITY)

            twist = log(np.linalg.solve(bodies[1], bodies[2])) / step
            speed = twist[3] * rng.normal(_WHEEL_SCALE, _WHEEL_NOISE)
            twist = np.array([0, 0, twist[2] + speed * _WHEEL_PULL, speed, 0, 0])
            yield Measurement(
                seconds,
                angular + rng.normal(self.gyro_bias, _GYRO_NOISE),
                force + rng.normal(_FORCE_BIAS, _FORCE_NOISE),
                odom_from_body,
                twist,
            )
            odom_from_body = odom_from_body @ exp(twist * step)


def warehouse_robot(
    seed: int = 0, start: float = 0.0, beams: int = 32, epoch_ns: int = EPOCH_NS
) -> Robot:
    """It stands for a second, `start` metres along `warehouse_drive`, and then drives laps."""
    lidar = Lidar(
        warehouse(seed),
        replace(warehouse_drive(), start=start, wait=1.0),
        driver="velodyne",
        beams=beams,
        columns=720,
        body_from_sensor=rigid((0.2, 0, 0.6)),
        noise=0.01,
        seed=seed,
        epoch_ns=epoch_ns,
        body=robot_body(),
    )
    return Robot(lidar)
