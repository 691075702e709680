"""Finds the field with each point's time, and when the sweep was taken."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from ...backends.stage import Values
from ...cloud import Cloud, Column, Field, Layout
from ...errors import CloudError
from .clock import OWN_CLOCK, PointTime, read_clock
from .span import span_of

TIME_NAMES = (
    *("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset", "timestamps"),
    *("ts", "time_offset_ns"),
)
_LEAST_SAMPLES = 128

# Reading every time would cost as much as the upload. So we sample, at golden-ratio steps, which
# fall in step with no sensor's rows or columns. Deskew extrapolates for the few times outside.
_PLACES = np.append(np.sort(np.arange(255) * 0.6180339887498949 % 1.0), 1.0)


@lru_cache(maxsize=64)
def time_fields(layout: Layout, wanted: str = "") -> tuple[Field, ...]:
    """The fields that may hold point times, the likeliest first: `wanted`, or the usual names."""
    if wanted in layout.named:
        return (layout.named[wanted],)
    names = (wanted.lower(),) if wanted else TIME_NAMES
    fields = [field for field in layout.named.values() if field.name.lower() in names]
    return tuple(sorted(fields, key=lambda f: (f.name not in names, names.index(f.name.lower()))))


def time_field(layout: Layout, settings: Values) -> Field | None:
    """The likeliest by its name. Where there are several, `find_point_time` goes by the values."""
    return next(iter(time_fields(layout, settings["deskew.time_field"])), None)


def missing_time_field(layout: Layout, settings: Values) -> str:
    wanted = settings["deskew.time_field"]
    return (
        f"the cloud has no time field{f' {wanted!r}' if wanted else ''} "
        f"(it has {layout.names()}); set deskew.time_field or the driver's point type"
    )


def find_point_time(cloud: Cloud, settings: Values, any_span: bool = False) -> PointTime:
    """Raises `CloudError` for a missing or constant time field, or a clock that disagrees.

    `any_span` accepts constant times, and spans that leave a guessed unit in doubt.
    """
    fields = time_fields(cloud.layout, settings["deskew.time_field"])
    if not fields:
        raise CloudError(missing_time_field(cloud.layout, settings), "deskew")
    if len(fields) == 1:
        time = _read(cloud, fields[0], settings, any_span)
    else:
        time = _choose(cloud, fields, settings, any_span)
    reference = settings["deskew.time_reference"]
    if reference not in OWN_CLOCK:
        return time
    first, last = exact_extremes(cloud, time)
    origin = first if reference == "sweep_start" else last
    start, end = (first - origin) * time.unit, (last - origin) * time.unit
    return time._replace(origin=origin, start=start, end=end)


def filled_time_field(cloud: Cloud, settings: Values) -> str:
    """The name of the one in use, of several time fields. Empty if there is no choice to make."""
    if len(time_fields(cloud.layout, settings["deskew.time_field"])) > 1 and len(cloud):
        with suppress(CloudError):
            return find_point_time(cloud, settings, any_span=True).field.name
    return ""


def exact_extremes(cloud: Cloud, time: PointTime) -> tuple[float, float]:
    """The least and the greatest value but for strays, from every point."""
    values, (low, high) = time.column.of(cloud.rows).astype(np.float64), time.window
    if not low <= values.min() <= values.max() <= high:
        values = values[(values >= low) & (values <= high)]
    return (float(values.min()), float(values.max())) if len(values) else (time.origin,) * 2


def _read(cloud: Cloud, field: Field, settings: Values, any_span: bool) -> PointTime:
    clock = cloud.stamp_ns, settings["deskew.time_unit"], settings["deskew.time_reference"]
    values = Column(field.offset, field.datatype).of(cloud.rows)
    sample = values[_sample_of(len(values))]
    if np.count_nonzero(sample) >= _LEAST_SAMPLES:
        with suppress(CloudError):
            return read_clock(field, span_of(sample), *clock, any_span)
    # Points with no return may hold any time, or be most of the sample.
    x, y, z = (column.of(cloud.rows) for column in cloud.layout.xyz)
    with np.errstate(all="ignore"):
        size = np.abs(x) + np.abs(y) + np.abs(z)
    returned = values[(size > 0) & (size < np.inf)]
    span = span_of(returned if len(returned) > 1 else values.copy())
    return read_clock(field, span, *clock, any_span)


def _choose(cloud: Cloud, fields: tuple[Field, ...], settings: Values, any_span: bool) -> PointTime:
    """The one that holds a sweep. Drivers leave spare fields empty, and converters add copies."""
    sample = _sample_of(len(cloud))
    filled = [f for f in fields if len(np.unique(f.columns[0].of(cloud.rows)[sample])) > 1]
    usable, faults = [], []
    for field in filled or fields:
        try:
            usable.append(_read(cloud, field, settings, False))
        except CloudError as error:
            faults.append(str(error))
    if not usable and any_span:
        return _read(cloud, (filled or fields)[0], settings, True)
    if not usable:
        raise CloudError(f"{'; '.join(faults)}; or name another in deskew.time_field", "deskew")
    best, *others = [time for time in usable if time.is_likely] or usable
    for other in others:
        with np.errstate(all="ignore"):
            apart = np.abs(_seconds(cloud, best, sample) - _seconds(cloud, other, sample))
        if np.count_nonzero(apart > 0.1 * (best.end - best.start)) > len(sample) / 4:
            raise CloudError(
                f"the time fields {best.field.name!r} and {other.field.name!r} disagree; "
                f"name the right one in deskew.time_field",
                "deskew",
            )
    return best


def _seconds(cloud: Cloud, time: PointTime, sample: np.ndarray) -> np.ndarray:
    """NaN for zeros, which may stand for no return."""
    values = time.column.of(cloud.rows)[sample].astype(np.float64)
    return np.where(values == 0, np.nan, values - time.origin) * time.unit


@lru_cache(maxsize=8)
def _sample_of(count: int) -> np.ndarray:
    if count <= len(_PLACES):
        return np.arange(count)
    return (_PLACES * (count - 1)).astype(np.intp)
