"""The frames of a file, a folder or a recording."""

import argparse
import logging
import re
import shlex
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ...cloud import Cloud
from ...errors import CloudError, ToolError
from ...formats import read_file
from ...formats.kinds import cloud_files, is_recording, recording_files
from ...formats.points import Style
from ...pipeline import Scan
from ...settings import Settings
from ..files.recording import Recording
from ..progress import progress
from ..stamps import with_stamp
from .frame import NamedScans, Tally
from .options import warn_unused
from .replay import Replay
from .viewpoints import Viewpoints

_log = logging.getLogger("gpu_cloud_node")


def read_frames(
    args: argparse.Namespace,
    settings: Settings,
    tally: Tally,
    rate: float | None = None,
    quiet: bool = True,
) -> Generator[NamedScans, None, None]:
    """With a `rate`, files get stamps even where no odometry needs them."""
    with ExitStack() as stack:
        if is_recording(args.input):
            recording = stack.enter_context(Recording(args.input))
            replay = Replay(recording, settings, args, tally)
            total = sum(connection.msgcount for connection in replay.connections())
            messages = progress(
                recording.messages(replay.connections()), total, "msg", quiet, stack
            )
            yield from (item for item in replay.run(messages) if isinstance(item, NamedScans))
            return
        source = FileSource(args, settings, rate)
        for path in progress(source.paths, len(source.paths), "file", quiet, stack):
            try:
                yield source.read(path)[0]
            except CloudError as error:
                if not args.input.is_dir():
                    raise
                tally.drop(error)


class FileSource:
    """A cloud file, or a folder of them."""

    def __init__(
        self, args: argparse.Namespace, settings: Settings, rate: float | None = None
    ) -> None:
        _check_file_settings(settings, args)
        self.paths = cloud_files(args.input) if args.input.is_dir() else [args.input]
        if args.input.is_dir() and (others := recording_files(args.input)):
            _log.warning(f"{args.input} is read as cloud files, so {others[0].name} is left out")
        self.viewpoints = Viewpoints(settings, args.viewpoint)
        self._frame_id = args.frame_id.lstrip("/")
        self._stamped = rate or bool(settings.memories)  # nothing else needs a file's stamp
        self._times = {path: number / (rate or 10) for number, path in enumerate(self.paths)}

    def read(self, path: Path) -> tuple[NamedScans, Style]:
        cloud, style = read_file(path)
        stamp_ns = self._stamp_ns(path, cloud) if self._stamped else 0
        cloud = replace(cloud, stamp_ns=stamp_ns, frame_id=self._frame_id)
        scan = Scan(cloud, origin=self.viewpoints.origin(path, style))
        return NamedScans(str(path), [scan], pose=self.viewpoints.pose(style)), style

    def _stamp_ns(self, path: Path, cloud: Cloud) -> int:
        """From a name such as 1700000000.25.pcd, from absolute point times, or by the rate."""
        if found := re.search(r"(?<!\d)(\d{10})\.(\d{1,9})(?!\d)", path.name):
            return int(found[1] + found[2].ljust(9, "0"))
        return with_stamp(cloud).stamp_ns or round(self._times[path] * 1e9)


def _check_file_settings(settings: Settings, args: argparse.Namespace) -> None:
    """Refuses at once what would fail for every file, because files hold no topics and no TF."""
    if settings["merge.inputs"]:
        raise ToolError(f"merge.inputs needs a recording with those topics, not {args.input}")
    warn_unused(args, "IN is not a recording", "topic", "motion_topic")
    if settings["deskew.source"] not in ("none", "lidar"):
        _log.warning(f"deskew.source needs a recording; {args.input} holds no motion")
    if settings["odometry.aids"] and settings.memories:
        _log.warning(f"odometry.aids need a recording; {args.input} holds no motion")
    given = [memory.gives for memory in settings.memories.values()]
    _check_frames(settings, "", args, [])
    for name, values in settings.outputs.items():
        _check_frames(values, f"outputs.{name}.", args, given)


def _check_frames(
    settings: Settings, prefix: str, args: argparse.Namespace, given: list[str]
) -> None:
    """`given` are the frames whose poses the pipeline finds itself."""
    given_frame, target = args.frame_id.lstrip("/"), settings["transform.target_frame"]
    if target not in ("", given_frame, *given) and settings["transform.source"] != "fixed":
        raise ToolError(
            f"{args.input} has no TF to reach {prefix}transform.target_frame {target!r}; give the "
            f"pose with --set {prefix}transform.source=fixed, .translation and .rotation_rpy, or "
            f"say that the points are in that frame with --frame-id {shlex.quote(target)}"
        )
    for name in settings["crop.boxes"]:
        if (frame := settings[f"crop.{name}.frame"]) not in ("", given_frame, target):
            raise ToolError(
                f"{args.input} has no TF to reach {prefix}crop.{name}.frame {frame!r}; if the "
                f"points are in that frame, say so with --frame-id {shlex.quote(frame)}"
            )
