"""Text from files and users on its way to a terminal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def printable(text: object) -> str:
    """With control characters as escapes, so that they cannot steer a terminal or end a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


class PrintableFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


@contextmanager
def each_warning_once(kind_of: Callable[[str], str]) -> Iterator[None]:
    """For a command that runs several pipelines on the same clouds."""
    log, seen = logging.getLogger("gpu_cloud_node"), set()

    def is_new(record: logging.LogRecord) -> bool:
        new = (kind := kind_of(record.getMessage())) not in seen
        seen.add(kind)
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
