class ToolError(Exception):
    """A failure that the command line reports in one line, with exit status 1."""
