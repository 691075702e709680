"""Tells what kind of input a path holds."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ToolError

CLOUD_SUFFIXES = (".pcd", ".bin")
RECORDING_SUFFIXES = (".bag", ".db3", ".mcap")
MCAP_MAGIC = b"\x89MCAP0\r\n"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_KNOWN = "PCD, KITTI .bin, a folder of those, rosbag2 (sqlite3, MCAP) or a ROS 1 recording"
_MAGIC = {b"#ROSBAG V": ".bag", b"SQLite format 3\0": ".db3", MCAP_MAGIC: ".mcap"}
_FOREIGN = {
    b"ply\n": "a PLY file",
    b"ply\r": "a PLY file",
    b"LASF": "a LAS file",
    b"\x93NUMPY": "a NumPy file",
    b"PK\x03\x04": "a zip archive",
    b"\x1f\x8b\x08": "a gzip archive",
    ZSTD_MAGIC: "a zstd archive",
    b"\x89PNG": "a PNG image",
    b"\x7fELF": "a program",
    b"version https://git-lfs": "a Git LFS pointer",
}


def kind_of(path: Path) -> str:
    """`folder`, `rosbag2` (its folder), or the suffix that goes with a file's content."""
    if path.is_dir():
        if (path / "metadata.yaml").exists():
            return "rosbag2"
        if cloud_files(path):
            return "folder"
        parts = sorted(p.name for p in path.iterdir() if p.suffix in RECORDING_SUFFIXES)
        hint = f"; name one of its recordings, such as {parts[0]}" if parts else ""
        raise ToolError(f"{path}: the folder has no .pcd or .bin file and no metadata.yaml{hint}")
    if not path.exists():
        raise ToolError(f"{path}: no such file or folder")
    with path.open("rb") as file:
        start = file.read(64)
    suffix = path.suffix.lower()
    if not start and suffix != ".bin":  # a KITTI file has no header, so no points is no bytes
        raise ToolError(f"{path}: the file is empty")
    for magic, kind in _MAGIC.items():
        if start.startswith(magic):
            return kind
    for magic, name in _FOREIGN.items():
        if start.startswith(magic):
            raise ToolError(f"{path}: this is {name}, not {_KNOWN}")
    if suffix == ".pcd" or start.startswith((b"# .PCD", b"VERSION ")):
        return ".pcd"
    if suffix == ".bin":
        return ".bin"
    if suffix in RECORDING_SUFFIXES:
        raise ToolError(f"{path}: named {suffix}, but it does not start as such a recording does")
    if path.name == "metadata.yaml":
        raise ToolError(f"{path}: name the recording's folder, not its metadata")
    raise ToolError(f"{path}: not {_KNOWN}")


def is_recording(path: Path) -> bool:
    return kind_of(path) in ("rosbag2", *RECORDING_SUFFIXES)


def cloud_files(folder: Path) -> list[Path]:
    """A folder's clouds, with numbers in their names in numeric order: 2.pcd before 10.pcd."""
    files = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in CLOUD_SUFFIXES and path.is_file() and path.name[0] != "."
    ]
    return sorted(files, key=lambda path: re.sub(r"(?<![.\d])\d+", _padded, path.name))


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(24)


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turns whatever a library raises on damaged bytes into one line that names the file."""
    try:
        yield
    except (ToolError, PermissionError):
        raise
    except Exception as error:
        raise ToolError(f"{path}: truncated or damaged {what}: {one_line(error)}") from error


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
