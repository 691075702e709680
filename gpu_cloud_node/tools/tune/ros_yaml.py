"""Writes settings as a parameter file that ROS's own parser reads the same way."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from ...settings import Settings

_ROS_KEYS = ("use_sim_time", "qos_overrides")


def parameter_text(settings: Settings, given: Mapping[str, Any], comment: str) -> str:
    """The settings that differ from their defaults, and ROS's own parameters in `given`."""
    values = {**settings.changed(), "voxel.leaf_size": settings["voxel.leaf_size"]}
    if len(set(values["voxel.leaf_size"])) == 1:
        values["voxel.leaf_size"] = values["voxel.leaf_size"][0]
    entries = {key: _value(values[key]) for key in settings if key in values}
    for key, value in given.items():
        if key.partition(".")[0] in _ROS_KEYS:  # their types are ROS's guess, so no quotes
            entries[key] = _value(value) if isinstance(value, bool) else str(value)
    lines = [*(f"# {line}" for line in comment.splitlines()), "/**:", "  ros__parameters:"]
    for key, text in entries.items():
        lines.append(f"    {key if re.fullmatch(r'[a-zA-Z0-9_./]+', key) else _value(key)}: {text}")
    return "\n".join(lines) + "\n"


def _value(value: Any) -> str:
    """Text is quoted, because a bare y is true. The numbers of a list must be of one type."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_value, value))}]"
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False)
    if math.isinf(value):
        return ".inf" if value > 0 else "-.inf"
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
