from ..errors import ToolError

__all__ = ["ToolError"]
