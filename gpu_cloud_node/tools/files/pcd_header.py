"""Checks a PCD header, because pypcd4 passes over its faults or does not name them."""

import re
from pathlib import Path
from typing import Any, BinaryIO

from ...cloud import MAX_BYTES, MAX_POINT_STEP, MAX_POINTS
from ..errors import ToolError
from ..optional import require
from .formats import one_line

ENCODINGS = ("ascii", "binary", "binary_compressed")
_TYPES = {"F4", "F8", *(kind + size for kind in "IU" for size in "1248")}
_MAX_LINES = 1000


def read_header(file: BinaryIO, path: Path) -> tuple[Any, set[str]]:
    """pypcd4's `MetaData` with a name of its own for each padding field, and those names."""
    if re.search(rb"\r[A-Z]{4}", file.readline(256)):
        raise ToolError(f"{path}: its lines end in CR alone; PCD needs LF or CRLF")
    file.seek(0)
    entries = _entries(file)
    if fault := _fault(entries):
        raise ToolError(f"{path}: {fault}")
    lines = [f"{key} {' '.join(words)}" for key, words in entries.items()]
    try:
        header = require("pypcd4").MetaData.parse_header(["POINTS 0", *lines])
    except ValueError as error:
        raise ToolError(f"{path}: invalid PCD header: {one_line(error)}") from None
    points = header.width * header.height
    if "POINTS" in entries and header.points != points:
        raise ToolError(f"{path}: POINTS is {header.points}, but WIDTH x HEIGHT is {points}")
    step = sum(size * count for size, count in zip(header.size, header.count, strict=True))
    if points > MAX_POINTS or step > MAX_POINT_STEP or points * step > MAX_BYTES:
        raise ToolError(
            f"{path}: {points} points of {step} bytes exceed the limit of {MAX_POINTS} points, "
            f"{MAX_POINT_STEP} bytes each and {MAX_BYTES} in all"
        )
    names = [f"_{i}" if name == "_" else name for i, name in enumerate(entries["FIELDS"])]
    return header.derive(points=points, fields=names), set(names) - set(entries["FIELDS"])


def _entries(file: BinaryIO) -> dict[str, list[str]]:
    """The words of each line up to DATA, by its keyword."""
    entries: dict[str, list[str]] = {}
    for _ in range(_MAX_LINES):
        line = file.readline(1 << 16).decode("utf-8-sig", "replace")
        key, *words = line.partition("#")[0].split() or [""]
        spell = {"TYPE": str.upper, "DATA": str.lower}.get(key.upper(), str)
        # Older versions differ only in the lines that are optional here.
        if key.upper() not in ("", "VERSION"):
            entries[key.upper()] = list(map(spell, words))
        if "DATA" in entries:
            break
    entries.setdefault("COUNT", ["1"] * len(entries.get("FIELDS", ())))
    return entries


def _fault(entries: dict[str, list[str]]) -> str:
    for key in ("FIELDS", "SIZE", "TYPE", "WIDTH", "DATA"):
        if not entries.get(key):
            return f"truncated or not a PCD file: its header has no {key} line"
    names = entries["FIELDS"]
    for key in ("SIZE", "TYPE", "COUNT"):
        if len(entries[key]) != len(names):
            return f"{key} has {len(entries[key])} values for {len(names)} FIELDS"
    for key in ("COUNT", "WIDTH", "HEIGHT", "POINTS"):
        if not all(word.isdigit() for word in entries.get(key, ())):
            return f"{key} must be whole numbers, not {' '.join(entries[key])}"
    for name, kind, size, count in zip(names, entries["TYPE"], entries["SIZE"], entries["COUNT"]):
        if name != "_" and names.count(name) > 1:
            return f"FIELDS names {name!r} twice"
        if not int(count):
            return f"field {name!r} has COUNT 0"
        if kind + size not in _TYPES:
            return f"field {name!r} has TYPE {kind} and SIZE {size}, which is no type"
    if entries["DATA"][0] not in ENCODINGS:
        return f"DATA must be one of {', '.join(ENCODINGS)}, not {entries['DATA'][0][:40]!r}"
    return ""
