"""Clouds as bytes, with no ROS: PCD, PLY, LAS, KITTI and nuScenes files, and ROS's messages."""

from .files import count_points, read_file, write_file
from .points import Style

__all__ = ["Style", "count_points", "read_file", "write_file"]
