"""Reads the clouds of any input, one at a time."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from ...cloud import Cloud
from ...errors import CloudError
from ...formats import read_file
from ...formats.kinds import cloud_files, is_recording
from .cloud_topics import CloudTopics
from .recording import Message, Recording

_log = logging.getLogger("gpu_cloud_node")


def _log_skipped(error: CloudError) -> None:
    _log.warning(f"skipped {error}")


def read_clouds(
    path: str | os.PathLike[str],
    topic: str | None = None,
    on_error: Callable[[CloudError], None] = _log_skipped,
) -> Iterator[Cloud]:
    """From a cloud file, a folder of those, or a recording. Files have no stamp or frame.

    A bad cloud in a folder or a recording goes to `on_error`, and the rest follow.
    """
    path = Path(path)
    if is_recording(path):
        with Recording(path) as recording:
            topics = CloudTopics(recording, [recording.choose(topic)])
            for message, cloud in topics.read(recording.messages(topics.connections)):
                if isinstance(cloud, CloudError):
                    on_error(CloudError(f"{describe(message)}: {cloud}", cloud.reason))
                elif cloud is not None:
                    yield cloud
    elif path.is_dir():
        for file in cloud_files(path):
            try:
                yield read_file(file)[0]
            except CloudError as error:
                on_error(error)
    else:
        yield read_file(path)[0]


def describe(message: Message) -> str:
    seconds, nanoseconds = divmod(message.time_ns, 10**9)
    return f"{message.connection.topic} at {seconds}.{nanoseconds:09d}"
