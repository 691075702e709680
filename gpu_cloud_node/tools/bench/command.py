"""Times both backends, and PCL where its peer is built, on simulated or given clouds."""

import argparse
import json
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ...cloud import Cloud
from ...cloud.depth import DepthCloud
from ...errors import BackendError, ToolError
from ...pipeline import Pipeline
from ..files import read_clouds
from ..simulation import DRIVERS
from .display import Cell, hardware, markdown, text
from .native import Missing
from .pcl import PclCloud
from .timing import Call, back_to_back, once, rotating
from .workload import (
    JOB,
    LEAF,
    MAX_RANGE,
    MIN_RANGE,
    buffers,
    open_pipeline,
    processing,
    read_sweep,
    same_bytes,
    simulated,
)

_BACKENDS = ("cuda", "numpy")
_PCL = "PCL VoxelGrid"
_COLUMNS = {
    "p50": "p50 ms",
    "p99": "p99 ms",
    "samples": "Calls",
    "times_pcl": "vs PCL",
    "first_ms": "First call ms",
    "points_out": "Points out",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files = "a cloud file, an .npz sweep, or a recording's first cloud (default: a simulated sweep)"
    layout = f"the simulated sweep's layout (default: %(default)s): {', '.join(DRIVERS)}"
    add("files", nargs="*", type=Path, metavar="FILE", help=files)
    add("--topic", help="for a recording with several cloud topics")
    add("--driver", choices=DRIVERS, default="ouster", metavar="NAME", help=layout)
    add("--backend", choices=_BACKENDS, help="time only this one, and fail if it is unusable")
    add("--device", type=int, default=0, help="the GPU's number")
    add("--leaf", type=float, default=LEAF, help="in metres (default: %(default)s)")
    add("--seconds", type=float, default=1.0, help="per backend and cloud (default: %(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")


def run(args: argparse.Namespace) -> int:
    if not 0 < args.seconds <= 3600:
        raise ToolError(f"--seconds must be above 0 and at most 3600, not {args.seconds}")
    clouds = {str(path): _read(path, args.topic) for path in args.files}
    clouds = clouds or {f"simulated {args.driver} sweep": simulated(args.driver)}
    with ExitStack() as stack:
        pipelines, start_ms = _start(args, max(map(len, clouds.values())), stack)
        machine = hardware(args.device)
        print(*(f"{part}: {name}" for part, name in machine.items()), sep="\n")
        print("Start-up:", ", ".join(f"{name} {text(ms)} ms" for name, ms in start_ms.items()))
        print(
            f"Job: range {MIN_RANGE:g} to {MAX_RANGE:g} m, a transform and centroids at a "
            f"{args.leaf:g} m leaf, host bytes to host bytes"
        )
        figures = {name: _measure(name, cloud, pipelines, args) for name, cloud in clouds.items()}
    if args.json:
        record = {"hardware": machine, "leaf": args.leaf, "start_ms": start_ms, "clouds": figures}
        args.json.write_text(json.dumps(record, indent=1) + "\n")
    return 0


def _read(path: Path, topic: str | None) -> Cloud:
    if path.suffix.lower() == ".npz":
        return read_sweep(path)
    for cloud in read_clouds(path, topic):
        return cloud.unprojected() if isinstance(cloud, DepthCloud) else cloud  # as peers need it
    raise ToolError(f"{path}: no readable cloud")


def _start(
    args: argparse.Namespace, points: int, stack: ExitStack
) -> tuple[dict[str, Pipeline], dict[str, float]]:
    changes = {**JOB, "voxel.leaf_size": args.leaf, "cuda.device": args.device}
    pipelines, start_ms = {}, {}
    for name in [args.backend] if args.backend else _BACKENDS:
        try:
            pipeline, start_ms[name] = once(partial(open_pipeline, name, changes, points))
        except BackendError as error:
            if args.backend:
                raise
            print(f"Not timed: {error}")
        else:
            pipelines[name] = stack.enter_context(pipeline)
    return pipelines, start_ms


def _measure(
    name: str, cloud: Cloud, pipelines: dict[str, Pipeline], args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    print(f"\n{name}: {len(cloud):,} points of {cloud.point_step} bytes\n")
    clouds = buffers(cloud)
    calls: dict[str, Call] = {key: processing(each, clouds) for key, each in pipelines.items()}
    outputs, figures = [], {}
    for backend, call in calls.items():
        result, first_ms = once(call)
        if result.stats.backend != backend:
            raise ToolError(f"{name} does not fit the GPU workspace; use --backend numpy")
        outputs.append(result.cloud)
        figures[backend] = {"first_ms": first_ms, "points_out": len(result.cloud)}
    if not same_bytes(outputs[0], outputs[-1]):
        raise ToolError(f"{name}: cuda and numpy give different bytes; please report this")
    notes = ["cuda and numpy give the same bytes."] * (len(outputs) - 1)
    try:
        pcl = rotating(partial(PclCloud.filter, leaf=args.leaf), [PclCloud(c) for c in clouds])
        done, first_ms = once(pcl)
    except Missing as reason:
        notes.append(f"No comparison with PCL: {reason}.")
    else:
        calls[_PCL], figures[_PCL] = pcl, {"first_ms": first_ms, "points_out": len(done.result())}
        notes.append(f"PCL {done.version} leaves out range limits, transform and float64 fields.")

    timings = back_to_back(calls, args.seconds)
    for key, timing in timings.items():
        figures[key].update(asdict(timing))
        if _PCL in timings:
            figures[key]["times_pcl"] = timings[_PCL].p50 / timing.p50
    rows: list[list[Cell]] = [[key, *map(row.get, _COLUMNS)] for key, row in figures.items()]
    print(markdown(["", *_COLUMNS.values()], rows), "", *notes, sep="\n")
    return figures
