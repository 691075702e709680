"""Writes LAS and LAZ files, through laspy."""

import copy
import errno
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud
from ..cloud.layout import XYZ
from ..errors import ToolError
from ..optional import require
from .colour import rescaled, with_channels
from .kinds import SIGNATURE, one_line
from .las import EXACT
from .points import Style, columns_of, header_names

_SCALES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # metres; the first at which the points fit 32 bits
_RETURNS = ("return_number", "number_of_returns")  # both count from 1
_LASPY_MEMBERS = ("header", "array", "point_format", "scales", "offsets", "xyz")
_LONGEST_NAME = 32  # bytes
_RANGE_BITS = 0b110  # in an extra dimension's options: its least and greatest value are given


def write_las(path: Path, cloud: Cloud, style: Style) -> list[str]:
    """Keeps a LAS input's point format, grid, records and extra dimensions. Returns the losses."""
    laspy, xyz = require("laspy"), cloud.xyz().astype(np.float64)
    if path.suffix.lower() == ".laz":
        require("lazrs")
    valid = np.isfinite(xyz).all(axis=1)
    fields = with_channels(columns_of(cloud.to_numpy()[valid]))
    header = _header(style.las_header, coloured="red" in fields)
    lost = ["points with no finite position"] * (not valid.all())
    lost += _choose_grid(header, xyz[valid], keep=style.las_header is not None)
    try:
        columns = _dimensions(header, fields, from_las=style.las_header is not None)
        points = laspy.ScaleAwarePointRecord.zeros(int(valid.sum()), header=header)
        points.x, points.y, points.z = xyz[valid].T
        for name, column in columns.items():
            (points.array if name in points.array.dtype.names else points)[name] = column
        # LAS asks for ASCII, but a header's text in another encoding is kept as it is.
        with laspy.open(path, "w", header=header, encoding_errors="ignore") as writer:
            writer.write_points(points)
            if header.evlrs:
                writer.write_evlrs(header.evlrs)
    except RuntimeError as error:  # what lazrs makes of a failed write
        raise OSError(errno.EIO, f"{one_line(error)}; is the disk full?") from error
    except (laspy.LaspyException, ValueError) as error:
        raise ToolError(f"{path.name} cannot be written as LAS: {one_line(error)}") from error
    return lost


def _header(source: Any, coloured: bool) -> Any:
    new = require("laspy").LasHeader(point_format=7 if coloured else 6, version="1.4")
    header = new if source is None else copy.deepcopy(source)
    for records in (header.vlrs, header.evlrs or []):  # COPC's index fits only the input's points
        records[:] = [record for record in records if record.user_id != "copc"]
    if header.version.minor == 0:  # which laspy does not write
        header.version = header.version._replace(minor=1)
    if header.point_format.id >= 6 and not header.vlrs.get("GeoKeyDirectoryVlr"):
        header.global_encoding.wkt = True  # LAS 1.4 demands it of these formats
    header.generating_software = SIGNATURE
    return header


def _choose_grid(header: Any, xyz: np.ndarray, keep: bool) -> list[str]:
    """LAS stores a coordinate as offset + scale x a 32-bit integer. Returns the precision lost."""
    ends = np.array([xyz.min(axis=0), xyz.max(axis=0)]) if len(xyz) else np.zeros((2, 3))
    grids = [(header.offsets, header.scales)] * keep
    grids += [(np.round(ends.mean(axis=0), -3), np.full(3, scale)) for scale in _SCALES]
    for offsets, scales in grids:
        if (abs(ends - offsets) < (2**31 - 1) * scales).all():
            header.offsets, header.scales = offsets, scales
            span = (ends[1] - ends[0]).max()
            loss = f"a grid finer than {scales[0] * 1e3:g} mm over points {span:,.0f} m apart"
            return [loss] * bool((scales > grids[0][1]).any())
    raise ToolError("the points lie too far apart for a LAS file; set filter.max_range")


