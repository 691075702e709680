"""Reads LAS and LAZ files, through laspy. Each dimension is a field, and x, y, z are float64."""

import logging
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..cloud import Cloud
from ..cloud.layout import XYZ
from ..optional import require
from .kinds import SIGNATURE, reading
from .points import Style, as_cloud, check_size, packed

_log = logging.getLogger("gpu_cloud_node")

# LAS's own dimensions have fixed types, and its intensity is a uint16. We store a field that does
# not fit once more, whole, as an extra dimension with this ending.
EXACT = "_exact"
_VLR_BYTES, _EVLR_BYTES = 54, 60  # the least that such a record takes
_POINTWISE, _LAYERED = 1, 3  # LASzip's first compressor, and that of point formats 6 to 10
_VARYING_CHUNKS = 2**32 - 1
_MODEL_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY, _UNIT_KEY = 1024, 2048, 3072, 3076  # GeoTIFF's
_GEOGRAPHIC_MODEL, _FEET = 2, (9002, 9003)


def read_las(path: Path) -> tuple[Cloud, Style]:
    with reading(path, "LAS file"), path.open("rb") as file:
        reader = _open(file)
        header, count = reader.header, reader.header.point_count
        check_size(path, count, header.point_format.size + 24)
        if header.are_points_compressed:
            held = _compressed_points(path, reader)
        else:
            held = _plain_points(path, header)
        las = reader.read()
        if len(las.points) < count:
            raise ValueError(f"it has {len(las.points)} points of {count}")
        names = [name for name in las.point_format.dimension_names if name not in ("X", "Y", "Z")]
        columns = {name: np.asarray(las[name]) for name in (*XYZ, *names)}
    if held > count:
        _log.warning(f"{path}: its header counts {count} points, so more that follow are not read")
    if unit := _other_unit(header):
        _log.warning(
            f"{path}: x and y are in {unit}, but the leaf and every other length are taken as "
            f"metres; reproject the file first, as with `pdal translate ... reprojection`"
        )
    for name in names:
        if name + EXACT in columns and header.generating_software == SIGNATURE:
            columns[name] = columns.pop(name + EXACT)
    return as_cloud(packed(columns), count), Style(las_header=header, source=".las")


def count_las(path: Path) -> int:
    with reading(path, "LAS file"), path.open("rb") as file:
        return int(_open(file).header.point_count)


def _open(file: BinaryIO) -> Any:
    """laspy loops over as many records as a header claims, even past the file's end."""
    start, size = file.read(247).ljust(247, b"\0"), file.seek(0, 2)
    (vlrs,), (evlrs,) = struct.unpack_from("<I", start, 100), struct.unpack_from("<I", start, 243)
    evlrs *= start[25] >= 4  # the minor version that brought them
    if vlrs * _VLR_BYTES + evlrs * _EVLR_BYTES > size:
        raise ValueError(f"its header counts {vlrs + evlrs} records, in {size} bytes")
    file.seek(0)
    return require("laspy").open(file, closefd=False)


def _plain_points(path: Path, header: Any) -> int:
    """How many points lie before the records or waveforms that may follow them."""
    start = header.offset_to_point_data
    ends = header.start_of_first_evlr, header.start_of_waveform_data_packet_record
    end = min([path.stat().st_size, *(end for end in ends if end >= start)])
    return int((end - start) // header.point_format.size)


def _compressed_points(path: Path, reader: Any) -> int:
    """At least how many points a LAZ file holds. Also checks what lazrs would trust blindly.

    lazrs ends the whole process when it cannot allocate what a damaged count asks for.
    """
    require("lazrs")
    header, size = reader.header, path.stat().st_size
    record = header.vlrs.get("LasZipVlr")[0].record_data
    compressor, chunk_size, items = struct.unpack_from("<H10xI16xH", record)
    if compressor == _POINTWISE:
        raise NotImplementedError("LASzip 1 compressed it; save it again with `laszip` or PDAL")
    if sum(struct.unpack_from("<34x" + "2xH2x" * items, record)) != header.point_format.size:
        raise ValueError("its LASzip record and its header disagree on the size of a point")
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        table = int.from_bytes(file.read(8), "little", signed=True)
        if table == -1:  # a writer that cannot seek puts the table's place at the end
            file.seek(-8, 2)
            table = int.from_bytes(file.read(8), "little", signed=True)
        if not header.offset_to_point_data + 8 <= table < size:  # the writer was interrupted
            return int(size > header.offset_to_point_data + 8)
        file.seek(table + 4)
        chunks = int.from_bytes(file.read(4), "little")
    if chunks > size:
        raise ValueError(f"it counts {chunks} chunks, in {size} bytes")
    if chunk_size == _VARYING_CHUNKS:
        chunk_size = 0
    elif chunk_size > header.point_count:  # the parallel reader allocates a whole chunk
        reader.laz_backend = require("laspy").LazBackend.Lazrs
    if compressor == _LAYERED:
        return _layered_points(path, header, table)
    filled = table > header.offset_to_point_data + 8 + header.point_format.size
    by_return = sum(map(int, header.number_of_points_by_return))
    return max((chunks - 1) * chunk_size + filled, by_return)


def _layered_points(path: Path, header: Any, end: int) -> int:
    """Such a chunk is one plain point, its number of points, each layer's size, and the layers."""
    form, points, at = header.point_format, 0, header.offset_to_point_data + 8
    layers = 9 + len({"red", "nir", "wavepacket_index"} & {*form.standard_dimension_names})
    head = struct.Struct(f"<{form.size}x{1 + layers + form.num_extra_bytes}I")
    with path.open("rb") as file:
        while file.seek(at) + head.size <= end:
            count, *sizes = head.unpack(file.read(head.size))
            points, at = points + count, at + head.size + sum(sizes)
    if at > end:
        raise ValueError(f"a chunk ends {at - end} bytes after the points do")
    return points


def _other_unit(header: Any) -> str:
    """What the GeoTIFF keys or the WKT give for x and y, if it is not metres."""
    records = [*header.vlrs, *(header.evlrs or ())]
    keys = {key.id: key.value_offset for one in records for key in getattr(one, "geo_keys", ())}
    wkt = "".join(one.string for one in records if type(one).__name__ == "WktCoordinateSystemVlr")
    horizontal = re.split(r"\bVERT\w*\s*\[", wkt.upper())[0]
    keywords = re.sub(r'"[^"]*"', "", horizontal)  # a name may hold any word
    if _MODEL_KEY in keys:
        geographic = keys[_MODEL_KEY] == _GEOGRAPHIC_MODEL
    else:
        geographic = _GEOGRAPHIC_KEY in keys and _PROJECTED_KEY not in keys
    if geographic or (re.search(r"GEOG|ELLIPSOIDAL", keywords) and "PROJ" not in keywords):
        return "degrees"
    if keys.get(_UNIT_KEY) in _FEET or re.search(r'UNIT\["[^"]*(FOOT|FEET)', horizontal):
        return "feet"
    # With no coordinate system, the sign of degrees is a grid far finer across than in height.
    return "degrees, by its scales" * bool(header.scales[0] * 999 < min(header.scales[2], 0.01))
