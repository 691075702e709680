"""The node through ROS, beside C++ nodes: `python -m benchmarks.node --clouds DIR`.

Needs ROS 2, psutil, CMake and a C++ compiler, and PCL for its row. Latency runs from a C++ driver's
publish to a C++ consumer's take. The relay computes nothing, and is the floor for any node.
"""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpu_cloud_node import Cloud, Pipeline, Settings
from gpu_cloud_node.environment import share_path
from gpu_cloud_node.tools.bench.native import PEERS_VARIABLE, Missing, load_library
from gpu_cloud_node.tools.errors import ToolError

from .build import build_peers
from .node_trial import PEER, Driver, Run, trial

SETTINGS = {
    "filter.min_range": 1.0,
    "filter.max_range": 100.0,
    "transform.source": "fixed",
    "transform.target_frame": "base_link",
    "transform.translation": [0.5, 0.0, 1.8],
    "transform.rotation_rpy": [0.0, 0.02, 0.3],
    "voxel.leaf_size": 0.25,
}
# One sensor on each corner, facing outwards.
MERGE = {
    "merge.inputs": [f"lidar_{index}" for index in range(4)],
    "merge.translations": [v for x in (2.0, -2.0) for y in (1.0, -1.0) for v in (x, y, 1.8)],
    "merge.rotations_rpy": [v for yaw in (0.8, -0.8, 2.4, -2.4) for v in (0.0, 0.0, yaw)],
}
SMALL, LARGE = "ouster_os2_128_xyzi", "ouster_os1_128_0"
CAMERA = "rgbd_people"
SOAK_REPORTS = 10


def heading(*names: str) -> None:
    names = (*names, "p50, ms", "p99, ms", "CPU, % of a core", "Lost", "Memory, MB")
    print(f"| {' | '.join(names)} |\n{'|---' * len(names)}|")


def row(run: Run, *names: str) -> None:
    times = [f"{run.percentile(rank):.2f}" for rank in (50, 99)]
    rest = f"{run.cpu:.1f}", f"{run.lost} of {len(run.latency_ms)}", f"{run.memory:.0f}"
    print(f"| {' | '.join((*names, *times, *rest))} |", flush=True)


def load(args: argparse.Namespace, name: str, rate: float = 10.0) -> Driver:
    with np.load(args.clouds / f"{name}.npz") as file:
        return Driver(Cloud.from_numpy(file["points"], frame_id="lidar"), args.rate or rate)


def node(args: argparse.Namespace, settings: dict[str, Any], *remaps: str) -> list[str]:
    values = {**settings, "backend": args.backend}
    given = [*(f"{key}:={json.dumps(value)}" for key, value in values.items()), *args.param]
    options = [*(("-p", each) for each in given), *(("-r", each) for each in remaps)]
    command = ["-m", "gpu_cloud_node.node", "--ros-args", "--log-level", "warn"]
    return [*command, *(word for option in options for word in option)]


def timed(args: argparse.Namespace, driver: Driver, *nodes: Sequence[str]) -> Run:
    with trial(driver, *nodes) as running:
        running.warm_up()
        return running.measure(max(round(driver.rate * args.seconds), 2))


def compare(args: argparse.Namespace, driver: Driver, settings: dict[str, Any]) -> str:
    """Prints the node's row and its peers'. Returns a line that compares them."""
    ours = timed(args, driver, node(args, settings))
    bytes_out = int(ours.bytes_out.max())
    size = f"{len(driver.inputs)} x {driver.cloud.data.nbytes / 1e6:.1f}"
    sizes = f"{size} in, {bytes_out / 1e6:.2f} out"
    row(ours, sizes, f"node, {args.backend}")
    peers = {"C++ relay": [*PEER, "relay", " ".join(driver.inputs), str(bytes_out)]}
    notes = []
    if len(driver.inputs) > 1:  # a merge that went out without one of its sensors has fewer points
        notes.append(f"{(ours.bytes_out < bytes_out).sum() - ours.lost} frames lacked a sensor")
    else:
        try:
            load_library("pcl_peer")
            peers["C++ node with PCL"] = [*PEER, "pcl", str(settings["voxel.leaf_size"])]
        except Missing as missing:
            notes.append(f"no PCL node: {missing}")
    for name, command in peers.items():
        theirs = timed(args, driver, command)
        row(theirs, sizes, name)
        notes.append(f"p50 is {ours.percentile(50) / theirs.percentile(50):.2f} of the {name}'s")
    return f"{size} MB: {'; '.join(notes)}"


def latency(args: argparse.Namespace) -> None:
    heading("MB", "Process")
    print("", *[compare(args, load(args, name), SETTINGS) for name in (SMALL, LARGE)], sep="\n")


def merge(args: argparse.Namespace) -> None:
    heading("MB", "Process")
    driver = replace(load(args, LARGE), inputs=MERGE["merge.inputs"])
    print("", compare(args, driver, {**SETTINGS, **MERGE}), sep="\n")


