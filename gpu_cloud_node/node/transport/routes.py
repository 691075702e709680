"""Moves an input from one ROS subscription to another without losing a driver that worked.

QoS and route are fixed for a subscription, so each change takes a new one. What the publishers
offer is only a guess at what will deliver, so three rules go by what does:

- An old route stays until the wanted one has delivered, or it has fallen silent itself.
- During a silence the other way, through the UDP port or not, is tried beside the wanted one.
- A way that misses what the other delivers is given up, until the publishers change.
"""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from rclpy.node import Node

from ..log import log
from .fastdds import UdpPort
from .publishers import Publishers, Route

# All in seconds.
_DISCOVERY = 2.0  # for the publishers to find a new subscription
_LATE = 1.0  # by which one route may deliver a message after another
_LONGEST = 15.0  # that a silent route is kept, and between two tries of the other way
# A node cannot give a port back, so a topic keeps its port from one subscription to the next.
_PORTS: WeakKeyDictionary[Node, dict[str, UdpPort]] = WeakKeyDictionary()


class Routes:
    """`first` is a subscription for `Route()`, and `subscribe` makes one with a route's QoS."""

    def __init__(
        self,
        node: Node,
        topic: str,
        publishers: Publishers,
        first: Any,
        subscribe: Callable[[Route], Any],
    ) -> None:
        self.wanted = Route()
        self.detour_works = True
        self._node, self._topic, self._publishers = node, topic, publishers
        self._subscribe = subscribe
        self.open = {self.wanted: first}  # to be read in this order
        self._active = {self.wanted: monotonic()}  # when each was opened, or last delivered
        self._gids = publishers.gids
        self._start_over()

    def _start_over(self) -> None:
        """What was learnt of other publishers says nothing of these."""
        self._only_udp: bool | None = None  # set once one way has been given up
        self._proven = False  # whether the wanted route has delivered
        self._changed = monotonic()  # of the wanted route, or of the publishers
        self._missed = math.inf  # since when the wanted route owes a message
        self._heard = self._period = self._tried = 0.0

    @property
    def gave_up(self) -> bool:
        """Whether the wanted route goes the other way than the publishers suggest."""
        return self._only_udp == self.wanted.udp

    def delivered(self, route: Route, new: bool) -> None:
        """A message has come by this route. It is not `new` if another route had it first."""
        now = self._active[route] = monotonic()
        if new:
            self._period, self._heard = now - self._heard if self._heard else 0.0, now
        if route == self.wanted:
            self._missed, self._proven = math.inf, True
            if len(self.open) > 1 and self._publishers.examined:
                self._close(*(other for other in self.open if other != route))
        elif new and route.udp != self.wanted.udp and now - self._changed > _DISCOVERY:
            self._missed = min(self._missed, now)

    def follow(self, best: Route, may_detour: bool) -> None:
        """Open what is wanted now, given the `best` that the publishers offer."""
        if self._gids != self._publishers.gids:
            self._gids = self._publishers.gids
            self._start_over()
        udp = best.udp if self._only_udp is None else self._only_udp
        if not (udp and may_detour and self._add_detour(best._replace(udp=True))):
            udp = False
            self._add(best._replace(udp=False))
        if (wanted := best._replace(udp=udp)) != self.wanted:
            self.wanted, self._changed = wanted, monotonic()
            self._missed, self._proven = math.inf, False
            self.open[wanted] = self.open.pop(wanted)  # so that the others are read to their end
            self._active = dict.fromkeys(self.open, self._changed)

    def review(self, may_detour: bool) -> None:
        """Close the routes that have fallen silent, and try the other way if all have.

        Call it only while no message waits, or a route that is unread would seem silent.
        """
        now, patience = monotonic(), min(max(_DISCOVERY, 3 * self._period), _LONGEST)
        spare = [route for route in self.open if route != self.wanted]
        if now - self._missed > _LATE:
            self._only_udp, self._missed = not self.wanted.udp, math.inf
            return
        if spare:
            self._tried = now
            idle = (r for r in spare if not self._gids or now - self._active[r] > patience)
            self._close(*idle)
            return
        silence = now - max(self._heard, self._changed)
        overdue = silence > (2 * patience if self._proven else _LATE)
        rested = now - self._tried > min(max(_LATE, silence / 4), _LONGEST)
        if overdue and rested and self._publishers.examined:
            other = self.wanted._replace(udp=not self.wanted.udp)
            if not other.udp:
                self._add(other)
            elif may_detour and self._publishers.udp_may_serve:
                self._add_detour(other)

    def close(self) -> None:
        self._close(*self.open)

    def _add(self, route: Route) -> None:
        if route not in self.open:
            self.open[route], self._active[route] = self._subscribe(route), monotonic()

    def _add_detour(self, route: Route) -> bool:
        """False if that cannot be done, now or earlier."""
        if not self.detour_works:
            return False
        try:
            ports = _PORTS.setdefault(self._node, {})
            if self._topic not in ports:
                ports[self._topic] = UdpPort()
            if route not in self.open:
                with ports[self._topic].offered(self.open[self.wanted]):
                    self._add(route)
            ports[self._topic].enlarge(self._publishers.socket_limit)
        except Exception as error:  # of any kind, from a version that we have not seen
            log.info(f"{self._topic} cannot be taken over loopback UDP: {error}")
            self.detour_works = False
        return self.detour_works

    def _close(self, *routes: Route) -> None:
        for route in routes:
            self._node.destroy_subscription(self.open.pop(route))
