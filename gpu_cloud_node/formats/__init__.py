"""Clouds as bytes, with no ROS: PCD, PLY, LAS, KITTI and nuScenes files, and ROS's messages."""

from .files import read_file, write_file
from .points import Style

__all__ = ["Style", "read_file", "write_file"]
