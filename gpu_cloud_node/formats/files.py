"""Reads and writes a cloud file of any format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..cloud import Cloud
from ..errors import CloudError, ToolError
from ..optional import MissingLibrary
from .colour import pack, rescaled
from .kinds import kind_of
from .kitti import count_kitti, read_kitti, stored_fields, write_kitti
from .las import count_las, read_las
from .las_writer import write_las
from .pcd import count_pcd, read_pcd, write_pcd
from .ply import count_ply, read_ply, write_ply
from .points import ORIGIN, Style, as_cloud, columns_of, packed

_READERS = {".pcd": read_pcd, ".ply": read_ply, ".las": read_las}
_COUNTERS = {".pcd": count_pcd, ".ply": count_ply, ".las": count_las, ".bin": count_kitti}


def read_file(path: Path) -> tuple[Cloud, Style]:
    """Raises `CloudError`, with the file's name, for whatever is wrong with this file alone."""
    with _format_of(path) as kind:
        return (read_kitti(path), Style()) if kind == ".bin" else _READERS[kind](path)


def count_points(path: Path) -> int:
    """The points that the file's header counts. Raises as `read_file` does."""
    with _format_of(path) as kind:
        return _COUNTERS[kind](path)


@contextmanager
def _format_of(path: Path) -> Iterator[str]:
    try:
        kind = kind_of(path)
        if kind not in _COUNTERS:
            raise ToolError(f"{path}: this is a recording or a folder, not a cloud file")
        yield kind
    except CloudError as error:
        raise CloudError(f"{path}: {error}", error.reason) from None
    except MissingLibrary:
        raise
    except ToolError as error:
        raise CloudError(str(error), "unreadable") from error
    except OSError as error:
        raise CloudError(f"{path}: {error.strerror}", "unreadable") from error


def write_file(path: Path, cloud: Cloud, style: Style) -> list[str]:
    """In the format that the name asks for. Returns what that format has no place for."""
    suffix = path.suffix.lower()
    if suffix == ".pcd":
        write_pcd(path, _with_rgb(cloud) if style.source else cloud, style)
        return []
    lost = ["the VIEWPOINT"] * (style.viewpoint != ORIGIN)
    lost += ["the rows of an organised cloud"] * (cloud.height > 1)
    if suffix == ".ply":
        lost += write_ply(path, cloud, style)
    elif suffix == ".bin":
        write_kitti(path, cloud)
        lost += [name for name in cloud.layout.named if name not in stored_fields(path)]
        lost += ["the precision of float64 coordinates"] * (cloud.xyz().dtype == "float64")
    else:
        lost += write_las(path, cloud, style)
    return lost


def _with_rgb(cloud: Cloud) -> Cloud:
    """PCL and RViz read no other colour. The channels stay beside it, as they may be finer."""
    if "red" not in cloud.layout.named or {"rgb", "rgba"} & {*cloud.layout.named}:
        return cloud
    columns = columns_of(cloud.to_numpy())
    colour = rescaled(columns, np.uint8)
    return as_cloud(packed(columns | pack(colour)), cloud.width, cloud.height) if colour else cloud
