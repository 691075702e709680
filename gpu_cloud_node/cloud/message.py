"""rclpy's messages. This needs ROS, so it is imported only when it is used."""

from array import array
from importlib import import_module
from typing import Any

from builtin_interfaces.msg import Time
from sensor_msgs.msg import PointCloud2, PointField

from .cloud import Cloud


def to_msg(cloud: Cloud) -> PointCloud2:
    msg = PointCloud2()
    msg.header.stamp = to_stamp(cloud.stamp_ns)
    msg.header.frame_id = cloud.frame_id
    msg.height, msg.width = cloud.height, cloud.width
    msg.fields = [
        PointField(name=f.name, offset=f.offset, datatype=f.datatype, count=f.count)
        for f in cloud.layout.fields
    ]
    msg.point_step, msg.row_step = cloud.point_step, cloud.row_step
    msg.is_dense = bool(cloud.is_dense)
    msg.data.frombytes(cloud.data.data)  # filling its array.array saves the setter's copy
    return msg


def ros_class(name: str) -> Any:
    """The class of a message or a service, such as nav_msgs/msg/Odometry."""
    package, _, kind = name.rpartition("/")
    return getattr(import_module(package.replace("/", ".")), kind)


def build(msgtype: str, members: dict[str, Any]) -> Any:
    """A message from its fields, with a dict for each nested message."""
    return _filled(ros_class(msgtype)(), members)


def _filled(msg: Any, members: dict[str, Any]) -> Any:
    for name, value in members.items():
        held = getattr(msg, name)
        if isinstance(value, dict):
            _filled(held, value)
        elif isinstance(value, list):  # its type reads sequence<package/Name>
            item = msg.get_fields_and_field_types()[name][len("sequence<") : -1]
            held += [build(item.replace("/", "/msg/"), one) for one in value]
        elif isinstance(held, array):
            held.frombytes(value.astype(held.typecode, copy=False).tobytes())
        else:
            setattr(msg, name, value)
    return msg


def to_stamp(stamp_ns: int) -> Time:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return Time(sec=sec, nanosec=nanosec)
