"""Prints docs/parameters.md, or with `--yaml` config/default.yaml."""

import re
import sys
import textwrap
from typing import Any

from ..parameter import Parameter
from .definitions import PARAMETERS

MOST_NEEDED = (
    "deskew.source",
    "filter.min_range",
    "filter.max_range",
    "transform.target_frame",
    "crop.boxes",
    "voxel.mode",
    "voxel.leaf_size",
    "ground.mode",
    "output.type",
    "outputs.names",
    "odometry.enabled",
    "localization.map",
)
# The page's tables, by the start of the names in each.
_TABLES = {
    "Inputs and motion": ("merge", "depth", "deskew", "transform"),
    "Which points stay": ("filter", "crop", "voxel", "outliers", "ground"),
    "Outputs": ("outputs", "output", "fields", "normals", "scan", "grid"),
    "Odometry and localisation": ("odometry", "registration", "localization"),
    "The GPU and the node": ("backend", "cuda", "transport", "lifecycle", "health"),
}
# The words of `Parameter.accepts` that a table can do without.
_FILLER = re.compile(r"^(a number from|one of|a list of|a(?= whole)) |(?<=whole) number| different")
_INTRODUCTION = """\
# Parameters

<!-- Generated: python -m gpu_cloud_node.settings.reference > docs/parameters.md -->

You want to look a setting up. **Most people need only the twelve marked ★.** The node, the library
and the tools take the same parameters, nested or dotted, and the defaults drop nothing valid.

```yaml
/**:
  ros__parameters:
    filter.max_range: 80
    voxel.leaf_size: 0.25
    crop:
      boxes: [body]
      body: {min: [-1.0, -0.5, -1.0], max: [1.0, 0.5, 0.2], invert: true}
```

- All but `lifecycle.managed` change live: `ros2 param set /gpu_cloud voxel.leaf_size 0.5` applies
  between two frames. An invalid value is refused with the reason, and the old one stays.
- A box, a field or an output takes effect once its list names it. You can set it up before that.
- An unknown key is a warning that gives the likely name, and is refused live.
- `100` serves for `100.0`, and a mode's name may have any letter case.
- Files are read as ROS reads them: `010` is octal, aliases (`*name`) are refused, and an empty list
  is `[""]`. Quote a name that YAML reads as a boolean or a number, such as `"y"` or `"1"`.
"""
_YAML_INTRODUCTION = """\
# Every setting at its default. The defaults drop nothing valid. Keep only the lines you change.
# `[""]` is an empty list, because ROS cannot read `[]`. docs/parameters.md has the bounds.
/**:
  ros__parameters:"""


def reference() -> str:
    lines, sections = [_INTRODUCTION], _sections()
    for title, names in _TABLES.items():
        lines += [f"## {title}", "", "| Name | Default | Values | Meaning |", "|---|---|---|---|"]
        lines += [
            f"| `{p.name}`{' ★' * (p.name in MOST_NEEDED)} | `{_as_yaml(p.default)}` "
            f"| {_FILLER.sub('', p.accepts).replace(' from', ',')} | {p.description} |"
            for name in names
            for p in sections[name]
        ]
        lines.append("")
    return "\n".join(lines)


def default_file() -> str:
    lines = [_YAML_INTRODUCTION]
    for parameters in _sections().values():
        for p in parameters:
            comment = p.description + (f" One of {', '.join(p.choices)}." if p.choices else "")
            lines += textwrap.wrap(
                comment, 100, initial_indent="    # ", subsequent_indent="    # "
            )
            lines.append(f"    {'# ' * ('<' in p.name)}{p.name}: {_as_yaml(p.default)}")
        lines.append("")
    return "\n".join(lines)


def _sections() -> dict[str, list[Parameter]]:
    sections: dict[str, list[Parameter]] = {}
    for name, parameter in PARAMETERS.items():
        sections.setdefault(name.split(".")[0] if "." in name else "backend", []).append(parameter)
    return sections


def _as_yaml(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_yaml, value or ('',)))}]"
    if isinstance(value, str):
        return value or '""'
    return str(value).lower().replace("inf", ".inf")


if __name__ == "__main__":
    print(default_file() if "--yaml" in sys.argv else reference(), end="")
