"""Reads a ROS parameter file: which of its sections apply to a node, and their values."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ..errors import SettingsError
from .yaml_text import compose, decode
from .yaml_values import list_value, scalar_value

MAX_FILE_BYTES = 1 << 22
_NODE_NAME = re.compile(r"(/+(\*\*?|[A-Za-z_]\w*))*/*", re.ASCII)
_SHAPE = "a parameter file starts with `/**:` and, indented under it, `ros__parameters:`"


def read_parameter_file(
    path: str | os.PathLike[str], node: str
) -> tuple[dict[str, Any], list[str]]:
    """The dotted keys that apply to `node` with their values as ROS types them, and warnings."""
    return parse_parameters(read_text(path), path, node)


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise SettingsError(f"{path}: above {MAX_FILE_BYTES} bytes, so not a parameter file")
    return decode(data, path)


def parse_parameters(text: str, path: Any, node: str) -> tuple[dict[str, Any], list[str]]:
    named = [
        (name, {key: _value(key, pairs[at][1], path) for key, pairs, at in leaves_of(one, path)})
        for root in compose(text, path)
        for name, one in sections_of(root, path)
    ]
    if not named:
        raise SettingsError(f"{path}: no ros__parameters section; {_SHAPE}")
    if sections := applying(named, node):
        return {key: value for values in sections for key, value in values.items()}, []
    names, full_name = ", ".join(dict(named)), "/" + node.lstrip("/")
    return {}, [
        f"{path} is keyed to {names}, so nothing in it applies to {full_name}; key it to /**"
    ]


def applying(named: list[tuple[str, Any]], node: str) -> list[Any]:
    """The sections for `node`. ROS orders them by where each name first stands."""
    order = [name for name in dict(named) if applies(name, node)]
    return [section for first in order for name, section in named if name == first]


def _entries(node: Any, path: Any) -> Iterator[tuple[str, Any]]:
    """The keys and values of a YAML mapping, repeated keys included, as ROS reads them."""
    for key, value in node.value:
        if key.id != "scalar":
            raise SettingsError(f"{path}: the key in line {key.start_mark.line + 1} is not a name")
        yield key.value, value


def sections_of(node: Any, path: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each node's name with its `ros__parameters`."""
    if node.id != "mapping":
        raise SettingsError(
            f"{path}: {name[1:] or 'the text'} is outside ros__parameters; {_SHAPE}"
        )
    for key, value in _entries(node, path):
        if key != "ros__parameters":
            yield from sections_of(value, path, f"{name}/{key.strip('/')}")
        elif not name or value.id != "mapping":
            raise SettingsError(f"{path}: ros__parameters has no node name or no keys; {_SHAPE}")
        elif not _NODE_NAME.fullmatch(name):
            raise SettingsError(f"{path}: {name} is no node's name; `*` stands for a whole part")
        else:
            yield name, value


def leaves_of(node: Any, path: Any, prefix: str = "") -> Iterator[tuple[str, list[Any], int]]:
    """The dotted keys of a section, each with its mapping's pairs and its place among them."""
    for place, (key, value) in enumerate(_entries(node, path)):
        if value.id == "mapping":
            yield from leaves_of(value, path, f"{prefix}{key}.")
        else:
            yield prefix + key, node.value, place


def _value(key: str, node: Any, path: Any) -> Any:
    if node.id == "scalar":
        if not node.value and not node.style:
            raise SettingsError(f"{path}: {key} has no value")
        return scalar_value(node)
    if any(item.id != "scalar" for item in node.value):
        raise SettingsError(f"{path}: {key} must be a list of plain values")
    return list_value(node.value)


def applies(pattern: str, node: str) -> bool:
    """ROS's wildcards: `*` is one part of a name, `**` any number of parts."""
    parts = {"*": r"/\w+", "**": r"(/\w+)*"}
    expression = "".join(parts.get(p, "/" + re.escape(p)) for p in pattern.split("/") if p)
    return re.fullmatch(expression, "/" + node.lstrip("/")) is not None
