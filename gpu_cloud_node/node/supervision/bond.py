"""The heartbeat that Nav2's lifecycle manager expects of each active node."""

from uuid import uuid4

from rclpy.node import Node

from ..log import log
from ..topics import steady_timer

_PERIOD = 0.2  # seconds; the manager waits 2 s for the first beat
_TIMEOUT = 4.0  # the manager's default; in the message it is only for display


class Heartbeat:
    """Our half of a bond. It does not listen to the other half, as bondpy would.

    Nav2's servers carry on when their manager dies, and so do we. Listening would cost a Python
    callback for every beat of every node on the topic, some 200 a second.
    """

    def __init__(self, node: Node) -> None:
        self._node, self._timer = node, None
        try:
            from bond.msg import Status
        except ImportError:
            log.info("no bond package, so no heartbeat: Nav2's manager needs bond_timeout: 0.0")
            return
        self._status = Status(
            id=node.get_name(), heartbeat_period=_PERIOD, heartbeat_timeout=_TIMEOUT
        )
        self._publisher = node.create_publisher(Status, "bond", 5)
        self._timer = steady_timer(node, _PERIOD, self._beat)  # the manager counts wall time
        self._timer.cancel()

    def set_active(self, active: bool) -> None:
        """An inactive node says so once, or the manager would learn of it only by its timeout."""
        if self._timer is None or active == self._status.active:
            return
        self._status.active = active
        if active:
            self._status.instance_id = str(uuid4())
            self._timer.reset()
        else:
            self._timer.cancel()
        self._beat()

    def _beat(self) -> None:
        self._status.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(self._status)
