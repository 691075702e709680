"""Output appears under its name whole or not at all, and never in place of an input."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import ToolError
from .formats import CLOUD_SUFFIXES, RECORDING_SUFFIXES

_SUFFIXES = (*CLOUD_SUFFIXES, *RECORDING_SUFFIXES, ".zstd")


def check_output(output: Path, inputs: Iterable[Path], force: bool) -> None:
    for source in inputs:
        if _holds(output, source):
            raise ToolError(f"{output} would overwrite the input {source}; choose another name")
        if output.is_file() and _is_data(output) and _holds(source, output):
            raise ToolError(f"{output} is part of the input {source}; choose another name")
    if not os.path.lexists(output):
        return
    if not output.is_dir() and not output.is_file() and output.exists():
        raise ToolError(f"{output} is not a file or a folder")
    entries = sorted(output.iterdir()) if output.is_dir() else None
    if not force and entries != []:
        raise ToolError(f"{output} exists; choose another name, or replace it with --force")
    for entry in entries or ():
        if entry.is_dir() or not _is_data(entry):
            raise ToolError(
                f"{output} holds {entry.name}; --force replaces only a folder of clouds "
                f"or a recording"
            )


def _is_data(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or path.name == "metadata.yaml"


def _holds(place: Path, source: Path) -> bool:
    """Whether replacing `place` would lose `source`, or what one of its links points to."""
    if not place.exists() or not source.exists():
        return False
    links = [p for p in source.iterdir() if p.is_symlink()] if source.is_dir() else []
    real = [path.resolve() for path in (source, *links) if path.exists()]
    return any(place.samefile(p) for path in real for p in (path, *path.parents))


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """A path to write to, in a hidden folder, that takes the place of `output` on success."""
    output = output.resolve()
    place = next(parent for parent in output.parents if parent.exists())
    try:
        folder = Path(tempfile.mkdtemp(".partial", f".{output.name[:50]}.", place))
    except OSError as error:
        raise ToolError(f"cannot write in {place}: {error.strerror}") from None
    new, old = folder / output.name, folder / f"{output.name}.old"
    with _terminating_as_interrupt():
        try:
            yield new
            output.parent.mkdir(parents=True, exist_ok=True)
            if output.is_dir() or (new.is_dir() and output.exists()):
                output.rename(old)
            new.replace(output)
        finally:
            if old.exists() and not output.exists():
                old.rename(output)
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
