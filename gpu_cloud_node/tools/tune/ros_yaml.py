"""Writes settings as a parameter file that ROS's own parser reads the same way."""

import io
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import SettingsError
from ...optional import require
from ...settings import Settings
from ...settings.parameter_file import applying, leaves_of, parse_parameters, read_text, sections_of
from ...settings.settings import OTHER_KEYS
from ...settings.yaml_values import types_of

SIGNATURE = "Written by gpu_cloud tune."
# ruamel.yaml refuses tabs that ROS takes, and drops the comments before a document's start.
_UNEDITABLE = re.compile(r"(?m)\t|^(---|\.\.\.|%YAML.*)(?=\s)")


def parameter_text(settings: Settings, given: Mapping[str, Any], comment: str) -> str:
    """The settings that differ from their defaults, and ROS's own parameters in `given`."""
    keys = [key for key in settings if key in {*settings.changed(), "voxel.leaf_size"}]
    entries = {**_spelt(settings, keys), **_ros_entries(given)}
    lines = [*(f"# {line}" for line in comment.splitlines()), "/**:", "  ros__parameters:"]
    lines += [f"    {_key(key)}: {text}" for key, text in entries.items()]
    return "\n".join(lines) + "\n"


def edited_text(
    source: Path, node: str, settings: Settings, given: Mapping[str, Any], comment: str
) -> str | None:
    """The user's file with only the values changed that have to, so that its comments stay.

    None where the edited file would not give `settings`.
    """
    text = re.sub(f"(?m)^# {SIGNATURE}.*\n", "", read_text(source).replace("\r\n", "\n"))
    old = parse_parameters(text, source, node)[0]
    ruamel = require("ruamel.yaml")
    editor, edited = ruamel.YAML(), io.StringIO()
    step = min(map(len, re.findall(r"(?m)^( +)[^\s#]", text)), default=2)
    editor.width, editor.map_indent = 4096, step
    try:
        # Its nodes keep each value's spelling and a repeated key, where its objects would not.
        root = editor.compose(_UNEDITABLE.sub(" ", text))
        if sections := applying(list(sections_of(root, source)), node):
            keys = [key for key in settings if _differs(old, settings, key)]
            _edit(editor, sections, settings, _spelt(settings, keys) | _ros_entries(given))
        editor.serialize(root, edited)
        text = edited.getvalue() + ("" if sections else parameter_text(settings, given, ""))
        same = Settings(parse_parameters(text, source, node)[0]) == settings
    except (SettingsError, ruamel.YAMLError):
        same = False
    return f"# {comment}\n{text}" if same else None


def _differs(old: dict[str, Any], settings: Settings, key: str) -> bool:
    parameter = settings.parameters[key]
    try:
        return (parameter.parse(old[key]) if key in old else parameter.default) != settings[key]
    except SettingsError:  # put right by --set
        return True


def _edit(editor: Any, sections: list[Any], settings: Settings, missing: dict[str, str]) -> None:
    """Replaces each value that is in force, and each mixed list, which ROS would refuse."""
    for key, pairs, place in reversed([leaf for one in sections for leaf in leaves_of(one, "")]):
        name, old = pairs[place]
        spelling, is_list = missing.pop(key, None), old.id == "sequence"
        if is_list and key in settings and (spelling or len(types_of(old.value)) > 1):
            spelling = _value(settings[key])
        if spelling:
            new = editor.compose(spelling)
            new.comment = old.comment
            if is_list and new.id == "sequence":
                new.flow_style = old.flow_style
                for item, before in zip(new.value, old.value):
                    item.comment = before.comment
            pairs[place] = name, new
    last = sections[-1]
    if last.value and last.comment and last.comment[1]:  # it explains the first key, so it follows
        last.value[0][0].comment = [None, last.comment[1][:]]
        last.comment[1].clear()
    last.value[:0] = [(editor.compose(_key(k)), editor.compose(v)) for k, v in missing.items()]


def _spelt(settings: Settings, keys: list[str]) -> dict[str, str]:
    values = {key: settings[key] for key in keys}
    for key, value in values.items():
        if key.endswith("voxel.leaf_size") and len(set(value)) == 1:
            values[key] = value[0]
    return {key: _value(value) for key, value in values.items()}


def _ros_entries(given: Mapping[str, Any]) -> dict[str, str]:
    """Their types are ROS's guess, so a single word stays bare."""
    return {
        key: value if isinstance(value, str) and re.fullmatch(r"\w+", value) else _value(value)
        for key, value in given.items()
        if key.partition(".")[0] in OTHER_KEYS
    }


def _key(key: str) -> str:
    return key if re.fullmatch(r"[a-zA-Z0-9_./]+", key) else _value(key)


def _value(value: Any) -> str:
    """Text is quoted, because a bare y is true. The numbers of a list must be of one type."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_value, value))}]" if value else '""'  # [] has no type in ROS
    if not isinstance(value, float):
        text = json.dumps(value, ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
    if math.isinf(value):
        return ".inf" if value > 0 else "-.inf"
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
