"""PointCloud2 as it lies on the wire, read and written around its data without copying that.

CDR starts with four bytes that give the byte order. Members follow in their order, each 32-bit one
on a multiple of four. A string or a list starts with its length, and a string ends in a zero.
"""

import struct
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..cloud import Cloud, Field, Layout
from ..cloud.layout import check_field_count
from ..errors import CloudError

_ORDERS = {b"\0\0": ">", b"\0\1": "<"}
# Parameter lists and XCDR2, which ROS does not send for this type but DDS allows.
_OTHER_ENCODINGS = {bytes((0, kind)) for kind in (2, 3, 6, 7, 8, 9, 10, 11)}
_MAX_STRING = 1 << 16  # bytes; a wrong length must not turn a whole cloud into a frame's name


def has_other_encoding(serialized: np.ndarray) -> bool:
    return serialized[:2].tobytes() in _OTHER_ENCODINGS


class _Form(NamedTuple):
    """What a driver's messages have in common: all but the stamp, the sizes and the data."""

    encoding: bytes
    frame: bytes  # from the stamp to the height
    fields: bytes  # from the width to row_step
    varying: struct.Struct  # all that goes before the data
    layout: Layout
    frame_id: str


class Reader:
    """Reads one topic's messages, and checks every length. A cloud's data is a view of them."""

    def __init__(self) -> None:
        self.data_offset = 0  # where the last cloud's data began
        self._form: _Form | None = None

    def read(self, serialized: np.ndarray) -> Cloud:
        """Raises `CloudError`. Bytes after the last member are padding, and are ignored."""
        form, start = self._form, self.data_offset
        if form is not None and start < len(serialized):
            members = form.varying.unpack_from(serialized.data)
            encoding, sec, nanosec, frame, height, width, fields, row_step, size = members
            same = (encoding, frame, fields) == form[:3]
            plain = row_step == width * form.layout.point_step and size == height * row_step
            if same and plain and 0 < size < len(serialized) - start:
                data, dense = serialized[start : start + size], bool(serialized[start + size])
                stamp_ns = sec * 10**9 + nanosec
                return Cloud(data, form.layout, width, height, stamp_ns, form.frame_id, dense)
        return self._read_new(serialized)

    def _read_new(self, serialized: np.ndarray) -> Cloud:
        view = serialized.data
        encoding, cursor, msg = bytes(view[:2]), Cursor(view), SimpleNamespace()
        stamp = SimpleNamespace(sec=cursor.word("i"), nanosec=cursor.word())
        msg.header = SimpleNamespace(stamp=stamp, frame_id=cursor.string())
        msg.height, msg.width = cursor.word(), cursor.word()
        fields_at = cursor.at
        check_field_count(count := cursor.word())
        msg.fields = [
            Field(cursor.string(), cursor.word(), cursor.byte(), cursor.word())
            for _ in range(count)
        ]
        msg.is_bigendian, msg.point_step, msg.row_step = cursor.byte(), cursor.word(), cursor.word()
        size, start = cursor.word(), cursor.at
        cursor.next(size)
        msg.data, msg.is_dense = serialized[start : start + size], cursor.byte()
        cloud = Cloud.from_msg(msg)
        if len(cloud) and not msg.is_bigendian:
            frame, fields = bytes(view[12 : fields_at - 8]), bytes(view[fields_at : start - 8])
            varying = struct.Struct(f"{cursor.order}2s2xiI{len(frame)}sII{len(fields)}sII")
            self._form = _Form(encoding, frame, fields, varying, cloud.layout, cloud.frame_id)
            self.data_offset = start
        return cloud


class Cursor:
    """Reads a message that starts with a header, member by member, and checks every length.

    ROS 1 differs little: it is little-endian, aligns nothing, and starts with a sequence number.
    """

    def __init__(self, view: memoryview, ros1: bool = False) -> None:
        if not ros1 and bytes(view[:2]) not in _ORDERS:
            raise CloudError(f"the message starts with {bytes(view[:2])!r}, which is not CDR")
        self.at, self.order = 4, "<" if ros1 else _ORDERS[bytes(view[:2])]
        self._view, self._ros1 = view, ros1

    def stamp(self) -> int:
        """In nanoseconds."""
        return self.word("i") * 10**9 + self.word()

    def header(self) -> tuple[int, str]:
        """The stamp and the frame."""
        return self.stamp(), self.string().lstrip("/")

    def align(self, size: int) -> None:
        if not self._ros1:
            self.at += (4 - self.at) % size

    def byte(self) -> int:
        return self.next(1)[0]

    def word(self, kind: str = "I") -> int:
        self.align(4)
        return int(struct.unpack(self.order + kind, self.next(4))[0])

    def doubles(self, count: int) -> tuple[float, ...]:
        self.align(8 if count else 1)
        numbers = self.next(8 * count)
        return struct.unpack(f"{self.order}{count}d", numbers)

    def string(self) -> str:
        if (size := self.word()) > _MAX_STRING:
            raise CloudError(f"the message claims a name of {size} bytes")
        return bytes(self.next(size)).partition(b"\0")[0].decode(errors="replace")

    def next(self, size: int) -> memoryview:
        start, self.at = self.at, self.at + size
        if self.at > len(self._view):
            raise CloudError(
                f"the message has {len(self._view)} bytes, but claims {self.at} or more"
            )
        return self._view[start : self.at]


def head_of(cloud: Cloud) -> bytes:
    """All that goes before the cloud's data. One byte, `is_dense`, goes after it."""
    return b"".join(
        (
            struct.pack("<4siI", b"\0\1\0\0", *divmod(cloud.stamp_ns, 10**9)),
            _string(cloud.frame_id),
            struct.pack("<II", cloud.height, cloud.width),
            _fields(cloud.layout),
            struct.pack("<?3xIII", False, cloud.point_step, cloud.row_step, len(cloud.data)),
        )
    )


def _string(text: str) -> bytes:
    encoded = text.encode() + b"\0"
    return struct.pack("<I", len(encoded)) + encoded + bytes(-len(encoded) % 4)


@lru_cache(maxsize=64)
def _fields(layout: Layout) -> bytes:
    each = (
        _string(f.name) + struct.pack("<IB3xI", f.offset, f.datatype, f.count)
        for f in layout.fields
    )
    return struct.pack("<I", len(layout.fields)) + b"".join(each)
