"""A topic's publishers: how to subscribe to them, and what to tell a user who loses clouds."""

import os
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.utilities import get_rmw_implementation_identifier

from ...environment import profile_command
from . import fastdds

_STOCK_SEGMENT = 512 << 10
_SMALL_SEGMENT = 8 << 20  # our profile's is 64 MB
_SEARCH_SECONDS = 1.0  # a new publisher's first packets may reach its segment this much later
_BUSY_START_SECONDS = 10.0  # and on a busy machine, this much
_SOCKET_COMMAND = f"sudo sysctl -w net.core.rmem_max={fastdds.SOCKET_BYTES}"
_SHARE_MEMORY = "run the driver as the node's user, and containers with --ipc=host"


class Route(NamedTuple):
    reliable: bool = False
    latched: bool = False
    udp: bool = False  # through a UDP port of its own, and not as the middleware would choose


@dataclass
class _Publisher:
    reliable: bool
    latched: bool
    since: float
    remote: bool
    searched: float = 0.0
    segment: int | None = None  # bytes of its shared memory


class Publishers:
    """Those of one topic that publish `type_name`."""

    def __init__(self, node: Node, topic: str, type_name: str) -> None:
        self.socket_limit = 0
        self.examined = False  # there are some, and the search for their shared memory is over
        self.other_types: set[str] = set()  # that the topic is published as
        self._node, self._topic, self._type_name = node, topic, type_name
        self._middleware = get_rmw_implementation_identifier()
        self._fast_dds = "fastrtps" in self._middleware
        self._known: dict[bytes, _Publisher] = {}
        self._udp = True

    @property
    def gids(self) -> frozenset[bytes]:
        return frozenset(self._known)

    @property
    def small_segment(self) -> int | None:
        sizes = (publisher.segment or _SMALL_SEGMENT for publisher in self._known.values())
        return min((size for size in sizes if size < _SMALL_SEGMENT), default=None)

    @property
    def unshared(self) -> bool:
        """Whether one on this host has no shared memory that we can use, as in a container."""
        found = (publisher.remote or publisher.segment for publisher in self._known.values())
        return self._fast_dds and self.examined and not all(found)

    @property
    def udp_may_serve(self) -> bool:
        """False where the sockets hold less than the publisher's shared memory does."""
        return self._fast_dds and self.socket_limit > (self.small_segment or 0)

    def sole(self) -> bytes | None:
        found = self._node.get_publishers_info_by_topic(self._topic)
        return bytes(found[0].endpoint_gid) if len(found) == 1 else None

    def best_route(self) -> Route:
        """The most that all of them offer.

        With no publisher it is best effort over UDP, which gets the first cloud of any kind.
        """
        publishers = self._known.values()
        if self.unshared:
            self._udp = True
        elif self.small_segment or not publishers:
            self._udp = self.socket_limit > (self.small_segment or _STOCK_SEGMENT)
        elif self.examined:
            self._udp = False
        return Route(
            reliable=bool(publishers) and all(publisher.reliable for publisher in publishers),
            latched=bool(publishers) and all(publisher.latched for publisher in publishers),
            udp=self._udp and self._fast_dds,
        )

    def advice(self, detour: bool) -> str:
        """What helps most. `detour` says whether we can offer a UDP port."""
        if "zenoh" in self._middleware:  # over TCP, so the limits of UDP sockets play no part
            return "check the Zenoh router and the session's buffers (docs/transport.md)"
        remote = not self._fast_dds or any(each.remote for each in self._known.values())
        limited = fastdds.socket_limit() < 2 * fastdds.SOCKET_BYTES
        if self.unshared:
            return f"run `{_SOCKET_COMMAND}`" if limited and detour else _SHARE_MEMORY
        if limited and detour and self.small_segment:
            return f"run `{_SOCKET_COMMAND}`"
        if limited and remote:
            return f"run `{_SOCKET_COMMAND}`, then restart the node"
        if remote:
            return "check the network and the middleware's buffers (docs/transport.md)"
        return f"start the driver after `{profile_command(os.environ)}`"

    def update(self, troubled: bool) -> None:
        """`troubled` says that clouds may be going missing, which is worth another search."""
        now, known, self._known = monotonic(), self._known, {}
        infos = self._node.get_publishers_info_by_topic(self._topic)
        self.other_types = {info.topic_type for info in infos} - {self._type_name}
        for info in infos:
            if info.topic_type != self._type_name:
                continue
            gid, qos = bytes(info.endpoint_gid), info.qos_profile
            publisher = self._known[gid] = known.get(gid) or _Publisher(
                reliable=qos.reliability == ReliabilityPolicy.RELIABLE,
                latched=qos.durability == DurabilityPolicy.TRANSIENT_LOCAL,
                since=now,
                remote=self._is_remote(gid),
            )
            new = publisher.searched <= publisher.since + _SEARCH_SECONDS
            unsure = troubled or now - publisher.since < _BUSY_START_SECONDS
            again = unsure and now - publisher.searched > _SEARCH_SECONDS
            if self._fast_dds and publisher.segment is None and (new or again):
                publisher.segment, publisher.searched = fastdds.segment_size(gid), now
        searched = (p.segment or now - p.since > _SEARCH_SECONDS for p in self._known.values())
        self.examined = bool(self._known) and all(searched)
        if self._fast_dds:
            self.socket_limit = fastdds.socket_limit()

    def _is_remote(self, gid: bytes) -> bool:
        """Fast DDS starts each GID with two bytes for its vendor and two for the host."""
        this_node = self._node.get_name(), self._node.get_namespace()
        hosts = {
            bytes(info.endpoint_gid[:4])
            for info in self._node.get_subscriptions_info_by_topic(self._topic)
            if (info.node_name, info.node_namespace) == this_node
        }
        return bool(hosts) and gid[:4] not in hosts
