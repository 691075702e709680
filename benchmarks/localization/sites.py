"""Maps, and sweeps with their true poses that are not in them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpu_cloud_node import Cloud, Pipeline
from gpu_cloud_node.formats import Style, read_file, write_file
from gpu_cloud_node.tools.simulation import Drive, Lidar, rigid, street, warehouse, warehouse_drive

EVERY = 8  # a map is made of every eighth sweep
LEAF = 0.1  # m, of the maps
LEAST_RANGE = {"kitti00": 3.0, "balm": 0.5}  # the real sequences, by their folders' names
SEED = 100


class Site(NamedTuple):
    sweep: Callable[[int], tuple[Cloud, np.ndarray]]  # and map_from_sensor
    mapped: Callable[[int], np.ndarray]  # a sweep's points in the map
    count: int

    @property
    def others(self) -> list[int]:
        return [index for index in range(self.count) if index % EVERY]

    def map(self) -> np.ndarray:
        xyz = np.vstack([self.mapped(index) for index in range(0, self.count, EVERY)])
        return thinned(xyz, LEAF)


def thinned(xyz: np.ndarray, leaf: float) -> np.ndarray:
    with Pipeline({"backend": "numpy", "voxel.leaf_size": leaf}) as pipeline:
        return pipeline.process(Cloud.from_numpy(xyz.astype(np.float32))).cloud.xyz()


def save(path: Path, xyz: np.ndarray) -> str:
    write_file(path, Cloud.from_numpy(np.ascontiguousarray(xyz, np.float32)), Style())
    return str(path)


@cache
def site(name: str, sequences: Path | None = None) -> Site:
    if name in LEAST_RANGE:
        return _real(sequences / name, LEAST_RANGE[name])
    options = {"beams": 32, "columns": 512, "noise": 0.02}
    if name == "warehouse":
        mount = rigid((0, 0, 0.8))
        lidar = Lidar(warehouse(SEED, False), warehouse_drive(), body_from_sensor=mount, **options)
        return _simulated(lidar, replace(lidar, scene=warehouse(SEED + 1)), 720)
    lidar = Lidar(street(seed=SEED + (name == "another town")), Drive(), **options)
    return _simulated(lidar, lidar, 400)


def _real(folder: Path, least_range: float) -> Site:
    """`clouds/*.pcd`, a 3x4 pose for each in `poses.txt`, and its seconds in `times.txt`."""
    paths, seconds = sorted(folder.glob("clouds/*.pcd")), np.loadtxt(folder / "times.txt")
    poses = np.tile(np.eye(4), (len(paths), 1, 1))
    poses[:, :3] = np.loadtxt(folder / "poses.txt").reshape(-1, 3, 4)

    def sweep(index: int) -> tuple[Cloud, np.ndarray]:
        xyz = read_file(paths[index])[0].xyz()
        xyz = xyz[np.linalg.norm(xyz, axis=1) > least_range]
        return Cloud.from_numpy(xyz, round((1 + seconds[index]) * 1e9), "lidar"), poses[index]

    return Site(sweep, lambda index: _placed(sweep(index)[0].xyz(), poses[index]), len(paths))


def _simulated(mapping: Lidar, later: Lidar, count: int) -> Site:
    def sweep(index: int) -> tuple[Cloud, np.ndarray]:
        one = later.sweep(index)
        return one.cloud, one.world_from_sensor

    def mapped(index: int) -> np.ndarray:
        one = mapping.sweep(index)
        return _placed(one.deskewed[one.valid], one.world_from_sensor)

    return Site(sweep, mapped, count)


def _placed(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return xyz @ pose[:3, :3].T + pose[:3, 3]
