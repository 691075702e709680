"""The GPU backend. Nothing imports CuPy until a `Device` opens a GPU."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path


def load_nvrtc_wheels() -> list[ctypes.CDLL]:
    """Load NVRTC from pip's wheels, where CuPy 13 does not look. It then finds it by its name."""
    loaded = []
    for folder in sys.path:
        for library in sorted(Path(folder).glob("nvidia/*/lib/libnvrtc.so.*")):
            with suppress(OSError):
                for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
                    ctypes.CDLL(str(builtins))
                loaded.append(ctypes.CDLL(str(library)))
    return loaded
