"""Wheels, alone and with an IMU; the planar base; poses between sweeps; the fixed frame."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import ConstantTwist, Pipeline, PoseTrack, Scan, Settings, SettingsError
from gpu_cloud_node.memory.odometry.sweep import between
from gpu_cloud_node.tools.simulation import Arc, Drive, Lidar, rigid, trot, warehouse
from test.aids.drives import MOUNT, Course
from test.registration.scenes import CORRIDOR, assert_near

TROTTING = Course(Arc(1, 0.3), 1.5, sway=trot())
ROLLING = Course(Arc(1, 0.3), 1.5)


def body_motion(course, seconds):
    return np.linalg.inv(course.lidar.world_from_body(0.0)) @ course.lidar.world_from_body(seconds)


def test_in_a_corridor_the_wheels_give_the_distance_and_the_imu_the_nod(backend):
    course = Course(Drive(1.5, lap=((100, 0),)), 1.5, scene=CORRIDOR, sway=trot(0), max_range=20)
    run = course.follow(backend, range(14), {}, course.imu, course.wheels)
    assert run.frames[-1].odometry.degenerate and not run.warned("contradicts")
    assert np.linalg.norm(run.poses[-1][:3, 3]) > 0.8 and (run.worst() < (0.03, 0.3)).all()
    assert run.tilts().max() < 0.5  # though it starts at 1.5 m/s²


@pytest.mark.parametrize(("jump", "scale", "words"), [(20, 1, "jumped"), (0, 2, "contradicts")])
def test_wheels_that_jump_or_spin_move_no_pose(backend, jump, scale, words):
    times = np.arange(0, 1.2, 0.02)
    poses = ROLLING.lidar.world_from_body(times)
    later, last = times > 0.41, poses[20, :3, 3]
    poses[later, :3, 3] = last + (poses[later, :3, 3] - last) * scale + (jump, 0, 0)
    wheels = PoseTrack([ROLLING.lidar.stamp_ns(time) for time in times], poses)
    run = ROLLING.follow(backend, range(9), {}, wheels=wheels)
    assert run.warned(words)[0] in (4, 5) and (run.worst() < (0.03, 0.3)).all()


@pytest.mark.parametrize("base", ["base", ""])
def test_a_planar_base_keeps_height_roll_and_pitch_exactly(backend, base):
    values = {"odometry.planar": True, "odometry.base_frame": base}
    run = TROTTING.follow(backend, range(7), values, TROTTING.imu, TROTTING.wheels)
    for frame in run.frames:
        odometry = frame.base_odometry if base else frame.odometry.of_frame(MOUNT, "base")
        assert np.abs(odometry.pose[2] - (0, 0, 1, 0)).max() <= (0 if base else 1e-12)
        assert np.abs(odometry.twist[2:5]).max() < 1e-12
    assert np.abs(odometry.pose - body_motion(TROTTING, 0.6))[:2, (0, 1, 3)].max() < 0.03
    np.testing.assert_allclose(run.poses[0][2, :3], MOUNT[2, :3], atol=1e-12)


def test_a_plane_that_the_sensor_does_not_keep_is_a_warning(backend):
    spinning = Course(Arc(0, 2.0), 1.0)
    run = spinning.follow(backend, range(8), {"odometry.planar": True})
    assert 7 in run.warned("odometry.planar") and not run.poses[-1][2, 3]


@pytest.mark.parametrize("aids", [["imu"], ["odom"], ["imu", "odom"]])
def test_the_pose_is_carried_on_beyond_the_last_sweep(backend, aids):
    course = TROTTING if "imu" in aids else ROLLING
    options = {"motion": course.wheels, "body_from_sensor": MOUNT}
    options |= {"imu": course.imu} if "imu" in aids else {}
    with Pipeline(
        {"backend": backend, "deskew.source": "lidar", "odometry.aids": aids}
    ) as pipeline:
        assert pipeline.odometry_at(course.lidar.stamp_ns(0.1), **options) is None
        for index in range(7):
            last = pipeline.process(course.sweep(index).cloud, **options).odometry
        ahead = pipeline.odometry_at(course.lidar.stamp_ns(0.77), **options)
        assert pipeline.odometry_at(course.lidar.stamp_ns(9), **options) is None
    truth = np.linalg.solve(*course.lidar.world_from_sensor(np.array([0.6, 0.77])))
    assert_near(np.linalg.solve(last.pose, ahead.pose), truth, 0.025, 0.3)
    assert ahead.covariance[0, 0] > last.covariance[0, 0]
    twist = between(*course.lidar.world_from_sensor(np.array([0.76, 0.77]))) / 0.01
    np.testing.assert_allclose(ahead.twist, np.roll(twist, 3), atol=0.3)


def test_no_pose_is_carried_on_from_a_first_sweep_of_unknown_speed(backend):
    options = {"motion": ROLLING.wheels, "body_from_sensor": MOUNT}
    with Pipeline({"backend": backend, "deskew.source": "lidar", "odometry.aids": ["odom"]}) as p:
        p.process(ROLLING.sweep(0).cloud)
        assert p.odometry_at(ROLLING.lidar.stamp_ns(0.15), **options) is None
        p.process(ROLLING.sweep(1).cloud, **options)
        ahead = p.odometry_at(ROLLING.lidar.stamp_ns(0.25), **options)
    truth = np.linalg.solve(*ROLLING.lidar.world_from_sensor(np.array([0.0, 0.25])))
    assert_near(ahead.pose, truth, 0.02, 0.3)


@pytest.mark.parametrize("values", [{}, {"odometry.planar": True}, {"odometry.aids": ["imu"]}])
def test_an_output_in_the_fixed_frame_is_made_from_its_own_frames_pose(backend, values):
    values = {"backend": backend, "deskew.source": "lidar", "odometry.base_frame": "base", **values}
    values |= {"outputs.placed.voxel.mode": "none"}
    values |= {"outputs.names": ["placed"], "outputs.placed.transform.target_frame": "odom"}
    course = Course(Arc(2, 0.0), 0.5)
    imu = course.imu if "odometry.aids" in values else None
    with Pipeline(values) as pipeline:
        for sweep in map(course.sweep, range(4)):
            placed = pipeline.process(sweep.cloud, imu=imu, frames={"base": MOUNT}).outputs[
                "placed"
            ]
    world = sweep.deskewed[sweep.valid] @ sweep.world_from_sensor[:3, :3].T
    misses = np.linalg.norm(placed.cloud.xyz() - world - sweep.world_from_sensor[:3, 3], axis=1)
    assert placed.cloud.frame_id == "odom" and np.median(misses) < 0.04


@pytest.mark.parametrize("target", ["", "base"])
def test_a_panning_joint_is_not_the_robots_motion(backend, target):
    lidar = Lidar(warehouse(people=False), Arc(1, 0), "gazebo", 32, 256, noise=0.01)
    values = {"odometry.enabled": True, "odometry.base_frame": "base", "odometry.aids": ["twist"]}
    wheels = ConstantTwist((1, 0, 0), (0, 0, 0))
    with Pipeline({"backend": backend, "transform.target_frame": target, **values}) as pipeline:
        for index in range(5):
            mount = rigid((0.3, 0, 1), (0, 0, 0.05 * index))
            cloud = replace(lidar, body_from_sensor=mount).sweep(index).cloud
            *_, frame = pipeline.steps(Scan(cloud, None, wheels, mount, {"base": mount}))
            assert not frame.warnings
    assert_near(frame.base_odometry.pose, rigid((0.4, 0, 0)), 0.02, 0.2)
    np.testing.assert_allclose(frame.base_odometry.twist, (1, 0, 0, 0, 0, 0), atol=0.1)


def test_one_stray_stamp_does_not_move_an_upright_frame(backend):
    values = {"backend": backend, "deskew.source": "lidar", "odometry.aids": ["imu"]}
    with Pipeline(values) as pipeline:
        poses = []
        for index in range(7):
            cloud = ROLLING.sweep(index).cloud
            cloud = replace(cloud, stamp_ns=cloud.stamp_ns - 10**11 * (index == 4))
            poses.append(pipeline.process(cloud, imu=ROLLING.imu).odometry.pose)
    truth = np.linalg.solve(*ROLLING.lidar.world_from_sensor(np.array([0.3, 0.6])))
    assert_near(np.linalg.solve(poses[3], poses[6]), truth, 0.03, 0.3)


SENDS = {"odometry.publish_tf": True}


@pytest.mark.parametrize(
    "values",
    [
        {"odometry.aids": ["gps"]},
        {"odometry.rate": 50.0},
        {"odometry.base_frame": "odom"},
        {"odometry.frame": "", **SENDS},
        {"deskew.source": "tf", **SENDS},
        {"transform.target_frame": "odom", **SENDS},
        {"transform.target_frame": "odom", "odometry.planar": True},
        {"crop.room.frame": "odom", "crop.boxes": ["room"], **SENDS},
    ],
)
def test_settings_that_contradict_each_other_are_refused_by_name(values):
    with pytest.raises(SettingsError, match=next(iter(values))):
        Settings({"odometry.enabled": True, **values})


def test_settings_that_merely_do_nothing_are_warnings():
    assert "odometry.enabled" in Settings({"odometry.aids": ["imu"]}).warnings[0]
    assert Settings({"odometry.enabled": True, "transform.target_frame": "odom"}).warnings
    raw = {"outputs.names": ["raw"], "outputs.raw.deskew.source": "none"}
    assert not Settings({"deskew.source": "lidar", "odometry.planar": True, **raw}).warnings
