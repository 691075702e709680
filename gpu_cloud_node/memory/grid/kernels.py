"""The source of the grid's kernels. It needs no CuPy."""

from functools import cache
from pathlib import Path

from ...backends.cuda.source import KernelSource
from ...backends.job import MAX_INPUTS
from ...stages.rays import IS_GROUND
from . import method

IMAGE_BYTES = method.FANS * (method.ROWS * 30 + 24)  # grid.cuh's RangeImage
_FILES = ("grid.cuh", "image.cu", "steps.cu", "surfaces.cu", "floor.cu", "voxels.cu", "picture.cu")


@cache
def source() -> KernelSource:
    """Its floats are float32, as NumPy takes them beside an array of that type."""
    named = {name: value for name, value in vars(method).items() if name.isupper()}
    floats = [f"#define {name} {value!r}f" for name, value in named.items() if type(value) is float]
    whole = {name: value for name, value in named.items() if type(value) is int}
    whole |= {"LAST_PROBE": method.PROBES[-1], "IMAGE_BYTES": IMAGE_BYTES}
    whole |= {"IS_GROUND": IS_GROUND, "MAX_INPUTS": MAX_INPUTS}
    return KernelSource([*floats, *map(Path(__file__).with_name, _FILES)], whole)
