"""A limit on one field's value, or on some of its bits.

With a mask, the limits apply to `value & mask` as an unsigned integer. A mask on a float field, or
with bits that the field lacks, is an error.
"""

import math
from typing import NamedTuple

import numpy as np

from ...backends.arithmetic import rounded
from ...backends.stage import Values
from ...cloud import Column, Field
from ...errors import CloudError


class Limit(NamedTuple):
    column: Column
    low: float
    high: float
    invert: bool
    mask: int = 0  # where not 0, the two limits below apply to these bits
    least: int = 0  # integers, as float64 would lose the low bits of a 64-bit field
    most: int = 0

    def passes(self, rows: np.ndarray) -> np.ndarray:
        values = self.column.of(rows)
        if self.mask:
            bits = values.view(f"u{values.itemsize}").astype(np.uint64) & np.uint64(self.mask)
            return ((bits >= np.uint64(self.least)) & (bits <= np.uint64(self.most))) != self.invert
        values = values.astype(np.float64)
        if self.invert:
            return (values < self.low) | (values > self.high)
        return (values >= self.low) & (values <= self.high)


def limit_on(field: Field, settings: Values) -> Limit:
    low, high, invert, mask = (
        settings[f"filter.{field.name}.{key}"] for key in ("min", "max", "invert", "mask")
    )
    if not mask:
        low, high = rounded(low, field.datatype), rounded(high, field.datatype)
        return Limit(field.columns[0], low, high, invert)
    if field.dtype.kind == "f" or mask >> 8 * field.dtype.itemsize:
        raise CloudError(
            f"filter.{field.name}.mask {mask:#x} needs an integer field with those bits, but "
            f"{field.name!r} is {field.dtype.name}",
            "settings",
        )
    if (low, high) == (-math.inf, math.inf):
        high = 0
    least, most = 1, 0  # no value passes
    if low <= mask and high >= 0:
        least, most = math.ceil(max(low, 0)), math.floor(min(high, mask))
    return Limit(field.columns[0], low, high, invert, mask, least, most)