def depth(args: argparse.Namespace) -> None:
    """A depth image to 2 cm voxels. The relay is sent its cloud, which costs it nothing to make."""
    heading("MB", "Process")
    image, settings = depth_image(args), {"voxel.leaf_size": 0.02}
    camera = Driver(image, args.rate or 30.0)
    ours = timed(args, camera, node(args, settings))
    bytes_out = int(ours.bytes_out.max())
    row(ours, f"{image.payload.nbytes / 1e6:.1f} in, {bytes_out / 1e6:.2f} out", "node, image")
    padded = np.dtype({"names": list("xyz"), "formats": ["<f4"] * 3, "itemsize": 16})
    points = image.to_numpy().astype(padded).reshape(image.height, image.width)
    clouds = replace(camera, cloud=Cloud.from_numpy(points, frame_id=image.frame_id))
    peers = {  # depth_image_proc's points have 16 bytes
        "C++ relay, cloud": (clouds, [*PEER, "relay", "input", str(bytes_out)]),
    }
    try:
        load_library("pcl_peer")
        peers["C++ node with PCL, image"] = camera, [*PEER, "depth_pcl", "0.02"]
    except Missing as missing:
        print(f"no PCL node: {missing}", file=sys.stderr)
    notes = []
    for name, (driver, command) in peers.items():
        theirs = timed(args, driver, command)
        sizes = (
            f"{driver.cloud.payload.nbytes / 1e6:.1f} in, {theirs.bytes_out.max() / 1e6:.2f} out"
        )
        row(theirs, sizes, name)
        share = ours.percentile(50) / theirs.percentile(50)
        notes.append(
            f"beside {name}: {share:.2f} of its p50, {ours.cpu / theirs.cpu:.2f} of its CPU"
        )
    print("", *notes, sep="\n")


def depth_image(args: argparse.Namespace) -> Cloud:
    """A real Kinect frame, with columns repeated to a RealSense's 848 x 480."""
    with np.load(args.clouds / f"{CAMERA}.npz") as file:
        metres = np.nan_to_num(file["points"]["z"]).reshape(480, 640)
    wide = np.rint(1000 * metres[:, np.arange(848) * 640 // 848]).astype(np.uint16)
    k = [[525 * 848 / 640, 0, 423.5], [0, 525, 239.5], [0, 0, 1]]
    return Cloud.from_depth(wide, k, frame_id="camera_optical")


def outputs(args: argparse.Namespace) -> None:
    """The outputs of config/robot.yaml from one node, from a node for each, and each alone."""
    heading("Outputs")
    robot = Settings.from_yaml(share_path("config/robot.yaml"))
    mount = {key: value for key, value in SETTINGS.items() if key.startswith("transform.")}
    mounts = {f"outputs.{name}.{k}": v for name in robot.outputs for k, v in mount.items()}
    robot = robot.replace(mounts)  # in place of TF
    driver = replace(load(args, LARGE), clouds=("output", "obstacles"), scans=("scan",))
    one = timed(args, driver, node(args, robot.changed()))
    row(one, "all, from one node")
    default = {k: v for k, v in robot.changed().items() if not k.startswith("outputs.")}
    separate = {"output": node(args, default)}
    for name, own in robot.outputs.items():
        separate[name] = node(args, own.changed(), f"output:={name}", f"__node:={name}")
    three = timed(args, driver, *separate.values())
    row(three, "all, from three nodes")
    slowest = 0.0
    for name, command in separate.items():
        clouds, scans = ((), (name,)) if name in driver.scans else ((name,), ())
        alone = timed(args, replace(driver, clouds=clouds, scans=scans), command)
        row(alone, f"`{name}` alone")
        slowest = max(slowest, alone.percentile(50))
    print(
        f"\none node takes {one.percentile(50) / slowest:.2f} of the slowest output's time alone, "
        f"and {one.cpu / three.cpu:.2f} of the three nodes' CPU"
    )


def stock(args: argparse.Namespace) -> None:
    """The node with default settings, and a driver with no DDS profile, from its first cloud."""
    heading("Driver", "MB")
    driver = replace(load(args, LARGE), has_profile=False)
    for reliability in ("reliable", "best_effort"):
        with trial(replace(driver, reliability=reliability), node(args, {})) as running:
            run = running.measure(max(round(driver.rate * args.seconds), 2))
        sizes = f"{driver.cloud.data.nbytes / 1e6:.1f} in, {run.bytes_out.max() / 1e6:.2f} out"
        row(run, reliability, sizes)


def soak(args: argparse.Namespace) -> None:
    driver, runs = load(args, LARGE, 20.0), []
    with trial(driver, node(args, SETTINGS)) as running:
        running.warm_up()
        heading("Minute")
        for part in range(1, SOAK_REPORTS + 1):
            frames = round(driver.rate * args.minutes * 60 / SOAK_REPORTS)
            runs.append(running.measure(max(frames, 2)))
            row(runs[-1], f"{args.minutes * part / SOAK_REPORTS:g}")
    lost, sent = sum(run.lost for run in runs), sum(len(run.latency_ms) for run in runs)
    growth = runs[-1].memory - runs[0].memory
    print(f"\nlost {lost} of {sent} frames; memory {growth:+.1f} MB since the first row")
    if lost:
        raise ToolError("the soak lost frames")


def main() -> int:
    modes = {mode.__name__: mode for mode in (latency, depth, merge, outputs, stock, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--clouds", type=Path, required=True, help=f"has {SMALL}, {LARGE} and {CAMERA}.npz")
    add("--backend", choices=("auto", "cuda", "numpy"), default="auto")
    add("--mode", choices=modes, default="latency")
    add("--seconds", type=float, default=5.0, help="for each row, except in the soak")
    add("--minutes", type=float, default=10.0, help="for the soak, which fails on a lost frame")
    add("--rate", type=float, help="frames a second (default: 10; depth 30, soak 20)")
    add("--param", action="append", default=[], metavar="KEY:=VALUE", help="a further setting")
    args = parser.parse_args()
    if args.backend == "auto":  # so that the rows can name it
        with Pipeline(Settings({"max_points": 1})) as pipeline:
            args.backend = pipeline.backend
    if PEERS_VARIABLE not in os.environ:
        targets = ["hop_peer", "pcl_peer"] if args.mode in ("latency", "depth") else ["hop_peer"]
        os.environ[PEERS_VARIABLE] = str(build_peers(None, targets))
    try:
        modes[args.mode](args)
    except (ToolError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
