"""Everything that the node publishes for a frame, but for the odometry."""

from collections.abc import Collection
from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import LaserScan as LaserScanMsg

from ..backends.job import DEFAULT_OUTPUT
from ..pipeline import Result
from ..settings import Settings
from ..stages.scan.beams import LaserScan
from ..sync.poses import runs_odometry
from .markers import CropMarkers
from .messages import to_scan_msg
from .supervision.health import Health
from .topics import CLOUD_DEPTH, publisher
from .transport.publisher import CloudPublisher
from .transport.wire import Wire


class Topic(NamedTuple):
    output: str
    part: str  # the member of its `Result`: "cloud", "scan" or "ground"


def output_topics(settings: Settings) -> dict[str, Topic]:
    topics = {}
    for name, own in {DEFAULT_OUTPUT: settings, **settings.outputs}.items():
        topics[name] = Topic(name, own["output.type"])
        if own["ground.mode"] != "none":
            topics["ground" if name == DEFAULT_OUTPUT else f"{name}/ground"] = Topic(name, "ground")
    return topics


class ScanPublisher:
    def __init__(self, node: Node, health: Health, topic: str) -> None:
        self._node = node
        self._publisher = publisher(
            node, health, LaserScanMsg, topic, QoSProfile(depth=CLOUD_DEPTH)
        )
        self.topic_name: str = self._publisher.topic_name
        self._last_ns = 0

    def get_subscription_count(self) -> int:
        return int(self._publisher.get_subscription_count())

    def publish(self, scan: LaserScan) -> None:
        step_ns, self._last_ns = scan.stamp_ns - self._last_ns, scan.stamp_ns
        self._publisher.publish(to_scan_msg(scan, step_ns * 1e-9 if 0 < step_ns <= 10**9 else 0.0))

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)


class Outputs:
    def __init__(self, node: Node, health: Health, wire: Wire) -> None:
        self._node, self._health, self._wire = node, health, wire
        self._topics: dict[str, Topic] = {}
        self._publishers: dict[str, CloudPublisher | ScanPublisher] = {}
        self._always: set[str] = set()  # topics that are made with nobody subscribed
        self._markers = CropMarkers(node, health)
        self._settings, self._cloud_frame = Settings(), ""

    @property
    def names(self) -> list[str]:
        return [one.topic_name for one in self._publishers.values()]

    def configure(self, settings: Settings) -> None:
        """Make the publishers fit the settings."""
        topics = output_topics(settings)
        for name, topic in list(self._topics.items()):
            # A ground topic outlasts its mode, so that subscribers stay connected.
            if topics.get(name) != topic and not (
                topic.part == "ground" and topic.output in topics
            ):
                del self._topics[name]
                self._publishers.pop(name).close()
        for name, topic in topics.items():
            if name not in self._topics:
                self._publishers[name], self._topics[name] = self._advertise(name, topic), topic
        self._always = set(filter(self._is_latched, topics))
        if runs_odometry(settings) or not settings.outputs:
            self._always.add(DEFAULT_OUTPUT)
        self._health.keep_outputs({topic.output for topic in topics.values()})
        self._settings = settings
        self._markers.show(settings, self._cloud_frame)

    def wanted(self) -> frozenset[str]:
        """The topics to make.

        With no subscriber at all it is `output`, so that the diagnostics have something to show.
        """
        publishers, always = self._publishers.items(), self._always
        wanted = [
            name for name, one in publishers if name in always or one.get_subscription_count()
        ]
        return frozenset(wanted or [DEFAULT_OUTPUT])

    def publish(self, made: dict[str, Result], wanted: Collection[str]) -> None:
        """`made` goes by output."""
        for name, topic in self._topics.items():
            if name in wanted and topic.output in made:
                part = getattr(made[topic.output], topic.part)
                if part is not None:
                    self._publishers[name].publish(part)

    def note_frame(self, cloud_frame: str) -> None:
        if cloud_frame != self._cloud_frame:
            self._cloud_frame = cloud_frame
            self._markers.show(self._settings, cloud_frame)

    def close(self) -> None:
        self._markers.close()
        self._topics.clear()
        while self._publishers:
            self._publishers.popitem()[1].close()

    def _advertise(self, name: str, topic: Topic) -> CloudPublisher | ScanPublisher:
        if topic.part == "scan":
            return ScanPublisher(self._node, self._health, name)
        return CloudPublisher(self._node, self._health, self._wire, name)

    def _is_latched(self, name: str) -> bool:
        """Then a subscriber that comes later expects the last message."""
        key = f"qos_overrides.{self._publishers[name].topic_name}.publisher.durability"
        return bool(self._node.get_parameter_or(key).value == "transient_local")
