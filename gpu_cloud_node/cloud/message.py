"""Clouds and scans as messages. This needs ROS, so it is imported only when it is used."""

from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import LaserScan, PointCloud2, PointField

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


def to_scan_msg(scan: Any, scan_time: float) -> LaserScan:
    """`time_increment` stays 0: a beam's points may come from any time of the sweep."""
    msg = LaserScan(scan_time=float(scan_time))
    msg.header.stamp, msg.header.frame_id = to_stamp(scan.stamp_ns), scan.frame_id
    for name in ("angle_min", "angle_max", "angle_increment", "range_min", "range_max"):
        setattr(msg, name, float(getattr(scan, name)))
    ranges = scan.ranges if isinstance(scan.ranges, np.ndarray) else scan.ranges.get()
    msg.ranges.frombytes(ranges.astype("=f4", copy=False).tobytes())
    return msg


def to_stamp(stamp_ns: int) -> Time:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return Time(sec=sec, nanosec=nanosec)
