"""The subscriptions to TF and motion, which are fast and matter only when a cloud needs them."""

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile

from ..supervision.health import Health
from ..topics import steady_timer, subscription

_BATCH = 0.04  # seconds of messages that a cloud may have to read before it is served


class _Gate(MutuallyExclusiveCallbackGroup):
    open = True

    def can_execute(self, entity: Any) -> bool:
        return self.open and super().can_execute(entity)


class Feeds:
    """A turn of rclpy's executor costs several times what reading a message does.

    So a message wakes the node only while a cloud waits, or after a silence. Otherwise a timer
    reads them in batches, for as long as they keep coming. Each topic is read to its end, where the
    executor would take one message a turn, so a fast topic keeps up beside slow frames.
    """

    def __init__(self, node: Node, health: Health, then: Callable[[], None]) -> None:
        self._node, self._health, self._then = node, health, then
        self._open: dict[Any, tuple[Callable[[Any], None], int]] = {}  # a receiver and a depth
        self._gate = _Gate()
        self._awaited = False
        self._timer = steady_timer(node, _BATCH, self._on_timer)
        self._timer.cancel()

    def open(self, kind: type, topic: str, qos: QoSProfile, receive: Callable[[Any], None]) -> Any:
        """Returns rclpy's subscription."""

        def on_message(msg: Any) -> None:
            receive(msg)
            self._read(feed)
            self._woken()

        depth = qos.depth  # an override writes into the QoS
        feed = subscription(self._node, self._health, kind, topic, qos, on_message, self._gate)
        self._open[feed] = receive, depth
        return feed

    def close(self, feed: Any) -> None:
        del self._open[feed]
        self._node.destroy_subscription(feed)

    def poll(self) -> int:
        """Read what has arrived, and count it."""
        return sum(map(self._read, self._open))

    def destroy(self) -> None:
        for feed in list(self._open):
            self.close(feed)
        self._node.destroy_timer(self._timer)

    def set_awaited(self, awaited: bool) -> None:
        """While true, `then` runs as soon as anything arrives."""
        if awaited:
            self._wake_on_messages()
        self._awaited = awaited

    def _read(self, feed: Any) -> int:
        """At most one queue's worth, so that a flood cannot hold the node here."""
        receive, depth = self._open[feed]
        for count in range(depth):
            with feed.handle:
                taken = feed.handle.take_message(feed.msg_type, False)
            if taken is None:
                return count
            receive(taken[0])
        return depth

    def _woken(self) -> None:
        if self._awaited:
            self._then()
        else:
            self._gate.open = False
            self._timer.reset()

    def _on_timer(self) -> None:
        if not self._awaited and not self.poll():
            self._wake_on_messages()

    def _wake_on_messages(self) -> None:
        self._gate.open = True
        self._timer.cancel()
