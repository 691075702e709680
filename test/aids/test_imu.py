"""The `imu` aid, against the simulator's truth and a real Ouster's IMU."""

import os
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Cloud, ImuTrack, Pipeline, Scan
from gpu_cloud_node.tools.simulation import Arc, Drive, hand_held, rigid
from test.aids.drives import Course
from test.registration.scenes import assert_near

HAND = {"body_from_sensor": rigid((0, 0, 1.4), (0.1, 0.3, 0))}
CHIP = rigid((0.03, 0.04, 1.37), (np.pi, 0, 0.5))
SWUNG = Course(Arc(1, 0.02), 3.0, CHIP, sway=hand_held(start=0.3), **HAND)
DRIVEN = Course(Drive(1.5, ramp=0.7), 2.0)


def changed(imu, late_ns=0, gyro=1.0, force=1.0):
    columns = imu.times_ns + late_ns, imu.angular * gyro, imu.acceleration * force
    return ImuTrack(*columns, imu.sensor_from_imu)


def test_a_swung_sensor_with_a_biased_imu_in_g_keeps_its_pose_up_and_clouds(backend):
    assert np.degrees(np.linalg.norm(SWUNG.imu.angular, axis=1).max()) > 440
    run = SWUNG.follow(
        backend, range(20), {"voxel.mode": "none"}, changed(SWUNG.imu, force=1 / 9.80665)
    )
    assert (run.worst() < (0.03, 0.3)).all() and run.tilts().max() < 0.5
    assert not run.warned(" ") and not run.poses[0][:3, 3].any()
    sweep, xyz = SWUNG.sweep(19), run.frames[19].results["output"].cloud.xyz()
    misses = np.linalg.norm(xyz - sweep.deskewed[sweep.valid], axis=1)
    assert np.median(misses) < 0.02


def test_a_start_in_full_swing_finds_up_from_only_the_newest_samples(backend):
    def newest(sweep):
        return SWUNG.imu.during(sweep.cloud.stamp_ns + 1, sweep.cloud.stamp_ns + 94_000_000)

    run = SWUNG.follow(backend, range(13, 29), {}, newest)
    assert run.tilts()[0] > 3 and run.tilts()[-1] < 1.5 and not run.warned(" ")
    for frame, tilt in zip(run.frames, run.tilts()):
        assert np.radians(tilt) < 3 * frame.odometry.covariance[3, 3] ** 0.5


def test_an_acceleration_at_the_start_is_not_taken_for_a_tilt_for_long(backend):
    run = DRIVEN.follow(backend, range(1, 16), {}, DRIVEN.imu)
    assert run.tilts()[0] > 5 and run.tilts()[-1] < 1
    assert abs(run.poses[-1][2, 3]) < 0.03
    base = run.frames[-1].odometry.of_frame(DRIVEN.lidar.body_from_sensor, "base")
    assert np.degrees(np.arccos(base.pose[2, 2])) < 1


def test_a_late_clock_is_named_with_its_delay_and_the_setting_cures_it(backend):
    late = changed(SWUNG.imu, late_ns=15_000_000)
    advice = SWUNG.follow(backend, range(1, 13), {}, late).frames[-1].warnings["odometry imu"]
    assert float(advice.split("adding ")[1].split()[0]) == pytest.approx(-0.015, abs=0.005)
    run = SWUNG.follow(backend, range(1, 13), {"odometry.imu_time_offset": -0.015}, late)
    assert not run.warned(" ") and (run.worst() < (0.03, 0.3)).all()


TURNING = Course(Arc(1, 0.5), 1.5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gyro": -1}, "gyroscope contradicts the LiDAR"),
        ({"gyro": 100}, "rad/s"),
        ({"force": 0}, "shows no gravity"),
        ({"late_ns": 10**11}, "goes on without its imu aid"),
    ],
)
def test_a_wrong_imu_is_named_and_the_lidar_carries_on(backend, change, words):
    run = TURNING.follow(backend, range(7), {}, changed(TURNING.imu, **change))
    assert 6 in run.warned(words) and (run.worst(first=2) < (0.03, 0.5)).all()


def test_an_imu_that_falls_silent_is_taken_up_again(backend):
    imu, stamp_ns = TURNING.imu, TURNING.lidar.stamp_ns
    heard = (imu.times_ns <= stamp_ns(0.3)) | (imu.times_ns >= stamp_ns(0.6))
    gappy = ImuTrack(
        imu.times_ns[heard], imu.angular[heard], imu.acceleration[heard], imu.sensor_from_imu
    )
    run = TURNING.follow(backend, range(9), {}, gappy)
    assert run.warned("without its imu aid") == [3, 4, 5, 6] and run.worst()[0] < 0.03
    assert [frame.status["odometry.imu"] for frame in run.frames[6:8]] == ["silent", "used"]


def test_a_real_ouster_agrees_with_its_own_imu(backend):
    folder = Path(os.environ.get("GPU_CLOUD_DATA", "")) / "clouds"
    if not (folder / "ouster_os1_128_imu.csv").exists():
        pytest.skip("needs the real sweeps under GPU_CLOUD_DATA")
    table = np.loadtxt(folder / "ouster_os1_128_imu.csv", delimiter=",", skiprows=1)
    mount = rigid((0, 0, -0.03618), (0, 0, np.pi))
    imu = ImuTrack(table[:, 1].astype("i8"), np.radians(table[:, 5:]), table[:, 2:5], mount)
    values = {"deskew.source": "lidar", "odometry.aids": ["imu"], "voxel.leaf_size": 0.25}
    with Pipeline({"backend": backend, "filter.min_range": 1.0, **values}) as pipeline:
        poses = []
        for index in range(3):
            saved = np.load(folder / f"ouster_os1_128_{index}.npz")
            cloud = Cloud.from_numpy(saved["points"], int(saved["stamp_ns"]), "lidar")
            *_, frame = pipeline.steps(Scan(cloud, imu=imu))
            assert not frame.warnings and frame.status["odometry.imu"] == "used"
            poses.append(frame.odometry.pose)
    theirs = np.loadtxt(folder / "ouster_os1_128_poses.txt")[2].reshape(3, 4)
    theirs = mount @ np.vstack([theirs, (0, 0, 0, 1)]) @ np.linalg.inv(mount)
    assert_near(np.linalg.inv(poses[0]) @ poses[2], theirs, 0.04, 0.25)
