"""The progress bar."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

from ..optional import require


def progress(
    items: Iterable[Any], total: int, unit: str, quiet: bool, stack: ExitStack, title: str = ""
) -> Iterator[Any]:
    """The items. The bar closes with `stack`."""
    if quiet:
        return iter(items)
    pace = {"delay": 1, "mininterval": 1}  # spares a log file
    if sys.stderr.isatty():
        pace = {}
        stack.enter_context(require("tqdm.contrib.logging").logging_redirect_tqdm())
    bar = require("tqdm").tqdm(items, title, total, unit=unit, **pace)
    return iter(stack.enter_context(bar))
