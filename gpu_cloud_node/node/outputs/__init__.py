"""Everything that the node publishes for a frame: a topic for each product of the settings."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from ...backends.job import DEFAULT_OUTPUT
from ...errors import SettingsError
from ...formats.products import Product
from ...settings import Settings
from ...sync.own_links import OwnLinks
from ...sync.transforms import TransformTree
from ..log import log
from ..supervision.health import Health
from ..transport.wire import Wire
from .markers import CropMarkers
from .publisher import ProductPublisher


class Outputs:
    def __init__(self, node: Node, health: Health, wire: Wire) -> None:
        self._node, self._health, self._wire = node, health, wire
        self._publishers: dict[Product, ProductPublisher] = {}
        self._always: set[str] = set()  # topics that are made with nobody subscribed
        self._counters: list[tuple[str, Callable[[], int]]] = []  # of the others' subscribers
        self._links = OwnLinks(health.warn)
        self._markers = CropMarkers(node, health)
        self._settings, self._cloud_frame = Settings(), ""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(one.topic_name for one in self._publishers.values()))

    def configure(self, settings: Settings) -> None:
        """Make the publishers fit the settings."""
        products, outputs = settings.products, settings.every_output
        for product in [product for product in self._publishers if product not in products]:
            # A ground topic outlasts its mode, so that subscribers stay connected.
            if product.member != "ground" or product.owner not in outputs:
                self._publishers.pop(product).close()
        for product in products:
            if product not in self._publishers:
                try:
                    publisher = ProductPublisher(self._node, self._health, self._wire, product)
                    self._publishers[product] = publisher
                except SettingsError as error:
                    if not product.optional:
                        raise
                    log.warning(str(error))
        asked = {p.topic: one for p, one in self._publishers.items() if p.kind != "transform"}
        self._always = {topic for topic, one in asked.items() if self._is_latched(one.topic_name)}
        self._always.update(memory.output for memory in settings.memories.values())
        if len(outputs) == 1:
            self._always.update(outputs)
        others = sorted(asked.keys() - self._always)
        self._counters = [(topic, asked[topic].get_subscription_count) for topic in others]
        self._health.keep(outputs, settings.memories)
        self._settings = settings
        self._markers.show(settings, self._cloud_frame)

    def wanted(self) -> frozenset[str]:
        """The topics to make.

        With no subscriber at all it is `output`, so that the diagnostics have something to show.
        """
        wanted = self._always.union(topic for topic, count in self._counters if count())
        return frozenset(wanted or [DEFAULT_OUTPUT])

    def publish(self, products: list[tuple[Product, Any]], transforms: TransformTree) -> None:
        """Takes them out of the list."""
        while products:
            product, value = products.pop(0)
            if product not in self._publishers:
                continue
            if product.kind != "transform" or self._links.may_send(
                value, product.owner, transforms
            ):
                self._publishers[product].publish(value)

    def note_frame(self, cloud_frame: str) -> None:
        if cloud_frame != self._cloud_frame:
            self._cloud_frame = cloud_frame
            self._markers.show(self._settings, cloud_frame)

    def close(self) -> None:
        self._markers.close()
        while self._publishers:
            self._publishers.popitem()[1].close()

    def _is_latched(self, topic: str) -> bool:
        """Then a subscriber that comes later expects the last message."""
        key = f"qos_overrides.{topic}.publisher.durability"
        return bool(self._node.get_parameter_or(key).value == "transient_local")
