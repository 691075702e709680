"""What the file formats share: points as text, and columns as a cloud."""

import io
import json
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from ..cloud import MAX_BYTES, MAX_POINT_STEP, MAX_POINTS, Cloud
from ..cloud.layout import XYZ
from ..errors import ToolError
from .kinds import first_bytes

ORIGIN = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)

# How the C libraries of Windows print NaN and infinity.
_WINDOWS = {rb"(?i)nan\(\w*\)|1\.#(?:IND|[QS]NAN)0*": b"nan", rb"1\.#INF0*": b"inf"}


class Style(NamedTuple):
    """What a file says besides its points."""

    encoding: str = "binary"
    viewpoint: tuple[float, ...] = ORIGIN  # x, y, z, then a quaternion as w, x, y, z
    las_header: Any = None  # laspy's, with the scales and the coordinate system
    source: str = ""  # .ply or .las for a cloud from those, whose colour is in channels


def open_text(path: Path) -> TextIO:
    encoding = json.detect_encoding(first_bytes(path))
    return path.open(encoding=encoding, errors="replace", newline="\n")


def binary_body(path: Path, keyword: bytes) -> bytes:
    """What follows the header's last line, which starts with `keyword`."""
    with path.open("rb") as file:
        next(filter(re.compile(rb"(?i)\s*%b\b" % keyword).match, file), None)
        return file.read()


def check_size(path: Path, points: int, step: int) -> None:
    """Before anything is allocated for what a header claims."""
    if points > MAX_POINTS or step > MAX_POINT_STEP or points * step > MAX_BYTES:
        raise ToolError(
            f"{path}: {points} points of {step} bytes exceed the limit of {MAX_POINTS} points, "
            f"{MAX_POINT_STEP} bytes each and {MAX_BYTES} in all"
        )


def parse_rows(text: bytes, dtype: np.dtype) -> np.ndarray:
    """One point a line. Raises `ValueError` for a value that its field cannot hold exactly."""
    if b"(" in text or b"#" in text:
        for pattern, plain in _WINDOWS.items():
            text = re.sub(pattern, plain, text)
    names = dtype.names or ()
    # Every value is read as a float first, because old NumPy wraps an integer that is too large.
    table = _load(text, np.float64, sum(int(np.prod(dtype[name].shape)) for name in names))
    points, first = np.zeros(len(table), dtype), 0
    for name in names:
        kind, count = dtype[name].base, int(np.prod(dtype[name].shape))
        values = table[:, first : first + count]
        if kind.kind != "f":
            values = np.where(np.isnan(values), 0, values)  # as PCL reads it
            if kind.itemsize == 8 and len(table):  # a float64 holds only 53 bits
                words = _load(text, str, count, range(first, first + count)).flat
                exact = [
                    int(w) if w.lstrip("+-").isdigit() else v for w, v in zip(words, values.flat)
                ]
                values = np.array(exact, object).reshape(values.shape)
            _check_integers(values, kind, name)
        with np.errstate(over="ignore"):
            points[name] = values.reshape(points[name].shape)
        first += count
    return points


def _load(text: bytes, kind: Any, width: int, columns: Iterable[int] | None = None) -> np.ndarray:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about blank lines, or no points
            table = np.loadtxt(io.BytesIO(text), kind, usecols=columns, ndmin=2)  # type: ignore
        if not len(table) or table.shape[1] == width:
            return table.reshape(len(table), width)
    except ValueError:
        pass
    rows = filter(None, (line.partition(b"#")[0].split() for line in text.split(b"\n")))
    for number, words in enumerate(rows, 1):
        for word in words:
            if not re.fullmatch(rb"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", word):
                raise ValueError(
                    f"point {number} has {word[:40].decode(errors='replace')!r} for a number"
                )
        if len(words) != width:
            raise ValueError(f"point {number} has {len(words)} values, but the header has {width}")
    raise ValueError("they are not lines of numbers")


def _check_integers(values: np.ndarray, kind: np.dtype, name: str) -> None:
    low, high = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
    with np.errstate(invalid="ignore"):
        wrong = np.argwhere((values < low) | (values > high) | (values % 1 != 0))
    if len(wrong):
        value = values[tuple(wrong[0])]
        raise ValueError(f"point {wrong[0][0] + 1} has {value:.15g} for {name!r}, a {kind.name}")


def write_rows(file: Any, columns: list[np.ndarray]) -> None:
    """With the digits that give each float back."""
    digits = {"<f4": "%.9g", "<f8": "%.17g"}
    np.savetxt(file, np.rec.fromarrays(columns), [digits.get(c.dtype.str, "%d") for c in columns])


def columns_of(points: np.ndarray) -> dict[str, np.ndarray]:
    return {name: points[name] for name in points.dtype.names or ()}


def packed(columns: dict[str, np.ndarray]) -> np.ndarray:
    """The columns as one structured array, little-endian and with no padding."""
    dtype = [(name, c.dtype.newbyteorder("<"), c.shape[1:]) for name, c in columns.items()]
    points = np.empty(len(next(iter(columns.values()))), dtype)
    for name, column in columns.items():
        points[name] = column
    return points


def as_cloud(points: np.ndarray, width: int, height: int = 1) -> Cloud:
    """Coordinates in capitals, as integers or in mixed types become a cloud's x, y, z."""
    columns = columns_of(points)
    if "x" not in columns:
        known = (*XYZ, "intensity", "rgb", "rgba")
        columns = {n.lower() if n.lower() in known else n: c for n, c in columns.items()}
    if axes := [columns[name].dtype for name in XYZ if name in columns]:
        exact = np.result_type(np.float32, *axes)  # float64 for integers above 16 bits
        columns.update({n: columns[n].astype(exact, copy=False) for n in XYZ if n in columns})
    if any(n not in points.dtype.fields or c.dtype != points[n].dtype for n, c in columns.items()):  # type: ignore[operator]
        points = packed(columns)
    return Cloud.from_numpy(points.reshape(height, width))


def header_names(names: Iterable[str], longest: int = 256, taken: Iterable[str] = ()) -> list[str]:
    """Each name as one word that a header can hold, no two alike and none of `taken`."""
    names, used = list(names), {*taken, "_"}  # in PCD, _ is padding
    words: list[str] = []
    for name in names:
        word = "_".join("".join(c if c.isprintable() else " " for c in name).split()) or "field"
        word = re.sub("^#", "_#", word).encode()[:longest].decode(errors="ignore")
        stem, number = word.encode()[: longest - 4].decode(errors="ignore"), 1
        while word in used or (word != name and word in names):
            number += 1
            word = f"{stem}_{number}"
        words.append(word)
        used.add(word)
    return words
