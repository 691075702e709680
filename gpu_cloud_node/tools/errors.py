"""The name that programs written for 0.1 and 0.2 import from here."""

from ..errors import ToolError

__all__ = ["ToolError"]
