"""Output appears under its name when it is whole, and deletes only what it was told to replace."""

import errno
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import ToolError
from .replacing import PARTIAL, entries_of

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class Staged:
    """Make one right after `check_output`: it notes what `force` may replace.

    A folder that exists stays itself and gets the files, because it may be a mount point or a
    shell's working directory.
    """

    def __init__(self, output: Path, force: bool) -> None:
        self._name, self._output, self._force = output, Path(os.path.realpath(output)), force
        old = entries_of(self._output) if force and self._output.is_dir() else []
        self._replaced = {path: _state(path) for path in old}

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A path to write a file or a folder to, inside a hidden folder."""
        output = self._output
        place = next(path for path in (output, *output.parents) if path.is_dir())
        if (blocking := next(p for p in output.parents if p.exists())).is_file():
            place = blocking  # fails now, and not after all the work
        with _on_signals(signal.default_int_handler):
            try:
                hidden = Path(tempfile.mkdtemp(PARTIAL, f".{output.name[:50]}.", place))
            except OSError as error:
                raise ToolError(f"cannot write in {place}: {error.strerror}") from None
            try:
                yield hidden / output.name
                with _on_signals(signal.SIG_IGN):
                    self._publish(hidden / output.name)
            except OSError as error:
                if error.errno not in _DISK_FAULTS:
                    raise
                raise ToolError(f"cannot write {self._name}: {error.strerror}") from None
            finally:
                with _on_signals(signal.SIG_IGN):
                    shutil.rmtree(hidden, ignore_errors=True)

    def _publish(self, new: Path) -> None:
        output = self._output
        if not new.exists():  # an output that lost every frame
            return
        output.parent.mkdir(parents=True, exist_ok=True)
        if new.is_dir() and output.is_dir():
            self._fill(new)
        elif not os.path.lexists(output) or (self._force and new.is_file() and output.is_file()):
            try:
                new.replace(output)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
                shutil.copyfile(new, output)  # a file that is mounted into a container
        else:
            raise self._kept(new, output)

    def _fill(self, new: Path) -> None:
        """Moves the old files out and the new ones in, all or none."""
        old = {
            p for p, state in self._replaced.items() if os.path.lexists(p) and _state(p) == state
        }
        moves = [(path, self._output / path.name) for path in new.iterdir()]
        for _, target in moves:
            if os.path.lexists(target) and target not in old:
                raise self._kept(new, target)
        trash, done = Path(tempfile.mkdtemp(dir=new.parent)), []
        try:
            for source, target in [*((path, trash / path.name) for path in old), *moves]:
                done.append((source.rename(target), source))
        except OSError:
            for target, source in reversed(done):
                target.rename(source)
            raise

    def _kept(self, new: Path, obstacle: Path) -> ToolError:
        """Saves the result under a free name, so that neither side's work is lost."""
        folder = Path(tempfile.mkdtemp(prefix=f"{new.name[:50]}.new.", dir=new.parent.parent))
        folder.chmod(0o755)
        kept = new.rename(folder / new.name)
        return ToolError(f"{obstacle} was written during the run and stays; the result is {kept}")


def _state(path: Path) -> Any:
    """Differs after any change to the file, or to a file in the folder."""
    if path.is_dir() and not path.is_symlink():
        return {inner.name: _state(inner) for inner in path.iterdir()}
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _on_signals(handler: Any) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""
    main = threading.current_thread() is threading.main_thread()
    heeded = [s for s in _ENDING if main and signal.getsignal(s) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)
