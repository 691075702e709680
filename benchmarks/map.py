"""`gpu_cloud map` in the simulated warehouse, against its truth: `python -m benchmarks.map`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import yaml
from PIL import Image
from scipy.spatial import cKDTree

from gpu_cloud_node.formats import read_file
from gpu_cloud_node.tools.simulation import Kind, Lidar, warehouse_robot

_LAP = 75  # s
_NEAR = 0.15  # m from a true surface
_FLOORS = (Kind.GROUND, Kind.RAMP)
_COMMAND = (sys.executable, "-m", "gpu_cloud_node")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laps", type=float, default=1)
    parser.add_argument("--beams", type=int, default=32)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--picture", type=Path, help="keep the picture")
    args = parser.parse_args()
    lidar, seconds = warehouse_robot(beams=args.beams).lidar, args.laps * _LAP
    with tempfile.TemporaryDirectory() as folder:
        drive, site, tum = (Path(folder, name) for name in ("drive", "site", "path.tum"))
        simulate = "simulate", drive, f"--seconds={seconds}", f"--beams={args.beams}"
        subprocess.run([*_COMMAND, *simulate], check=True)
        settings = (
            "odometry.base_frame=base_link",
            "voxel.leaf_size=0.25",
            f"backend={args.backend}",
        )
        options = [f"--set={one}" for one in settings] + ["--quiet", f"--trajectory={tum}"]
        options += [f"--picture={args.picture}", "--force"] if args.picture else []
        started = perf_counter()
        _, status, usage = os.wait4(
            subprocess.Popen([*_COMMAND, "map", drive, site, *options]).pid, 0
        )
        if status:
            sys.exit("gpu_cloud map failed")
        print(f"{perf_counter() - started:.0f} s, and {usage.ru_maxrss / 1024:.0f} MB at the peak")
        poses = np.loadtxt(tum)
        truth = lidar.world_from_body(poses[:, 0] - lidar.epoch_ns / 1e9)[:, :3, 3]
        print(f"greatest drift: {np.linalg.norm(poses[:, 1:4] - truth, axis=1).max() * 100:.1f} cm")
        _judge_cloud(read_file(site / "cloud.pcd")[0].xyz(), lidar, seconds)
        _judge_plan(site, lidar, truth[:, :2])


def _inside(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Of any of these boxes."""
    found = np.zeros(len(points), bool)
    for a, b in zip(low, high):
        rows = np.flatnonzero((points[:, 0] > a[0]) & (points[:, 0] < b[0]))
        found[rows] |= ((points[rows] > a) & (points[rows] < b)).all(axis=1)
    return found


def _judge_cloud(points: np.ndarray, lidar: Lidar, seconds: float) -> None:
    scene, raised = lidar.scene, points[points[:, 2] > _NEAR]
    ghosts = ~_inside(raised, scene.low - _NEAR, scene.high + _NEAR)
    tree, found = cKDTree(points), []
    for sweep in map(lidar.sweep, range(5, int(min(seconds, _LAP) * lidar.rate), 25)):
        pose, static = sweep.world_from_sensor, ~np.isin(sweep.kinds, (Kind.PERSON, Kind.ROBOT))
        true = sweep.deskewed[static & sweep.valid] @ pose[:3, :3].T + pose[:3, 3]
        found.append(tree.query(true)[0] < _NEAR)
    print(f"left of people and the robot: {ghosts.sum():,} points")
    print(f"true returns that the cloud has: {np.concatenate(found).mean():.2%}")


def _judge_plan(site: Path, lidar: Lidar, path: np.ndarray) -> None:
    about, scene = yaml.safe_load((site / "map.yaml").read_text()), lidar.scene
    greys, cell = np.array(Image.open(site / about["image"]))[::-1], about["resolution"]
    free, occupied = (
        (np.argwhere(greys == grey)[:, ::-1] + 0.5) * cell + about["origin"][:2]
        for grey in (254, 0)
    )
    low, high, is_floor = scene.low[:, :2], scene.high[:, :2], np.isin(scene.kinds, _FLOORS)
    stands = ~is_floor & (scene.low[:, 2] < 0.1)
    blocked = _inside(free, low[stands] + cell, high[stands] - cell)
    floorless = ~_inside(free, low[is_floor] - cell, high[is_floor] + cell)
    on_way = cKDTree(path).query(occupied)[0] < 0.5
    print(
        f"free cells: {len(free):,}; in an obstacle {blocked.sum()}, on no floor {floorless.sum()}"
    )
    print(f"occupied cells within 0.5 m of the path: {on_way.sum()}")


if __name__ == "__main__":
    main()
