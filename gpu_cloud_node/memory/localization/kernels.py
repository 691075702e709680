"""The source of this package's kernels. It needs no CuPy."""

from functools import cache
from pathlib import Path

from ...backends.cuda.source import KernelSource
from ...matching.kernels import with_cells
from . import method

RAY_LANES = 8  # threads that share a ray


@cache
def source() -> KernelSource:
    constants = {k: v for k, v in vars(method).items() if k.isupper()}
    return with_cells(Path(__file__).with_name("engine.cu"), {**constants, "RAY_LANES": RAY_LANES})
