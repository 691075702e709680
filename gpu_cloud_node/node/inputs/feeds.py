"""The subscriptions to TF and motion, which are fast and matter only when a cloud needs them."""

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock
from rclpy.node import Node
from rclpy.qos import QoSProfile

from ..supervision.health import Health
from ..topics import Inbox, Info

_BATCH = 0.04  # seconds of messages that a cloud may have to read before it is served


class _Gate(MutuallyExclusiveCallbackGroup):
    open = True

    def can_execute(self, entity: Any) -> bool:
        return self.open and super().can_execute(entity)


class Feeds:
    """A turn of rclpy's executor costs several times what reading a message does.

    So a message wakes the node only while a cloud waits, or after a silence. Otherwise a timer
    reads them in batches, for as long as they keep coming.
    """

    def __init__(self, node: Node, health: Health, steady: Clock, then: Callable[[], None]) -> None:
        self._node, self._health, self._then = node, health, then
        self._inboxes: list[Inbox] = []
        self._gate = _Gate()
        self._awaited = False
        self._timer = node.create_timer(_BATCH, self._on_timer, clock=steady)
        self._timer.cancel()

    def open(
        self, kind: type, topic: str, qos: QoSProfile, receive: Callable[[Any, Info], None]
    ) -> Inbox:
        inbox = Inbox(self._node, self._health, kind, topic, qos, receive, self._woken, self._gate)
        self._inboxes.append(inbox)
        return inbox

    def close(self, inbox: Inbox) -> None:
        self._inboxes.remove(inbox)
        inbox.close()

    def poll(self) -> int:
        """Read what has arrived, and count it."""
        return sum(inbox.poll() for inbox in self._inboxes)

    def destroy(self) -> None:
        while self._inboxes:
            self._inboxes.pop().close()
        self._node.destroy_timer(self._timer)

    def set_awaited(self, awaited: bool) -> None:
        """While true, `then` runs as soon as anything arrives."""
        if awaited:
            self._wake_on_messages()
        self._awaited = awaited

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
