"""What a `Robot`'s drivers publish, for a recording or for ROS itself."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...geometry import to_quaternion
from .robot import Measurement, Robot

BODY, IMU_FRAME = "base_link", "imu"
TYPES = {
    "/imu": "sensor_msgs/msg/Imu",
    "/odom": "nav_msgs/msg/Odometry",
    "/ground_truth": "geometry_msgs/msg/PoseStamped",
    "/tf_static": "tf2_msgs/msg/TFMessage",
}


class Messages:
    """`class_of` finds a message class by its type's name: rclpy's classes, or rosbags'."""

    def __init__(self, class_of: Callable[[str], Any]) -> None:
        self._class_of = class_of

    def motion(self, robot: Robot) -> Iterator[tuple[float, str, Any]]:
        """Seconds, a topic and a message, in time order, for ever."""
        for index, reading in enumerate(robot.readings()):
            seconds, stamp_ns = reading.seconds, robot.lidar.stamp_ns(reading.seconds)
            yield seconds, "/imu", self._imu(stamp_ns, reading)
            if index % 2 == 0:
                yield seconds, "/odom", self._odometry(stamp_ns, reading)
                header, pose = self._header(stamp_ns, "world"), robot.lidar.world_from_body(seconds)
                truth = self._geometry("PoseStamped", header=header, pose=self._pose(pose))
                yield seconds, "/ground_truth", truth

    def transforms(self, stamp_ns: int, parent: str, children: Mapping[str, np.ndarray]) -> Any:
        links = [
            self._geometry(
                "TransformStamped",
                header=self._header(stamp_ns, parent),
                child_frame_id=child,
                transform=self._geometry(
                    "Transform",
                    translation=self._vector(pose[:3, 3]),
                    rotation=self._vector(to_quaternion(pose), "Quaternion"),
                ),
            )
            for child, pose in children.items()
        ]
        return self._class_of(TYPES["/tf_static"])(transforms=links)

    def _imu(self, stamp_ns: int, reading: Measurement) -> Any:
        return self._class_of(TYPES["/imu"])(
            header=self._header(stamp_ns, IMU_FRAME),
            orientation=self._vector(np.array([0.0, 0, 0, 1]), "Quaternion"),
            orientation_covariance=np.array([-1.0] + [0] * 8),  # it has no orientation
            angular_velocity=self._vector(reading.angular),
            angular_velocity_covariance=np.zeros(9),
            linear_acceleration=self._vector(reading.acceleration),
            linear_acceleration_covariance=np.zeros(9),
        )

    def _odometry(self, stamp_ns: int, reading: Measurement) -> Any:
        angular, linear = map(self._vector, reading.twist.reshape(2, 3))
        pose = self._pose(reading.odom_from_body)
        twist = self._geometry("Twist", linear=linear, angular=angular)
        return self._class_of(TYPES["/odom"])(
            header=self._header(stamp_ns, "odom"),
            child_frame_id=BODY,
            pose=self._geometry("PoseWithCovariance", pose=pose, covariance=np.zeros(36)),
            twist=self._geometry("TwistWithCovariance", twist=twist, covariance=np.zeros(36)),
        )

    def _header(self, stamp_ns: int, frame_id: str) -> Any:
        sec, nanosec = divmod(stamp_ns, 10**9)
        stamp = self._class_of("builtin_interfaces/msg/Time")(sec=sec, nanosec=nanosec)
        return self._class_of("std_msgs/msg/Header")(stamp=stamp, frame_id=frame_id)

    def _pose(self, pose: np.ndarray) -> Any:
        position = self._vector(pose[:3, 3], "Point")
        orientation = self._vector(to_quaternion(pose), "Quaternion")
        return self._geometry("Pose", position=position, orientation=orientation)

    def _vector(self, values: np.ndarray, name: str = "Vector3") -> Any:
        return self._geometry(name, **dict(zip("xyzw", values.tolist())))

    def _geometry(self, name: str, **members: Any) -> Any:
        return self._class_of(f"geometry_msgs/msg/{name}")(**members)


def mounts(robot: Robot) -> dict[str, np.ndarray]:
    """Each sensor's place on `BODY`, by its frame."""
    return {robot.lidar.frame_id: robot.lidar.body_from_sensor, IMU_FRAME: robot.body_from_imu}
