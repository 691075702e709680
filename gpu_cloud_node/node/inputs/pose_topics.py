"""The subscriptions to TF and motion that the settings call for."""

from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

from ...cloud.message import ros_class
from ...settings import Settings
from ...sync import Backlog
from ...sync.motions import MESSAGE_TYPES, motion_sources
from ...sync.poses import tf_topics
from ...sync.values import links_of
from ..supervision.health import Health
from ..topics import best_effort, latched, needed_class
from .feeds import Feeds

_DEPTH = 5000  # what a bag that is played fast may send during one slow frame
_STATIC_DEPTH = 100


class PoseTopics:
    """Feeds a backlog's transforms and motions."""

    def __init__(self, node: Node, health: Health, feeds: Feeds, backlog: Backlog) -> None:
        self._node, self._health, self._feeds = node, health, feeds
        self._transforms, self._motions = backlog.transforms, backlog.motions
        self._tf: dict[str, Any] = {}  # the subscriptions, by topic
        self._motion: dict[str, tuple[str, Any]] = {}  # by source: the type and the subscription
        self._users: dict[str, str] = {}  # by source: the setting that asks for it
        self._heard: set[str] = set()  # the sources, since the last `follow_publishers`

    def configure(self, settings: Settings) -> None:
        self._listen_to_tf(tf_topics(settings))
        self._motions.configure(settings)
        self._users = motion_sources(settings)
        for source in self._motion.keys() - self._users.keys():
            self._feeds.close(self._motion.pop(source)[1])
        for source in sorted(self._users.keys() - self._motion.keys()):
            self._listen_to_motion(source, self._published_type(source, ""))

    def follow_publishers(self) -> None:
        """A twist comes in two types, and a process can subscribe to a topic with only one."""
        heard, self._heard = self._heard, set()
        for source, (current, _) in list(self._motion.items()):
            if source not in heard and (name := self._published_type(source, current)) != current:
                self._listen_to_motion(source, name)

    def _listen_to_tf(self, topics: set[str]) -> None:
        """/tf is busy on most robots, so the node listens only where its settings can need it."""
        for topic in self._tf.keys() - topics:
            self._feeds.close(self._tf.pop(topic))
            self._transforms.clear_dynamic()
        for topic in sorted(topics - self._tf.keys()):
            try:
                kind = ros_class("tf2_msgs/msg/TFMessage")
            except ImportError:  # no fault until a cloud needs a lookup
                advice = "install it, or use transform.source: fixed"
                self._transforms.unavailable = f"tf2_msgs is not installed; {advice}"
                return
            static = topic == "/tf_static"
            qos = latched(_STATIC_DEPTH) if static else QoSProfile(depth=_DEPTH)
            self._tf[topic] = self._feeds.open(kind, topic, qos, partial(self._on_tf, static))

    def _published_type(self, source: str, current: str) -> str:
        names = MESSAGE_TYPES[source]
        if len(names) == 1:
            return names[0]
        publishers = self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(source))
        offered = {publisher.topic_type for publisher in publishers} or {current}
        return next((name for name in names if name in offered), names[0])

    def _listen_to_motion(self, source: str, name: str) -> None:
        kind = needed_class(name, self._users[source])
        if source in self._motion:
            self._feeds.close(self._motion.pop(source)[1])
        feed = self._feeds.open(kind, source, best_effort(_DEPTH), partial(self._on_motion, source))
        self._motion[source], self._motions.topics[source].name = (name, feed), feed.topic_name

    def _on_tf(self, static: bool, msg: Any) -> None:
        for link in links_of(msg):
            if not self._transforms.add(*link, static):
                cause = "a frame has no name, or its values are no pose; check its publisher"
                self._health.warn("tf", f"ignored a transform {link[0]!r} -> {link[1]!r}: {cause}")

    def _on_motion(self, source: str, msg: Any) -> None:
        self._heard.add(source)
        topic = self._motions.topics[source]
        if not topic.add(msg):
            self._health.counts["motion_rejected"] += 1
            cause = "its values are missing or not finite, or it names another frame"
            self._health.warn("motion", f"ignored a message on {topic.name}: {cause}")
