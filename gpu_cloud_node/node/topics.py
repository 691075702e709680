"""Publishers and subscriptions whose QoS can be overridden, and which say when it does not fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    HistoryPolicy,
    QoSPolicyKind,
    QoSProfile,
    ReliabilityPolicy,
    qos_policy_name_from_kind,
)
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription

from ..cloud.message import ros_class
from ..errors import SettingsError
from .supervision.health import Health

try:
    from rclpy import event_handler as rclpy_events
except ImportError:  # Humble
    from rclpy import qos_event as rclpy_events  # type: ignore[no-redef]

CLOUD_DEPTH = 5
_POLICIES = "history depth reliability durability deadline liveliness liveliness_lease_duration"
OVERRIDES = QoSOverridingOptions([QoSPolicyKind[name.upper()] for name in _POLICIES.split()])
_QOS_HOLD = 30.0  # seconds in the diagnostics; the middleware reports each peer once

Info = dict[str, Any]


def best_effort(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def needed_class(name: str, user: str) -> Any:
    """A message's or a service's class. `user` is what needs it."""
    try:
        return ros_class(name)
    except ImportError as error:
        raise SettingsError(f"{user} needs {error.name}; install it") from None


def publisher(node: Node, health: Health, kind: type, topic: str, qos: QoSProfile) -> Any:
    name = node.resolve_topic_name(topic)
    mismatch = on_mismatch(health, name, "publisher")
    events = rclpy_events.PublisherEventCallbacks(incompatible_qos=mismatch)
    with naming_overrides(name):
        return node.create_publisher(
            kind, topic, qos, event_callbacks=events, qos_overriding_options=OVERRIDES
        )


class Inbox:
    """A subscription that is read to its end, where the executor would take one message a turn.

    So the node sees its whole backlog, and a fast topic keeps up beside slow frames. `receive`
    gets each message with what the middleware knows of it, and `then` runs after the last.
    """

    def __init__(
        self,
        node: Node,
        health: Health,
        kind: type,
        topic: str,
        qos: QoSProfile,
        receive: Callable[[Any, Info], None],
        then: Callable[[], None],
        group: CallbackGroup | None = None,
    ) -> None:
        self.name = node.resolve_topic_name(topic)
        self._node, self._receive, self._then = node, receive, then
        self._batch = qos.depth
        with_info = hasattr(Subscription, "CallbackType")  # not on Humble
        callback: Any = self._on_message if with_info else lambda msg: self._on_message(msg, {})
        mismatch = on_mismatch(health, self.name, "subscription")
        events = rclpy_events.SubscriptionEventCallbacks(incompatible_qos=mismatch)
        options: Any = {"event_callbacks": events, "qos_overriding_options": OVERRIDES}
        with naming_overrides(self.name):
            self._subscription = node.create_subscription(
                kind, topic, callback, qos, callback_group=group, **options
            )
        # An override that deepens the queue asks for every message, however late.
        self.keeps_all = qos.history == HistoryPolicy.KEEP_ALL or qos.depth > self._batch

    def poll(self, most: int | None = None) -> int:
        """Receive what has arrived, and count it. A flood cannot hold the node here."""
        subscription, most = self._subscription, most or self._batch
        for count in range(most):
            with subscription.handle:
                taken = subscription.handle.take_message(subscription.msg_type, False)
            if taken is None:
                return count
            self._receive(*taken)
        return most

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _on_message(self, msg: Any, info: Info) -> None:
        self._receive(msg, info)
        if not self.keeps_all:  # a deep backlog stays in the middleware, which bounds it
            self.poll()
        self._then()


def on_mismatch(health: Health, topic: str, ours: str) -> Callable[[Any], None]:
    theirs = "subscriber" if ours == "publisher" else "publisher"

    def warn(event: Any) -> None:
        health.warn(
            f"qos {topic}",
            f"a {theirs} of {topic} has incompatible QoS, so nothing passes; "
            f"set qos_overrides.{topic}.{ours}.{policy_of(event)} to match it",
            _QOS_HOLD,
        )

    return warn


def policy_of(mismatch: Any) -> str:
    """The policy that an incompatible-QoS event is about, as the overrides name it."""
    name = qos_policy_name_from_kind(mismatch.last_policy_kind)
    return str(name.lower().removesuffix("_qos_policy"))


@contextmanager
def naming_overrides(topic: str) -> Iterator[None]:
    try:
        yield
    except (ParameterException, RuntimeError, AssertionError, TypeError, ValueError) as error:
        raise SettingsError(f"qos_overrides.{topic} is invalid: {error}") from None
