"""Scenes and measures that the tests of registration and odometry share."""

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.simulation import Lidar, Scene, rigid


def boxes(*bounds):
    """Ground, and walls given as (low corner, high corner)."""
    bounds = np.array(bounds, float)
    return Scene(bounds[:, :3], bounds[:, 3:], np.ones(len(bounds), np.uint8))


CORRIDOR = boxes(
    (-500, -1.7, -1, 500, -1.5, 4), (-500, 1.5, -1, 500, 1.7, 4), (-500, -2, 3, 500, 2, 3.2)
)
PLANE = boxes((900, 0, 0, 901, 1, 1))


def returns(cloud):
    xyz = cloud.xyz().astype(float)
    return xyz[np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)]


def moved(xyz, pose):
    return xyz @ pose[:3, :3].T + pose[:3, 3]


def views(scene, first_from_second, beams=32):
    """A source and a target cloud, each with noise of its own."""
    mount = rigid((0, 0, 1.8))
    lidars = (
        Lidar(scene, beams=beams, columns=512, noise=0.02, seed=seed, body_from_sensor=pose)
        for seed, pose in enumerate((mount @ first_from_second, mount))
    )
    return [Cloud.from_numpy(returns(lidar.sweep().cloud)) for lidar in lidars]


def error(pose, truth):
    """Metres and degrees."""
    gap = np.linalg.inv(truth) @ pose
    chord = np.linalg.norm(gap[:3, :3] - np.eye(3)) / 8**0.5
    return np.linalg.norm(gap[:3, 3]), np.degrees(2 * np.arcsin(min(chord, 1)))


def assert_near(pose, truth, metres, degrees):
    distance, angle = error(pose, truth)
    assert distance < metres and angle < degrees, f"{distance:.5f} m and {angle:.4f} degrees off"
