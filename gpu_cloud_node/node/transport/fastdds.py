"""A way round Fast DDS's default shared memory, which is smaller than one large cloud.

A publisher writes each message into its own segment in 64 kB pieces, and overwrites the first
pieces if they do not all fit. Only its own process can enlarge the segment. But a subscription that
offers nothing except a UDP port gets the pieces there, and that port's buffer is ours to size.
"""

import contextlib
import ctypes
import glob
import os
import re
import socket
import stat
import struct
from collections.abc import Iterator
from ctypes import c_char_p, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from .libraries import Unavailable, function, symbol

SOCKET_BYTES = 32 << 20  # as in config/fastdds.xml
_SEARCHED_BYTES = 1 << 20  # a segment fills from the end of its index
_INDEX_SHARE = 32  # the index takes about a 64th of a segment
_MOST_QOS_BYTES = 4096  # a DataReaderQos has about a quarter of that
_LOCATOR = struct.Struct("iI16x")  # the kind, the port and the address
_UDP_V4 = 1
_VECTOR = struct.Struct("PPP")  # libstdc++'s std::vector: its start, its end and its capacity's end
_SEGMENT_NAME = re.compile(r"fast(rtps|dds)_[0-9a-f]{16}")

_READER_PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<data_reader profile_name="{name}"><unicastLocatorList><locator>
<udpv4><port>{port}</port></udpv4>
</locator></unicastLocatorList></data_reader></profiles>"""


def segment_size(gid: bytes, folder: Path = Path("/dev/shm")) -> int | None:
    """The bytes of the segment through which this publisher sends. None if none is found here.
    Another user's does not count, since Fast DDS needs both ends to write to each other's files.

    A segment has a random name, but holds the last packets sent. Each starts with "RTPS", four
    bytes of version and vendor, and the first 12 bytes of the GID, which name the process.
    """
    packet = re.compile(b"RTPS...." + re.escape(gid[:12]), re.DOTALL)
    for path in map(Path, glob.glob(f"{folder}/fast*")):  # empty if the folder cannot be read
        if _SEGMENT_NAME.fullmatch(path.name):
            with contextlib.suppress(OSError), path.open("rb") as file:  # another user's, or gone
                status = os.fstat(file.fileno())
                searched = status.st_size // _INDEX_SHARE + _SEARCHED_BYTES
                if status.st_uid == os.geteuid() and packet.search(file.read(searched)):
                    return status.st_size
    return None


def socket_limit() -> int:
    """The bytes that Linux lets a socket hold, which is twice net.core.rmem_max. 0 if unknown."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        return _enlarge(trial)
    return 0


class UdpPort:
    """A UDP port for one topic. Fast DDS keeps it open until ROS shuts down.

    Like Fast DDS's own ports, it is on the interfaces that the process's profile allows.
    """

    def __init__(self) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            self.number = free.getsockname()[1]
        self._size = 0
        self._profile = f"gpu_cloud_udp_{self.number}".encode()
        xml = _READER_PROFILE.format(name=self._profile.decode(), port=self.number).encode()
        factory = _dds("_ZN{}24DomainParticipantFactory12get_instanceEv", c_void_p)()
        name = "_ZN{}24DomainParticipantFactory24load_XML_profiles_stringEPKcm"
        if _dds(name, c_uint32, c_void_p, c_char_p, c_size_t)(factory, xml, len(xml)):
            raise Unavailable("Fast DDS refused a profile for a UDP port")

    @contextlib.contextmanager
    def offered(self, sibling: Any) -> Iterator[None]:
        """Subscriptions made meanwhile get this port alone. `sibling` is one of the same node.

        ROS has no option for it, but starts each reader from the DDS subscriber's default QoS.
        Only that QoS's list of locators is changed, so the rest stays the user's and the
        distribution's. No exported call sets the list, so it is borrowed from another QoS.
        """
        subscriber = _subscriber_of(sibling)
        with _qos_of_profile(subscriber, self._profile) as lender:
            offset = _offset_of_locators(lender, self.number)
            place = _default_qos(subscriber) + offset
            original = ctypes.string_at(place, _VECTOR.size)
            start, end, _ = _VECTOR.unpack(original)
            if start != end:
                raise Unavailable("the default reader profile names ports of its own")
            ctypes.memmove(place, lender + offset, _VECTOR.size)
            try:
                yield
            finally:
                ctypes.memmove(place, original, _VECTOR.size)

    def enlarge(self, size: int) -> None:
        """Give the port's sockets the `socket_limit`, whatever the process's profile asked for."""
        if size <= self._size:
            return
        found = False
        for descriptor in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # closed meanwhile
                if not stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode):
                    continue
                with socket.socket(fileno=os.dup(int(descriptor))) as duplicate:
                    udp = (duplicate.family, duplicate.type) == (socket.AF_INET, socket.SOCK_DGRAM)
                    if udp and duplicate.getsockname()[1] == self.number:
                        self._size, found = _enlarge(duplicate), True
        if not found:
            raise Unavailable(f"Fast DDS did not open UDP port {self.number}")


