"""Works out the unit of a time field, and what it counts from."""

from typing import NamedTuple

from ...cloud import Column, Field
from ...errors import CloudError
from .span import Span

UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
OWN_CLOCK = ("sweep_start", "sweep_end")  # where the stamp lies, for times on another clock
_MAX_SWEEP = 1.5  # seconds
_LIKELY_SWEEP = (5e-4, 0.3)  # seconds; outside, a guessed unit is in doubt
_USUAL_SWEEP = 0.11  # seconds; a time within one such sweep of all the others is no stray
_MAX_CLOCK_ERROR = 0.5  # seconds between the stamp and the nearest point time


class PointTime(NamedTuple):
    """A point's time is `(value - origin) * unit` seconds after the cloud's stamp.

    A stray is a value too far from the others to belong to the sweep: see span.py.
    """

    field: Field
    unit_name: str
    absolute: bool
    origin: float
    start: float  # seconds from the stamp to the earliest sampled point that is no stray
    end: float

    @property
    def column(self) -> Column:
        return Column(self.field.offset, self.field.datatype)

    @property
    def unit(self) -> float:
        return 1.0 / UNITS_PER_SECOND[self.unit_name]

    @property
    def window(self) -> tuple[float, float]:
        """The least and greatest value that is no stray, with room for what the sample missed."""
        length, per_second = self.end - self.start, UNITS_PER_SECOND[self.unit_name]
        margin = max(0.1 * length, _USUAL_SWEEP - length)
        low, high = self.start - margin, self.end + margin
        return self.origin + low * per_second, self.origin + high * per_second

    @property
    def is_likely(self) -> bool:
        """Whether the sweep has a usual length and lies at the stamp."""
        length = self.end - self.start
        return length <= _LIKELY_SWEEP[1] and max(self.start, -self.end) <= 0.1 * length


def read_clock(
    field: Field, span: Span, stamp_ns: int, unit: str, reference: str, any_span: bool
) -> PointTime:
    """`unit` and `reference` are the settings under `deskew`. Raises `CloudError`."""
    low, high = span.with_zeros
    if low == high and not any_span:
        raise CloudError(
            f"the time field {field.name!r} is constant; have the driver fill in point times",
            "deskew",
        )
    if reference in OWN_CLOCK:
        time = _on_own_clock(field, span, unit)
    else:
        time = _nearest_the_stamp(field, span, stamp_ns, unit, reference)
    if span.strays:
        time = _with_near_times(time, span.strays)
    length = time.end - time.start
    # A clock that wraps mid-sweep leaves one wide gap. The sweep then seems too long or, if the
    # unit was guessed from its length, has a usual length in a unit that is too small.
    if (length > _LIKELY_SWEEP[1] or (reference in OWN_CLOCK and unit == "auto")) and span.is_split:
        raise CloudError(
            f"the time field {field.name!r} jumps or wraps within the sweep; check the sensor's "
            f"clock source, or if the gap is a blind sector set deskew.time_unit",
            "deskew",
        )
    likely = _LIKELY_SWEEP[0] <= length and (length <= _LIKELY_SWEEP[1] or field.dtype.kind != "f")
    if length > _MAX_SWEEP or (unit == "auto" and not (likely or time.absolute or any_span)):
        raise CloudError(
            f"the unit of the time field {field.name!r} is unclear: in {time.unit_name}, a sweep "
            f"lasts {length:.3g} s; set deskew.time_unit",
            "deskew",
        )
    return time


def _nearest_the_stamp(
    field: Field, span: Span, stamp_ns: int, unit: str, reference: str
) -> PointTime:
    """The plausible unit and reference that put the sweep closest to the stamp."""
    low, high = span.with_zeros
    guessing = unit == "auto" and field.dtype.kind == "f"
    best, best_gap = None, float("inf")
    for absolute, unit_name in _candidates(field, unit, reference, span.low < 0.1 * high):
        per_second = UNITS_PER_SECOND[unit_name]
        origin = stamp_ns / (10**9 // per_second) if absolute else 0.0
        start = ((span.low if origin else low) - origin) / per_second
        end = (high - origin) / per_second
        length, gap = end - start, max(start, -end, 0.0)
        # Read in a small enough unit, times on another clock also fall near the stamp. They give
        # themselves away by lying further from it than the sweep is long.
        foreign = guessing and not origin and per_second > 1 and gap > 2 * length
        if length > _MAX_SWEEP or gap > _MAX_CLOCK_ERROR or foreign:
            continue
        if gap / (length or 1.0) < 0.999 * best_gap:  # a tie, but for rounding, keeps the likelier
            best = PointTime(field, unit_name, absolute, origin, start, end)
            best_gap = gap / (length or 1.0)
        if gap <= 0.1 * length:
            break
    if best is None:
        raise CloudError(
            f"the clock of the time field {field.name!r} disagrees with the cloud's stamp: values "
            f"run from {low:.12g} to {high:.12g} at stamp {stamp_ns * 1e-9:.3f} s; set "
            f"deskew.time_unit, or deskew.time_reference (sweep_start or sweep_end for a clock of "
            f"their own)",
            "deskew",
        )
    return best


def _candidates(field: Field, unit: str, reference: str, from_zero: bool) -> list[tuple[bool, str]]:
    """(absolute, unit) pairs, the likeliest first. A relative time in an integer is always ns."""
    floating, wide = field.dtype.kind == "f", field.dtype.itemsize == 8
    references = [reference == "absolute"]
    if reference == "auto" and (floating or wide):
        references = [True, False] if wide and not from_zero else [False, True]
    if unit != "auto":
        return [(absolute, unit) for absolute in references]
    return [
        (absolute, name)
        for absolute in references
        for name in (UNITS_PER_SECOND if floating or (wide and absolute) else ["ns"])
    ]


def _on_own_clock(field: Field, span: Span, unit: str) -> PointTime:
    """Counts from the least value. A guessed unit is the coarsest that gives a usual sweep."""
    low, high = span.with_zeros
    if high - low > 2 * (span.high - span.low) > 0:  # the zeros stand for no return, not for a time
        low, high = span.low, span.high
    if unit == "auto":
        fitting = (u for u, n in UNITS_PER_SECOND.items() if high - low <= _LIKELY_SWEEP[1] * n)
        unit = next(fitting, "ns")
    return PointTime(field, unit, False, float(low), 0.0, (high - low) / UNITS_PER_SECOND[unit])


def _with_near_times(time: PointTime, strays: tuple[float, ...]) -> PointTime:
    """Takes back the strays that fit in a usual sweep: they are real, from a sparse part of it."""
    seconds = ((value - time.origin) / UNITS_PER_SECOND[time.unit_name] for value in strays)
    near = [s for s in seconds if time.end - _USUAL_SWEEP <= s <= time.start + _USUAL_SWEEP]
    return time._replace(start=min([time.start, *near]), end=max([time.end, *near]))
