"""Livox's CustomMsg as a cloud. NumPy reads its points, where a decoder makes an object of each."""

import struct

import numpy as np

from ..cloud import Cloud
from ..errors import CloudError

LIVOX_TYPES = tuple(
    f"{package}/msg/CustomMsg"
    for package in (
        "livox_ros_driver",
        "livox_ros_driver2",
        "livox_interfaces",
        "livox_interfaces2",
    )
)

# offset_time is in nanoseconds from the stamp. `intensity` is the message's reflectivity.
_SENT = {
    "offset_time": "u4",
    "x": "f4",
    "y": "f4",
    "z": "f4",
    "intensity": "u1",
    "tag": "u1",
    "line": "u1",
}
_POINT = np.dtype(
    [
        *((name, "<f4") for name in ("x", "y", "z", "intensity")),
        ("offset_time", "<u4"),
        ("tag", "u1"),
        ("line", "u1"),
    ],
    align=True,
)


def decode_livox(data: bytes, ros1: bool) -> Cloud:
    order = "<" if ros1 or data[1:2] == b"\1" else ">"
    body = memoryview(data)[4:]  # after ROS 1's sequence number, or CDR's own header
    sent = np.dtype([(name, order + kind) for name, kind in _SENT.items()])
    try:
        seconds, nanoseconds, length = struct.unpack_from(f"{order}iII", body)
        frame_id = bytes(body[12 : 12 + length]).rstrip(b"\0").decode()
        # Then come timebase (8 bytes, aligned in CDR), point_num (4), lidar_id (1) and rsvd (3).
        start = 12 + length + (0 if ros1 else -(12 + length) % 8) + 16
        (count,) = struct.unpack_from(f"{order}I", body, start)
        step = sent.itemsize if ros1 else 20  # CDR aligns each point to 4 bytes
        if len(body) - (start + 4 + count * step) >= 4:
            raise ValueError("bytes follow its last point")
        source: np.ndarray = np.ndarray(count, sent, body, start + 4, (step,))
    except (struct.error, ValueError, TypeError) as error:
        raise CloudError(f"not a valid Livox CustomMsg: {error}") from None
    points = np.zeros(count, _POINT)
    for name in _SENT:
        points[name] = source[name]
    return Cloud.from_numpy(points, seconds * 10**9 + nanoseconds, frame_id.lstrip("/"))
