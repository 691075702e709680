"""A publisher of one product. Clouds go out through the wire, which spares copies."""

from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from ...formats.products import KINDS, Product, to_msg
from ..supervision.health import Health
from ..topics import CLOUD_DEPTH, latched, needed_class, publisher
from ..transport.wire import Wire

_DEPTHS = {"odometry": 10, "transform": 100}


class ProductPublisher:
    def __init__(self, node: Node, health: Health, wire: Wire, product: Product) -> None:
        self._node, self._wire, self._kind, self._last_ns = node, wire, product.kind, 0
        kind = needed_class(KINDS[product.kind].msgtype, f"the {product.owner}'s {product.topic}")
        depth = _DEPTHS.get(product.kind, CLOUD_DEPTH)
        qos = latched(1) if product.latched else QoSProfile(depth=depth)
        self._publisher = publisher(node, health, kind, product.topic, qos)
        self.topic_name: str = self._publisher.topic_name

    def get_subscription_count(self) -> int:
        return int(self._publisher.get_subscription_count())

    def publish(self, value: Any) -> None:
        if self._kind == "cloud":
            return self._wire.publish(self._publisher, value)
        step_ns, self._last_ns = value.stamp_ns - self._last_ns, value.stamp_ns
        period = step_ns * 1e-9 if 0 < step_ns <= 10**9 else 0.0
        self._publisher.publish(to_msg(self._kind, value, period))

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)
