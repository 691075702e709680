"""Where the fixed frame lies: at the base's first pose, upright with an IMU, flat if planar.

The tracker knows nothing of this. Its map stays in the frame of the first cloud, and it follows a
ramp or a mount that is a degree off as they are.
"""

import math
from dataclasses import replace

import numpy as np

from ...geometry import IDENTITY, poses
from ...motion.inertial import BIAS_TILT
from .odometry import Odometry, footing, forward_axis, upright

# An accelerometer's bias passes for a tilt of up to this, and the robot's own acceleration for more
# at first. Within it, a steady frame is worth more than the last word on where up is.
_TOLERANCE = math.radians(0.75)
_CREEP = math.radians(0.01)  # a second, towards up, within the tolerance
_SETTLING = 5.0  # seconds for which the frame follows up, once it has been found wrong
_NEAR_START = 3.0  # m
_OFF_PLANE = math.radians(10.0)
_IN_PLANE = np.array([1.0, 1, 0, 0, 0, 1])  # in ROS's order


class Placement:
    """The body is the base, or what stands in for it. `body_from_output` is as at first."""

    def __init__(self, body_from_output: np.ndarray, planar: bool) -> None:
        self._first_from_map = self._fixed_from_map = body_from_output
        self._gravity, self._planar = False, planar
        self._up, self._forward = np.array([0.0, 0, 1]), -1  # in the first body frame
        self._time, self._follows_until, self._unsure = 0.0, -math.inf, 0.0
        self._first: np.ndarray | None = None  # the body's first pose, with gravity
        self._output_origin = poses.inverse(body_from_output)
        self.off_plane = 0.0  # radians by which a planar base really tilts, if that is too much

    @property
    def is_plain(self) -> bool:
        """Whether the output frame's poses are the tracker's."""
        return not (self._gravity or self._planar)

    def level(self, found: tuple[np.ndarray, float] | None, pivot: np.ndarray, time: float) -> None:
        """Turn the frame about `pivot` towards up, which is `found` with its deviation.

        Both are in the map's frame. From now on z is to be up, even if that is not known yet.
        """
        self._gravity = True
        if self._planar or found is None:
            return
        up, deviation = self._first_from_map[:3, :3] @ found[0], found[1]
        seconds, self._time = time - self._time, time
        error = float(np.linalg.norm(up - self._up))
        if self._forward < 0:
            self._forward, share = forward_axis(up), 1.0
        else:
            noise = max(deviation**2 - BIAS_TILT**2, 0.0) ** 0.5
            if error > max(_TOLERANCE, 2.5 * noise):
                self._follows_until = time + _SETTLING
            follows = time < self._follows_until
            share = 1.0 if follows else min(_CREEP * max(seconds, 0.0) / max(error, 1e-12), 1.0)
        self._up = self._up + share * (up - self._up)
        self._up /= np.linalg.norm(self._up)
        self._unsure = deviation**2 + ((1 - share) * error) ** 2

        if np.linalg.norm(pivot) < _NEAR_START:  # then the way so far is set right too
            pivot = poses.inverse(self._first_from_map)[:3, 3]
        placed = upright(self._up, self._forward) @ self._first_from_map
        placed[:3, 3] += (self._fixed_from_map - placed)[:3] @ np.append(pivot, 1.0)
        self._fixed_from_map = placed

    def of_body(self, tracked: Odometry, body_from_output: np.ndarray, name: str) -> Odometry:
        """From the tracker's odometry of the output frame."""
        odometry = tracked.moved(self._fixed_from_map, body_from_output, name)
        if self._planar:
            odometry = self._flattened(odometry)
        elif self._unsure:
            odometry.covariance[(3, 4), (3, 4)] += self._unsure
        if self._gravity and self._first is None:
            self._first = self._fixed_from_map @ poses.inverse(self._first_from_map)
            self._output_origin = poses.inverse(footing(self._fixed_from_map))
        return replace(odometry, first=self._first) if self._gravity else odometry

    def of_output(self, body: Odometry, body_from_output: np.ndarray, name: str) -> Odometry:
        """The output frame's odometry, which starts at the origin too."""
        return body.moved(self._output_origin, poses.inverse(body_from_output), name)

    def _flattened(self, odometry: Odometry) -> Odometry:
        free, pose = odometry.pose, IDENTITY.copy()
        tilt = math.acos(min(max(free[2, 2], -1.0), 1.0))
        self.off_plane = tilt if tilt > _OFF_PLANE else 0.0
        yaw = math.atan2(free[1, 0] - free[0, 1], free[0, 0] + free[1, 1])
        pose[:2, :2] = (math.cos(yaw), -math.sin(yaw)), (math.sin(yaw), math.cos(yaw))
        pose[:2, 3] = free[:2, 3]
        kept, least = np.outer(_IN_PLANE, _IN_PLANE), np.diag(1 - _IN_PLANE) * 1e-9
        return replace(
            odometry,
            pose=pose,
            covariance=odometry.covariance * kept + least,
            twist=odometry.twist * _IN_PLANE,
            twist_covariance=odometry.twist_covariance * kept + least,
        )
