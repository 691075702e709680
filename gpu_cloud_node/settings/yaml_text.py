"""Parses YAML as ROS does, and names the faults that an editor does not show."""

import re
import unicodedata
from typing import Any

import yaml

from ..errors import SettingsError

_MAX_DEPTH = 32
_UNTAGGED = {"DEFAULT_SCALAR_TAG": "?"}  # so that a written `!!str` shows
# ROS uses libyaml, which allows a tab after a colon or a value. PyYAML's own parser does not.
_Loader: Any = type("Loader", (getattr(yaml, "CBaseLoader", yaml.BaseLoader),), _UNTAGGED)
Dumper: Any = type("Dumper", (yaml.BaseDumper,), _UNTAGGED)

# What comes along when YAML is copied from a web page or a document: spaces that YAML takes for
# letters, and curly quotes.
_LOOKALIKE = re.compile("[\xa0\u2000-\u200d\u202f\u205f\u2060\u3000\ufeff\u2018\u201c]")
_QUOTED_OR_COMMENT = re.compile(r""""[^"]*"|'[^']*'|(^|[ \t])#.*""")


def decode(data: bytes, path: Any) -> str:
    try:
        return str(yaml.reader.Reader(data).buffer).strip("\ufeff\0")
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise SettingsError(
            f"{path}: not valid YAML: line {line} is not UTF-8 text; save the file as UTF-8"
        ) from None


def compose(text: str, path: Any) -> list[Any]:
    """The documents as nodes of PyYAML's, which keep each value's spelling and place."""
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):  # first, because composing recurses without limit
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            line = event.start_mark.line + 1  # type: ignore[union-attr]
            if depth > _MAX_DEPTH:
                raise SettingsError(f"{path}: line {line} is nested too deeply")
            if isinstance(event, yaml.AliasEvent):
                raise SettingsError(f"{path}: ROS refuses the alias *{event.anchor} in line {line}")
            bare = isinstance(event, yaml.ScalarEvent) and not event.style and event.value
            if bare and _LOOKALIKE.search(bare) and (fault := _hidden_fault(text)):
                raise SettingsError(f"{path}: {fault}")
        return list(yaml.compose_all(text, _Loader))
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "in").split())
        raise SettingsError(f"{path}: not valid YAML: {_hidden_fault(text) or cause}") from None


def _hidden_fault(text: str) -> str:
    for number, line in enumerate(text.split("\n"), 1):
        code = _QUOTED_OR_COMMENT.sub("", line)
        if code.lstrip().startswith(("```", "~~~")):
            return f"line {number} is a Markdown code fence ({code.strip()[:3]}); remove it"
        if re.match(r" *\t", line):
            return f"line {number} is indented with a tab; use spaces"
        if found := _LOOKALIKE.search(code):
            name = "non-breaking space" if found[0] == "\xa0" else unicodedata.name(found[0])
            return f"line {number} has a {name.lower()} (U+{ord(found[0]):04X}); type it anew"
    return ""
