"""A publisher of clouds."""

from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import PointCloud2

from ...cloud import Cloud
from ..supervision.health import Health
from ..topics import CLOUD_DEPTH, publisher
from .wire import Wire


class CloudPublisher:
    def __init__(self, node: Node, health: Health, wire: Wire, topic: str) -> None:
        self._node, self._wire = node, wire
        self._publisher = publisher(node, health, PointCloud2, topic, QoSProfile(depth=CLOUD_DEPTH))
        self.topic_name: str = self._publisher.topic_name

    def get_subscription_count(self) -> int:
        return int(self._publisher.get_subscription_count())

    def publish(self, cloud: Cloud) -> None:
        self._wire.publish(self._publisher, cloud)

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)
