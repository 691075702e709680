"""Reads a ROS parameter file: which of its sections apply to a node, and their values."""

import os
import re
from collections.abc import Iterator
from typing import Any

from ..errors import SettingsError
from .yaml_values import list_value, scalar_value

MAX_FILE_BYTES = 1 << 22
_MAX_DEPTH = 32
_NODE_NAME = re.compile(r"(/+(\*\*?|[A-Za-z_]\w*))*/*", re.ASCII)
_SHAPE = "a parameter file starts with `/**:` and, indented under it, `ros__parameters:`"


def read_parameter_file(
    path: str | os.PathLike[str], node: str
) -> tuple[dict[str, Any], list[str]]:
    """The dotted keys that apply to `node` with their values as ROS types them, and warnings."""
    node = "/" + node.lstrip("/")
    sections: dict[str, dict[str, Any]] = {}
    for document in _documents(path):
        for name, section in _sections(document, "", path):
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


def _documents(path: str | os.PathLike[str]) -> list[Any]:
    try:
        import yaml
    except ImportError:
        raise SettingsError("reading YAML needs PyYAML: pip install pyyaml") from None
    # ROS uses libyaml, which allows a tab after a colon or a value. PyYAML's own parser does not.
    base = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    loader: Any = type("Loader", (base,), {"DEFAULT_SCALAR_TAG": "?"})  # so that `!!str` shows
    try:
        with open(path, "rb") as file:  # as bytes, so that PyYAML heeds a byte-order mark
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise SettingsError(f"{path}: above {MAX_FILE_BYTES} bytes, so not a parameter file")
        depth = 0
        for event in yaml.parse(text, loader):  # first, because composing recurses without limit
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            line = event.start_mark.line + 1  # type: ignore[union-attr]
            if depth > _MAX_DEPTH:
                raise SettingsError(f"{path}: line {line} is nested too deeply")
            if isinstance(event, yaml.AliasEvent):
                raise SettingsError(f"{path}: ROS refuses the alias *{event.anchor} in line {line}")
        return list(yaml.compose_all(text, loader))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>",', "in").split())
        raise SettingsError(f"{path}: not valid YAML: {cause}") from None


def _entries(node: Any, path: Any) -> Iterator[tuple[str, Any]]:
    """The keys and values of a YAML mapping, repeated keys included, as ROS reads them."""
    for key, value in node.value:
        if key.id != "scalar":
            raise SettingsError(f"{path}: the key in line {key.start_mark.line + 1} is not a name")
        yield key.value, value


def _sections(node: Any, name: str, path: Any) -> Iterator[tuple[str, Any]]:
    if node.id != "mapping":
        raise SettingsError(
            f"{path}: {name[1:] or 'the text'} is outside ros__parameters; {_SHAPE}"
        )
    for key, value in _entries(node, path):
        if key != "ros__parameters":
            yield from _sections(value, f"{name}/{key.strip('/')}", path)
        elif not name or value.id != "mapping":
            raise SettingsError(f"{path}: ros__parameters has no node name or no keys; {_SHAPE}")
        elif not _NODE_NAME.fullmatch(name):
            raise SettingsError(f"{path}: {name} is no node's name; `*` stands for a whole part")
        else:
            yield name, value


def _values(node: Any, prefix: str, path: Any) -> Iterator[tuple[str, Any]]:
    for key, value in _entries(node, path):
        if value.id == "mapping":
            yield from _values(value, f"{prefix}{key}.", path)
        elif value.id == "scalar":
            if not value.value and not value.style:
                raise SettingsError(f"{path}: {prefix}{key} has no value")
            yield prefix + key, scalar_value(value)
        elif all(item.id == "scalar" for item in value.value):
            yield prefix + key, list_value(value.value)
        else:
            raise SettingsError(f"{path}: {prefix}{key} must be a list of plain values")


def _matches(pattern: str, node: str) -> bool:
    """ROS's wildcards: `*` is one part of a name, `**` any number of parts."""
    parts = {"*": r"/\w+", "**": r"(/\w+)*"}
    expression = "".join(parts.get(p, "/" + re.escape(p)) for p in pattern.split("/") if p)
    return re.fullmatch(expression, node) is not None
