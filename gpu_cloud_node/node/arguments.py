"""The parameter files on the command line: lists that ROS would refuse, and files that miss us."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ..errors import SettingsError
from ..settings.parameter_file import read_parameter_file

_BOOLEAN = re.compile(r"y|n|yes|no|true|false|on|off", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?\d+")
_FLOAT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|\.?inf|\.?nan)", re.IGNORECASE)


def readable_arguments(args: Sequence[str], folder: str) -> list[str]:
    """`args`, with each file that holds a list of mixed types replaced by a copy in `folder`.

    ROS refuses `[0, 1.5]`, and `[x, y]` too, because it reads y as true.
    """
    readable = list(args)
    for place in _places(args):
        try:
            with open(args[place], "rb") as file:
                document: Any = yaml.compose(file, yaml.BaseLoader)
            mended = [_mend(items) for items in _lists(document)]
        except OSError as error:
            raise SettingsError(f"{args[place]}: {error.strerror}") from None
        except (yaml.YAMLError, RecursionError):
            continue  # ROS has the last word, and names the file and the line
        if any(mended):
            readable[place] = os.path.join(folder, f"{place}_{os.path.basename(args[place])}")
            with open(readable[place], "w", encoding="utf-8") as copy:
                yaml.serialize(document, copy, yaml.BaseDumper, allow_unicode=True)
    return readable


def file_warnings(args: Sequence[str], node: str) -> list[str]:
    """A warning for each parameter file that holds nothing for the node of this full name."""
    warnings = []
    for place in _places(args):
        try:
            warnings += read_parameter_file(args[place], node)[1]
        except SettingsError as error:
            warnings.append(str(error))
    return warnings


def _places(args: Sequence[str]) -> list[int]:
    return [place + 1 for place, flag in enumerate(args[:-1]) if flag == "--params-file"]


def _lists(node: Any) -> Iterator[list[Any]]:
    if isinstance(node, yaml.MappingNode):
        for _, value in node.value:
            yield from _lists(value)
    elif isinstance(node, yaml.SequenceNode) and all(item.id == "scalar" for item in node.value):
        yield node.value


def _mend(items: list[Any]) -> bool:
    """Gives the items one type, numbers if they all are. False if they had one already."""
    patterns = (_BOOLEAN, _INTEGER, _FLOAT)
    kinds = [
        None if item.style else next((p for p in patterns if p.fullmatch(item.value)), None)
        for item in items
    ]
    if len(set(kinds)) < 2:
        return False
    for item, kind in zip(items, kinds):
        if set(kinds) != {_INTEGER, _FLOAT}:
            item.style = '"'
        elif kind is _INTEGER:
            item.value += ".0"
    return True
