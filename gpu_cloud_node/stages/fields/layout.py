"""Works out the output's layout and its working rows, once for each set of input layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...backends.job import RowPlan, TimeForm
from ...backends.stage import Values
from ...cloud import Field, Layout
from ...cloud.layout import FLOAT32, FLOAT64, UINT8, XYZ
from ...errors import CloudError
from ..deskew.point_time import missing_time_field, time_fields
from .merging import shared_fields
from .naming import POINT_TIME, TYPES, find, listed, new_names, pairs, renamed, spelt_alike

_LISTS = ("fields.keep", "fields.mean", "fields.min", "fields.max", "fields.first")
_ORDER_KEY = "\0time"  # no driver's field has this name


class _Offer(NamedTuple):
    """The fields that an output can take, under their new names."""

    fields: dict[str, Field]
    time: str  # the name of the point time, or empty
    times: dict[str, TimeForm | None]  # as in `RowPlan`
    sources: list[Layout]
    warnings: list[str]


def uses_point_time(settings: Values) -> bool:
    """Whether the plan depends on which of several time fields a cloud fills."""
    entries = [
        entry for key in (*_LISTS, "fields.rename", "fields.cast") for entry in settings[key]
    ]
    named = any(entry.startswith(POINT_TIME) for entry in (*entries, settings["fields.time_field"]))
    return named or settings["output.order"] == "time"


def plan_rows(
    layouts: Sequence[Layout], settings: Values, merged: bool, added: Sequence[Field], filled: str
) -> RowPlan:
    """`added` are the fields that stages compute. They replace an input's of the same name.

    `filled` names the time field in use, where a single input has several.
    """
    offer = _merged(layouts, settings) if merged else _single(layouts[0], settings, filled)
    before = dict(offer.fields)
    offer = _with_casts(_with_converted_time(offer, layouts, settings), settings)
    available, time = offer.fields, offer.fields.get(offer.time)
    source_name = settings["merge.source_field"] if merged else ""
    if source_name in available:
        raise CloudError(f"merge.source_field {source_name!r} is a field already", "settings")
    added_names = tuple(field.name for field in added)
    warnings = (*offer.warnings, *_absent(settings, available, time, (source_name, *added_names)))

    fields = list(available.values())
    if settings["fields.keep"]:
        kept = [*XYZ, *listed(settings, "fields.keep", available, time)]
        kept += [offer.time] if settings["fields.time_field"] else []
        fields = [available[name] for name in dict.fromkeys(kept) if name in available]
    if source_name:
        fields.append(Field(source_name, 0, UINT8))
    packed = merged or bool(settings["fields.keep"]) or available != before
    layout = _with_added(Layout.packed(fields) if packed else offer.sources[0], added)

    held, times = dict(layout.named), dict(offer.times)
    if settings["output.order"] == "time" and time is not None:
        if settings["fields.zero_times"]:
            time, times[_ORDER_KEY] = Field(_ORDER_KEY, 0, FLOAT64), TimeForm("s", bounded=True)
        held.setdefault(time.name, replace(time, offset=layout.point_step))
    size = max(layout.point_step, *(field.offset + field.size for field in held.values()))
    times = {name: form for name, form in times.items() if name in held}
    sources = dict(zip(layouts, offer.sources))
    return RowPlan(layout, size, held, packed, time, times, sources, added_names, warnings)


def _single(layout: Layout, settings: Values, filled: str) -> _Offer:
    candidates = time_fields(layout, settings["deskew.time_field"])
    time = layout.named.get(filled) or next(iter(candidates), None)
    names = new_names(layout, settings, time)
    source = renamed(layout, names)
    times = dict.fromkeys(names.get(field.name, field.name) for field in candidates)
    time_name = names.get(time.name, time.name) if time else ""
    return _Offer(dict(source.named), time_name, times, [source], [])


def _merged(layouts: Sequence[Layout], settings: Values) -> _Offer:
    candidates = [time_fields(layout, settings["deskew.time_field"]) for layout in layouts]
    firsts = [next(iter(each), None) for each in candidates]
    time_names = {field.name for each in candidates for field in each}
    sources, warnings = [], []
    for layout, first in zip(layouts, firsts):
        names = new_names(layout, settings, first)
        allowed = {old: new for old, new in names.items() if time_names.isdisjoint((old, new))}
        if allowed != names:
            warnings.append("fields.rename leaves merged point times alone; set fields.time_field")
        sources.append(renamed(layout, allowed))
    sources = list(spelt_alike(sources, time_names))
    fields, time = shared_fields(sources, firsts, settings)

    times: dict[str, TimeForm | None] = {f.name: None for f in fields if f.name in time_names}
    for field in fields if time else ():
        # Four bytes cannot hold an absolute time, so these have to follow the merged stamp.
        if field is time or (field.name in times and field.size == 4):
            times[field.name] = TimeForm("s" if field.datatype == FLOAT32 else "ns")
    return _Offer({f.name: f for f in fields}, time.name if time else "", times, sources, warnings)


def _with_converted_time(offer: _Offer, layouts: Sequence[Layout], settings: Values) -> _Offer:
    name = settings["fields.time_field"]
    if not name:
        return offer
    for layout in layouts:
        if not time_fields(layout, settings["deskew.time_field"]):
            cause = missing_time_field(layout, settings)
            offer.warnings.append(f"fields.time_field is {name!r}, but {cause}")
            return offer
    name = (offer.time or "time") if name == POINT_TIME else name
    absolute = settings["fields.time_reference"] == "absolute"
    offset = offer.fields[name].offset if name in offer.fields else 0
    offer.fields[name] = Field(name, offset, FLOAT64 if absolute else FLOAT32)
    offer.times[name] = TimeForm(settings["fields.time_unit"], absolute, bounded=True)
    return offer._replace(time=name)


def _with_casts(offer: _Offer, settings: Values) -> _Offer:
    for name, kind in pairs(settings, "fields.cast"):
        name = offer.time if name == POINT_TIME else find(name, offer.fields)
        if name in offer.fields:
            offer.fields[name] = replace(offer.fields[name], datatype=TYPES[kind])
    return offer


def _absent(
    settings: Values, available: dict[str, Field], time: Field | None, made: tuple[str, ...]
) -> Iterator[str]:
    """A warning for each field that a setting needs and the cloud lacks."""
    renames = pairs(settings, "fields.rename")
    wanted = {name: "fields.rename" for _, name in renames}
    wanted.update((name, "fields.cast") for name, _ in pairs(settings, "fields.cast"))
    for name, key in wanted.items():
        if not (time if name == POINT_TIME else find(name, available) in available):
            sources = " or ".join(dict.fromkeys((name, *(a for a, b in renames if b == name))))
            yield f"{key} needs a field {sources}, but the cloud has only {', '.join(available)}"
    for key in _LISTS:
        for name in listed(settings, key, available, time):
            if name not in (*available, *made):
                yield f"{key} names {name!r}, but the cloud has only {', '.join(available)}"
    if settings["fields.intensity_scale"] != 1 and find("intensity", available) not in available:
        yield "fields.intensity_scale is set, but the cloud has no intensity"


def _with_added(layout: Layout, added: Sequence[Field]) -> Layout:
    for field in added:
        present = layout.named.get(field.name)
        if present is None:
            placed = replace(field, offset=layout.point_step)
            layout = Layout((*layout.fields, placed), layout.point_step + field.size)
        elif (present.datatype, present.elements) != (field.datatype, field.elements):
            raise CloudError(
                f"the cloud's own field {field.name!r} is not one {field.dtype.name}, so the "
                f"computed one cannot replace it; leave it out with fields.keep",
                "settings",
            )
    return layout
