"""The vertices of a PLY file, with every property in its own type.

No library is used: plyfile is under the GPL, and the mesh libraries round coordinates to float32
or drop the properties that they do not know.
"""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Cloud
from ..errors import ToolError
from .kinds import SIGNATURE, reading
from .points import (
    Style,
    as_cloud,
    check_size,
    colour_channels,
    columns_of,
    header_names,
    open_text,
    packed,
    parse_rows,
    write_rows,
)

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double", "i8": "int64", "u8": "uint64"}
_TYPES = {name: code for code in _NAMES for name in (_NAMES[code], np.dtype(code).name)}
_FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_FIELDS = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}  # PLY's names for PCL's
_CLOUDCOMPARE = {"scalar_Intensity": "intensity", "scalar_intensity": "intensity"}
_MAX_LINES = 10_000


class _Property(NamedTuple):
    name: str
    code: str
    length_code: str  # the type of a list's length; empty for a single value


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read_ply(path: Path) -> tuple[Cloud, Style]:
    with reading(path, "PLY file"), open_text(path) as file:
        order, elements = _read_header(file)
        for element in elements:
            if element.name == "vertex":
                points = _read_vertices(file, element, order, path)
                break
            check_size(path, element.rows, 1)
            for _ in range(element.rows):
                _skip_row(file, element, order)
        else:
            raise ToolError(f"{path}: the PLY file has no vertex element")
    columns = {n: c for n, c in columns_of(points).items() if n[0] != " "}
    for name, ours in {**_FIELDS, **_CLOUDCOMPARE}.items():
        if ours not in columns:
            columns = {ours if n == name else n: c for n, c in columns.items()}
    style = Style("binary" if order else "ascii")
    return as_cloud(packed(_packed_colour(columns)), len(points)), style


def _read_header(file: Any) -> tuple[str, list[_Element]]:
    """The byte order, which is empty for text, and the elements."""
    order, elements = None, list[_Element]()
    for _ in range(_MAX_LINES):
        line = file.readline(1 << 16).decode("utf-8-sig", "replace").strip()
        if "\r" in line:
            raise ValueError("its lines end in CR alone; PLY needs LF or CRLF")
        match line.split():
            case [] | ["ply"] | ["comment" | "obj_info", *_]:
                pass
            case ["format", name, *_] if name in _FORMATS:
                order = _FORMATS[name]
            case ["element", name, rows] if rows.isdecimal():
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", size, kind, name] if elements and {size, kind} <= {*_TYPES}:
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[size]))
            case ["property", kind, *name] if elements and name and kind in _TYPES:
                elements[-1].properties.append(_Property("_".join(name), _TYPES[kind], ""))
            case ["end_header"] if order is not None:
                return order, elements
            case _:
                raise ValueError(f"its header has the line {line[:60]!r}")
    raise ValueError("its header has no end")


def _skip_row(file: Any, element: _Element, order: str) -> list[int]:
    """Reads past one row. Returns the number of values in each property."""
    words = iter(() if order else next(filter(bytes.strip, file), b"").split())

    def take(code: str, count: int) -> Any:
        if not order:
            return [next(words, b"0") for _ in range(count)]
        return np.frombuffer(file.read(count * int(code[1])), order + code, count)

    lengths = []
    for one in element.properties:
        lengths.append(int(take(one.length_code, 1)[0]) if one.length_code else 1)
        if not 0 <= lengths[-1] <= 1 << 16:
            raise ValueError(f"{one.name!r} is a list of {lengths[-1]} values")
        take(one.code, lengths[-1])
    return lengths


def _vertex_type(file: Any, element: _Element, order: str, path: Path) -> np.dtype:
    """A list is a field of as many values as the first vertex has. Its length is ` name`."""
    start = file.tell()
    lengths = _skip_row(file, element, order) if element.rows else [1] * len(element.properties)
    file.seek(start)
    members: list[tuple[Any, ...]] = []
    for one, length in zip(element.properties, lengths):
        if one.length_code:
            members.append((f" {one.name}", order + one.length_code))
        members.append((one.name, order + one.code, (length,) * (length != 1)))
    check_size(path, element.rows, np.dtype(members).itemsize)
    return np.dtype(members)


def _read_vertices(file: Any, element: _Element, order: str, path: Path) -> np.ndarray:
    dtype = _vertex_type(file, element, order, path)
    if order:
        body = file.read(element.rows * dtype.itemsize)
        points = np.frombuffer(body, dtype, len(body) // dtype.itemsize)
    else:
        lines = islice((line for line in file if line.strip()), element.rows)
        points = parse_rows(b"".join(lines), dtype)
    if len(points) < element.rows:
        raise ToolError(f"{path}: truncated: {len(points)} vertices of {element.rows}")
    for name, column in columns_of(points).items():
        if name[0] == " " and (column != column[:1]).any():
            raise ToolError(f"{path}: the list {name[1:]!r} has lengths that differ")
    return points


def _packed_colour(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With 8-bit channels as PCL's `rgb` or `rgba`, which RViz shows and voxels average."""
    channels = [c for c in ("blue", "green", "red", "alpha") if c in columns]
    if channels[:3] != ["blue", "green", "red"] or {"rgb", "rgba"} & {*columns}:
        return columns
    if any(columns[c].dtype != np.uint8 or columns[c].ndim > 1 for c in channels):
        return columns
    colour: Any = sum(columns.pop(c).astype("<u4") << 8 * place for place, c in enumerate(channels))
    return {**columns, **({"rgba": colour} if len(channels) == 4 else {"rgb": colour.view("<f4")})}


def write_ply(path: Path, cloud: Cloud, style: Style) -> None:
    """A field of several values becomes a list, as PCL writes it."""
    columns = colour_channels(
        columns_of(cloud.to_numpy()) or dict.fromkeys("xyz", np.empty(0, "f4"))
    )
    theirs = {ours: name for name, ours in _FIELDS.items() if name not in columns}
    text = style.encoding == "ascii"
    lines = ["ply", f"format {'ascii' if text else 'binary_little_endian'} 1.0"]
    lines += [f"comment {SIGNATURE}", f"element vertex {len(cloud)}"]
    stored = {}
    for name, column in zip(header_names(theirs.get(n, n) for n in columns), columns.values()):
        if column.ndim > 1:
            stored[f" {name}"] = np.full(len(column), column.shape[1], "<u4")
        stored[name] = column.view(np.uint8) if column.dtype == bool else column
        kind = _NAMES[stored[name].dtype.str[1:]]
        lines.append(f"property {'list uint ' * (column.ndim > 1)}{kind} {name}")
    with path.open("wb") as file:
        file.write("\n".join([*lines, "end_header\n"]).encode())
        if text:
            write_rows(file, [part for c in stored.values() for part in np.atleast_2d(c.T)])
        else:
            file.write(packed(stored).tobytes())
