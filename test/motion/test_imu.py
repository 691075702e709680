"""`ImuTrack` against the simulator's true poses."""

import numpy as np
import pytest

from gpu_cloud_node import CloudError, ImuTrack, Pipeline
from gpu_cloud_node.geometry import log_pose
from gpu_cloud_node.tools.simulation import Arc, Lidar, Sway, hand_held, rigid, room

GRAVITY = np.array([0, 0, -9.80665])
TIMES, STEP = np.arange(-0.1, 0.5, 0.002), 1e-4


def exact(lidar, sensor_from_imu, late=0.0):
    before, now, after = (
        lidar.world_from_sensor(TIMES + shift) @ sensor_from_imu for shift in (-STEP, 0, STEP)
    )
    angular = log_pose(np.linalg.inv(before) @ after)[:, :3] / (2 * STEP)
    force = (before - 2 * now + after)[:, :3, 3] / STEP**2 - GRAVITY
    stamps = [lidar.stamp_ns(time + late) for time in TIMES]
    return ImuTrack(
        stamps, angular, np.einsum("nji,nj->ni", now[:, :3, :3], force), sensor_from_imu
    )


def test_its_integrals_give_the_path_on_both_sides_of_a_stamp():
    lidar, offsets = Lidar(path=Arc(3, 0.4), sway=hand_held()), np.array([-0.13, 0.0, 0.011, 0.3])
    sums = exact(lidar, np.eye(4)).integrate(lidar.stamp_ns(0.1), offsets, np.zeros(3))
    start = lidar.world_from_sensor(0.1)
    truth = np.linalg.inv(start) @ lidar.world_from_sensor(0.1 + offsets)
    near = lidar.world_from_sensor(0.1 + np.array([-STEP, STEP]))[:, :3, 3]
    free = np.outer(offsets, near[1] - near[0]) / (2 * STEP) + np.outer(offsets**2 / 2, GRAVITY)
    np.testing.assert_allclose(sums.turns, truth[:, :3, :3], atol=2e-4)
    np.testing.assert_allclose(
        free @ start[:3, :3] + sums.position[..., 3], truth[:, :3, 3], atol=2e-4
    )


def test_it_deskews_from_its_mount_and_on_the_lidars_clock(backend):
    wrist = rigid((0, 0, 1.3))
    turns = Sway((0.2, 0.3, 1.0, 0, 0, 0), (1.3, 0.9, 1.2, 0, 0, 0), height=1.3)
    lidar = Lidar(room(), beams=8, columns=128, body_from_sensor=wrist, sway=turns)
    imu, sweep = exact(lidar, rigid(rpy=(3.1, 0.2, 1.0)), late=0.03), lidar.sweep(1)
    values = {"backend": backend, "deskew.source": "imu", "odometry.imu_time_offset": -0.03}
    with Pipeline({**values, "voxel.mode": "none"}) as pipeline:
        xyz = pipeline.process(sweep.cloud, imu=imu).cloud.xyz()
    assert np.abs(xyz - sweep.deskewed[sweep.valid]).max() < 0.005


@pytest.mark.parametrize(
    "columns",
    [
        ([2, 1], np.zeros((2, 3)), np.zeros((2, 3))),
        ([1, 2], np.zeros((2, 3)), np.zeros((3, 2))),
        ([1, 2], np.zeros((2, 3)), np.full((2, 3), np.nan)),
        ([1, 2], np.zeros((2, 3)), None, np.eye(3)),
    ],
)
def test_unusable_samples_are_refused(columns):
    with pytest.raises(CloudError):
        ImuTrack(*columns)
