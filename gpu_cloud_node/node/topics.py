"""Publishers and subscriptions whose QoS can be overridden, and which say when it does not fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    QoSPolicyKind,
    QoSProfile,
    ReliabilityPolicy,
    qos_policy_name_from_kind,
)
from rclpy.qos_overriding_options import QoSOverridingOptions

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


def best_effort(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def steady_timer(node: Node, seconds: float, callback: Callable[[], None]) -> Any:
    """It runs while simulated time is paused."""
    return node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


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


def subscription(
    node: Node, health: Health, kind: type, topic: str, qos: QoSProfile, callback: Any, group: Any
) -> Any:
    name = node.resolve_topic_name(topic)
    mismatch = on_mismatch(health, name, "subscription")
    events = rclpy_events.SubscriptionEventCallbacks(incompatible_qos=mismatch)
    options: Any = {"event_callbacks": events, "qos_overriding_options": OVERRIDES}
    with naming_overrides(name):
        return node.create_subscription(kind, topic, callback, qos, callback_group=group, **options)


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
