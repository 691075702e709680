"""What an output may take the place of: never an input, and with --force only its own kind."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ...errors import ToolError
from ...formats.kinds import (
    CLOUD_SUFFIXES,
    METADATA,
    RECORDING_SUFFIXES,
    SIGNATURE,
    first_bytes,
    kind_of,
)
from ...formats.kitti import read_kitti
from ...formats.products import GRID_HEADER, SCAN_HEADER
from .parts import read_metadata

PARTIAL = ".partial"  # ends the name of the hidden folder in which a run's output grows

_DATA_SUFFIXES = (*CLOUD_SUFFIXES, *RECORDING_SUFFIXES, ".zstd")


def check_output(
    output: Path,
    inputs: Iterable[Path],
    force: bool,
    subfolders: Collection[str] | None = None,
    files: Collection[Path] = (),
) -> None:
    """`subfolders` is None for a file, and for a folder the names of those that it will get.

    `files` are the run's single files, which may lie in that folder.
    """
    for source in inputs:
        if _holds(output, source):
            raise ToolError(f"{output} would overwrite the input {source}; choose another name")
        is_data = output.suffix.lower() in _DATA_SUFFIXES or output.name == METADATA
        if output.is_file() and is_data and _holds(source, output):
            raise ToolError(f"{output} is part of the input {source}; choose another name")
    journal = Path(f"{output}-wal")
    if output.suffix.lower() == ".db3" and journal.is_file() and journal.stat().st_size:
        raise ToolError(f"SQLite would mix {journal} into the result; choose another name")
    if not os.path.lexists(output):
        return
    if output.exists() and not (output.is_file() if subfolders is None else output.is_dir()):
        raise ToolError(f"{output} is not a {'file' if subfolders is None else 'folder'}")
    if not force and (not output.is_dir() or entries_of(output)):
        raise ToolError(f"{output} exists; choose another name, or replace it with --force")
    if output.is_dir() and (stranger := _stranger(output, subfolders or (), files)):
        raise ToolError(
            f"{output} holds {stranger.relative_to(output)}; --force replaces only a folder of "
            f"clouds or one recording"
        )


def entries_of(folder: Path) -> list[Path]:
    """Without the hidden folders of other runs, which may still be going."""
    return sorted(p for p in folder.iterdir() if not (p.name[0] == "." and p.suffix == PARTIAL))


def _stranger(folder: Path, subfolders: Collection[str], files: Collection[Path]) -> Path | None:
    """The first entry that is not of a recording's own files, or not a cloud."""
    named = {path.parent.resolve() / path.name for path in files}
    entries = [path for path in entries_of(folder) if folder.resolve() / path.name not in named]
    if (folder / METADATA).exists():
        try:
            parts = read_metadata(folder)[0]
        except ToolError:
            parts = []
        expected = {f"{part.name}{end}" for part in parts for end in ("", "-wal", "-shm")}
        expected |= {METADATA} if parts else set()
        return next((p for p in entries if p.name not in expected or p.is_dir()), None)
    for entry in entries:
        if entry.name in subfolders and entry.is_dir() and not entry.is_symlink():
            if found := _stranger(entry, (), ()):
                return found
        elif not _is_cloud(entry):
            return entry
    return None


def _is_cloud(path: Path) -> bool:
    """By content. A PLY or LAS file from elsewhere may be a mesh or a survey, so it is none."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in (*CLOUD_SUFFIXES, ".csv", ".pgm"):
        return False
    start = first_bytes(path, 1024)
    if suffix == ".csv":
        return start.startswith(f"{SCAN_HEADER}\n".encode())
    if suffix == ".pgm":
        return start.startswith(GRID_HEADER.encode())
    if suffix == ".pcd":
        return b"\nDATA " in start or start.startswith(b"# .PCD")
    if suffix != ".bin":
        return SIGNATURE.encode() in start
    if start and not any(start):  # padding reads as points too, but not as any that we keep
        return False
    try:
        return kind_of(path) == ".bin" and read_kitti(path, 1024) is not None
    except ToolError:
        return False


def _holds(place: Path, source: Path) -> bool:
    """Whether replacing `place` would lose `source`, or what one of its links points to."""
    if not place.exists() or not source.exists():
        return False
    links = [p for p in source.iterdir() if p.is_symlink()] if source.is_dir() else []
    real = [path.resolve() for path in (source, *links) if path.exists()]
    return any(place.samefile(p) for path in real for p in (path, *path.parents))
