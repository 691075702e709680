"""Compiled kernels, and how they are launched and captured."""

import ctypes
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from .graph import Launch
from .source import BLOCK, OPTIONS, KernelSource


class Module:
    """Make it with its device current. CuPy keeps what it has compiled on disk."""

    def __init__(self, source: KernelSource, blocks: int) -> None:
        module = cupy.RawModule(code=source.text, options=OPTIONS)
        self._kernels = {name: module.get_function(name) for name in source.kernels}
        self._blocks = blocks

    def launch(self, launch: Launch) -> None:
        """On the current stream."""
        grid = launch.blocks or self._blocks, launch.rows
        self._kernels[launch.kernel](grid, (BLOCK,), tuple(map(_argument, launch.arguments)))


def capture(stream: Any, queue_work: Callable[[], None]) -> Any:
    """The work as a CUDA graph."""
    with stream:
        stream.begin_capture()
        try:
            queue_work()
        finally:
            graph = stream.end_capture()
    return graph


def _argument(value: Any) -> Any:
    if isinstance(value, bytes | ctypes.Structure):  # CuPy passes an array of one element by value
        raw = bytes(value)
        return np.frombuffer(raw, [("bytes", np.uint8, len(raw))]).copy()
    if isinstance(value, np.generic):
        return value
    return np.int32(value) if isinstance(value, int) else np.float64(value)
