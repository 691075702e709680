"""Reads a PCD header in every dialect that PCL does, and names its faults."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ToolError
from .points import ORIGIN, check_size

ENCODINGS = ("ascii", "binary", "binary_compressed")
_TYPES = {"F4", "F8", "B1", *(kind + size for kind in "IU" for size in "1248")}
_MAX_LINES = 1000


class Header(NamedTuple):
    dtype: np.dtype  # of a point. Padding has a name that starts with a space.
    width: int
    height: int
    encoding: str
    viewpoint: tuple[float, ...]
    unused: list[str]  # fields with a COUNT of 0


def read_header(file: Any, path: Path) -> Header:
    if re.search(r"\r[A-Z]{4}", file.readline(256)):
        raise ToolError(f"{path}: its lines end in CR alone; PCD needs LF or CRLF")
    file.seek(0)
    entries = _entries(file)
    try:
        _check(entries)
        width, height = _shape(entries)
        viewpoint = _viewpoint(entries)
    except ValueError as error:
        raise ToolError(f"{path}: {error}") from None
    fields = list(zip(*(entries[key] for key in ("FIELDS", "TYPE", "SIZE", "COUNT"))))
    check_size(path, width * height, sum(int(size) * int(count) for *_, size, count in fields))
    dtype = [
        (f" {i}" if name == "_" else name, f"<{kind.lower()}{size}", (int(n),) * (int(n) > 1))
        for i, (name, kind, size, n) in enumerate(fields)
        if int(n)
    ]
    unused = [name for name, *_, count in fields if not int(count)]
    return Header(np.dtype(dtype), width, height, entries["DATA"][0], viewpoint, unused)


def _entries(file: Any) -> dict[str, list[str]]:
    """The words of each line up to DATA, by its keyword, with the defaults of old versions."""
    entries: dict[str, list[str]] = {}
    for _ in range(_MAX_LINES):
        line = file.readline(1 << 16)
        key, *words = line.partition("#")[0].split() or [""]
        if key.upper() in ("FIELDS", "COLUMNS"):
            key, words = "FIELDS", line.split()[1:]  # a name may hold a #
        spell = {"TYPE": str.upper, "DATA": str.lower}.get(key.upper(), str)
        entries[key.upper()] = list(map(spell, words))
        if "DATA" in entries:
            break
    names = entries.get("FIELDS", [])
    if len(names) != len(entries.get("SIZE", ())):  # then a comment follows them
        names = entries["FIELDS"] = " ".join(names).partition(" #")[0].split()
    for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1")):
        entries.setdefault(key, [default] * len(names))
    return entries


def _check(entries: dict[str, list[str]]) -> None:
    for key in ("FIELDS", "POINTS" if "POINTS" in entries else "WIDTH", "DATA"):
        if not entries.get(key):
            raise ValueError(f"truncated or not a PCD file: its header has no {key} line")
    names = entries["FIELDS"]
    for key in ("SIZE", "TYPE", "COUNT"):
        if len(entries[key]) != len(names):
            raise ValueError(f"{key} has {len(entries[key])} values for {len(names)} FIELDS")
    for key in ("COUNT", "WIDTH", "HEIGHT", "POINTS"):
        if not all(word.isdecimal() for word in entries.get(key, ())):
            raise ValueError(f"{key} must be whole numbers, not {' '.join(entries[key])}")
    uses = Counter(names)
    for name, kind, size in zip(names, entries["TYPE"], entries["SIZE"]):
        if name != "_" and uses[name] > 1:
            raise ValueError(f"FIELDS names {name!r} twice")
        if kind + size not in _TYPES:
            raise ValueError(f"field {name!r} has TYPE {kind} and SIZE {size}, which is no type")
    if (encoding := entries["DATA"][0]) not in ENCODINGS:
        raise ValueError(f"DATA must be one of {', '.join(ENCODINGS)}, not {encoding[:40]!r}")


def _shape(entries: dict[str, list[str]]) -> tuple[int, int]:
    """A WIDTH or HEIGHT that is missing or 0 follows from POINTS."""
    width, height, points = (
        int((entries.get(k) or ["0"])[0]) for k in ("WIDTH", "HEIGHT", "POINTS")
    )
    if points or "HEIGHT" not in entries:
        height = height or 1
        width = width or points // height
    if "POINTS" in entries and points != width * height:
        raise ValueError(f"POINTS is {points}, but WIDTH x HEIGHT is {width * height}")
    return width, height


def _viewpoint(entries: dict[str, list[str]]) -> tuple[float, ...]:
    words = entries.get("VIEWPOINT")
    try:
        viewpoint = tuple(map(float, words or ORIGIN))
    except ValueError:
        viewpoint = ()
    if len(viewpoint) != 7 or not all(map(math.isfinite, viewpoint)):
        raise ValueError(f"VIEWPOINT must be 7 numbers, not {' '.join(words or ())}")
    return viewpoint
