"""The few message types that the tools read and write, in either ROS's encoding."""

from functools import cache
from typing import Any

from ...cloud import Cloud
from ...errors import CloudError
from ..optional import require
from .formats import ZSTD_MAGIC, one_line

CLOUD = "sensor_msgs/msg/PointCloud2"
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
        if data[:4] == ZSTD_MAGIC:
            raise CloudError("it is compressed; name the recording's folder, not a file") from error
        raise CloudError(f"not a valid {msgtype}: {one_line(error)}") from error


def encode_cloud(cloud: Cloud, ros1: bool, sequence: int = 0) -> bytes:
    store = typestore(ros1)
    types = store.types
    stamp = types["builtin_interfaces/msg/Time"](*divmod(cloud.stamp_ns, 10**9))
    numbered = {"seq": sequence % 2**32} if ros1 else {}
    field = types["sensor_msgs/msg/PointField"]
    message = types[CLOUD](
        header=types["std_msgs/msg/Header"](stamp=stamp, frame_id=cloud.frame_id, **numbered),
        height=cloud.height,
        width=cloud.width,
        fields=[field(f.name, f.offset, f.datatype, f.count) for f in cloud.fields],
        is_bigendian=False,
        point_step=cloud.point_step,
        row_step=cloud.row_step,
        data=cloud.data,
        is_dense=cloud.is_dense,
    )
    return bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(message, CLOUD))
