"""Between ROS messages and the core's clouds and times."""

from ..cloud.message import to_msg, to_stamp
from ..sync.values import stamp_ns_of

__all__ = ["stamp_ns_of", "to_msg", "to_stamp"]
