"""The rows of a PLY element, as bytes or as words. A list may have another length in each row."""

from array import array
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .points import parse_rows


class Property(NamedTuple):
    name: str
    code: str  # NumPy's, such as f4
    length_code: str  # the type of a list's length; empty for a single value


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


def read_rows(data: Any, element: Element, order: str) -> tuple[np.ndarray, list[str]]:
    """The rows, and the names of the lists that are left out because their lengths differ.

    `data` is the element's bytes in the byte order `order`, or with no order its lines. A list's
    length is the member ` name`.
    """
    lists = [one.name for one in element.properties if one.length_code]
    lengths, varying = dict.fromkeys(lists, 1), []
    if lists and element.rows:
        items = data if order else b" ".join(data).split()
        end, spans = walk(items, element, order)
        if end != len(items):
            raise ValueError(f"the lists of its {element.name} rows do not fit their lines")
        counts = spans[:, :, 2]
        lengths = dict(zip(lists, counts[0].tolist()))
        unfit = (counts != counts[0]).any(axis=0) | (counts[0] == 0)
        if varying := list(compress(lists, unfit)):
            data = _without(items, spans[:, unfit], element.rows, order)
    members: list[tuple[Any, ...]] = []
    for name, code, length_code in element.properties:
        if name not in varying:
            members += [(f" {name}", order + length_code)] * bool(length_code)
            members.append(
                (name, order + code, (lengths.get(name, 1),) * (lengths.get(name, 1) != 1))
            )
    dtype = np.dtype(members)
    return (np.frombuffer(data, dtype) if order else parse_rows(b"\n".join(data), dtype)), varying


def walk(items: Sequence[Any], element: Element, order: str) -> tuple[int, np.ndarray]:
    """Where the rows end among bytes or words, and `[row, list]` a list's start, end and length.

    It stops where the items do, so a wrong count of rows costs no time.
    """
    steps, gap = [], 0
    for _, code, length_code in element.properties:
        size = int(code[1]) if order else 1
        if length_code:
            steps.append((gap, int(length_code[1]) if order else 1, size))
        gap = 0 if length_code else gap + size
    if not steps:
        return gap * element.rows, np.empty((0, 0, 3), int)
    at, spans, total = 0, array("q"), len(items)
    endian: Any = "little" if order == "<" else "big"
    for _ in range(element.rows):
        for before, head, size in steps:
            start = at + before
            if start + head > total:
                return start + head, np.empty((0, 0, 3), int)
            count = (
                int.from_bytes(items[start : start + head], endian) if order else int(items[start])
            )
            if not 0 <= count <= total:
                raise ValueError(f"a list of its {element.name} rows has {count} values")
            at = start + head + count * size
            spans.extend((start, at, count))
        at += gap
    return at, np.array(spans).reshape(element.rows, len(steps), 3)


def _without(items: Any, spans: np.ndarray, rows: int, order: str) -> Any:
    """The rows with these spans cut out, in the form that `read_rows` takes."""
    depth = np.zeros(len(items) + 1, np.int8)
    depth[spans[:, :, 0]] += 1
    depth[spans[:, :, 1]] -= 1
    kept = depth.cumsum(dtype=np.int8)[:-1] == 0
    if order:
        return np.frombuffer(items, np.uint8)[kept]
    return list(map(b" ".join, np.array(items, object)[kept].reshape(rows, -1)))
