"""Each field's value for a voxel. Where a rule has no answer, the copied value stays."""

import numpy as np

from ..arithmetic import MEAN_BITS
from ..job import Rule
from .grouping import Groups


def reduce_field(rule: Rule, values: np.ndarray, groups: Groups, rows: np.ndarray) -> None:
    target = rule.column.of(rows)
    if rule.operation != "mean":
        operation = np.fmin if rule.operation == "min" else np.fmax
        # Adding zero turns -0.0 into 0.0, between which a comparison could not choose.
        values = values.astype(np.float64) + 0.0
        result = groups.reduce(operation, np.where(np.isnan(values), np.nan, values), np.nan)
        np.copyto(target, result, "unsafe", ~np.isnan(result))
    elif values.dtype.kind == "f":
        result = _float_mean(values, groups)
        np.copyto(target, result, "unsafe", np.isfinite(result))
    else:
        base, offsets = groups.offsets(values)
        target[:] = np.rint(base + groups.mean(offsets, 256.0**values.itemsize))


def _float_mean(values: np.ndarray, groups: Groups) -> np.ndarray:
    """A fixed-point mean, scaled to each voxel's own spread; NaN where that is not finite."""
    base, offsets = groups.offsets(values)
    sizes = np.abs(offsets)
    if sizes.max(initial=0) < 2.0**MEAN_BITS and np.array_equal(np.rint(sizes), sizes):
        return base + groups.mean(offsets, 2.0**MEAN_BITS)  # scaling would change nothing
    spread = groups.reduce(np.maximum, sizes, 0.0)
    finite = np.isfinite(spread)
    exponent = np.maximum(np.frexp(np.where(finite, spread, 0.0))[1], -900)
    unit = np.ldexp(1.0, MEAN_BITS - exponent)
    whole = np.where(finite.take(groups.voxel), np.rint(offsets * unit.take(groups.voxel)), 0.0)
    return np.where(finite, base + groups.mean(whole, 2.0**MEAN_BITS) / unit, np.nan)
