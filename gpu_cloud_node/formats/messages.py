"""The types of message that can be an input, and the few others that the tools read and write."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ..cloud import Cloud
from ..errors import CloudError
from ..optional import require
from .images import decode_camera_info, decode_image
from .kinds import one_line
from .livox import LIVOX_TYPES, decode_livox
from .products import KINDS, Members

CLOUD = "sensor_msgs/msg/PointCloud2"
IMAGE = "sensor_msgs/msg/Image"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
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


# From a message's bytes, and whether they are ROS 1's. Each raises `CloudError`.
DECODERS: dict[str, Callable[[Any, bool], Any]] = {
    CLOUD: lambda data, ros1: Cloud.from_msg(decode(data, CLOUD, ros1)),
    **dict.fromkeys(LIVOX_TYPES, decode_livox),
    IMAGE: decode_image,  # becomes a cloud with its CameraInfo, in sync/camera.py
    CAMERA_INFO: decode_camera_info,
}
CLOUD_TYPES = tuple(msgtype for msgtype in DECODERS if msgtype not in (IMAGE, CAMERA_INFO))
INPUT_TYPES = (*CLOUD_TYPES, IMAGE)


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


def stored(msgtype: str, members: Members, ros1: bool = False, sequence: int = 0) -> Any:
    """rosbags' message from all its fields, with a dict for each nested message."""
    store, values = typestore(ros1), {}
    for field, (_, inner) in store.fielddefs[msgtype][1]:
        value = sequence % 2**32 if field == "seq" else members[field]
        if isinstance(value, list):
            value = [stored(inner[0][1], item, ros1, sequence) for item in value]
        values[field] = stored(inner, value, ros1, sequence) if isinstance(value, dict) else value
    return store.types[msgtype](**values)


def encode(kind: str, value: Any, ros1: bool, period: float = 0.0, sequence: int = 0) -> bytes:
    """A product's value. `period` is the seconds since the one before; ROS 1 numbers them."""
    store, msgtype = typestore(ros1), KINDS[kind].msgtype
    message = stored(msgtype, KINDS[kind].members(value, period), ros1, sequence)
    return bytes((store.serialize_ros1 if ros1 else store.serialize_cdr)(message, msgtype))
