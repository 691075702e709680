"""Which files make up a recording, and what its metadata.yaml says of its topics."""

import logging
import re
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import ToolError
from ...formats.kinds import METADATA, one_line, recording_files
from ...optional import require

_log = logging.getLogger("gpu_cloud_node")


class Listed(NamedTuple):
    """A topic in metadata.yaml."""

    topic: str
    msgtype: str
    encoding: str
    qos: Any  # YAML, as text or parsed
    digest: str
    messages: int


def find_parts(path: Path) -> tuple[list[Path], list[Listed]]:
    """The files in order. Each names its own storage and topics, so the metadata may be lost."""
    if not path.is_dir():
        return [path], []
    parts, topics = read_metadata(path)
    for part in parts:
        if not part.exists():
            raise ToolError(
                f"{path}: {METADATA} lists {part.name}, which is missing; without {METADATA}, "
                f"the parts that are there can be read"
            )
    parts = parts or _unlisted_parts(path)
    read = set(map(_unpacked_name, parts))
    found = (*recording_files(path), *sorted(path.glob("*.bag.active")))
    if others := [file.name for file in found if _unpacked_name(file) not in read]:
        _log.warning(f"{path}: left out, as unlisted or unfinished: {', '.join(others)}")
    return parts, topics


def read_metadata(folder: Path) -> tuple[list[Path], list[Listed]]:
    """Nothing where the file is missing or empty, as after a recorder was killed."""
    path, yaml = folder / METADATA, require("yaml")
    if not path.exists():
        return [], []
    try:
        document = yaml.safe_load(path.read_bytes())
        if document is None:
            return [], []
        about = document["rosbag2_bagfile_information"]
        # Old versions put the folder's name in front.
        parts = [folder / Path(name).name for name in about.get("relative_file_paths") or ()]
        topics = list(map(_listed, about.get("topics_with_message_count") or ()))
    except OSError:
        raise
    except Exception as error:  # edited by hand, so it may be wrong in any way
        cause = f"it has no {error}" if isinstance(error, KeyError) else one_line(error)
        raise ToolError(
            f"{path} is damaged ({cause}); the recording can be read without this file"
        ) from None
    return list(dict.fromkeys(parts)), topics


def _listed(entry: dict[str, Any]) -> Listed:
    topic = entry["topic_metadata"]
    return Listed(
        str(topic["name"]),
        str(topic["type"]),
        str(topic.get("serialization_format") or "cdr"),
        topic.get("offered_qos_profiles"),
        str(topic.get("type_description_hash") or ""),
        int(entry.get("message_count") or 0),
    )


def _unlisted_parts(folder: Path) -> list[Path]:
    """A recorder gives its parts one name, with a number (ROS 1: and the time) in it."""
    files = {_unpacked_name(path): path for path in reversed(recording_files(folder))}
    names = list(reversed(files))  # of a part and its compressed copy, only the first
    if not names:
        raise ToolError(f"{folder}: the recording has no .db3 or .mcap file")
    numbers = [int(n) for name in names for n in re.findall(r"_(\d{1,6})\.\w+$", name)]
    if len({re.sub(r"\d+", "0", name) for name in names}) > 1 or len(set(numbers)) < len(numbers):
        raise ToolError(
            f"{folder} has no {METADATA}, and its files are not the numbered parts of one "
            f"recording; name one of them, such as {files[names[0]].name}"
        )
    if numbers and max(numbers) - min(numbers) >= len(numbers):
        _log.warning(f"{folder}: parts between {names[0]} and {names[-1]} are missing")
    return [files[name] for name in names]


def _unpacked_name(path: Path) -> str:
    return re.sub(r"\.zstd?$", "", path.name)
