"""Plain numbers from the parts of a message, be it rclpy's or a recording's. Needs no ROS."""

from typing import Any


def stamp_ns_of(stamp: Any) -> int:
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def xyz_of(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def xyzw_of(quaternion: Any) -> tuple[float, float, float, float]:
    return quaternion.x, quaternion.y, quaternion.z, quaternion.w
