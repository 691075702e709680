"""Finding the compiled peers, which the repository's `benchmarks/native` builds."""

import ctypes
import os
from pathlib import Path

PEERS_VARIABLE = "GPU_CLOUD_PEERS"


class Missing(Exception):
    """A peer or a device that this machine lacks. The message says why."""


def load_library(name: str) -> ctypes.CDLL:
    folder = os.environ.get(PEERS_VARIABLE)
    if not folder:
        raise Missing(f"build benchmarks/native with CMake and set {PEERS_VARIABLE} to the folder")
    path = Path(folder).resolve() / f"lib{name}.so"
    if not path.exists():
        raise Missing(f"{path} is not built")
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise Missing(str(error)) from error
