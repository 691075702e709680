"""The type that ROS's parser gives a YAML value, which is not always the type that YAML does."""

import re
from typing import Any

_BOOLEANS = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
# ROS tries C's strtoll with base 0, then strtod.
_NUMBERS = (
    (r"0[0-7]*", lambda text: int(text, 8)),
    (r"[1-9][0-9]{0,17}", int),
    (r"0x[0-9a-f]+", lambda text: int(text, 16)),
    (r"([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan", float),
    (r"\.inf|\.nan", lambda text: float(text.replace(".", ""))),
)


def scalar_value(node: Any) -> bool | int | float | str:
    """`node` is a scalar of PyYAML's. Quotes or `!!str` keep it text."""
    if node.style in ("'", '"') or node.tag == "tag:yaml.org,2002:str":
        return node.value
    for pattern, convert in _NUMBERS:
        if re.fullmatch(f"[-+]?({pattern})", node.value, re.IGNORECASE):
            return convert(node.value)
    return _BOOLEANS.get(node.value, node.value)


def types_of(items: list[Any]) -> set[type]:
    """ROS refuses a list of more than one type."""
    return {type(scalar_value(item)) for item in items if item.id == "scalar"}


def list_value(items: list[Any]) -> list[Any]:
    """The items of a mixed list stay text, which each setting then reads as its own type."""
    mixed = len(types_of(items)) > 1
    return [item.value if mixed else scalar_value(item) for item in items]
