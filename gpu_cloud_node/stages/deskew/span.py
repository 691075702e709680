"""The span of a sweep's time values, whatever their unit, without the strays.

A stray is a value far from the rest, as a corrupt packet or a wrapping clock leaves.
"""

from typing import NamedTuple

import numpy as np

_LEAST_VALUES = 16  # fewer cannot tell a stray from the sweep
_MOST_STRAYS = 0.25  # share of the values; with more, none is taken for a stray
_MOST_NEAR_STRAYS = 0.05  # share; a larger group near the rest is real, beyond a blind sector
_SPLIT = 0.8  # share of the span; a clock that wraps each second leaves a gap of 0.9 at 10 Hz


class Span(NamedTuple):
    """`low` and `high` ignore zeros, since drivers give that time to points with no return."""

    low: float
    high: float
    has_zeros: bool
    strays: tuple[float, ...]  # rising
    values: np.ndarray  # those from `low` to `high`, rising

    @property
    def is_split(self) -> bool:
        """Whether the values lie in two groups, with one gap that is most of the span."""
        if len(self.values) < _LEAST_VALUES:
            return False
        values = self.values.astype(np.float64)
        steps = np.diff(values)
        widest = steps.max() > _SPLIT * (values[-1] - values[0])
        return bool(widest) and np.count_nonzero(steps) > 1

    @property
    def with_zeros(self) -> tuple[float, float]:
        return (min(self.low, 0), max(self.high, 0)) if self.has_zeros else (self.low, self.high)


def span_of(values: np.ndarray) -> Span:
    """Sorts `values` in place."""
    values.sort()
    if not (len(values) and -np.inf < values.item(0) and values.item(-1) < np.inf):
        values = values[np.isfinite(values)]
    count = np.count_nonzero(values)
    if not count:
        return Span(0.0, 0.0, True, (), values[:0])
    has_zeros = count < len(values)
    if has_zeros:
        values = values[-count:] if values.item(0) == 0 else values[values != 0]
    low, high = values.item(0), values.item(-1)
    lower, upper = values.item(count // 4), values.item(-1 - count // 4)
    # With evenly spread times, the first and the last quarter of the values each span half as much
    # as the middle half. Near that there are no strays, which spares the search for them.
    if count < _LEAST_VALUES or max(lower - low, high - upper) <= 0.7 * (upper - lower):
        return Span(low, high, has_zeros, (), values)
    values = values.astype(np.float64)
    with np.errstate(over="ignore"):
        first, end = _without_strays(values)
    strays = (*values[:first].tolist(), *values[end:].tolist())
    return Span(values.item(first), values.item(end - 1), has_zeros, strays, values[first:end])


def _without_strays(values: np.ndarray) -> tuple[int, int]:
    """The slice of rising values that the middle half reaches without crossing a wide gap."""
    count, gaps = len(values), np.diff(values)
    lower, upper = count // 4, count - 1 - count // 4
    widest = max(0.2 * (values[upper] - values[lower]), 2 * gaps[lower:upper].max())
    breaks = np.flatnonzero(gaps > widest) + 1
    first = int(breaks[breaks <= lower].max(initial=0))
    end = int(breaks[breaks > upper].min(initial=count))

    length = values[end - 1] - values[first]
    near_first = int(values.searchsorted(values[first] - 2 * length))
    near_end = int(values.searchsorted(values[end - 1] + 2 * length, "right"))
    if _is_sector(values[near_first:first], count, widest):
        first = near_first
    if _is_sector(values[end:near_end], count, widest):
        end = near_end
    return (first, end) if end - first >= (1 - _MOST_STRAYS) * count else (0, count)


def _is_sector(values: np.ndarray, count: int, widest_gap: float) -> bool:
    """Whether values outside the main group are many and close enough to be real points."""
    return len(values) > _MOST_NEAR_STRAYS * count and np.diff(values).max(initial=0) <= widest_gap
