"""Named outputs: which settings they may replace, and what those that they share come to."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ..backends.job import DEFAULT_OUTPUT
from ..backends.stage import FrontStage, Values
from ..errors import SettingsError
from .definitions import PARAMETERS, PARTS, definition_of

_SECTIONS = sorted(
    {
        parameter.name.partition(".")[0]
        for part in PARTS
        if getattr(part, "PER_OUTPUT", not issubclass(part, FrontStage))
        for parameter in part.PARAMETERS
    }
)
_GEOMETRY = ("shape", "min", "max", "center", "radius", "polygon", "angles")


def own_values(given: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The settings that output `name` replaces, without their prefix."""
    prefix = f"outputs.{name}."
    overrides = {k.removeprefix(prefix): v for k, v in given.items() if k.startswith(prefix)}
    for key, value in overrides.items():
        if key == "deskew.source":
            if replace(PARAMETERS[key], name=prefix + key).parse(value) != "none":
                raise SettingsError(f"{prefix}{key} can only be none: all outputs share one deskew")
        elif key.partition(".")[0] not in _SECTIONS and definition_of(key):
            raise SettingsError(
                f"{prefix}{key} is refused: all outputs share {key}. An output can replace "
                f"deskew.source, and the keys under {', '.join(_SECTIONS)}"
            )
    return overrides


def shapes_in_several_frames(values: Values, outputs: Mapping[str, Values]) -> Iterator[str]:
    """A crop shape with no frame lies in each output's, so one set of numbers means two places."""
    users: dict[tuple[Any, ...], dict[str, str]] = {}  # by shape: each frame, and an output in it
    for output, settings in {DEFAULT_OUTPUT: values, **outputs}.items():
        for name in settings["crop.boxes"]:
            if not settings[f"crop.{name}.frame"]:
                numbers = (settings[f"crop.{name}.{key}"] for key in _GEOMETRY)
                frames = users.setdefault((name, *numbers), {})
                frames.setdefault(settings["transform.target_frame"], output)
    for (name, *_), frames in users.items():
        if len(frames) > 1:
            places = " and ".join(
                f"in {frame or 'the frame of the sensor'} for {output}"
                for frame, output in frames.items()
            )
            yield f"crop.{name} lies {places}; set crop.{name}.frame to have it in one place"
