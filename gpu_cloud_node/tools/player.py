"""The ROS half of `gpu_cloud play`."""

import contextlib
import logging
import signal
import sys
import time
from collections import Counter

import rclpy
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2

from ..cloud import Cloud
from ..cloud.message import ros_class, to_msg
from ..errors import ToolError
from ..formats.kinds import one_line
from ..node.allocator import keep_freed_memory
from ..node.topics import latched
from .playlist import STATIC, Playlist

_log = logging.getLogger("gpu_cloud_node")

# A subscriber may find us later than we find it, and a best-effort one acknowledges nothing.
_SETTLE = 0.5  # s
_DEPTH = 1000  # with --rate, the TF and motion between two clouds go out at once


def play(playlist: Playlist, wait: float) -> Counter[str]:
    """Publish reliably, which suits either kind of subscriber. Returns each topic's count."""
    sent: Counter[str] = Counter()
    keep_freed_memory()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            node = rclpy.create_node("gpu_cloud_play")
            clouds = node.create_publisher(PointCloud2, playlist.topic, 5)
            publishers = {**_other_publishers(node, playlist.others), playlist.topic: clouds}
            _await_subscriber(clouds, wait)
            for topic, item in playlist:
                if topic in publishers:
                    publishers[topic].publish(to_msg(item) if isinstance(item, Cloud) else item)
                    sent[topic] += 1
            clouds.wait_for_all_acked(Duration(seconds=2))
            time.sleep(_SETTLE)
    except InvalidTopicNameException as error:
        raise ToolError(f"{playlist.topic!r}: {str(error).splitlines()[0].rstrip(':')}") from None
    finally:
        rclpy.try_shutdown()
    return sent


def _other_publishers(node: Node, msgtypes: dict[str, str]) -> dict[str, Publisher]:
    publishers = {}
    for topic, msgtype in msgtypes.items():
        try:
            qos = latched(1) if topic == STATIC else _DEPTH
            publishers[topic] = node.create_publisher(ros_class(msgtype), topic, qos)
        except (ImportError, InvalidTopicNameException) as error:
            _log.warning(f"{topic} is not played: {one_line(error)}")
    return publishers


def _await_subscriber(publisher: Publisher, wait: float) -> None:
    deadline = time.monotonic() + wait
    while not publisher.get_subscription_count():
        if time.monotonic() >= deadline:
            print(f"nothing subscribes to {publisher.topic_name} yet", file=sys.stderr)
            return
        time.sleep(0.05)
    time.sleep(_SETTLE)
