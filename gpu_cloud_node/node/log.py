"""The package logs through Python's `logging`. This passes it on to ROS."""

import logging
from typing import Any

log = logging.getLogger("gpu_cloud_node")


class _RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        # rclpy ties a severity to each line that logs, so each needs a line of its own.
        if record.levelno >= logging.CRITICAL:
            self._logger.fatal(text)
        elif record.levelno >= logging.ERROR:
            self._logger.error(text)
        elif record.levelno >= logging.WARNING:
            self._logger.warning(text)
        else:
            self._logger.info(text)


def forward_log(logger: Any) -> None:
    """Send the package's log to this ROS logger, and nowhere else."""
    log.handlers = [_RosHandler(logger)]
    log.setLevel(logging.INFO)
    log.propagate = False
