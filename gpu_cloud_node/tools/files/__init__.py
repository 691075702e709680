"""Recordings, rosbag2 and ROS 1, and what may be overwritten."""

from .clouds import read_clouds

__all__ = ["read_clouds"]
