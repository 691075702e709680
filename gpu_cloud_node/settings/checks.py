"""What no single value shows: settings that contradict each other, and names we do not know."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any

from ..cloud.layout import XYZ
from ..errors import SettingsError
from .definitions import GROUPS, PARAMETERS, PARTS, member_parameters
from .topics import check_output_names, topic_doubts

_NEAR = 0.8  # one wrong letter in five
_PCL_ROS_NAMES = {
    "leaf_size": "voxel.leaf_size",
    "min_points_per_voxel": "voxel.min_points",
    "filter_field_name": "filter.fields",
    "filter_limit_min": "filter.<field>.min",
    "filter_limit_max": "filter.<field>.max",
    "filter_limit_negative": "filter.<field>.invert",
    "keep_organized": "output.organized",
    "input_frame": "crop.<name>.frame",
    "output_frame": "transform.target_frame",
    "negative": "crop.<name>.invert",
    "radius_search": "outliers.radius",
    "min_neighbors": "outliers.min_neighbors",
    "mean_k": "outliers.mean_k",
    "stddev": "outliers.stddev",
    **{f"{end}_{axis}": f"crop.<name>.{end}" for end in ("min", "max") for axis in XYZ},
}
_LASERSCAN_NAMES = {
    "target_frame": "transform.target_frame",
    "transform_tolerance": "transform.timeout",
    **{key.removeprefix("scan."): key for key in PARAMETERS if key.startswith("scan.")},
}


def check_together(values: Mapping[str, Any]) -> None:
    for part in PARTS:
        part.check(values)
    _check_merge(values)
    check_output_names(values)


def _check_merge(values: Mapping[str, Any]) -> None:
    inputs = len(values["merge.inputs"])
    if inputs == 1:
        raise SettingsError("merge.inputs needs two to eight topics; for one, remap `input`")
    if (colors := len(values["depth.color_topics"])) > max(inputs, 1):
        raise SettingsError(
            f"depth.color_topics has {colors} topics, which is more than the inputs"
        )
    if values["merge.source_field"] in (*XYZ, "_"):
        raise SettingsError(f"merge.source_field cannot be {values['merge.source_field']!r}")
    lists = {"intensity_scales": 1, "stamp_offsets": 1, "translations": 3, "rotations_rpy": 3}
    for key, each in lists.items():
        given = len(values[f"merge.{key}"])
        if inputs and given not in (0, each * inputs):
            raise SettingsError(
                f"merge.{key} has {given} numbers, but {inputs} merge.inputs need {each * inputs}"
            )


def doubts(values: Mapping[str, Any]) -> list[str]:
    """Warnings for settings that are valid but unlikely to do what was meant."""
    return [*(doubt for part in PARTS for doubt in part.doubts(values)), *topic_doubts(values)]


def unknown_key_warning(key: str, known: Iterable[str]) -> str:
    last = key.rpartition(".")[2]
    if key.startswith("outputs.") and key.count(".") > 1:
        return f"{key} has no effect until outputs.names lists {key.split('.')[1]!r}"
    for group in GROUPS:
        member = key.partition(".")[2].rpartition(".")[0]
        if any(key == parameter.name for parameter in member_parameters(group, member)):
            return f"{key} has no effect until {group} lists {member!r}"
    if key in _PCL_ROS_NAMES or last == "min_points_per_voxel":
        return f"{key} is pcl_ros's name and has no effect; ours is {_PCL_ROS_NAMES[last]}"
    if ours := _LASERSCAN_NAMES.get(key):
        return f"{key} is pointcloud_to_laserscan's name and has no effect; ours is {ours}"
    names = [*known, *(name for name in PARAMETERS if "<" in name)]
    close = [name for name in names if name.endswith(f".{key}") or name.startswith(f"{key}.")]
    close = close or _near_names(key.lower(), names)
    hint = f"; did you mean {' or '.join(close[:3])}?" if close else ""
    return f"{key} is not a setting and has no effect{hint}"


def _near_names(key: str, names: list[str]) -> list[str]:
    """A slip of the keys, a name cut short, or the right name in the wrong section.

    Each dotted part is judged alone, or a long section would make all of its keys look alike.
    """
    parts, letters = key.split("."), re.sub("[._-]", "", key)
    words = sorted(re.split("[._]", key))
    likeness = {name: _likeness(parts, name.lower().split(".")) for name in names}
    best = max(names, key=likeness.__getitem__)
    return (
        [name for name in names if re.sub("[._]", "", name.lower()) == letters]
        or [name for name in names if sorted(re.split("[._]", name)) == words]
        or ([best] if likeness[best] >= _NEAR else [])
        or [name for name in names if name.startswith(f"{key}_")]
        or [name for name in names if "_" in parts[-1] and name.endswith(f".{parts[-1]}")]
    )


def _likeness(typed: list[str], ours: list[str]) -> float:
    """From 0 to 1, of the least alike words. A key with no section is held to our last part."""
    ours = ours[-1:] if len(typed) == 1 else ours
    if len(typed) != len(ours):
        return 0.0
    least = 1.0
    for a, b in zip(typed, ours):
        if b.startswith("<"):  # any field or box
            continue
        words = zip(a.split("_"), b.split("_")) if a.count("_") == b.count("_") else [(a, b)]
        for x, y in words:
            wrong = sum(map(str.__ne__, x, y))
            slip = sorted(x) == sorted(y) if wrong == 2 else wrong == 1 and len(x) == len(y) > 3
            least = min(least, 0.9 if slip else SequenceMatcher(None, x, y).ratio())
    return least
