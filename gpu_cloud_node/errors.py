"""The errors that the library raises. Each message names its cause."""


class CloudError(ValueError):
    """A cloud cannot be processed. The pipeline stays usable."""

    def __init__(self, message: str, reason: str = "malformed") -> None:
        super().__init__(message)
        self.reason = reason  # the name under which the drop is counted


class SettingsError(ValueError):
    """A setting, or a parameter file, is invalid."""


class BackendError(RuntimeError):
    """CUDA is unusable or has failed, and the settings forbid a fallback."""


class ToolError(Exception):
    """A file or a command cannot be used. The command line reports it in one line, and exits 1."""
