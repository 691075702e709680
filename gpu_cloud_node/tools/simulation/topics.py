"""What a `Robot`'s drivers publish, for a recording or for ROS itself."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...formats.products import (
    Link,
    Members,
    header_members,
    link_members,
    pose_members,
    vector_members,
)
from .robot import Measurement, Robot

BODY, IMU_FRAME = "base_link", "imu"
TYPES = {
    "/imu": "sensor_msgs/msg/Imu",
    "/odom": "nav_msgs/msg/Odometry",
    "/ground_truth": "geometry_msgs/msg/PoseStamped",
    "/tf_static": "tf2_msgs/msg/TFMessage",
}


class Messages:
    """`build` makes a message from its type's name and its members: rclpy's, or rosbags'."""

    def __init__(self, build: Callable[[str, Members], Any]) -> None:
        self._build = build

    def motion(self, robot: Robot) -> Iterator[tuple[float, str, Any]]:
        """Seconds, a topic and a message, in time order, for ever."""
        for index, reading in enumerate(robot.readings()):
            seconds, stamp_ns = reading.seconds, robot.lidar.stamp_ns(reading.seconds)
            due = {"/imu": _imu(stamp_ns, reading)}
            if index % 2 == 0:
                due["/odom"] = _odometry(stamp_ns, reading)
                truth = pose_members(robot.lidar.world_from_body(seconds))
                due["/ground_truth"] = {"header": header_members(stamp_ns, "world"), "pose": truth}
            for topic, members in due.items():
                yield seconds, topic, self._build(TYPES[topic], members)

    def transforms(self, stamp_ns: int, parent: str, children: Mapping[str, np.ndarray]) -> Any:
        links = (Link(parent, child, stamp_ns, pose) for child, pose in children.items())
        return self._build(TYPES["/tf_static"], {"transforms": list(map(link_members, links))})


def _imu(stamp_ns: int, reading: Measurement) -> Members:
    return {
        "header": header_members(stamp_ns, IMU_FRAME),
        "orientation": vector_members(np.array([0.0, 0, 0, 1])),
        "orientation_covariance": np.array([-1.0] + [0] * 8),  # it has no orientation
        "angular_velocity": vector_members(reading.angular),
        "angular_velocity_covariance": np.zeros(9),
        "linear_acceleration": vector_members(reading.acceleration),
        "linear_acceleration_covariance": np.zeros(9),
    }


def _odometry(stamp_ns: int, reading: Measurement) -> Members:
    angular, linear = map(vector_members, reading.twist.reshape(2, 3))
    return {
        "header": header_members(stamp_ns, "odom"),
        "child_frame_id": BODY,
        "pose": {"pose": pose_members(reading.odom_from_body), "covariance": np.zeros(36)},
        "twist": {"twist": {"linear": linear, "angular": angular}, "covariance": np.zeros(36)},
    }


def mounts(robot: Robot) -> dict[str, np.ndarray]:
    """Each sensor's place on `BODY`, by its frame."""
    return {robot.lidar.frame_id: robot.lidar.body_from_sensor, IMU_FRAME: robot.body_from_imu}
