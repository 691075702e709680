"""PCD files through pypcd4, with the rows, counts and padding that its own clouds lose."""

import io
import logging
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...cloud import Cloud, Field, Layout
from ...cloud.layout import DATATYPES, FLOAT32, UINT8, UINT32
from ...errors import CloudError
from ..errors import ToolError
from ..optional import require
from .formats import one_line, reading
from .pcd_header import read_header

_log = logging.getLogger("gpu_cloud_node")

ORIGIN = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


class Style(NamedTuple):
    """What a PCD file says besides its points."""

    encoding: str = "binary"
    viewpoint: tuple[float, ...] = ORIGIN


def read_pcd(path: Path) -> tuple[Cloud, Style]:
    with path.open("rb") as file, reading(path, "PCD file"):
        header, padding = read_header(file, path)
        if header.data == "ascii":
            points = _read_text(file, header, path)
        else:
            points = _read_bytes(file, header, path)
    try:
        cloud = _as_cloud(points, header, padding, path)
    except CloudError as error:
        raise CloudError(f"{path}: {error}", error.reason) from None
    return cloud, Style(header.data.value, header.viewpoint)


def _read_text(file: BinaryIO, header: Any, path: Path) -> np.ndarray:
    # pypcd4 takes exactly one space between values; PCL takes any white space.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about a file with no points
            warnings.simplefilter("error", DeprecationWarning)  # 1.5 or 300 read as a uint8
            points = np.loadtxt(file, header.build_dtype(), ndmin=1)
    except ValueError as error:
        cause = one_line(error).partition("; use `usecols`")[0]
        raise ToolError(f"{path}: truncated or damaged points: {cause}") from None
    if len(points) != header.points:
        state = "truncated" if len(points) < header.points else "wrong header"
        raise ToolError(f"{path}: {state}: {len(points)} points, but POINTS is {header.points}")
    return points


def _read_bytes(file: BinaryIO, header: Any, path: Path) -> np.ndarray:
    body = file.read()
    needed = size = header.points * header.build_dtype().itemsize
    compressed = header.data != "binary" and size > 0
    if compressed:
        packed, unpacked = struct.unpack_from("<II", body) if len(body) >= 8 else (0, size)
        if unpacked != size:
            raise ToolError(f"{path}: the points unpack to {unpacked} bytes, but need {size}")
        needed = 8 + packed
    if len(body) < needed:
        raise ToolError(f"{path}: truncated: {len(body)} bytes of points, but {needed} are needed")
    if size and body[needed:].strip(b"\0\r\n"):  # PCL pads its files with zeros
        _log.warning(f"{path}: {len(body) - needed} bytes follow the last point; check the header")
    whole = io.BytesIO(header.compose_header().encode() + body)
    points = require("pypcd4").PointCloud.from_fileobj(whole).pc_data
    if compressed:
        # PCL keeps a point's elements of one field together; pypcd4 takes each for a field.
        for elements in _elements(points, header):
            if len(elements) > 1:
                _fill(elements, np.concatenate(elements).reshape(-1, len(elements)).T)
    return points


def _elements(points: np.ndarray, header: Any) -> list[list[np.ndarray]]:
    """For each field, views of the columns that pypcd4 splits it into."""
    names = iter(points.dtype.names or ())
    return [[points[next(names)] for _ in range(count)] for count in header.count]


def _fill(columns: list[np.ndarray], values: np.ndarray) -> None:
    for column, row in zip(columns, values, strict=True):
        column[:] = row


def _as_cloud(points: np.ndarray, header: Any, padding: set[str], path: Path) -> Cloud:
    points = points.view(np.uint8).copy().view(points.dtype)
    fields, offset = [], 0
    for name, elements in zip(header.fields, _elements(points, header), strict=True):
        dtype = elements[0].dtype
        if dtype not in DATATYPES and name not in padding:
            _log.warning(f"{path}: PointCloud2 has no {dtype}, so {name!r} is read as float64")
            dtype = np.dtype("<f8")
            _fill([e.view(dtype) for e in elements], np.array(elements, dtype))
        if name not in padding:
            fields.append(Field(name, offset, DATATYPES[dtype], len(elements)))
        offset += dtype.itemsize * len(elements)
    return Cloud(points.view(np.uint8), Layout(tuple(fields), offset), header.width, header.height)


def write_pcd(path: Path, cloud: Cloud, style: Style) -> None:
    """`binary` keeps the padding; the other two encodings pack the fields, as PCL does."""
    pypcd4 = require("pypcd4")
    fields = _stored_fields(cloud.layout, style.encoding)
    header = pypcd4.MetaData(
        fields=[f.name for f in fields],
        size=[f.dtype.itemsize for f in fields],
        type=[f.dtype.kind.upper() for f in fields],
        count=[f.elements for f in fields],
        points=len(cloud),
        width=cloud.width,
        height=cloud.height,
        viewpoint=style.viewpoint,
        data=style.encoding,
    )
    parts = [np.ascontiguousarray(cloud.rows[:, f.offset : f.offset + f.size]) for f in fields]
    with path.open("wb") as file:
        file.write(b"# .PCD v0.7 - Point Cloud Data file format\n")
        file.write(header.compose_header().encode())
        if style.encoding == "binary":
            file.write(np.hstack(parts).tobytes())
        elif style.encoding == "ascii":
            _write_text(file, [c.of(cloud.rows) for f in fields for c in f.columns])
        else:
            plain = b"".join(part.tobytes() for part in parts)
            # With room to grow, LZF also takes bytes that it cannot shrink.
            packed = require("lzf").compress(plain, 2 * len(plain) + 64) if plain else b""
            file.write(struct.pack("<II", len(packed), len(plain)) + packed)


def _write_text(file: BinaryIO, columns: list[np.ndarray]) -> None:
    """With the digits that give each float back; pypcd4's ten decimals do not."""
    digits = {"<f4": "%.9g", "<f8": "%.17g"}
    np.savetxt(file, np.rec.fromarrays(columns), [digits.get(c.dtype.str, "%d") for c in columns])


def _stored_fields(layout: Layout, encoding: str) -> list[Field]:
    fields, end = [], 0
    for field in sorted(layout.named.values(), key=lambda field: field.offset):
        if encoding == "binary" and field.offset > end:
            fields.append(Field("_", end, UINT8, field.offset - end))
        # An opaque colour is a NaN as a float, so PCL writes it as an integer.
        colour = encoding == "ascii" and field.name in ("rgb", "rgba") and field.datatype == FLOAT32
        name = "_".join(field.name.split())
        fields.append(Field(name, field.offset, UINT32 if colour else field.datatype, field.count))
        end = max(end, field.offset + field.size)
    if encoding == "binary" and layout.point_step > end:
        fields.append(Field("_", end, UINT8, layout.point_step - end))
    return fields or [Field(name, 0, FLOAT32) for name in "xyz"]
