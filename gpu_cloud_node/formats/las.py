"""LAS and LAZ files, through laspy. Each dimension is a field, and coordinates are float64."""

import copy
import errno
from pathlib import Path
from typing import Any

import numpy as np

from ..cloud import Cloud
from ..cloud.layout import XYZ
from ..errors import ToolError
from ..optional import require
from .kinds import SIGNATURE, one_line, reading
from .points import Style, as_cloud, check_size, colour_channels, columns_of, header_names, packed

# LAS's own dimensions have fixed types, and its intensity is a uint16. A field that does not fit
# is also stored whole, as an extra dimension with this ending.
_EXACT = "_exact"
_SCALES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # metres; the first at which the points fit 32 bits
_COLOURS = ("red", "green", "blue")
# Names that laspy uses itself.
_TAKEN = ("X", "Y", "Z", "header", "bit_fields", "classification_flags", "raw_classification")
_LONGEST_NAME = 32 - len(_EXACT)  # bytes


def read_las(path: Path) -> tuple[Cloud, Style]:
    laspy = require("laspy")
    with reading(path, "LAS file"), laspy.open(path) as reader:
        header = reader.header
        check_size(path, header.point_count, header.point_format.size + 24)
        if header.are_points_compressed:
            require("lazrs")
        las = reader.read()
        if len(las.points) < header.point_count:
            raise ToolError(f"{path}: truncated: {len(las.points)} points of {header.point_count}")
        names = [name for name in las.point_format.dimension_names if name not in ("X", "Y", "Z")]
        columns = {name: np.asarray(las[name]) for name in (*XYZ, *names)}
    for name in names:
        if name + _EXACT in columns:
            columns[name] = columns.pop(name + _EXACT)
    return as_cloud(packed(columns), len(las.points)), Style(las_header=header)


def write_las(path: Path, cloud: Cloud, style: Style) -> None:
    """Keeps the input's point format, scales and coordinate system. LAS has no NaN points."""
    laspy, xyz = require("laspy"), cloud.xyz().astype(np.float64)
    if path.suffix.lower() == ".laz":
        require("lazrs")
    valid = np.isfinite(xyz).all(axis=1)
    columns = _dimensions(columns_of(cloud.to_numpy()[valid]))
    if style.las_header is None:
        header = laspy.LasHeader(point_format=7 if "red" in columns else 6, version="1.4")
    else:
        header = _writable(style.las_header)
    header.generating_software = SIGNATURE
    header.remove_extra_dims(list(header.point_format.extra_dimension_names))
    _choose_grid(header, xyz[valid], keep=style.las_header is not None)
    own = {dimension.name: dimension for dimension in header.point_format.dimensions}
    for name in [name for name in columns if name in own]:
        exact, columns[name] = columns[name], _fitted(columns[name], own[name])
        if not np.array_equal(exact, columns[name]):
            columns[name + _EXACT] = exact
    extra = [laspy.ExtraBytesParams(n, c.dtype) for n, c in columns.items() if n not in own]
    header.add_extra_dims(extra)
    points = laspy.ScaleAwarePointRecord.zeros(int(valid.sum()), header=header)
    points.x, points.y, points.z = xyz[valid].T
    for name, column in columns.items():
        points[name] = column
    try:
        # LAS asks for ASCII, but a header's text in another encoding is kept as it is.
        with laspy.open(path, "w", header=header, encoding_errors="ignore") as writer:
            writer.write_points(points)
            if header.evlrs:
                writer.write_evlrs(header.evlrs)
    except RuntimeError as error:  # what lazrs makes of a failed write
        raise OSError(errno.EIO, f"{one_line(error)}; is the disk full?") from error
    except (laspy.LaspyException, ValueError) as error:
        raise ToolError(f"{path.name} cannot be written as LAS: {one_line(error)}") from error


def _writable(header: Any) -> Any:
    """A copy without COPC's index, which fits only the input's points, and in 1.1 or later."""
    header = copy.deepcopy(header)
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]
    if header.version.minor == 0:
        header.version = header.version._replace(minor=1)
    return header


def _dimensions(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """One number each, under names that LAS takes, and with colours in 16 bits."""
    columns = {}
    for name, column in colour_channels(fields).items():
        if name in _COLOURS and column.dtype == np.uint8:
            column = column * np.uint16(257)
        column = column.view(np.uint8) if column.dtype == bool else column
        if column.ndim > 1:
            columns.update({f"{name}_{place}": part for place, part in enumerate(column.T)})
        elif name not in XYZ:
            columns[f"{name}_" if name in _TAKEN else name] = column
    return dict(zip(header_names(columns, _LONGEST_NAME), columns.values()))


def _choose_grid(header: Any, xyz: np.ndarray, keep: bool) -> None:
    """LAS stores a coordinate as offset + scale x a 32-bit integer."""
    ends = np.array([xyz.min(axis=0), xyz.max(axis=0)]) if len(xyz) else np.zeros((2, 3))
    grids = [(np.round(ends.mean(axis=0), -3), np.full(3, scale)) for scale in _SCALES]
    for offsets, scales in [(header.offsets, header.scales)] * keep + grids:
        if (abs(ends - offsets) / scales < 2**31 - 1).all():
            header.offsets, header.scales = offsets, scales
            return
    raise ToolError("the points lie too far apart for a LAS file; set filter.max_range")


def _fitted(values: np.ndarray, dimension: Any) -> np.ndarray:
    if dimension.kind.name == "FloatingPoint":
        return values.astype(dimension.dtype)
    numbers = np.nan_to_num(values.astype(np.float64))
    if dimension.name == "intensity" and values.dtype.kind == "f" and numbers.max(initial=0) <= 1:
        numbers *= dimension.max  # as KITTI has it, from 0 to 1
    return np.clip(np.rint(numbers), dimension.min, dimension.max).astype(dimension.dtype or "u1")
