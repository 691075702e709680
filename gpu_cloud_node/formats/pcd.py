"""PCD files, with the rows, counts and padding that pypcd4's own clouds lose."""

import logging
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cloud import Cloud, Field, Layout
from ..cloud.layout import FLOAT32, UINT8, UINT32
from ..errors import ToolError
from ..optional import require
from .kinds import reading
from .pcd_header import Header, read_header
from .points import Style, as_cloud, binary_body, header_names, open_text, parse_rows, write_rows

_log = logging.getLogger("gpu_cloud_node")


def read_pcd(path: Path) -> tuple[Cloud, Style]:
    with reading(path, "PCD file"), open_text(path) as file:
        header = read_header(file, path)
        if header.encoding == "ascii":
            points = _read_text(file.read().encode(), header, path)
        else:
            points = _read_bytes(binary_body(path, b"DATA"), header, path)
    named = points[[name for name in header.dtype.names or () if name[0] != " "]]
    return as_cloud(named, header.width, header.height), Style(header.encoding, header.viewpoint)


def count_pcd(path: Path) -> int:
    with reading(path, "PCD file"), open_text(path) as file:
        header = read_header(file, path)
    return header.width * header.height


def _read_text(body: bytes, header: Header, path: Path) -> np.ndarray:
    try:
        points = parse_rows(body.rstrip(b"\0\x1a"), header.dtype)
    except ValueError as error:
        unused = "".join(f"; {name!r} has COUNT 0" for name in header.unused)
        raise ToolError(f"{path}: truncated or damaged points: {error}{unused}") from None
    count = header.width * header.height
    if len(points) < count:
        raise ToolError(f"{path}: truncated: {len(points)} points, but POINTS is {count}")
    if len(points) > count:  # PCL reads such a file in the same way
        _log.warning(f"{path}: POINTS is {count}, so {len(points) - count} more are not read")
    return points[:count]


def _read_bytes(body: bytes, header: Header, path: Path) -> np.ndarray:
    count, dtype = header.width * header.height, header.dtype
    needed = size = count * dtype.itemsize
    compressed = header.encoding != "binary" and size > 0
    if compressed:
        packed, unpacked = struct.unpack_from("<II", body) if len(body) >= 8 else (0, size)
        if unpacked != size:
            raise ToolError(f"{path}: the points unpack to {unpacked} bytes, but need {size}")
        needed = 8 + packed
    if len(body) < needed:
        raise ToolError(f"{path}: truncated: {len(body)} bytes of points, but {needed} are needed")
    if body[needed:].strip(b"\0\r\n"):  # PCL pads its files with zeros
        _log.warning(f"{path}: {len(body) - needed} bytes follow the last point; check the header")
    if not compressed:
        return np.frombuffer(body, np.uint8, size).copy().view(dtype)
    plain, points = require("lzf").decompress(body[8:needed], size), np.empty(count, dtype)
    for name, (kind, offset, *_) in (dtype.fields or {}).items():  # stored field after field
        points[name] = np.frombuffer(plain, kind, count, count * offset)
    return points


def write_pcd(path: Path, cloud: Cloud, style: Style) -> None:
    """`binary` keeps the padding; the other two encodings pack the fields, as PCL does."""
    fields = _stored_fields(cloud.layout, style.encoding)
    header = require("pypcd4").MetaData(
        fields=[f.name for f in fields],
        size=[f.dtype.itemsize for f in fields],
        type=[],
        count=[f.elements for f in fields],
        points=len(cloud),
        width=cloud.width,
        height=cloud.height,
        viewpoint=style.viewpoint,
        data=style.encoding,
    )
    # Set afterwards, because pypcd4 would refuse B, which is PCL's bool.
    header = header.derive(type=[f.dtype.kind.upper() for f in fields])
    parts = [np.ascontiguousarray(cloud.rows[:, f.offset : f.offset + f.size]) for f in fields]
    with path.open("wb") as file:
        file.write(b"# .PCD v0.7 - Point Cloud Data file format\n")
        file.write(header.compose_header().encode())
        if style.encoding == "binary":
            file.write(np.hstack(parts).tobytes())
        elif style.encoding == "ascii":
            write_rows(file, [c.of(cloud.rows) for f in fields for c in f.columns])
        else:
            plain = b"".join(part.tobytes() for part in parts)
            # With room to grow, LZF also takes bytes that it cannot shrink.
            packed = require("lzf").compress(plain, 2 * len(plain) + 64) if plain else b""
            file.write(struct.pack("<II", len(packed), len(plain)) + packed)


def _stored_fields(layout: Layout, encoding: str) -> list[Field]:
    fields, end = [], 0
    named = sorted(layout.named.values(), key=lambda field: field.offset)
    for field, name in zip(named, header_names(field.name for field in named)):
        if encoding == "binary" and field.offset > end:
            fields.append(Field("_", end, UINT8, field.offset - end))
        # An opaque colour is a NaN as a float, so PCL writes it as an integer.
        colour = encoding == "ascii" and field.name in ("rgb", "rgba") and field.datatype == FLOAT32
        fields.append(replace(field, name=name, datatype=UINT32 if colour else field.datatype))
        end = max(end, field.offset + field.size)
    if encoding == "binary" and layout.point_step > end:
        fields.append(Field("_", end, UINT8, layout.point_step - end))
    return fields or [Field(name, 0, FLOAT32) for name in "xyz"]
