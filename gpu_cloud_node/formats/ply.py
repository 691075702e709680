"""The vertices of a PLY file, with every property in its own type.

No library is used: plyfile is under the GPL, and the mesh libraries round coordinates to float32
or drop the properties that they do not know.
"""

import logging
import re
import string
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from ..cloud import Cloud
from ..errors import ToolError
from .colour import CHANNELS, Columns, rescaled, with_channels, with_packed
from .kinds import SIGNATURE, reading
from .ply_rows import Element, Property, read_rows, walk
from .points import (
    Style,
    as_cloud,
    binary_body,
    check_size,
    columns_of,
    header_names,
    open_text,
    packed,
    write_rows,
)

_log = logging.getLogger("gpu_cloud_node")

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double", "i8": "int64", "u8": "uint64"}
_TYPES = {name: code for code in _NAMES for name in (_NAMES[code], np.dtype(code).name)}
_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_FIELDS = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}  # PLY's names for PCL's
_ALIASES = {"scalar_Intensity": "intensity", "scalar_intensity": "intensity"}  # CloudCompare's
_ALIASES |= {f"diffuse_{channel}": channel for channel in CHANNELS}
# PLY has no 64-bit integer. We write one as a double, and its halves under these endings.
_LOW, _HIGH = "_exact_low", "_exact_high"
_ESCAPED = re.compile("(%[89A-F][0-9A-F])+")  # a letter outside ASCII; any other % is itself
_MAX_LINES = 10_000


def read_ply(path: Path) -> tuple[Cloud, Style]:
    with reading(path, "PLY file"), open_text(path) as file:
        order, elements = _read_header(file)
        vertex = _vertex(path, elements)
        check_size(path, vertex.rows, 1)
        lines = filter(bytes.strip, map(str.encode, file))
        body = memoryview(binary_body(path, b"end_header")) if order else list(lines)
        place = elements.index(vertex)
        start = _end(body, elements[:place], order)
        end = start + _end(body[start:], [vertex], order)
        if end > len(body):
            whole = max(len(body) - start, 0) * vertex.rows // max(end - start, 1)
            raise ToolError(f"{path}: truncated: {whole} vertices of {vertex.rows}")
        points, left_out = read_rows(body[start:end], vertex, order)
        check_size(path, len(points), points.itemsize)
    if not _fills(body[end:], elements[place + 1 :], order):
        _log.warning(
            f"{path}: what follows the {vertex.rows} vertices that its header counts does not fit "
            f"that header, and is not read; check the count"
        )
    for name in left_out:
        _log.warning(f"{path}: the list {name!r} is left out, as its length varies or is 0")
    style = Style("binary" if order else "ascii", source=".ply")
    return as_cloud(packed(_fields(columns_of(points))), len(points)), style


def count_ply(path: Path) -> int:
    with reading(path, "PLY file"), open_text(path) as file:
        return _vertex(path, _read_header(file)[1]).rows


def _vertex(path: Path, elements: list[Element]) -> Element:
    for element in elements:
        if element.name == "vertex" and element.properties:
            return element
    raise ToolError(f"{path}: the PLY file has no vertex element")


def _end(body: Any, elements: list[Element], order: str) -> int:
    """Where these elements end among the bytes or lines of `body`."""
    end = 0
    for one in elements:
        end += walk(body[end:], one, order)[0] if order else one.rows * bool(one.properties)
    return end


def _fills(body: Any, elements: list[Element], order: str) -> bool:
    """Whether `body` holds these elements and at most padding. It is only walked if it must be."""
    try:
        if order and len(elements) == 1:  # usually faces, all with as many corners as the first
            row = walk(body, elements[0]._replace(rows=1), order)[0]
            if row * elements[0].rows == len(body):
                return True
        end = _end(body, elements, order)
    except ValueError:
        return False
    rest = bytes(body[end:]) if order else b"".join(body[end:])
    return end <= len(body) and not rest.strip(b"\0\x1a\r\n ")


