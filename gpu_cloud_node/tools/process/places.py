"""Which files and folders a run writes, checked before any work is done."""

import argparse
import re
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from ...errors import ToolError
from ...formats.kinds import CLOUD_SUFFIXES, RECORDING_SUFFIXES
from ...formats.products import KINDS, Product
from ..files.replacing import check_output
from ..files.staging import Staged
from .options import parameter_file
from .streams import is_named

FILE_FORMATS = tuple(suffix[1:] for suffix in CLOUD_SUFFIXES)
# Whoever names one of these expects a file in that format, and not a folder.
_FOREIGN_SUFFIXES = (".csv", ".e57", ".npy", ".npz", ".txt", ".xyz")


class OutputPath(NamedTuple):
    path: Path  # a file, or a folder that gets one for each frame
    subfolder: str = ""


def split_name(name: str) -> tuple[str, str]:
    """The stem and the suffix, which for nuScenes has two parts."""
    stem = re.sub(r"(?i)(\.pcd\.bin|\.\w+)$", "", name)
    return stem, name[len(stem) :]


def writes_files(args: argparse.Namespace, recorded: bool, kind: str) -> bool:
    """Whether OUT is files and not a recording. Refuses what it cannot be for this output.type."""
    suffix, needed = args.output.suffix.lower(), KINDS[kind].suffix
    named = suffix in (*CLOUD_SUFFIXES, *RECORDING_SUFFIXES)
    if named and args.format and suffix != f".{args.format.replace('sqlite3', 'db3')}":
        raise ToolError(f"{args.output} is a {suffix} file, but --format is {args.format}")
    if not recorded and (suffix in RECORDING_SUFFIXES or args.format not in (None, *FILE_FORMATS)):
        raise ToolError(f"{args.input} is not a recording, so OUT has to be cloud files")
    if recorded or args.input.is_dir():
        if suffix in CLOUD_SUFFIXES:
            advice = f"name a folder as OUT, with --format {suffix[1:]}"
            raise ToolError(f"{args.input} holds many clouds and {args.output} one; {advice}")
        if suffix in _FOREIGN_SUFFIXES or (not named and args.output.is_file()):
            also = ", or end in .bag, .db3 or .mcap" if recorded else ""
            raise ToolError(f"{args.output} has to be a folder{also}")
    elif needed and suffix != needed:
        raise ToolError(f"{args.output} has to end in {needed}, as output.type is {kind}")
    elif not needed and not named:
        endings = ".ply, .las, .laz, .pcd or .bin"
        raise ToolError(f"{args.output} has to end in {endings}, as the input is one cloud")
    return not recorded or args.format in FILE_FORMATS


def file_places(
    args: argparse.Namespace, streams: Sequence[Product], single: bool
) -> dict[Product, OutputPath]:
    """A named output goes into a subfolder of OUT, or beside a single file. So does its ground,
    with `--ground` in the place of OUT."""
    if args.ground and (Path(args.ground).suffix.lower() in CLOUD_SUFFIXES) != single:
        raise ToolError("--ground has to be a cloud file where OUT is a file, and else a folder")
    places = {}
    for stream in streams:
        is_ground, kind = stream.member == "ground", KINDS[stream.kind]
        if (is_ground and not args.ground) or not (kind.write or stream.kind == "cloud"):
            continue
        path = Path(args.ground) if is_ground else args.output
        name = stream.owner if is_ground else stream.topic.replace("/", "_")
        if single and is_named(stream):
            stem, suffix = split_name(path.name)
            suffix = kind.suffix or (suffix if suffix.lower().endswith(CLOUD_SUFFIXES) else ".pcd")
            path = path.with_name(f"{stem}_{name}{suffix}")
        places[stream] = OutputPath(path, name if is_named(stream) and not single else "")
    return places


def stage(
    args: argparse.Namespace,
    files: Sequence[Path],
    folders: Sequence[OutputPath],
    known: Sequence[Path] = (),
    read: Sequence[Path] = (),
) -> dict[Path, Staged]:
    """`known` are files in those folders that --force may replace, though they are no clouds.

    `read` are further inputs, which nothing may replace.
    """
    subfolders: dict[Path, list[str]] = {}
    for place in folders:
        subfolders.setdefault(place.path, []).append(place.subfolder)
    paths = [*subfolders, *files]
    inputs = [args.input, *read, *filter(None, [parameter_file(args.params)])]
    for path in paths:
        check_output(path, inputs, args.force, subfolders.get(path), [*files, *known])
    for a, b in permutations(paths, 2):
        # A file may lie in a folder that is written too: it is no entry of that folder's result.
        if a.resolve() == b.resolve() or (
            a in subfolders and a.resolve().is_relative_to(b.resolve())
        ):
            raise ToolError(f"{a} has to be a place apart from {b}")
    return {path: Staged(path, args.force) for path in paths}
