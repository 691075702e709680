"""What goes out of a frame. One table takes each kind of product to its message and its file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..geometry import to_quaternion

SCAN_HEADER = "angle,range"
GRID_HEADER = "P5\n# gpu_cloud grid"
_SHADES = np.array([205, 254, 0], np.uint8)  # Nav2's for unknown, free and occupied

Members = dict[str, Any]  # a message's fields: a dict for each nested message


class Product(NamedTuple):
    """A series of values, such as one output's clouds."""

    topic: str  # as the node calls it
    kind: str  # in KINDS
    owner: str  # the name of the output or the memory that makes it
    member: str = ""  # of that output's `Result`, if it is one
    latched: bool = False  # a subscriber that comes later gets the last one
    optional: bool = False  # the node runs without it where its message type is not installed


class Link(NamedTuple):
    """A product of the kind `transform`."""

    parent: str
    child: str
    stamp_ns: int
    pose: np.ndarray  # parent_from_child


class ProductKind(NamedTuple):
    """The node and the recordings' writer build a message from the same `members`."""

    msgtype: str
    members: Callable[[Any, float], Members]  # of a value, and the seconds since the one before
    suffix: str = ""  # of a frame's file. A cloud takes the format that the user names.
    write: Callable[[Path, Any], None] | None = None


def time_members(stamp_ns: int) -> Members:
    return dict(zip(("sec", "nanosec"), divmod(stamp_ns, 10**9)))


def header_members(stamp_ns: int, frame_id: str) -> Members:
    return {"stamp": time_members(stamp_ns), "frame_id": frame_id}


def vector_members(values: np.ndarray) -> Members:
    return dict(zip("xyzw", values.tolist()))


def pose_members(pose: np.ndarray, names: tuple[str, str] = ("position", "orientation")) -> Members:
    return dict(zip(names, (vector_members(pose[:3, 3]), vector_members(to_quaternion(pose)))))


def _cloud(cloud: Any, _: float) -> Members:
    same = ("height", "width", "point_step", "row_step", "data", "is_dense")
    of_field = ("name", "offset", "datatype", "count")
    return {
        "header": header_members(cloud.stamp_ns, cloud.frame_id),
        "fields": [{name: getattr(field, name) for name in of_field} for field in cloud.fields],
        "is_bigendian": False,
        **{name: getattr(cloud, name) for name in same},
    }


def _scan(scan: Any, period: float) -> Members:
    limits = ("angle_min", "angle_max", "angle_increment", "range_min", "range_max")
    return {
        "header": header_members(scan.stamp_ns, scan.frame_id),
        "time_increment": 0.0,  # a beam's points may come from any time of the sweep
        "scan_time": float(period),
        "ranges": scan.ranges if isinstance(scan.ranges, np.ndarray) else scan.ranges.get(),
        "intensities": np.empty(0, np.float32),
        **{name: float(getattr(scan, name)) for name in limits},
    }


def _write_scan(path: Path, scan: Any) -> None:
    angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    table = np.column_stack([angles, scan.ranges])
    np.savetxt(path, table, "%.9g", ",", header=SCAN_HEADER, comments="")


def _grid(grid: Any, _: float) -> Members:
    corner, (height, width) = np.eye(4), grid.data.shape
    corner[:2, 3] = grid.origin
    info = {"resolution": grid.resolution, "width": width, "height": height}
    return {
        "header": header_members(grid.stamp_ns, grid.frame_id),
        "info": {
            "map_load_time": time_members(grid.stamp_ns),
            **info,
            "origin": pose_members(corner),
        },
        "data": grid.data.reshape(-1),
    }


def _write_grid(path: Path, grid: Any) -> None:
    """A PGM picture with y upwards. Its comment places it."""
    (height, width), (x, y) = grid.data.shape, grid.origin
    place = f"frame {grid.frame_id!a}, origin {x:.9g} {y:.9g}, resolution {grid.resolution:.9g}"
    pixels = _SHADES[np.sign(grid.data[::-1]) + 1].tobytes()
    path.write_bytes(f"{GRID_HEADER}: {place}\n{width} {height}\n255\n".encode() + pixels)


def _odometry(odometry: Any, _: float) -> Members:
    twist = {
        "linear": vector_members(odometry.twist[:3]),
        "angular": vector_members(odometry.twist[3:]),
    }
    return {
        "header": header_members(odometry.stamp_ns, odometry.fixed_frame),
        "child_frame_id": odometry.frame_id,
        "pose": {"pose": pose_members(odometry.pose), "covariance": odometry.covariance.ravel()},
        "twist": {"twist": twist, "covariance": odometry.twist_covariance.ravel()},
    }


def _located(found: Any, _: float) -> Members:
    pose = {"pose": pose_members(found.pose), "covariance": found.covariance.ravel()}
    return {"header": header_members(found.stamp_ns, found.fixed_frame), "pose": pose}


def link_members(link: Link) -> Members:
    header = header_members(link.stamp_ns, link.parent)
    transform = pose_members(link.pose, ("translation", "rotation"))
    return {"header": header, "child_frame_id": link.child, "transform": transform}


KINDS = {
    "cloud": ProductKind("sensor_msgs/msg/PointCloud2", _cloud),
    "scan": ProductKind("sensor_msgs/msg/LaserScan", _scan, ".csv", _write_scan),
    "grid": ProductKind("nav_msgs/msg/OccupancyGrid", _grid, ".pgm", _write_grid),
    "odometry": ProductKind("nav_msgs/msg/Odometry", _odometry),
    "pose": ProductKind("geometry_msgs/msg/PoseWithCovarianceStamped", _located),
    "transform": ProductKind(
        "tf2_msgs/msg/TFMessage", lambda link, _: {"transforms": [link_members(link)]}
    ),
}


def to_msg(kind: str, value: Any, period: float = 0.0) -> Any:
    """A value as rclpy's message. This imports ROS."""
    from ..cloud.message import build

    return build(KINDS[kind].msgtype, KINDS[kind].members(value, period))
