"""Reads a ROS parameter file: which of its sections apply to a node, and their values."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ..errors import SettingsError

_MAX_DEPTH = 16


def read_parameter_file(
    path: str | os.PathLike[str], node: str
) -> tuple[dict[str, Any], list[str]]:
    """The dotted keys that apply to `node` with their values as typed, and warnings.

    Values stay text, because each setting knows its type better than YAML's guess does.
    """
    node = "/" + node.lstrip("/")
    sections: dict[str, dict[str, Any]] = {}
    for name, section in _sections(_parse(path), "", path):
        sections.setdefault(name, {}).update(_values(section, "", path))
    if not sections:
        raise SettingsError(f"{path}: no ros__parameters section; {_SHAPE}")
    applying = [values for name, values in sections.items() if _matches(name, node)]
    warnings = []
    if not applying:
        warnings.append(
            f"{path} is keyed to {', '.join(sections)}, so nothing in it applies to {node}; "
            f"key it to /**"
        )
    return {key: value for values in applying for key, value in values.items()}, warnings


_SHAPE = "a parameter file starts with `/**:` and, indented under it, `ros__parameters:`"


def _parse(path: str | os.PathLike[str]) -> Any:
    try:
        import yaml
    except ImportError:
        raise SettingsError("reading YAML needs PyYAML: pip install pyyaml") from None
    try:
        with open(path, "rb") as file:  # as bytes, so that PyYAML heeds a byte-order mark
            return yaml.compose(file, yaml.BaseLoader)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingsError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


def _entries(node: Any, prefix: str, path: Any) -> Iterator[tuple[str, Any]]:
    """The keys and values of a YAML mapping, repeated keys included, as ROS reads them."""
    if len(re.findall("[./]", prefix)) > _MAX_DEPTH:
        raise SettingsError(f"{path}: {prefix} is nested too deeply")
    for key, value in node.value:
        if key.id != "scalar":
            raise SettingsError(f"{path}: the key in line {key.start_mark.line + 1} is not a name")
        yield key.value, value


def _sections(node: Any, name: str, path: Any) -> Iterator[tuple[str, Any]]:
    if node is None:
        return
    if node.id != "mapping":
        raise SettingsError(
            f"{path}: {name[1:] or 'the text'} is outside ros__parameters; {_SHAPE}"
        )
    for key, value in _entries(node, name, path):
        if key != "ros__parameters":
            yield from _sections(value, f"{name}/{key.strip('/')}", path)
        elif not name or value.id != "mapping":
            raise SettingsError(f"{path}: ros__parameters has no node name or no keys; {_SHAPE}")
        else:
            yield name, value


def _values(node: Any, prefix: str, path: Any) -> Iterator[tuple[str, Any]]:
    for key, value in _entries(node, prefix, path):
        if value.id == "mapping":
            yield from _values(value, f"{prefix}{key}.", path)
        elif value.id == "scalar":
            if not value.value and not value.style:
                raise SettingsError(f"{path}: {prefix}{key} has no value")
            yield prefix + key, _scalar(value)
        elif all(item.id == "scalar" for item in value.value):
            yield prefix + key, [item.value for item in value.value]
        else:
            raise SettingsError(f"{path}: {prefix}{key} must be a list of plain values")


def _scalar(node: Any) -> Any:
    switched_off = not node.style and node.value.lower() in ("off", "no", "n", "false")
    return False if switched_off else node.value


def _matches(pattern: str, node: str) -> bool:
    """ROS's wildcards: `*` is one part of a name, `**` any number of parts."""
    parts = {"*": r"/\w+", "**": r"(/\w+)*"}
    expression = "".join(parts.get(p, "/" + re.escape(p)) for p in pattern.split("/") if p)
    return re.fullmatch(expression, node) is not None
