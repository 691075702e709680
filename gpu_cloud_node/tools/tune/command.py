"""Takes a few frames of the input, and reports on them."""

import argparse
import logging
import re
import shlex
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from ...errors import CloudError, ToolError
from ...geometry import IDENTITY
from ...optional import require
from ...pipeline import Pipeline, Result
from ...settings import Settings
from ...stages.ground.viewpoint import hides_sensor
from ..files.replacing import check_output
from ..files.staging import Staged
from ..pictures import check_picture, is_comparison
from ..process.frame import NamedScans, Tally
from ..process.options import (
    add_input_arguments,
    given_values,
    load_settings,
    parameter_file,
    set_values,
)
from ..process.sources import read_frames
from ..text import each_warning_once, printable
from .ground import GroundStudy
from .leaf import LeafStudy
from .picture import draw_frame
from .report import describe_ground, describe_layout, describe_output, describe_sweep
from .ros_yaml import SIGNATURE, edited_text, parameter_text

_log = logging.getLogger("gpu_cloud_node")

_LEAVES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_NEAR_ENOUGH = 0.1
_RULE = "the odometry needs a leaf of at most registration.cell_size"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add = parser.add_argument
    add("--frames", type=int, default=3, metavar="N", help="frames to average over (default: 3)")
    add("--skip", type=int, default=0, metavar="N", help="frames to pass over first")
    add("--leaves", type=float, nargs="+", metavar="M", help="leaf sizes to try, in metres")
    add("--picture", type=Path, default="tune.png", metavar="FILE", help="default: tune.png")
    add("--no-picture", dest="picture", action="store_const", const=None, help="draw nothing")
    add("--optical", action="store_true", help="take z as ahead and y as down, as cameras have it")
    add("--target-points", type=int, metavar="N", help="find the leaf that gives N points a frame")
    add(
        "--output",
        "-o",
        type=Path,
        metavar="FILE",
        help="the YAML to write (default with --target-points: tuned.yaml)",
    )
    add("--force", action="store_true", help="replace that YAML, or a picture from elsewhere")


def run(args: argparse.Namespace) -> int:
    with each_warning_once(lambda text: re.sub(r"[-+.,\d]+", "", text)):  # but for its numbers
        _tune(args)
    return 0


def _tune(args: argparse.Namespace) -> None:
    given = given_values(args)
    settings = load_settings(args, given)
    grounds = [of_output["ground.mode"] != "none" for of_output in settings.every_output.values()]
    if args.optical and any(grounds) and not settings["ground.up"]:
        settings = settings.replace({"ground.up": (0, -1, 0)})
    yaml_path = args.output or (Path("tuned.yaml") if args.target_points else None)
    _check(args, settings, yaml_path)
    with ExitStack() as stack:
        pipeline, frames, results = _take(args, settings, stack)
        over = "one frame" if len(frames) == 1 else f"mean of {len(frames)} frames"
        print(f"Input: {printable(frames[0].name)}")
        for scan in frames[0].present.values():
            print(describe_layout(scan.cloud, settings))
        for name, of_output in settings.every_output.items():
            title = "Stages" if of_output is settings else f"Stages of {name}"
            print(f"\n{title} ({over})\n{describe_output(name, results)}")
        _report_nearest(settings, frames[-1], results[-1])

        study = LeafStudy(pipeline, settings, frames)
        voxels = settings["voxel.mode"] != "none"
        marks = {min(results[-1].stats.leaf_size): "<- now"} if voxels else {}
        comment = SIGNATURE
        if args.target_points:
            leaf, points = _choose_leaf(study, args.target_points)
            marks[leaf] = "<- chosen"
            settings = _with_leaf(settings, study.edges(leaf))
            comment += f" This leaf gives about {points:,.0f} points a frame on its input."
        elif voxels and min(settings["voxel.leaf_size"]) > study.coarsest:
            _log.warning(f"voxel.leaf_size is too coarse: {_RULE}")
        rows = [study.measure(leaf) for leaf in sorted({*(args.leaves or _LEAVES), *marks})]
        marks = {row.leaf: "too coarse" for row in rows if row.leaf > study.coarsest} | marks
        mode = "" if voxels else "; voxel.mode is none, so these are for centroid"
        print(f"\nLeaf sweep ({over}, on {pipeline.backend}{mode})")
        print(describe_sweep(rows, mean(map(_points_in, frames)), marks))
        print("Error: from a point that enters the voxel stage to the nearest that leaves it.")
        _report_ground(pipeline, settings, frames[-1])  # with the chosen leaf, which may lose more
        print()

        if args.picture:
            shown = results[-1]
            if args.target_points:
                pipeline.configure(settings)
                *_, shown = (frame.run(pipeline) for frame in frames)  # a grid needs them all
            with Staged(args.picture, True).writing() as path:
                draw_frame(path, frames[-1], shown, settings, args.optical)
            print(f"wrote {printable(args.picture)}")
    if yaml_path:
        _write_yaml(args, yaml_path, settings, given, comment)


def _report_nearest(settings: Settings, frame: NamedScans, result: Result) -> None:
    """The robot's own body shows here, where the picture is too wide for it."""
    (place, scan), xyz = next(iter(frame.present.items())), result.cloud.xyz()
    xyz = xyz[np.isfinite(xyz).all(axis=1)]
    if len(xyz) and not hides_sensor(scan):
        sensor = frame.mounts(settings)[place][:3] @ (*(scan.origin or (0, 0, 0)), 1)
        nearest = np.linalg.norm(xyz - sensor, axis=1).min()
        print(f"\nThe nearest point of output is {nearest:.2f} m from the sensor.")