def _dimensions(header: Any, fields: dict[str, Any], from_las: bool) -> dict[str, np.ndarray]:
    """The values to store, by dimension. Declares the extra ones in `header`."""
    standard = {dimension.name: dimension for dimension in header.point_format.standard_dimensions}
    colour = rescaled(fields, np.uint16)
    if from_las and colour and fields["red"].dtype == np.uint16:
        colour = {}
    stored, added = {}, []
    for name, column in fields.items():
        column = column.view(np.uint8) if column.dtype == bool else column
        if name in standard and name not in ("X", "Y", "Z") and column.ndim == 1:
            stored[name] = _fitted(colour.get(name, column), standard[name], from_las)
            is_widened = name in colour and column.dtype == np.uint8
            if not is_widened and not np.array_equal(column, stored[name]):
                added.append((name + EXACT, column))
        elif (raw := _as_declared(header, name, column)) is not None:
            stored[name] = raw
        elif column.ndim > 1:
            added += [(f"{name}_{place}", part) for place, part in enumerate(column.T)]
        elif name not in XYZ:
            added.append((name + "_" * _is_taken(header, name, fields), column))
    returns = stored.setdefault(_RETURNS[0], np.ones(len(next(iter(fields.values()), ())), "u1"))
    stored.setdefault(_RETURNS[1], returns)
    names = header_names((name for name, _ in added), _LONGEST_NAME, taken=[*standard, *stored])
    new = dict(zip(names, (column for _, column in added)))
    _declare(header, list(stored), new)
    return {**stored, **new}


def _is_taken(header: Any, name: str, fields: dict[str, Any]) -> bool:
    """Whether laspy, or our reader, would take an extra dimension of this name for another."""
    laspy = require("laspy")
    taken = {*laspy.PointFormat(header.point_format.id).dtype().names, *_LASPY_MEMBERS}
    taken.update(laspy.point.dims.OLD_LASPY_NAMES)
    return name in taken or (name.endswith(EXACT) and name.removesuffix(EXACT) in fields)


def _fitted(values: np.ndarray, dimension: Any, from_las: bool) -> np.ndarray:
    if dimension.kind.name == "FloatingPoint":
        return values.astype(dimension.dtype)
    if from_las and values.dtype == dimension.dtype:
        return values
    numbers = np.nan_to_num(values.astype(np.float64))
    if dimension.name == "intensity" and values.dtype.kind == "f" and numbers.max(initial=0) <= 1:
        numbers *= dimension.max  # as KITTI has it, from 0 to 1
    least = 1 if dimension.name in _RETURNS and not from_las else dimension.min
    return np.clip(np.rint(numbers), least, dimension.max).astype(dimension.dtype or "u1")


def _as_declared(header: Any, name: str, values: np.ndarray) -> np.ndarray | None:
    """The raw values for the input's extra dimension of this name, if it has one that fits."""
    known = next((one for one in header.point_format.extra_dimensions if one.name == name), None)
    if known is None or known.dtype.shape != values.shape[1:]:
        return None
    if known.scales is None:
        return values if values.dtype == known.dtype.base else None
    raw = (values - known.offsets) / known.scales
    if known.dtype.base.kind != "f":
        raw = np.rint(raw)
        if not ((known.min <= raw) & (raw <= known.max)).all():
            return None
    return raw.astype(known.dtype.base)


def _declare(header: Any, kept: list[str], new: dict[str, np.ndarray]) -> None:
    """laspy describes every extra dimension anew, and so forgets its no-data value."""
    before = {
        one.format_name(): one
        for record in header.vlrs.get("ExtraBytesVlr")
        for one in record.extra_bytes_structs
        if one.format_name() in kept
    }
    header.remove_extra_dims(
        [n for n in header.point_format.extra_dimension_names if n not in kept]
    )
    header.add_extra_dims([require("laspy").ExtraBytesParams(n, c.dtype) for n, c in new.items()])
    for record in header.vlrs.get("ExtraBytesVlr"):
        described = [before.get(one.format_name(), one) for one in record.extra_bytes_structs]
        record.extra_bytes_structs = described
        for one in described:
            if one.data_type:  # laspy 2.7 would give the first point's value as the range
                one.options &= ~_RANGE_BITS
