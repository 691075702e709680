"""The parameter files on the command line: lists that ROS would refuse, and files that miss us."""

import os
from collections.abc import Sequence
from typing import Any

import yaml

from ..errors import SettingsError
from ..settings.parameter_file import leaves_of, read_parameter_file, sections_of
from ..settings.yaml_text import Dumper, compose, decode
from ..settings.yaml_values import types_of


def readable_arguments(args: Sequence[str], folder: str) -> list[str]:
    """`args`, with each file that holds a list of mixed types replaced by a copy in `folder`.

    ROS refuses `[0, 1.5]`, and `[x, y]` too, because it reads y as true.
    """
    readable = list(args)
    for place in _places(args):
        try:
            with open(args[place], "rb") as file:
                documents = compose(decode(file.read(), file.name), file.name)
            sections = [one for root in documents for _, one in sections_of(root, "")]
            values = [pairs[at][1] for one in sections for _, pairs, at in leaves_of(one, "")]
        except OSError as error:
            raise SettingsError(f"{args[place]}: {error.strerror}") from None
        except SettingsError:
            continue  # ROS has the last word, and names the file and the line
        if sum(_mend(one.value) for one in values if one.id == "sequence"):
            readable[place] = os.path.join(folder, f"{place}_{os.path.basename(args[place])}")
            with open(readable[place], "w", encoding="utf-8") as copy:
                yaml.serialize_all(documents, copy, Dumper, allow_unicode=True)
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


def _mend(items: list[Any]) -> bool:
    """Gives the items one type, numbers if they all are. False if they had one already."""
    types = types_of(items)
    for item in items if len(types) > 1 else ():
        if types != {int, float}:
            item.style = '"'
        elif types_of([item]) == {int}:
            item.value += ".0"
    return len(types) > 1
