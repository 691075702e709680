"""PCL, small_gicp and Open3D. They only downsample."""

from functools import partial
from importlib import import_module, metadata
from types import ModuleType
from typing import Any

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.native import Missing
from gpu_cloud_node.tools.bench.pcl import PclCloud
from gpu_cloud_node.tools.bench.timing import rotating
from gpu_cloud_node.tools.bench.workload import LEAF, buffers, open_pipeline

from .peer import Peer

VOXELS = {"voxel.leaf_size": LEAF, "filter.drop_zeros": False}  # what PCL's VoxelGrid does


def pcl(cloud: Cloud, outliers: dict[str, Any] | None = None) -> Peer:
    """`outliers` holds our settings for the filter that follows the grid."""
    outliers = outliers or {}
    inputs = [PclCloud(copy) for copy in buffers(cloud)]
    options = {key.partition(".")[2]: v for key, v in outliers.items() if key != "outliers.mode"}
    return Peer(
        rotating(partial(PclCloud.filter, leaf=LEAF, **options), inputs),
        lambda done: done.result().xyz(),
        _ours(cloud, {**VOXELS, **outliers}),
        inputs[0].version,
    )


def small_gicp(cloud: Cloud, threads: int) -> Peer:
    module, points = _import("small_gicp"), _valid_xyz(cloud)
    inputs = [module.PointCloud(points) for _ in buffers(cloud)]
    return Peer(
        rotating(lambda one: module.voxelgrid_sampling(one, LEAF, threads), inputs),
        lambda done: done.points()[:, :3],
        _ours(Cloud.from_numpy(points), VOXELS),
        metadata.version("small_gicp"),
        0.995 if threads == 1 else 0.8,  # its threads split the voxels that they share
    )


def open3d(cloud: Cloud) -> Peer:
    module, points = _import("open3d"), _valid_xyz(cloud)
    inputs = [
        module.geometry.PointCloud(module.utility.Vector3dVector(points)) for _ in buffers(cloud)
    ]
    anchor = points.min(axis=0) - LEAF / 2  # where Open3D starts its grid
    return Peer(
        rotating(lambda one: one.voxel_down_sample(LEAF), inputs),
        lambda done: np.array(done.points),
        _ours(Cloud.from_numpy(points - anchor), VOXELS) + anchor,
        module.__version__,
    )


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:
        raise Missing(str(error)) from error


def _valid_xyz(cloud: Cloud) -> np.ndarray:
    points = cloud.xyz().astype(np.float64)
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]


def _ours(cloud: Cloud, changes: dict[str, Any]) -> np.ndarray:
    with open_pipeline("numpy", changes) as pipeline:
        return pipeline.process(cloud).cloud.xyz()
