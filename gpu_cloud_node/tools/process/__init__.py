"""`gpu_cloud process`: the node's work on files and recordings, with no ROS."""

from .command import add_arguments, run

__all__ = ["add_arguments", "run"]
