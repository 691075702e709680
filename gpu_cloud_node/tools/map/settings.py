"""The settings for a map's two pipelines, from those that the user has for the robot."""

import argparse
from typing import Any

from ...errors import ToolError
from ...formats.kinds import is_recording
from ...settings import Settings
from ...stages.crop.shapes import is_world_frame
from ..process.options import given_values, load_settings
from .poses import FIXED, POINTS

# These serve the odometry alone. The map takes every point that the filters and crop shapes leave.
_STAGES = ("voxel.", "outliers.", "normals.", "ground.", "output.", "fields.")
_TF_WAIT = 3.0  # s; a SLAM's pose comes long after its cloud
_STRICT_GROUND = {"ground.distance": 0.05, "ground.max_slope": 0.15}  # a pallet is no floor
# The grid sees only the sweeps that the map uses, so it must not take their gaps for jumps.
_GRID = {"grid.decay": 0.0, "grid.max_gap": 1e9, "grid.max_jump": 1e9, "output.type": "grid"}


def load(args: argparse.Namespace) -> tuple[Settings, Settings]:
    """For the poses and points, and for the grid."""
    given = {k: v for k, v in given_values(args).items() if not k.startswith("localization.")}
    robot = load_settings(args, given)
    return load_settings(args, _for_poses(args, robot)), load_settings(args, _for_grid(robot))


def _for_poses(args: argparse.Namespace, robot: Settings) -> dict[str, Any]:
    values = {k: v for k, v in robot.changed().items() if not k.startswith(("outputs.", "grid."))}
    fixed, target = (args.fixed_frame or "").lstrip("/"), robot["transform.target_frame"]
    if is_world_frame(target) and robot["transform.source"] != "fixed":
        fixed, values["transform.target_frame"] = fixed or target, ""
    if fixed and not is_recording(args.input):
        raise ToolError(f"{args.input} has no TF to reach {fixed!r}")
    plain = {key: robot.parameters[key].default for key in values if key.startswith(_STAGES)}
    values["output.type"] = "cloud"
    plain |= {"voxel.mode": "none", "fields.keep": ["x", "y", "z"]}
    outputs = {POINTS: plain}
    has_poses = bool(fixed) or args.viewpoint == "pose"
    if has_poses:
        values = {key: value for key, value in values.items() if not key.startswith("odometry.")}
    if fixed:
        asks = {"target_frame": fixed, "source": "tf", "timeout": _TF_WAIT}
        outputs[FIXED] = {f"transform.{key}": value for key, value in asks.items()}
    if robot["deskew.source"] in ("none", "lidar"):
        values["deskew.source"] = "tf" if fixed else "none" if has_poses else "lidar"
        values |= {"deskew.fixed_frame": fixed, "deskew.timeout": _TF_WAIT} if fixed else {}
    values |= {
        f"outputs.{name}.{k}": v
        for name, of_output in outputs.items()
        for k, v in of_output.items()
    }
    return values | {"outputs.names": list(outputs), "odometry.enabled": not has_poses}


def _for_grid(robot: Settings) -> dict[str, Any]:
    """Those of the robot's own grid, or else of its first output that finds the ground."""
    model = max(
        robot.every_output.values(),
        key=lambda of_output: (
            of_output["output.type"] == "grid",
            of_output["ground.mode"] == "terrain",
        ),
    )
    values = {k: v for k, v in model.changed().items() if k.startswith(("grid.", "ground."))}
    if model["ground.mode"] == "none":
        values = _STRICT_GROUND | values
    values["grid.size"] = max(model["grid.size"], 1024 * model["grid.resolution"])
    values |= {key: robot[key] for key in robot if key == "backend" or key.startswith("cuda.")}
    ground = {"ground.mode": "terrain", "ground.up": (), "voxel.mode": "none"}
    return values | ground | _GRID | {"transform.target_frame": "map"}
