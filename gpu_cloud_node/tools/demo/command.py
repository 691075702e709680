"""The options of `gpu_cloud demo`, and its report. Loads without ROS."""

import argparse
import math

import numpy as np

from ...environment import share_path
from ...errors import ToolError
from ...settings import Settings
from ..process.options import parameter_file

NO_ROS = (
    "this needs ROS 2: source your distribution's setup.bash, or run `make demo` in the "
    "checkout, which sets up community wheels in .venv"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=float, default=5.0, help="how long to drive (default: 5)")
    add("--rate", type=float, default=10.0, help="sweeps a second (default: 10)")
    add("--beams", type=int, default=64, help="the LiDAR's beams (default: 64)")
    add("--backend", choices=("auto", "cuda", "numpy"), help="overrides the parameter file's")
    add("--params", metavar="FILE", help="a parameter file or a preset (default: demo)")


def run(args: argparse.Namespace) -> int:
    for name, low, high in (("seconds", 0.1, 86400), ("rate", 1, 100), ("beams", 1, 1024)):
        if not low <= getattr(args, name) <= high:
            raise ToolError(f"--{name} must be from {low} to {high}, not {getattr(args, name)}")
    params = parameter_file(args.params) or share_path("config/demo.yaml")
    Settings.from_yaml(params)  # a bad file is refused here, in one line
    try:
        from .drive import run_demo
    except ImportError as error:
        raise ToolError(f"{NO_ROS} ({error})") from None

    frames = math.ceil(args.seconds * args.rate)
    print(
        f"Driving down a simulated street: {frames} sweeps of {args.beams} beams at "
        f"{args.rate:g} Hz, through the node over DDS.",
        flush=True,
    )
    arguments = ["--params-file", str(params)]
    if args.backend:
        arguments += ["-p", f"backend:={args.backend}"]
    tally, diagnostics = run_demo(arguments, frames, args.rate, args.beams)
    if not tally.latency_ms:
        raise ToolError(f"none of {tally.sent} frames came back")
    p50, p99 = np.percentile(tally.latency_ms, (50, 99))
    why = diagnostics.get("backend_reason")
    print(f"backend      {diagnostics.get('backend', 'unknown')}{f' ({why})' if why else ''}")
    print(f"points in    {np.mean(tally.points_in):,.0f} a frame")
    print(f"points out   {np.mean(tally.points_out):,.0f} a frame")
    print(f"deskew       {diagnostics.get('deskew', 'unknown')}")
    print(f"latency      {p50:.1f} ms p50, {p99:.1f} ms p99, from publishing to receiving")
    print(f"lost frames  {tally.lost} of {tally.sent}, at {tally.sent / tally.seconds:.1f} Hz")
    return 0
