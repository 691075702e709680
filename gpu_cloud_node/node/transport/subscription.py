"""A subscription that follows its publishers' type and QoS, by a route that carries them."""

from collections.abc import Callable, Sequence
from copy import copy
from time import monotonic
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rclpy.waitable import NumberOfEntities, Waitable

from ...cloud.message import ros_class
from ...errors import CloudError
from ...formats.messages import CAMERA_INFO, CLOUD
from ..log import log
from ..supervision.health import Health
from ..topics import (
    CLOUD_DEPTH,
    OVERRIDES,
    best_effort,
    naming_overrides,
    on_mismatch,
    policy_of,
    rclpy_events,
    steady_timer,
)
from .losses import Losses
from .publishers import Publishers, Route
from .rcl import Receipt
from .routes import Routes
from .wire import TopicDecoder, Wire

_LOOK_SECONDS = 0.25  # between looks at the publishers
_QUIET_SECONDS = 1.0
_DEEPEST = 5000  # messages that Fast DDS holds with history: keep_all


class _NoSubscriptions(ReentrantCallbackGroup):
    """Keeps the executor from taking the messages itself."""

    def can_execute(self, entity: Any) -> bool:
        return not isinstance(entity, Subscription)


class Follower(Waitable):
    """`receive` gets each message once, or the error in its place. `then` runs after the last.

    It takes whichever of `msgtypes` is published, and the first until one is. `on_type` runs
    before it subscribes to one, and makes the topic an input: its QoS can then be overridden, and
    its losses and its route are reported.

    Several ROS subscriptions may be open while the route changes. The executor waits on them all.
    """

    def __init__(
        self,
        node: Node,
        health: Health,
        wire: Wire,
        topic: str,
        msgtypes: Sequence[str],
        receive: Callable[[Any], None],
        then: Callable[[], None],
        on_type: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(_NoSubscriptions())
        self.name = node.resolve_topic_name(topic)
        self.unreadable = ""  # why the topic's publishers cannot be followed
        self._node, self._health, self._wire, self._topic = node, health, wire, topic
        self._msgtypes, self._receive, self._then, self._on_type = msgtypes, receive, then, on_type
        self._qos, self._closed = best_effort(CLOUD_DEPTH), False
        self._followed = {"reliability", "durability"}
        if on_type:
            with naming_overrides(self.name):  # this also writes the overrides into the QoS
                self._start(msgtypes[0], qos_overriding_options=OVERRIDES)
            # rclpy has no public way to tell an override from a default of the same value.
            prefix = f"qos_overrides.{self.name}.subscription."
            self._followed -= {key.removeprefix(prefix) for key in node._parameter_overrides}
        else:
            self._start(msgtypes[0])
        # An override that deepens the queue asks for every message, however late.
        unbounded = self._qos.history == HistoryPolicy.KEEP_ALL
        self.keeps_all = unbounded or self._qos.depth > CLOUD_DEPTH
        self._seen: dict[tuple[int, int | None], None] = {}  # the latest messages, in order
        self._most_seen = 64 + 2 * (_DEEPEST if unbounded else self._qos.depth)
        self._flowed, self._said = 0.0, ""
        self._places: list[int] = []  # in the executor's wait set
        node.add_waitable(self)
        self._timer = steady_timer(node, _LOOK_SECONDS, self._look)
        self._follow()

    @property
    def advice(self) -> str:
        """What to do if large clouds go missing."""
        return self._publishers.advice(self._routes.detour_works and self._wire.udp_detour)

    @property
    def counts_losses(self) -> bool:
        """Whether a cloud lost before the last one would have been counted."""
        return self._losses.exact

    def poll(self) -> int:
        """Receive what has arrived, and count it. A flood cannot hold the node here.

        A deep queue gives only its next message: its backlog stays in the middleware.
        """
        count, most = 0, 1 if self.keeps_all else CLOUD_DEPTH + 1
        while count < most and (new := self._take()) is not None:
            count += new
        return count

    def close(self) -> None:
        self._closed = True
        self._node.remove_waitable(self)
        self._node.destroy_timer(self._timer)
        self._routes.close()

    def get_num_entities(self) -> NumberOfEntities:
        return NumberOfEntities(num_subs=len(self._open))

    def add_to_wait_set(self, wait_set: Any) -> None:
        self._places = [wait_set.add_subscription(s.handle) for s in self._open.values()]

    def is_ready(self, wait_set: Any) -> bool:
        """Does the work here, and so never has a task: making one would cost each cloud 0.1 ms."""
        for place in self._places:
            if self._open and wait_set.is_ready("subscription", place):
                self.poll()
                self._then()
                break
        return False

    def __enter__(self) -> None:
        """The executor's thread is the only one that destroys subscriptions, so none is held."""

    def __exit__(self, *_: Any) -> None:
        pass

    @property
    def _may_detour(self) -> bool:
        return self._wire.udp_detour and self._reader.msgtype != CAMERA_INFO  # which is small

    def _start(self, msgtype: str, **options: Any) -> None:
        self._class = ros_class(msgtype)
        first = self._subscribe(self._qos, **options)
        self._publishers = Publishers(self._node, self.name, msgtype)
        self._reader, self._losses = TopicDecoder(msgtype), Losses(self._publishers.sole)
        self._routes = Routes(self._node, self.name, self._publishers, first, self._subscribe_by)
        self._open = self._routes.open

    def _follow_type(self) -> None:
        """A process can have only one type on a topic, so the old subscriptions go first."""
        current, others = self._reader.msgtype, self._publishers.other_types
        usable = [msgtype for msgtype in self._msgtypes if msgtype in others]
        self.unreadable = ""
        if self._open and self._publishers.gids:
            if others:
                ignored = f"{self.name} is also published as {min(others)}, which is ignored"
                self._health.warn(f"types {self.name}", f"{ignored}; give each type its own topic")
        elif usable or not self._open:
            self._change_type(usable[0] if usable else current)
        elif others:
            known = ", ".join(dict.fromkeys(name.rpartition("/")[2] for name in self._msgtypes))
            self.unreadable = f"it is published as {min(others)}, but the node takes only {known}"
        if self.unreadable:
            self._health.warn(f"type {self.name}", f"{self.name} cannot be read: {self.unreadable}")

    def _change_type(self, msgtype: str) -> None:
        try:
            ros_class(msgtype).__class__.__import_type_support__()
            self._routes.close()
            if self._on_type:
                self._on_type(msgtype)
            self._start(msgtype)
        except ImportError:
            package = msgtype.partition("/")[0]
            self.unreadable = (
                f"it is published as {msgtype}, but the package {package} is not installed here; "
                f"source the driver's workspace before starting the node"
            )
        except Exception as error:  # rclpy has many types; the next look tries again
            self.unreadable = f"subscribing to it as {msgtype} failed: {error}"
        self._follow()

    def _take(self) -> bool | None:
        """Whether the next message was new; None if there is none."""
        for route, subscription in self._open.items():
            if taken := self._wire.take(subscription, self._reader):
                new = self._is_new(taken[1])
                self._routes.delivered(route, new)
                if new:
                    self._accept(*taken)
                return new
        return None

    def _accept(self, message: Any, receipt: Receipt) -> None:
        self._flowed = monotonic()
        if isinstance(message, CloudError) and receipt.number is None:
            self._losses.skip()
        else:
            self._lose(self._losses.before(receipt.number, receipt.gid))
        self._receive(message)

    def _is_new(self, receipt: Receipt) -> bool:
        key = receipt.sent_ns, receipt.number
        if key in self._seen:
            return not receipt.sent_ns
        self._seen[key] = None
        if len(self._seen) > self._most_seen:
            del self._seen[next(iter(self._seen))]
        return True

    def _follow(self) -> None:
        if self._closed:
            return
        self._publishers.update(troubled=monotonic() - self._flowed > _QUIET_SECONDS)
        if not self._open:
            return
        best = self._publishers.best_route()
        best = best._replace(
            reliable=best.reliable and "reliability" in self._followed,
            latched=best.latched and "durability" in self._followed,
        )
        self._routes.follow(best, self._may_detour)
        self._say(self._routes.wanted)

    def _look(self) -> None:
        self._follow()
        if self.poll():
            self._then()
        elif not self._closed:
            self._follow_type()
            if self._open:
                self._routes.review(self._may_detour)

    def _subscribe_by(self, route: Route) -> Any:
        qos = copy(self._qos)
        if route.reliable:
            qos.reliability = ReliabilityPolicy.RELIABLE
        if route.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        return self._subscribe(qos)

    def _subscribe(self, qos: QoSProfile, **options: Any) -> Any:
        events = rclpy_events.SubscriptionEventCallbacks(incompatible_qos=self._on_mismatch)
        options.update(event_callbacks=events, callback_group=self.callback_group)
        arguments = self._class, self._topic, lambda _: None, qos
        events.message_lost = self._on_lost
        events.matched = lambda _: self._follow()  # sooner than the timer; Humble ignores it
        try:
            return self._node.create_subscription(*arguments, **options)
        except rclpy_events.UnsupportedEventTypeError:  # by this middleware
            events.message_lost = events.matched = None
            return self._node.create_subscription(*arguments, **options)

    def _on_mismatch(self, event: Any) -> None:
        if policy_of(event) in self._followed:
            self._follow()
        else:
            on_mismatch(self._health, self.name, "subscription")(event)

    def _on_lost(self, event: Any) -> None:
        if not self._losses.exact and len(self._open) == 1:  # else the numbers count them
            self._lose(event.total_count_change)

    def _lose(self, clouds: int) -> None:
        if clouds and self._on_type:
            self._flowed = 0.0
            self._health.counts["lost"] += clouds
            self._health.warn(
                f"lost {self.name}",
                f"the middleware lost clouds on {self.name} ({self._health.counts['lost']} so "
                f"far); unless the node is too slow for them, {self.advice}",
            )

    def _say(self, route: Route) -> None:
        """Logs how the clouds come, when that changes."""
        if not (self._on_type and self._publishers.examined):
            return
        text = f"taking {self.name} as {self._open[route].qos_profile.reliability.name.lower()}"
        if self._reader.msgtype != CLOUD:
            text += f" {self._reader.msgtype}"
        if self._routes.gave_up:
            failed = "the usual way" if route.udp else "loopback UDP"
            text += f"; nothing came by {failed}, so clouds come by the other route"
        elif self._publishers.unshared:
            text += "; its publisher shares no memory with the node, so "
            text += "clouds come over loopback UDP" if route.udp else f"if none come, {self.advice}"
        elif segment := self._publishers.small_segment:
            text += f"; its publisher has only {segment / 1e6:.1f} MB of shared memory, so "
            if route.udp:
                text += "clouds come over loopback UDP"
            else:
                text += f"larger clouds come late or never; for those, {self.advice}"
        if text != self._said:
            self._said = text
            log.info(text)
