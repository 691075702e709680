"""Simulated sweeps, their true poses, and the odometry's beside them."""

from functools import cache

import numpy as np

from gpu_cloud_node.tools.simulation import Arc, Lidar, rigid, street
from test.registration.scenes import assert_near

ON = {"odometry.enabled": True, "max_points": 1 << 17}
CIRCLE = Lidar(street(), Arc(10, 0.8), beams=16, columns=512, fov_deg=(-15, 15), noise=0.02)
MOUNT = rigid((1.0, 0.2, 1.8), (0.02, -0.03, 0.5))


@cache
def sweeps(lidar, count=6, first=0):
    return [lidar.sweep(first + index) for index in range(count)]


def truth(taken, body_from_sensor=None):
    """Poses of the sensor, or of the body, that start at identity."""
    poses = np.array([sweep.world_from_sensor for sweep in taken])
    poses = poses if body_from_sensor is None else poses @ np.linalg.inv(body_from_sensor)
    return np.linalg.inv(poses[0]) @ poses


def follow(pipeline, taken, **options):
    return [pipeline.process(sweep.cloud, **options).odometry for sweep in taken]


def assert_follows(found, poses, metres=0.08, degrees=0.3):
    assert np.array_equal(found[0].pose, np.eye(4))
    for odometry, pose in zip(found, poses, strict=True):
        assert_near(odometry.pose, pose, metres, degrees)
        assert not odometry.lost and not odometry.degenerate
