"""The few message types that the tools read and write, in either ROS's encoding."""

from functools import cache
from typing import Any

import numpy as np

from ..cloud import Cloud
from ..errors import CloudError
from ..geometry import to_quaternion
from ..optional import require
from .kinds import one_line

CLOUD = "sensor_msgs/msg/PointCloud2"
ODOMETRY = "nav_msgs/msg/Odometry"
SCAN = "sensor_msgs/msg/LaserScan"
TF = "tf2_msgs/msg/TFMessage"
OLD_TF = "tf/msg/tfMessage"


@cache
def typestore(ros1: bool) -> Any:
    """The standard types. Recordings that lack their definitions are from Humble or earlier."""
    typesys = require("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if ros1 else "ROS2_HUMBLE"])
    for name in (TF, OLD_TF):
        if name not in store.fielddefs:
            text = "geometry_msgs/TransformStamped[] transforms"
            store.register(typesys.get_types_from_msg(text, name))
    return store


def decode(data: bytes, msgtype: str, ros1: bool) -> Any:
    store = typestore(ros1)
    try:
        return (store.deserialize_ros1 if ros1 else store.deserialize_cdr)(data, msgtype)
    except Exception as error:  # generated code, which fails on damaged bytes in many ways
        raise CloudError(f"not a valid {msgtype}: {one_line(error)}") from error


def retyped(connection: Any, topic: str, msgtype: str, ros1: bool) -> Any:
    """A connection for a new topic, with the QoS of this one."""
    if connection.msgtype != msgtype:
        store, types = typestore(ros1), require("rosbags.interfaces")
        text, md5sum = store.generate_msgdef(msgtype, ros_version=1 if ros1 else 2)
        connection = connection._replace(
            msgtype=msgtype,
            msgdef=types.MessageDefinition(types.MessageDefinitionFormat.MSG, text),
            digest=md5sum if ros1 else store.hash_rihs01(msgtype),
        )
    return connection._replace(topic=topic)


def encode_cloud(cloud: Cloud, ros1: bool, sequence: int = 0) -> bytes:
    field = typestore(ros1).types["sensor_msgs/msg/PointField"]
    members = {
        "height": cloud.height,
        "width": cloud.width,
        "fields": [field(f.name, f.offset, f.datatype, f.count) for f in cloud.fields],
        "is_bigendian": False,
        "point_step": cloud.point_step,
        "row_step": cloud.row_step,
        "data": cloud.data,
        "is_dense": cloud.is_dense,
    }
    return _encode(CLOUD, cloud.stamp_ns, cloud.frame_id, members, ros1, sequence)


def encode_scan(scan: Any, period: float, ros1: bool, sequence: int = 0) -> bytes:
    limits = ("angle_min", "angle_max", "angle_increment", "range_min", "range_max")
    members = {name: getattr(scan, name) for name in limits}
    members.update(time_increment=0.0, scan_time=period, ranges=scan.ranges)
    members.update(intensities=np.empty(0, np.float32))
    return _encode(SCAN, scan.stamp_ns, scan.frame_id, members, ros1, sequence)


def encode_odometry(odometry: Any, fixed_frame: str, ros1: bool, sequence: int = 0) -> bytes:
    def make(name: str, *values: Any) -> Any:
        return typestore(ros1).types[f"geometry_msgs/msg/{name}"](*values)

    place, turn = odometry.pose[:3, 3], to_quaternion(odometry.pose)
    pose = make("Pose", make("Point", *place), make("Quaternion", *turn))
    twist = make("Twist", *(make("Vector3", *half) for half in odometry.twist.reshape(2, 3)))
    members = {
        "child_frame_id": odometry.frame_id,
        "pose": make("PoseWithCovariance", pose, odometry.covariance.ravel()),
        "twist": make("TwistWithCovariance", twist, odometry.twist_covariance.ravel()),
    }
    return _encode(ODOMETRY, odometry.stamp_ns, fixed_frame, members, ros1, sequence)


def _encode(
    msgtype: str, stamp_ns: int, frame_id: str, members: dict[str, Any], ros1: bool, sequence: int
) -> bytes:
    store = typestore(ros1)
    stamp = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
    numbered = {"seq": sequence % 2**32} if ros1 else {}
    header = store.types["std_msgs/msg/Header"](stamp=stamp, frame_id=frame_id, **numbered)
    message = store.types[msgtype](header=header, **members)
    return bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(message, msgtype))
