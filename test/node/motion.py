"""A simulated LiDAR on a fast, turning body, and its motion as ROS messages."""

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2, or the community wheels of rclpy")

from geometry_msgs.msg import Quaternion, TransformStamped, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu

from gpu_cloud_node.node.messages import to_stamp
from gpu_cloud_node.tools.simulation import Arc, Lidar, rigid

MOUNT = {"transform.translation": [1.0, 0.5, 1.8], "transform.rotation_rpy": [0.0, 0.0, 0.7]}
FIXED = {"transform.source": "fixed", "transform.target_frame": "base", **MOUNT}


def lidar(**options):
    mount = rigid(*MOUNT.values())
    usual = {"path": Arc(15, 1.2), "beams": 16, "columns": 256, "body_from_sensor": mount}
    return Lidar(**{**usual, "max_range": 40.0, **options})


def times(index):
    """100 Hz over sweep `index`, and a little beyond both its ends."""
    return index * 0.1 + np.arange(-1, 12) * 0.01


def error(points, sweep, target_from_sensor):
    """The greatest distance from the truth, for an output that keeps every valid point."""
    truth = sweep.deskewed[sweep.valid] @ target_from_sensor[:3, :3].T + target_from_sensor[:3, 3]
    return np.linalg.norm(points - truth, axis=1).max()


def twist(sensor, seconds, frame="base"):
    msg = _stamped(TwistStamped(), sensor.stamp_ns(seconds), frame)
    msg.twist.linear, msg.twist.angular = map(_vector, sensor.twist(seconds))
    return msg


def imu(sensor, seconds, frame="base"):
    msg = Imu(angular_velocity=_vector(sensor.twist(seconds)[1]))
    return _stamped(msg, sensor.stamp_ns(seconds), frame)


def odom(sensor, seconds, frame="base"):
    msg = _stamped(Odometry(child_frame_id=frame), sensor.stamp_ns(seconds), "odom")
    pose, position = sensor.world_from_body(seconds), msg.pose.pose.position
    position.x, position.y, position.z = pose[:3, 3].tolist()
    msg.pose.pose.orientation = _yaw(pose)
    return msg


def link(parent, child, parent_from_child, stamp_ns=0):
    """A transform that turns about z only."""
    msg = _stamped(TransformStamped(child_frame_id=child), stamp_ns, parent)
    msg.transform.translation = _vector(parent_from_child[:3, 3])
    msg.transform.rotation = _yaw(parent_from_child)
    return msg


def _stamped(msg, stamp_ns, frame):
    msg.header.stamp, msg.header.frame_id = to_stamp(stamp_ns), frame
    return msg


def _vector(values):
    return Vector3(**dict(zip("xyz", map(float, values))))


def _yaw(matrix):
    half = np.arctan2(matrix[1, 0], matrix[0, 0]) / 2
    return Quaternion(z=float(np.sin(half)), w=float(np.cos(half)))
