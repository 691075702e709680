"""The timer behind `odometry.rate`."""

from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.timer import Timer

from ...settings import Settings

_SHORTEST_PERIOD = 0.004  # s; beyond that rate, a turn gives several poses


class Carrier:
    """Calls `carry` twice for each pose that is due. The aids' stamps decide what it gives."""

    def __init__(self, node: Node, carry: Callable[[], None]) -> None:
        self._node, self._carry = node, carry
        self._timer: Timer | None = None

    def configure(self, settings: Settings) -> None:
        self.close()
        if rate := max((memory.rate for memory in settings.memories.values()), default=0.0):
            period, steady = (
                max(0.5 / rate, _SHORTEST_PERIOD),
                Clock(clock_type=ClockType.STEADY_TIME),
            )
            self._timer = self._node.create_timer(min(period, 0.1), self._carry, clock=steady)

    def close(self) -> None:
        if self._timer is not None:
            self._node.destroy_timer(self._timer)
        self._timer = None
