"""Finds fields by name, and reads the lists that rename and cast them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...backends.stage import Values
from ...cloud import Field, Layout
from ...cloud.layout import DTYPES, XYZ
from ...errors import SettingsError

POINT_TIME = "point_time"  # stands for the driver's time field in the lists under `fields`
TYPES = {dtype.name: code for code, dtype in DTYPES.items()}
_ALIASES = {"i": "intensity"}  # SICK's


def usual_name(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def find(name: str, present: Collection[str]) -> str:
    """How `name` is spelt among the present names: as it is, in another case, or by an alias."""
    if name in present:
        return name
    alike = [other for other in present if usual_name(other) == name.lower()]
    return min(alike, key=lambda other: other.lower() in _ALIASES, default=name)


def listed(settings: Values, key: str, present: Collection[str], time: Field | None) -> list[str]:
    """The field names in one of the lists under `fields`."""
    return [time.name if n == POINT_TIME and time else find(n, present) for n in settings[key]]


def is_color(field: Field) -> bool:
    """Whether it holds four packed bytes, whatever its type says."""
    return field.name.lower() in ("rgb", "rgba") and field.size == 4


def pairs(settings: Values, key: str) -> list[tuple[str, str]]:
    """The two halves of each `a:b` in a list."""
    halves = (entry.rpartition(":") for entry in settings[key])
    return [(left.strip(), right.strip()) for left, _, right in halves]


def check_pairs(values: Values) -> None:
    for old, new in pairs(values, "fields.rename"):
        if not old or new in ("", "_", POINT_TIME):
            raise SettingsError(f"fields.rename takes entries such as channel:ring, not {new!r}")
        if old.lower() in XYZ or new in XYZ:
            raise SettingsError("fields.rename cannot change x, y or z")
    casts = pairs(values, "fields.cast")
    for name, kind in casts:
        if not name or kind not in TYPES:
            raise SettingsError(
                f"fields.cast takes entries such as ring:uint16, not {kind!r}; "
                f"the types are {', '.join(TYPES)}"
            )
    if len(dict(casts)) < len(casts):
        raise SettingsError("fields.cast names a field twice")
    if {dict(casts).get(axis) for axis in XYZ} not in ({None}, {"float32"}, {"float64"}):
        raise SettingsError("fields.cast has to give x, y and z one type, float32 or float64")


def new_names(layout: Layout, settings: Values, time: Field | None) -> dict[str, str]:
    """By old name. Of several fields for one new name, the first that is listed and present."""
    names: dict[str, str] = {}
    for old, new in pairs(settings, "fields.rename"):
        old = time.name if old == POINT_TIME and time else find(old, layout.named)
        if old in layout.named and old not in names and new not in names.values():
            names[old] = new
    return names


def renamed(layout: Layout, names: dict[str, str]) -> Layout:
    """A field whose name another takes becomes padding."""
    fields = (
        replace(field, name=names.get(field.name, field.name))
        for field in layout.fields
        if field.name in names or field.name not in names.values()
    )
    return Layout(tuple(fields), layout.point_step) if names else layout


def spelt_alike(layouts: Sequence[Layout], skipped: Collection[str]) -> Iterator[Layout]:
    """The layouts, with its usual name for each field that they all have but spell differently."""
    usual = {usual_name(name) for name in layouts[0].named if name not in skipped}
    spellings = {name: [find(name, layout.named) for layout in layouts] for name in usual}
    differing = {
        name: each
        for name, each in spellings.items()
        if len(set(each)) > 1 and all(spelling in x.named for spelling, x in zip(each, layouts))
    }
    for place, layout in enumerate(layouts):
        yield renamed(layout, {each[place]: name for name, each in differing.items()})
