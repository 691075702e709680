"""The options that `process`, `map` and `tune` share, and the settings that they give."""

import argparse
import logging
from pathlib import Path
from typing import Any

from ...environment import share_path
from ...errors import SettingsError, ToolError
from ...optional import require
from ...settings import Settings
from ...settings.parameter_file import read_parameter_file
from ...settings.settings import flatten

_log = logging.getLogger("gpu_cloud_node")


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "input",
        type=Path,
        metavar="IN",
        help="a .pcd, .ply, .las, .laz or .bin file, a folder of those, or a ROS 1 or 2 recording",
    )
    add("--params", metavar="FILE", help="the node's YAML file, or a preset such as kiss_icp")
    add("--node", default="/gpu_cloud", help="the node that FILE is keyed to (default: /gpu_cloud)")
    add(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a setting, such as voxel.leaf_size=0.2; may be repeated",
    )
    add("--topic", help="the cloud topic, where a recording has several")
    add(
        "--motion-topic",
        action="append",
        help="the twist, odometry or IMU topic, where a recording has several; once for each aid",
    )
    add("--tf", metavar="TOPIC", help="default: the `tf` nearest to the node and the clouds")
    add("--tf-static", metavar="TOPIC", help="the same for `tf_static`")
    add("--frame-id", default="", help="the frame of a cloud file's points")
    add(
        "--viewpoint",
        choices=("sensor", "pose"),
        help="a PCD's VIEWPOINT is where the sensor stood among the points (the default), "
        "or the pose in some map of points that are in the sensor's frame",
    )


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """For a command that goes through the whole input."""
    add = parser.add_argument
    add(
        "--rate",
        type=float,
        help="for odometry on files with no stamp: clouds a second (default: 10)",
    )
    add("--force", action="store_true", help="replace the output if it exists")
    add("--strict", action="store_true", help="exit with 1, writing nothing, if a cloud is dropped")
    add("--quiet", action="store_true", help="show no progress bar")


def check_rate(args: argparse.Namespace) -> None:
    if args.rate is not None and not 1e-3 <= args.rate <= 1e4:
        raise ToolError(f"--rate must be from 0.001 to 10000, not {args.rate}")


def parameter_file(name: str | None) -> Path | None:
    """A file of that name comes before a preset."""
    if name is None:
        return None
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    presets = {path.stem: path for path in sorted(share_path("config").glob("*.yaml"))}
    preset = presets.get(name.removesuffix(".yaml"))
    if preset is None:
        raise ToolError(f"{name}: no such file, nor one of the presets {', '.join(presets)}")
    return preset


def given_values(args: argparse.Namespace) -> dict[str, Any]:
    """The dotted keys of `--params` and `--set`, with their values as typed."""
    values: dict[str, Any] = {}
    if path := parameter_file(args.params):
        values, warnings = read_parameter_file(path, args.node)
        for warning in warnings:
            _log.warning(f"{warning}, or give the name with --node")
    return {**values, **set_values(args)}


def set_values(args: argparse.Namespace) -> dict[str, Any]:
    return {k: v for assignment in args.set for k, v in _parse_assignment(assignment).items()}


def load_settings(args: argparse.Namespace, values: dict[str, Any]) -> Settings:
    try:
        return Settings.from_dict(values)
    except SettingsError as error:
        sources = filter(None, [args.params, args.set and "--set"])
        raise SettingsError(f"{' with '.join(sources)}: {error}") from None


def warn_unused(args: argparse.Namespace, reason: str, *options: str) -> None:
    for option in options:
        if getattr(args, option):
            _log.warning(f"--{option.replace('_', '-')} has no effect, as {reason}")


def _parse_assignment(assignment: str) -> dict[str, Any]:
    key, equals, text = assignment.partition("=")
    key = key.removesuffix(":").strip()  # ROS writes key:=value
    if not key or not equals:
        raise ToolError(f"--set takes KEY=VALUE, such as voxel.leaf_size=0.2, not {assignment!r}")
    yaml = require("yaml")
    try:
        value = yaml.load(text, yaml.BaseLoader)  # stays text, as a parameter file's values do
    except yaml.YAMLError:
        raise ToolError(f"--set {key}: {text!r} is not a value or a list such as [1, 2]") from None
    return flatten({key: False if text.strip().lower() == "off" else value or ""})
