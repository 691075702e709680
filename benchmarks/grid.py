"""What a grid output adds to a frame, beside OctoMap: `python -m benchmarks.grid`.

The peer needs `pyoctomap`. Exit status 1 means that CUDA and NumPy gave different bytes.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from gpu_cloud_node import Cloud, Scan
from gpu_cloud_node.tools.bench.workload import open_pipeline, read_sweep
from gpu_cloud_node.tools.simulation import Arc, Lidar, rigid, warehouse

from .context import why_no_gpu

SIZE, CELL = 25.6, 0.05
GRID: dict[str, object]
GRID = {"output.type": "grid", "transform.target_frame": "odom", "ground.mode": "terrain"}
GRID |= {"grid.size": SIZE, "grid.resolution": CELL, "grid.max_height": 1.5}
WITH_GRID = {"outputs.names": ["grid"], "outputs.grid": GRID}
LIDAR_IN_SENSOR = rigid((0, 0, 0.03618), (0, 0, np.pi))  # the Ouster's poses are the sensor's

Drive = list[tuple[Cloud, np.ndarray]]  # each sweep, with odom_from_sensor


def simulated(beams: int, columns: int, frames: int) -> Drive:
    """Past the racks, so that the grid fills and rolls."""
    mount = rigid((8, 0, 0.7))
    lidar = Lidar(warehouse(), Arc(3), "gazebo", beams, columns, mount, noise=0.02)
    return [(sweep.cloud, sweep.world_from_sensor) for sweep in map(lidar.sweep, range(frames))]


def real(folder: Path, frames: int) -> Drive:
    """Three sweeps, forth and back."""
    poses = np.loadtxt(folder / "ouster_os1_128_poses.txt").reshape(-1, 3, 4)
    clouds = [read_sweep(folder / f"ouster_os1_128_{number}.npz") for number in range(3)]
    order = [(0, 1, 2, 1)[frame % 4] for frame in range(frames)]
    return [
        (
            replace(clouds[n], stamp_ns=k * 10**8),
            np.vstack([poses[n], (0, 0, 0, 1)]) @ LIDAR_IN_SENSOR,
        )
        for k, n in enumerate(order)
    ]


def ours(drive: Drive, backend: str) -> tuple[float, float, bytes, int]:
    """Over the second half: the ms added, and the memory's share. Then the last grid and cloud."""
    plain, whole, memory = list[float](), list[float](), list[float]()
    with open_pipeline(backend, {}) as without, open_pipeline(backend, WITH_GRID) as pipeline:
        for cloud, pose in drive:  # in turn, as the host's speed drifts
            for times, one in ((plain, without), (whole, pipeline)):
                fresh = replace(cloud, data=cloud.data.copy())  # equally warm in the CPU's cache
                started = perf_counter()
                *_, frame = one.steps(Scan(fresh, frames={"odom": pose}))
                times.append((perf_counter() - started) * 1e3)
            memory.append(frame.status["grid.ms"])
    plain_ms, whole_ms, memory_ms = (median(t[len(t) // 2 :]) for t in (plain, whole, memory))
    result = frame.made["grid"]
    assert result.grid is not None
    data = result.grid.data.tobytes() + result.cloud.data.tobytes()
    return whole_ms - plain_ms, memory_ms, data, len(result.cloud)


def octomap(drive: Drive) -> float:
    """Its faster, discretised insertion, with rays cut at half the side. It makes no grid."""
    from pyoctomap import OcTree

    tree, times = OcTree(CELL), []
    for cloud, pose in drive:
        xyz = cloud.xyz().astype(np.float64)
        xyz = xyz[np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)] @ pose[:3, :3].T + pose[:3, 3]
        started = perf_counter()
        tree.insertPointCloud(xyz, pose[:3, 3].copy(), max_range=SIZE / 2, discretize=True)
        times.append((perf_counter() - started) * 1e3)
    return min(times)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--clouds", type=Path, help="a folder with the real Ouster sweeps and their poses")
    add("--columns", type=int, default=1024, help="of a simulated sweep")
    add("--frames", type=int, default=40, help="of a drive")
    add("--peer-frames", type=int, default=2, help="that OctoMap takes; 0 leaves it out")
    args = parser.parse_args(argv)
    try:
        if args.peer_frames:
            import pyoctomap  # noqa: F401
    except ImportError:
        sys.exit("OctoMap is missing: pip install pyoctomap==1.2.2, or pass --peer-frames 0")
    drives = {f"warehouse, {n} beams": simulated(n, args.columns, args.frames) for n in (16, 128)}
    if args.clouds:
        drives["Ouster OS1-128"] = real(args.clouds, args.frames)

    backends, same = ["NumPy"] if why_no_gpu() else ["CUDA", "NumPy"], True
    print("Median ms that the output adds to a frame (of which the memory, after the stages)\n")
    print(f"| Drive | Points remembered | {' | '.join(backends)} | OctoMap |")
    print("|---" * (3 + len(backends)) + "|")
    for name, drive in drives.items():
        runs = [ours(drive, backend.lower()) for backend in backends]
        same &= len({data for _, _, data, _ in runs}) == 1
        figures = " | ".join(f"{added:.3g} ({memory:.3g})" for added, memory, _, _ in runs)
        peer = f"{octomap(drive[: args.peer_frames]):,.0f}" if args.peer_frames else ""
        print(f"| {name} | {runs[0][3]:,} | {figures} | {peer} |", flush=True)
    if not same:
        print("CUDA and NumPy gave different bytes", file=sys.stderr)
    return int(not same)


if __name__ == "__main__":
    sys.exit(main())
