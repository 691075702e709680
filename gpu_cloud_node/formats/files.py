"""Reads and writes a cloud file of any format."""

from collections.abc import Callable
from pathlib import Path

from ..cloud import Cloud
from ..errors import CloudError, ToolError
from ..optional import MissingLibrary
from .kinds import kind_of
from .kitti import read_kitti, stored_fields, write_kitti
from .las import read_las, write_las
from .pcd import read_pcd, write_pcd
from .ply import read_ply, write_ply
from .points import ORIGIN, Style

_READERS: dict[str, Callable[[Path], tuple[Cloud, Style]]] = {
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".las": read_las,
    ".bin": lambda path: (read_kitti(path), Style()),
}


def read_file(path: Path) -> tuple[Cloud, Style]:
    """Raises `CloudError`, with the file's name, for whatever is wrong with this file alone."""
    try:
        kind = kind_of(path)
        if kind not in _READERS:
            raise ToolError(f"{path}: this is a recording, not a cloud file")
        return _READERS[kind](path)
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
        write_pcd(path, cloud, style)
        return []
    lost = ["the VIEWPOINT"] * (style.viewpoint != ORIGIN)
    lost += ["the rows of an organised cloud"] * (cloud.height > 1)
    if suffix == ".ply":
        write_ply(path, cloud, style)
    elif suffix == ".bin":
        write_kitti(path, cloud)
        lost += [name for name in cloud.layout.named if name not in stored_fields(path)]
        lost += ["the precision of float64 coordinates"] * (cloud.xyz().dtype == "float64")
    else:
        write_las(path, cloud, style)
    return lost
