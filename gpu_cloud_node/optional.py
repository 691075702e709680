"""The libraries of the `tools` extra, which only the commands that use them import."""

import importlib
from typing import Any

from .errors import ToolError

_PACKAGES = {"lzf": "python-neo-lzf", "ruamel.yaml": "ruamel.yaml"}  # where pip has another name


class MissingLibrary(ToolError):
    """Ends the command, where a fault of one file would not."""


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = _PACKAGES.get(module, module.partition(".")[0])
        raise MissingLibrary(
            f"this needs {package}, part of the `tools` extra: pip install {package} ({error})"
        ) from None
