"""Livox's CustomMsg as a cloud. NumPy reads its points, where a decoder makes an object of each."""

from typing import Any

import numpy as np

from ..cloud import Cloud
from ..errors import CloudError
from .cdr import Cursor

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


def decode_livox(data: Any, ros1: bool) -> Cloud:
    view = memoryview(data)
    try:
        cursor = Cursor(view, ros1)
        stamp_ns, frame_id = cursor.header()
        cursor.align(8)
        cursor.next(16)  # timebase (8 bytes), point_num (4), lidar_id (1) and rsvd (3)
        sent = np.dtype([(name, cursor.order + kind) for name, kind in _SENT.items()])
        count, step = cursor.word(), sent.itemsize if ros1 else 20  # CDR aligns each point to 4
        body = cursor.next(count and (count - 1) * step + sent.itemsize)
        if len(view) - cursor.at >= step - sent.itemsize + 4:  # less is padding
            raise CloudError("bytes follow its last point")
    except CloudError as error:
        raise CloudError(f"not a valid Livox CustomMsg: {error}") from None
    source: np.ndarray = np.ndarray(count, sent, body, 0, (step,))
    points = np.zeros(count, _POINT)
    for name in _SENT:
        points[name] = source[name]
    return Cloud.from_numpy(points, stamp_ns, frame_id)
