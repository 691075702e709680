"""A subscription to clouds that follows its publishers' QoS and finds a route that carries them."""

from collections.abc import Callable
from copy import copy
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from ...cloud import Cloud
from ...errors import CloudError
from ...formats import cdr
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
)
from .doorbell import Doorbell
from .fastdds import UdpPort
from .libraries import Unavailable
from .losses import Losses
from .rcl import Receipt
from .routes import Route, Router
from .wire import Taken, Wire

_LOOK_SECONDS = 0.25  # between looks at the publishers
_OVERLAP_SECONDS = 2.0  # for the publishers to discover a new subscription
_QUIET_SECONDS = 1.0
_DEEPEST = 5000  # messages that Fast DDS holds with history: keep_all
# A node cannot give a port back, so a topic keeps its port from one subscription to the next.
_PORTS: WeakKeyDictionary[Node, dict[str, UdpPort]] = WeakKeyDictionary()


class CloudSubscription:
    """`receive` gets each cloud once, or the error in its place. `then` runs after the last.

    QoS and route are fixed for a ROS subscription, so a change takes a new one. The old one stays
    until the new one works, and what both deliver is received once.
    """

    def __init__(
        self,
        node: Node,
        health: Health,
        wire: Wire,
        topic: str,
        receive: Callable[[Cloud | CloudError], None],
        then: Callable[[], None],
    ) -> None:
        self.name = node.resolve_topic_name(topic)
        self._node, self._health, self._wire, self._topic = node, health, wire, topic
        self._receive, self._then = receive, then
        self._router, self._reader = Router(node, self.name), cdr.Reader()
        self._losses = Losses(self._router.sole_publisher)
        self._doorbell = Doorbell(lambda: self._open.values(), self._on_ready)
        self._qos = best_effort(CLOUD_DEPTH)
        with naming_overrides(self.name):  # this also writes the overrides into the QoS
            first = self._subscribe(self._qos, qos_overriding_options=OVERRIDES)
        self._open = {Route(): first}  # the last is the one that we want
        # rclpy has no public way to tell an override from a default of the same value.
        prefix = f"qos_overrides.{self.name}.subscription."
        self._followed = {"reliability", "durability"}
        self._followed -= {key.removeprefix(prefix) for key in node._parameter_overrides}
        # An override that deepens the queue asks for every message, however late.
        unbounded = self._qos.history == HistoryPolicy.KEEP_ALL
        self.keeps_all = unbounded or self._qos.depth > CLOUD_DEPTH
        self._seen: dict[tuple[int, int | None], None] = {}  # the latest messages, in order
        self._most_seen = 64 + 2 * (_DEEPEST if unbounded else self._qos.depth)
        self._changed = self._flowed = 0.0
        self._detour_works, self._said = True, ""
        node.add_waitable(self._doorbell)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_LOOK_SECONDS, self._look, clock=steady)
        self._follow()

    @property
    def advice(self) -> str:
        """What to do if large clouds go missing."""
        return self._router.advice(self._detour_works and self._wire.udp_detour)

    @property
    def counts_losses(self) -> bool:
        """Whether a cloud lost before the last one would have been counted."""
        return self._losses.exact

    def poll(self) -> int:
        """Receive what has arrived, and count it. A flood cannot hold the node here.

        A deep queue gives only its next message: its backlog stays in the middleware.
        """
        count, most = 0, 1 if self.keeps_all else CLOUD_DEPTH + 1
        while count < most and (taken := self._take()):
            cloud, receipt = taken
            if self._is_new(receipt):
                count += 1
                self._flowed = monotonic()
                if isinstance(cloud, CloudError) and receipt.number is None:
                    self._losses.skip()
                else:
                    self._lose(self._losses.before(receipt.number, receipt.gid))
                self._receive(cloud)
        return count

    def close(self) -> None:
        self._node.remove_waitable(self._doorbell)
        self._node.destroy_timer(self._timer)
        while self._open:
            self._node.destroy_subscription(self._open.popitem()[1])

    def _on_ready(self) -> None:
        if self._open:  # the executor may have seen it ready before it was closed
            self.poll()
            self._then()

    def _take(self) -> Taken | None:
        """From the oldest subscription that has a message, which keeps the order."""
        for place, subscription in enumerate(self._open.values(), 1):
            if taken := self._wire.take(subscription, self._reader):
                if place == len(self._open) > 1 and self._router.is_sure:
                    self._close_old()
                return taken
        return None

    def _is_new(self, receipt: Receipt) -> bool:
        key = receipt.sent_ns, receipt.number
        if key in self._seen:
            return not receipt.sent_ns
        self._seen[key] = None
        if len(self._seen) > self._most_seen:
            del self._seen[next(iter(self._seen))]
        return True

    def _follow(self) -> None:
        if not self._open:
            return
        wanted = self._router.route(troubled=monotonic() - self._flowed > _QUIET_SECONDS)
        wanted = Route(
            reliable=wanted.reliable and "reliability" in self._followed,
            latched=wanted.latched and "durability" in self._followed,
            udp=wanted.udp and self._detour_works and self._wire.udp_detour,
        )
        try:
            if wanted != next(reversed(self._open)):
                self._open[wanted] = self._open.pop(wanted, None) or self._subscribe_by(wanted)
                self._changed = monotonic()
            if wanted.udp:
                self._port().enlarge(self._router.socket_limit)
        except (Unavailable, OSError, RuntimeError) as error:
            if not wanted.udp:
                raise
            log.info(f"{self.name} cannot be taken over loopback UDP: {error}")
            self._detour_works = False
            return self._follow()
        self._say(wanted)

    def _look(self) -> None:
        self._follow()
        waited = monotonic() - self._changed > _OVERLAP_SECONDS
        if len(self._open) > 1 and (waited or not self._router.has_publishers):
            if self.poll():
                self._then()
            else:
                self._close_old()

    def _close_old(self) -> None:
        for route in list(self._open)[:-1]:
            self._node.destroy_subscription(self._open.pop(route))

    def _subscribe_by(self, route: Route) -> Any:
        qos = copy(self._qos)
        if route.reliable:
            qos.reliability = ReliabilityPolicy.RELIABLE
        if route.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        if not route.udp:
            return self._subscribe(qos)
        with self._port().offered(next(iter(self._open.values()))):
            return self._subscribe(qos)

    def _port(self) -> UdpPort:
        ports = _PORTS.setdefault(self._node, {})
        if self.name not in ports:
            ports[self.name] = UdpPort()
        return ports[self.name]

    def _subscribe(self, qos: QoSProfile, **options: Any) -> Any:
        events = rclpy_events.SubscriptionEventCallbacks(incompatible_qos=self._on_mismatch)
        options.update(event_callbacks=events, callback_group=self._doorbell.callback_group)
        arguments = PointCloud2, self._topic, lambda _: None, qos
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
        if not self._losses.exact and len(self._open) == 1:  # else the numbers will count them
            self._lose(event.total_count_change)

    def _lose(self, clouds: int) -> None:
        if clouds:
            self._flowed = 0.0
            self._health.counts["lost"] += clouds
            self._health.warn(
                f"lost {self.name}",
                f"the middleware lost clouds on {self.name} ({self._health.counts['lost']} so "
                f"far); unless the node is too slow for them, {self.advice}",
            )

    def _say(self, route: Route) -> None:
        """Logs how the clouds come, when that changes."""
        if not self._router.is_sure:
            return
        qos = self._open[route].qos_profile
        text = f"taking {self.name} as {qos.reliability.name.lower()}"
        if segment := self._router.small_segment:
            text += f"; its publisher has only {segment / 1e6:.1f} MB of shared memory, so "
            if route.udp:
                text += "clouds come over loopback UDP"
            else:
                text += f"larger clouds come late or never; for those, {self.advice}"
        if text != self._said:
            self._said = text
            log.info(text)
