"""Reads, runs the pipeline and writes, one frame at a time."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path
from time import perf_counter

from ...errors import CloudError, ToolError
from ...formats.kinds import RECORDING_SUFFIXES, is_recording
from ...formats.pcd_header import ENCODINGS
from ...formats.products import Product
from ..files.recording import Recording
from ..files.writers import open_writer
from ..pictures import check_picture
from ..progress import progress
from ..text import printable
from .destinations import FileDestination, RecordingDestination, TopicPlan
from .frame import NamedScans
from .options import (
    add_input_arguments,
    add_run_arguments,
    check_rate,
    given_values,
    load_settings,
    warn_unused,
)
from .places import FILE_FORMATS, OutputPath, file_places, split_name, stage, writes_files
from .replay import Replay
from .runner import Runner
from .sources import FileSource
from .streams import is_named, streams_of
from .trajectory import Trajectory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add = parser.add_argument
    kinds = "a cloud file, a .bag, .mcap or .db3, or a folder; optional with --trajectory"
    # Not nargs="?", which would lose an OUT that comes after an option.
    add("output", type=Path, metavar="OUT", help=kinds).required = False
    add(
        "--format",
        choices=(*FILE_FORMATS, "sqlite3", "mcap"),
        help="what the folder OUT holds (default: as the input)",
    )
    add(
        "--encoding",
        choices=ENCODINGS,
        type=lambda name: name.replace("binary_", "").replace("compressed", "binary_compressed"),
        help="of PCD and PLY output (default: as the input, or binary)",
    )
    add("--output-topic", help="default: the input's topic, or /output where that stays or merges")
    add("--keep-input", action="store_true", help="keep the unfiltered clouds in the recording")
    add(
        "--ground",
        metavar="NAME",
        help="where the ground goes: a topic (default: /ground), or for files a second OUT",
    )
    add("--output-namespace", metavar="NS", help="for the other new topics, such as /NS/scan")
    add(
        "--trajectory",
        type=Path,
        metavar="FILE",
        help="write the poses in TUM format: of odometry, or in localization.map",
    )
    add("--picture", type=Path, metavar="FILE", help="run odometry, and draw its path over the map")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    started = perf_counter()
    tracked = [path for path in (args.trajectory, args.picture) if path]
    settings = load_settings(
        args, given_values(args) | ({"odometry.enabled": True} if tracked else {})
    )
    streams = streams_of(settings, bool(args.ground))
    recorded = is_recording(args.input)
    single = not recorded and not args.input.is_dir()
    if not (args.output or tracked):
        raise ToolError("name OUT, or ask for --trajectory or --picture")
    to_files = not args.output or writes_files(args, recorded, streams[0].kind)
    _check_options(args, streams, to_files)
    places = {}
    if args.output:
        places = (
            file_places(args, streams, single)
            if to_files
            else {streams[0]: OutputPath(args.output)}
        )
    read = [Path(site).expanduser()] if (site := settings["localization.map"]) else []
    if single or not args.output or args.output.suffix.lower() in RECORDING_SUFFIXES:
        staged = stage(args, [*(place.path for place in places.values()), *tracked], [], read=read)
    else:
        staged = stage(args, tracked, list(places.values()), read=read)

    with ExitStack() as stack:
        hidden = {path: stack.enter_context(one.writing()) for path, one in staged.items()}
        paths = {stream: hidden[place.path] / place.subfolder for stream, place in places.items()}
        tum = args.trajectory and stack.enter_context(hidden[args.trajectory].open("w"))
        runner = stack.enter_context(closing(Runner(settings, Trajectory(tum, bool(args.picture)))))
        if not recorded:
            _from_files(args, runner, FileDestination(paths, args.encoding))
        else:
            output = FileDestination(paths, args.encoding) if to_files else hidden[args.output]
            _from_recording(args, runner, output)
        runner.tally.check(args.strict)
        if tracked and not runner.trajectory.poses:
            in_map = "the robot was not found in the map; set localization.initial_pose"
            cause = in_map if settings["localization.map"] else "odometry gave no pose"
            raise ToolError(f"nothing written: {cause}")
        if args.picture:
            runner.trajectory.draw(hidden[args.picture])
    print(*map(printable, runner.tally.lines()), sep="\n")
    if (
        places
        and to_files
        and not args.ground
        and any(stream.member == "ground" for stream in streams)
    ):
        print("the ground is not written; name a place for it with --ground")
    print(f"wrote {' and '.join(map(printable, staged))} in {perf_counter() - started:.1f} s")
    return 0


def _check_options(args: argparse.Namespace, streams: list[Product], to_files: bool) -> None:
    grounds = [stream for stream in streams if stream.member == "ground"]
    if args.ground and not any(to_files or not is_named(stream) for stream in grounds):
        raise ToolError("--ground needs a ground.mode other than none")
    check_rate(args)
    if args.picture:
        check_picture(args.picture)
    if not args.output:
        warn_unused(args, "there is no OUT", "format", "encoding", "ground")
    if to_files:
        warn_unused(
            args, "OUT is not a recording", "output_topic", "output_namespace", "keep_input"
        )
    else:
        warn_unused(args, "OUT is a recording", "encoding")


def _from_files(args: argparse.Namespace, runner: Runner, destination: FileDestination) -> None:
    folder, outputs = args.input.is_dir(), runner.settings.every_output
    source = FileSource(args, runner.settings, args.rate)
    with ExitStack() as stack:
        for path in progress(
            source.paths, len(source.paths), "file", args.quiet or not folder, stack
        ):
            try:
                scans, style = source.read(path)
                frame = runner.run(scans, whole=not folder)[1]
            except CloudError as error:
                if not folder:
                    raise
                runner.tally.drop(error)
                continue
            name = f"{split_name(path.name)[0]}.{args.format}" if args.format else path.name
            styles = {
                output: source.viewpoints.moved(style, of_output)
                for output, of_output in outputs.items()
            }
            destination.write(frame, name if folder else "", styles)


def _from_recording(
    args: argparse.Namespace, runner: Runner, output: FileDestination | Path
) -> None:
    settings, tally = runner.settings, runner.tally
    warn_unused(args, "a recording has its own stamps and frames", "rate", "viewpoint")
    with Recording(args.input) as recording, ExitStack() as stack:
        replay = Replay(recording, settings, args, tally)
        copied, topics = [], None
        if isinstance(output, Path):
            plan = TopicPlan(recording, replay.inputs, args, settings, replay.tf_topic)
            writer = stack.enter_context(open_writer(output, recording, args.format))
            topics = RecordingDestination(writer, plan, recording.ros1)
            copied = plan.copied
        connections = replay.connections(copied)
        total = sum(connection.msgcount for connection in connections)
        messages = progress(recording.messages(connections), total, "msg", args.quiet, stack)
        for item in replay.run(messages):
            if not isinstance(item, NamedScans):
                if topics is not None:
                    topics.copy(item)
                    topics.write(replay.to_send(runner.carry()), item.time_ns)
                continue
            try:
                result, frame = runner.run(item)
            except CloudError as error:
                tally.drop(error, len(item.present))
                continue
            if topics is not None:
                topics.write_frame(
                    replay.to_send(frame.products), result.cloud.stamp_ns, item.time_ns
                )
            elif isinstance(output, FileDestination):
                seconds, rest = divmod(result.cloud.stamp_ns, 10**9)
                name = f"{tally.frames - 1:06d}_{seconds}.{rest:09d}.{args.format}"
                output.write(frame, name, {})
