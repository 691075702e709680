"""The source of this package's kernels, and the layout of their sums. It needs no CuPy."""

from collections.abc import Mapping
from functools import cache
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import numpy as np

from ..backends.cuda.source import KernelSource
from . import method

MATCH_BYTES = 40
# A match is a row of integers: by the unknowns and the residual, then these.
WIDTH = method.UNKNOWNS + 1
_COLUMNS = {"OFFERED": WIDTH, "AGREED": WIDTH + 3, "COST": WIDTH + 9, "INLIER": WIDTH + 10}
_COLUMNS |= {"SAMPLE": WIDTH + 11, "ONE": WIDTH + 12, "COLUMNS": WIDTH + 13}
_SQUARES = range(WIDTH), range(WIDTH, WIDTH + 3), range(WIDTH + 3, WIDTH + 9)
# Each sum adds up the product of two columns over the matches.
_FACTORS = [pair for square in _SQUARES for pair in combinations_with_replacement(square, 2)]
_FACTORS += [(column, _COLUMNS["ONE"]) for column in range(_COLUMNS["COST"], _COLUMNS["ONE"])]
SUMS = len(_FACTORS)
# Where each matrix's elements lie among the sums. The last three are the cost and the counts.
SYSTEM, OFFERED, AGREED = (
    np.array([[_FACTORS.index((min(i, j), max(i, j))) for j in square] for i in square])
    for square in _SQUARES
)


@cache
def source() -> KernelSource:
    return with_cells(Path(__file__).with_name("align.cu"), {})


def with_cells(file: Path, more: Mapping[str, Any]) -> KernelSource:
    """A file of kernels that read the map, with `more` constants of its own."""
    constants = {k: v for k, v in vars(method).items() if k.isupper() and type(v) in (int, float)}
    constants |= {"SUMS": SUMS, "MATCH_BYTES": MATCH_BYTES, "WIDTH": WIDTH, **_COLUMNS}
    mixers = (f"#define MIXER_{n} {value}ull" for n, value in enumerate(method.MIXERS))
    factors = (
        f"__device__ const u8 {name}_FACTOR[] = {{{', '.join(map(str, columns))}}};"
        for name, columns in zip(("FIRST", "SECOND"), zip(*_FACTORS))
    )
    cells = Path(__file__).with_name("cells.cu")
    return KernelSource([*mixers, *factors, cells, file], {**constants, **more})