def _enlarge(udp: socket.socket) -> int:
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BYTES)
    return udp.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


# Fast DDS's public C++ calls, by their linker names. A name spells out the arguments' types, so a
# version that changes them is not found, rather than called wrongly.
_LIBRARY, _NAMESPACE = "fastrtps|fastdds", "8eprosima7fastdds3dds"


class _String(ctypes.Structure):
    """libstdc++'s std::string, to be read only."""

    _fields_ = (("text", c_char_p), ("length", c_size_t), ("unused", c_size_t * 2))


def _dds(name: str, *types: Any) -> Any:
    return function(_LIBRARY, name.format(_NAMESPACE), *types)


def _subscriber_of(subscription: Any) -> int:
    steps = (
        ("rcl", "rcl_subscription_get_rmw_handle"),
        ("rmw_fastrtps_cpp", "_ZN16rmw_fastrtps_cpp14get_datareaderEP18rmw_subscription_s"),
        (_LIBRARY, f"_ZNK{_NAMESPACE}10DataReader14get_subscriberEv"),
    )
    pointer = subscription.handle.pointer
    for library, name in steps:
        if not (pointer := function(library, name, c_void_p, c_void_p)(pointer)):
            raise Unavailable("the middleware is not rmw_fastrtps_cpp")
    return pointer


def _default_qos(subscriber: int) -> int:
    name = "_ZN{}10Subscriber26get_default_datareader_qosEv"
    return int(_dds(name, c_void_p, c_void_p)(subscriber))


@contextlib.contextmanager
def _qos_of_profile(subscriber: int, profile: bytes) -> Iterator[int]:
    """The address of a DataReaderQos. It belongs to a spare subscriber, which has no readers."""
    name = "_ZN{}17DomainParticipant17create_subscriber"
    name += "ERKNS1_13SubscriberQosEPNS1_18SubscriberListenerERKNS1_10StatusMaskE"
    create = _dds(name, c_void_p, *[c_void_p] * 4)
    name = "_ZN{}17DomainParticipant17delete_subscriberEPKNS1_10SubscriberE"
    delete = _dds(name, c_uint32, c_void_p, c_void_p)
    name = "_ZNK{}10Subscriber31get_datareader_qos_from_profile"
    name += "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERNS1_13DataReaderQosE"
    fill = _dds(name, c_uint32, c_void_p, c_void_p, c_void_p)
    participant = _dds("_ZNK{}10Subscriber15get_participantEv", c_void_p, c_void_p)(subscriber)
    usual = symbol(_LIBRARY, f"_ZN{_NAMESPACE}22SUBSCRIBER_QOS_DEFAULTE")
    spare = create(participant, usual, None, ctypes.byref(c_size_t(0)))
    if not spare:
        raise Unavailable("Fast DDS refused a second subscriber")
    try:
        qos = _default_qos(spare)
        if fill(spare, ctypes.byref(_String(profile, len(profile))), qos):
            raise Unavailable("Fast DDS did not find the profile for a UDP port")
        yield qos
    finally:
        delete(participant, spare)


def _offset_of_locators(qos: int, port: int) -> int:
    """Where a QoS has the list that holds just this port. The place differs between versions.

    Memory is read as a file, so that a wrong guess at a pointer is an error and not a crash.
    """
    with open("/proc/self/mem", "rb", buffering=0) as memory:
        for offset in range(0, _MOST_QOS_BYTES, ctypes.sizeof(c_void_p)):
            start, end, _ = _VECTOR.unpack(os.pread(memory.fileno(), _VECTOR.size, qos + offset))
            if end - start == _LOCATOR.size:
                with contextlib.suppress(OSError, OverflowError):
                    locator = os.pread(memory.fileno(), _LOCATOR.size, start)
                    if _LOCATOR.unpack(locator) == (_UDP_V4, port):
                        return offset
    raise Unavailable("this Fast DDS keeps a reader's ports in an unknown form")
