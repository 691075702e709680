"""Tells what kind of input a path holds."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ToolError
from ..optional import require

CLOUD_SUFFIXES = (".pcd", ".ply", ".las", ".laz", ".bin")
RECORDING_SUFFIXES = (".bag", ".db3", ".mcap")
METADATA = "metadata.yaml"
MCAP_MAGIC = b"\x89MCAP0\r\n"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
SIGNATURE = "gpu_cloud_node"  # in the header of each PLY and LAS file that we write

_KNOWN = "PCD, PLY, LAS, KITTI .bin, a folder of those, rosbag2 or a ROS 1 recording"
_RECORDINGS = {b"#ROSBAG V": ".bag", b"SQLite format 3\0": ".db3", MCAP_MAGIC: ".mcap"}
_MAGIC = {**_RECORDINGS, b"ply\n": ".ply", b"ply\r": ".ply", b"LASF": ".las"}
_FOREIGN = {
    b"\x93NUMPY": "a NumPy file",
    b"PK\x03\x04": "a zip archive",
    b"\x1f\x8b\x08": "a gzip archive",
    ZSTD_MAGIC: "a zstd archive",
    b"\x89PNG": "a PNG image",
    b"\x7fELF": "a program",
    b"version https://git-lfs": "a Git LFS pointer",
}


def kind_of(path: Path) -> str:
    """`folder` (of clouds), `parts` (a recording's folder), or the suffix for a file's content."""
    if path.is_dir():
        if (path / METADATA).exists() and not _is_cloud_folder(path):
            return "parts"
        if cloud_files(path):
            return "folder"
        if recording_files(path):
            return "parts"
        raise ToolError(f"{path}: the folder has no cloud files, no recording and no {METADATA}")
    if path.is_symlink() and not path.exists():
        raise ToolError(f"{path}: a link to {os.readlink(path)}, which does not exist")
    if not path.exists():
        raise ToolError(f"{path}: no such file or folder")
    if not path.is_file():
        raise ToolError(f"{path}: a pipe or a device, not a file")
    start, suffix = first_bytes(path), path.suffix.lower()
    if not start and suffix != ".bin":  # a KITTI file has no header, so no points is no bytes
        raise ToolError(f"{path}: the file is empty")
    known, content = _MAGIC, start
    if start.startswith(ZSTD_MAGIC):  # rosbag2 compresses whole files this way
        with path.open("rb") as file, reading(path, "zstd archive"):
            known, content = _RECORDINGS, require("zstandard").open(file).read(64)
    for magic, kind in known.items():
        if content.startswith(magic):
            return kind
    for magic, name in _FOREIGN.items():
        if start.startswith(magic):
            raise ToolError(f"{path}: this is {name}, not {_KNOWN}")
    if suffix == ".pcd" or start.startswith((b"# .PCD", b"VERSION ")):
        return ".pcd"
    if suffix in (".bin", ".ply"):
        return suffix
    if suffix in (*RECORDING_SUFFIXES, *CLOUD_SUFFIXES):
        raise ToolError(f"{path}: named {suffix}, but it does not start as such a file does")
    if path.name == METADATA:
        raise ToolError(f"{path}: name the recording's folder, not its metadata")
    raise ToolError(f"{path}: not {_KNOWN}")


def _is_cloud_folder(folder: Path) -> bool:
    """Data sets of cloud files have a metadata.yaml of their own too."""
    return not recording_files(folder) and bool(cloud_files(folder))


def first_bytes(path: Path, count: int = 64) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def is_recording(path: Path) -> bool:
    return kind_of(path) in ("parts", *RECORDING_SUFFIXES)


def cloud_files(folder: Path) -> list[Path]:
    """A folder's clouds in order. A dangling link is one, so that its loss is counted."""
    return _in_order(p for p in folder.iterdir() if p.suffix.lower() in CLOUD_SUFFIXES)


def recording_files(folder: Path) -> list[Path]:
    named = re.compile(r"\.(bag|db3|mcap)(\.zstd?)?$", re.IGNORECASE)
    return _in_order(path for path in folder.iterdir() if named.search(path.name))


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """Without folders and hidden files. Numbers in names count as numbers: 2.pcd before 10.pcd."""
    files = [path for path in paths if not path.is_dir() and path.name[0] != "."]
    # Digits after `0.` are a fraction, 0.25 before 0.5, unless the folder shows them to count:
    # cam1.10 ends in a zero, and a fraction of varying length does not. Unix times never count.
    names = "/".join(path.name for path in files)
    counts = re.search(r"(?<!\d)\d{1,8}\.[1-9]\d*0(?!\d)", names) and not re.search(
        r"\d\.0\d", names
    )
    number = re.compile(r"\d+" if counts else r"(?<!\d)(?<!\d\.)\d+")
    return sorted(files, key=lambda path: number.sub(lambda n: n[0].zfill(24), path.name))


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turns whatever a library raises on damaged bytes into one line that names the file."""
    try:
        yield
    except (ToolError, PermissionError):
        raise
    except MemoryError:
        raise ToolError(f"{path}: out of memory while reading this {what}") from None
    except NotImplementedError as error:
        raise ToolError(f"{path}: this {what} is not supported: {one_line(error)}") from None
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise  # Ctrl-C. A panic is how a library in Rust fails.
        if isinstance(error, OSError) and error.strerror and error.errno != errno.EINVAL:
            raise ToolError(f"{path}: {error.strerror}") from error  # the disk's fault
        raise ToolError(f"{path}: truncated or damaged {what}: {one_line(error)}") from error


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