def _report_ground(pipeline: Pipeline, settings: Settings, frame: NamedScans) -> None:
    """Once for the outputs that share their ground settings, and of a merge's largest cloud."""
    (place, scan), done = max(frame.present.items(), key=lambda item: len(item[1].cloud)), []
    # For an output in the odometry's own frame, which has no pose here but is level with the base.
    base = (scan.frames or {}).get(settings["odometry.base_frame"], frame.mounts(settings)[place])
    for name, of_output in settings.every_output.items():
        values = [of_output[key] for key in of_output if key.startswith("ground.")]
        if of_output["ground.mode"] in ("plane", "terrain") and values not in done:
            done.append(values)
            print(f"\nGround settings of {name}")
            if hides_sensor(scan):
                print("  Trying them needs clouds in the sensor's own frame.")
                continue
            mount = frame.mounts(settings, name)[place]
            if mount is IDENTITY and of_output["transform.target_frame"]:
                mount = base
            print(describe_ground(GroundStudy(pipeline, of_output, scan, mount).rows(), of_output))


def _choose_leaf(study: LeafStudy, target: int) -> tuple[float, float]:
    leaf, points = study.find(target)
    if not points:
        raise ToolError("no leaf leaves a point; the table above shows what removes them")
    if abs(points / target - 1) > _NEAR_ENOUGH:
        cause = f", as {_RULE}" * (leaf == study.coarsest)
        _log.warning(f"no leaf gives {target:,} points{cause}; nearest: {points:,.0f}")
    return leaf, points


def _with_leaf(settings: Settings, edges: tuple[float, ...]) -> Settings:
    """A named cloud that had the default output's leaf keeps it: its own was not studied."""
    changes = {"voxel.leaf_size": edges, "voxel.target_points": 0}
    new = Settings(settings.changed() | changes)
    kept = {
        f"outputs.{name}.{key}": of_output[key]
        for name, of_output in settings.outputs.items()
        for key in changes
        if of_output["output.type"] == "cloud" and of_output["voxel.mode"] != "none"
        if new.outputs[name][key] != of_output[key]
    }
    return Settings(new.changed() | kept)


def _points_in(frame: NamedScans) -> int:
    return sum(len(scan.cloud) for scan in frame.present.values())


def _check(args: argparse.Namespace, settings: Settings, yaml_path: Path | None) -> None:
    for name, least in (("frames", 1), ("skip", 0), ("target_points", 1)):
        if (value := getattr(args, name)) is not None and value < least:
            raise ToolError(f"--{name.replace('_', '-')} must be {least} or more, not {value}")
    for leaf in args.leaves or ():
        settings.parameters["voxel.leaf_size"].parse(leaf)
    if args.target_points and settings["voxel.mode"] == "none":
        raise ToolError(
            "--target-points needs voxels, but voxel.mode is none; change it with --set"
        )
    inputs = [args.input, *filter(None, [parameter_file(args.params)])]
    for path in filter(None, (yaml_path, args.picture)):
        if path.is_dir():
            raise ToolError(f"{path} is a folder; name a file")
        ours = (
            path == args.picture
            and path.is_file()
            and (not path.stat().st_size or is_comparison(path))
        )
        check_output(path, inputs, args.force or ours)
    if args.picture:
        if yaml_path and yaml_path.resolve() == args.picture.resolve():
            raise ToolError(f"--output and --picture both name {yaml_path}")
        check_picture(args.picture)
    require("scipy")


def _take(
    args: argparse.Namespace, settings: Settings, stack: ExitStack
) -> tuple[Pipeline, list[NamedScans], list[Result]]:
    """The first frames that the pipeline accepts, and what it makes of them."""
    tally, frames, results = Tally(), [], []
    with closing(read_frames(args, settings, tally)) as source:
        candidates = islice(source, args.skip, None)
        first = list(islice(candidates, 1))  # before the pipeline, so that bad input fails at once
        pipeline = stack.enter_context(Pipeline(settings))
        for frame in chain(first, candidates):
            try:
                results.append(frame.run(pipeline))
            except CloudError as error:
                tally.drop(error, len(frame.present))
                continue
            frames.append(frame)
            if len(frames) == args.frames:
                break
    if not frames:
        after = f" after the first {args.skip}" if args.skip else ""
        raise ToolError(f"{args.input} has no usable cloud{after}")
    if tally.dropped:
        print(f"Clouds dropped on the way: {sum(tally.dropped.values())}")
    return pipeline, frames, results


def _write_yaml(
    args: argparse.Namespace, path: Path, settings: Settings, given: dict[str, Any], comment: str
) -> None:
    text = None
    if source := parameter_file(args.params):
        text = edited_text(source, args.node, settings, set_values(args), comment)
        if text is None:
            _log.warning(f"{source} cannot be edited in place, so its comments are not kept")
    with Staged(path, args.force).writing() as place:
        place.write_bytes((text or parameter_text(settings, given, comment)).encode())
    argument = shlex.quote(f"params_file:={path.resolve()}")
    print(printable(f"wrote {path}; use it with {argument}"))
