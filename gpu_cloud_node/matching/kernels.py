"""The source of this package's kernels. It needs no CuPy."""

from functools import cache
from pathlib import Path

from ..backends.cuda.source import Source
from . import method

SUMS = method.UNKNOWNS * (method.UNKNOWNS + 1) + 9 + 36 + 3  # see align.cu's Answer
MATCH_BYTES = 56


@cache
def source() -> Source:
    constants = {k: v for k, v in vars(method).items() if k.isupper() and type(v) in (int, float)}
    mixers = (f"#define MIXER_{n} {value}ull" for n, value in enumerate(method.MIXERS))
    files = (Path(__file__).with_name(name) for name in ("cells.cu", "align.cu"))
    return Source([*mixers, *files], {**constants, "SUMS": SUMS, "MATCH_BYTES": MATCH_BYTES})
