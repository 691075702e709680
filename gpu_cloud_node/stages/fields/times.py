"""The time fields that are written anew for each frame: merged, converted or zeroed."""

from collections.abc import Iterable
from contextlib import suppress
from math import floor, inf
from typing import Any, NamedTuple

import numpy as np

from ...backends.job import Context, StageInput, TimeForm
from ...backends.stage import Values
from ...cloud import Cloud, Field
from ...errors import CloudError
from ..deskew.clock import UNITS_PER_SECOND, PointTime
from ..deskew.point_time import exact_extremes, find_point_time
from .copies import Copy, constant

_COARSEST_STEP = 1e-3  # seconds; a type that rounds point times more than this gets a warning


class TimeCopy(NamedTuple):
    """A copy that takes a value outside `low` to `high` as `stray`; with no limits, as it is."""

    copy: Copy
    low: float = -inf
    high: float = inf
    stray: float = 0.0

    def run(self, points: np.ndarray, rows: np.ndarray) -> None:
        if self.high == inf:
            self.copy.run(points, rows)
            return
        values = self.copy.source.of(points).astype(np.float64)
        inside = (values >= self.low) & (values <= self.high)
        self.copy.store(np.where(inside, values, self.stray), rows)


class TimeWriter:
    """For one input of one output."""

    def __init__(self, context: Context, index: int) -> None:
        self._settings, rows = context.settings, context.rows
        self.forms = {rows.fields[name]: form for name, form in rows.times.items() if form}
        self._converts = bool(self._settings["fields.time_field"])
        public = [rows.fields[name] for name in rows.times if name in rows.layout.named]
        self._zeros = []
        if self._settings["fields.zero_times"]:
            self._zeros = [TimeCopy(constant(c, 0)) for field in public for c in field.columns]
        # The input's time fields that pass as they are, by their place in the input.
        source = rows.sources[context.layout(index)].named
        passed = [field for field in public if field not in self.forms]
        self._passed = {source[field.name].columns[0]: field.columns[0] for field in passed}
        # Those of them that fields.cast gives another type, in the driver's unit and reference.
        self._cast = {
            source[f.name].columns[0]: f for f in passed if f.dtype != source[f.name].dtype
        }
        self.most_copies = len(self.forms) + len(self._zeros) + bool(self.forms or self._cast)

    def copies(self, given: StageInput) -> list[TimeCopy]:
        cloud, copies = given.scan.cloud, []
        if self.forms and len(cloud):
            try:
                time = find_point_time(cloud, self._settings, any_span=not self._converts)
                copies = self._rebased(time, given)
            except CloudError as error:
                whose = f" of input {given.place}" if given.merged else ""
                given.outcome.warnings.append(f"the point times{whose} are left at 0: {error}")
        if self._cast and len(cloud):
            with suppress(CloudError):  # unusable times have nothing to lose
                self._check_cast(find_point_time(cloud, self._settings), given)
        if given.outcome.details.get("deskew") == "corrected":
            copies += self._zeros
        return copies

    def _check_cast(self, time: PointTime, given: StageInput) -> None:
        field, form = self._cast.get(time.column), TimeForm(time.unit_name)
        zero = time.origin * time.unit
        if field and not _holds(field, form, zero + time.start, zero + time.end):
            given.outcome.warnings.append(
                f"{field.name!r} cannot hold the point times as {field.dtype.name}; fields.cast "
                f"keeps their unit and reference, and fields.time_field converts them"
            )

    def _rebased(self, time: PointTime, given: StageInput) -> list[TimeCopy]:
        lead = (given.scan.cloud.stamp_ns - given.stamp_ns) * 1e-9
        at_stamp = time.origin - lead / time.unit  # the input's value at the output's stamp
        low, high = time.window
        if _moves_stamp(self._settings, given.outcome.details):
            low = max(low, at_stamp)
        copies = []
        for field, form in self.forms.items():
            origin, scale = at_stamp, time.unit * UNITS_PER_SECOND[form.unit]
            if form.absolute:
                origin -= given.stamp_ns / (10**9 // UNITS_PER_SECOND[time.unit_name])
            copy = Copy(time.column, field.columns[0], 0, origin, scale)
            copies.append(TimeCopy(copy, low, high, at_stamp) if form.bounded else TimeCopy(copy))
            zero = (at_stamp - origin) * time.unit + lead
            if not _holds(field, form, zero + time.start, zero + time.end):
                given.outcome.warnings.append(
                    f"{field.name!r} cannot hold the point times as {field.dtype.name} in "
                    f"{form.unit}; change fields.cast, fields.time_unit or fields.time_reference"
                )
        if lead and not (given.merged or time.absolute) and time.column in self._passed:
            follows = Copy(time.column, self._passed[time.column], 0, at_stamp - time.origin)
            copies.append(TimeCopy(follows))
        return copies


def output_stamp(
    clouds: Iterable[Cloud], settings: Values, stamp_ns: int, details: dict[str, Any]
) -> int:
    """For `fields.time_reference: sweep_start`: the earliest point's time, if before the stamp."""
    for cloud in clouds if _moves_stamp(settings, details) else ():
        with suppress(CloudError):  # `TimeWriter` reports it
            time = find_point_time(cloud, settings)
            if time.origin or time.field.dtype.kind != "u":  # else no time is negative
                earliest = (exact_extremes(cloud, time)[0] - time.origin) * time.unit
                stamp_ns = min(stamp_ns, cloud.stamp_ns + floor(earliest * 1e9))
    return stamp_ns


def _moves_stamp(settings: Values, details: dict[str, Any]) -> bool:
    """Deskewed points are where the sensor was at the stamp, which therefore has to stay."""
    return settings["fields.time_reference"] == "sweep_start" and "deskew" not in details


def _holds(field: Field, form: TimeForm, start: float, end: float) -> bool:
    """Whether the field's type has the range and the resolution for these seconds."""
    per_second = UNITS_PER_SECOND[form.unit]
    if field.dtype.kind == "f":
        return field.dtype.itemsize == 8 or max(-start, end) * 2**-23 <= _COARSEST_STEP
    if field.dtype.kind == "b" or per_second * _COARSEST_STEP < 1:
        return False
    limits, slack = np.iinfo(field.dtype), 1e-6  # for the rounding of absolute times
    return limits.min <= (start + slack) * per_second and end * per_second <= limits.max