def _fields(stored: Columns) -> Columns:
    """The properties under PCL's names."""
    columns = {
        _ESCAPED.sub(lambda found: unquote(found[0]), name): column
        for name, column in stored.items()
        if name[0] != " "
    }
    for name in list(columns):
        if name + _LOW in columns and name + _HIGH in columns:
            low, high = columns.pop(name + _LOW), columns.pop(name + _HIGH)
            wide = f"<{high.dtype.kind}8"
            columns[name] = high.astype(wide) * np.array(2**32, wide) + low.astype(wide)
    for name, ours in {**_FIELDS, **_ALIASES}.items():
        if ours not in columns:
            columns = {ours if n == name else n: c for n, c in columns.items()}
    return with_packed(columns)


def _read_header(file: Any) -> tuple[str, list[Element]]:
    """The byte order, which is empty for text, and the elements."""
    order, elements = None, list[Element]()
    for _ in range(_MAX_LINES):
        line = file.readline(1 << 16).strip()
        if "\r" in line:
            raise ValueError("its lines end in CR alone; PLY needs LF or CRLF")
        match line.split():
            case [] | ["ply"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, *_] if name in _FORMATS:
                order = _FORMATS[name]
            case ["element", name, rows] if rows.isdecimal():
                elements.append(Element(name, int(rows), []))
            case ["property", "list", size, kind, name] if elements and {size, kind} <= {*_TYPES}:
                elements[-1].properties.append(Property(name, _TYPES[kind], _TYPES[size]))
            case ["property", kind, *name] if elements and name and kind in _TYPES:
                elements[-1].properties.append(Property("_".join(name), _TYPES[kind], ""))
            case ["end_header"] if order is not None:
                return order, elements
            case _:
                raise ValueError(f"its header has the line {line[:60]!r}")
    raise ValueError("its header has no end")


def write_ply(path: Path, cloud: Cloud, style: Style) -> list[str]:
    """A field of several values becomes a list, as PCL writes it. Returns what is lost."""
    columns = with_channels(columns_of(cloud.to_numpy()) or dict.fromkeys("xyz", np.empty(0, "f4")))
    # Most programs read only 8-bit colour.
    colour = {} if style.source == ".ply" else rescaled(columns, np.uint8)
    fine = rescaled(columns, np.uint16)
    rounded = any((colour[name] * np.uint16(257) != fine[name]).any() for name in colour)
    text = style.encoding == "ascii"
    lines = ["ply", f"format {'ascii' if text else 'binary_little_endian'} 1.0"]
    lines += [f"comment {SIGNATURE}", f"element vertex {len(cloud)}"]
    stored = {}
    for name, column in _properties(columns | colour).items():
        if column.ndim > 1:
            stored[f" {name}"] = np.full(len(column), column.shape[1], "<u4")
        stored[name] = column
        kind = _NAMES[column.dtype.str[1:]]
        lines.append(f"property {'list uint ' * (column.ndim > 1)}{kind} {name}")
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        if text:
            write_rows(file, [part for c in stored.values() for part in np.atleast_2d(c.T)])
        else:
            file.write(packed(stored).tobytes())
    return ["colour finer than 8 bits"] * rounded


def _properties(columns: Columns) -> Columns:
    """In PLY's own types, and under its names. A header is ASCII, so other letters become %XX."""
    theirs = {ours: name for name, ours in _FIELDS.items() if name not in columns}
    parts = []
    for name, column in columns.items():
        if column.dtype.kind in "iu" and column.itemsize == 8:
            high = (column >> np.array(32, column.dtype)).astype(f"<{column.dtype.kind}4")
            parts += [(name, column.astype("<f8")), (name + _LOW, column.astype("<u4"))]
            parts.append((name + _HIGH, high))
        else:
            kind = np.uint8 if column.dtype == bool else column.dtype
            parts.append((theirs.get(name, name), column.view(kind)))
    names = header_names(name for name, _ in parts)
    return {quote(name, string.punctuation): column for name, (_, column) in zip(names, parts)}
