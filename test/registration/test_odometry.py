"""Odometry through the pipeline, against simulated truth."""

import gc
import pickle
import weakref
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, ConstantTwist, Pipeline, PoseTrack, Scan, TwistTrack
from gpu_cloud_node.tools.simulation import Arc, Drive, Lidar, rigid, room, street
from gpu_cloud_node.tools.simulation.scenes import CAR
from test.registration.scenes import CORRIDOR, PLANE, also_emulated, assert_near
from test.support import real_sweep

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


@pytest.fixture
def make(backend):
    made = []

    def make(settings=None):
        made.append(Pipeline({"backend": backend, **ON, **(settings or {})}))
        return made[-1]

    yield make
    for pipeline in made:
        pipeline.close()


def test_it_is_off_by_default(make):
    assert make({"odometry.enabled": False}).process(sweeps(CIRCLE)[0].cloud).odometry is None


@pytest.mark.parametrize("driver", ["ouster", "velodyne", "livox", "gazebo"])
def test_a_start_in_motion_gives_the_poses_at_the_stamps(make, backend, driver):
    taken = sweeps(replace(CIRCLE, driver=driver))
    found = follow(make({"fields.keep": ["x"]}), taken)
    assert_follows(found, truth(taken))
    last = found[-1]
    assert (last.stamp_ns, last.frame_id) == (taken[-1].cloud.stamp_ns, "lidar")
    assert last.backend == backend and last.inliers > 1000
    assert last.twist[:3] == pytest.approx([10, 0, 0], abs=0.2)
    assert last.twist[3:] == pytest.approx([0, 0, 0.8], abs=0.02)
    deviations = np.sqrt(last.covariance.diagonal())
    assert (np.linalg.eigvalsh(last.covariance) > 0).all()
    assert deviations[3:].max() < deviations[:3].min() < deviations[:3].max() < 0.02


@also_emulated
def test_poses_repeat_and_agree_with_numpy_and_leave_the_clouds_alone(make):
    taken, lazy = sweeps(CIRCLE)[:4], make()
    found = follow(make(), taken)
    results = [lazy.process(sweep.cloud) for sweep in taken]  # and none is asked for in time
    lazy.close()
    twin, plain = Pipeline({**ON, "backend": "numpy"}), Pipeline({"backend": "numpy"})
    for sweep, result, odometry, other in zip(taken, results, found, follow(twin, taken)):
        assert np.array_equal(result.odometry.pose, odometry.pose)
        assert_near(odometry.pose, other.pose, 1e-5, 1e-4)
        assert np.array_equal(result.cloud.data, plain.process(sweep.cloud).cloud.data)


def test_a_sudden_turn_is_followed_and_every_output_is_deskewed_by_it(make):
    taken = sweeps(replace(CIRCLE, path=Drive()), 7, 25)  # the turn begins in the fourth
    outputs = {"names": ["all", "raw"], "all.voxel.mode": "none", "raw.deskew.source": "none"}
    pipeline = make({"deskew.source": "lidar", "odometry.enabled": False, "outputs": outputs})
    results = [pipeline.process(sweep.cloud) for sweep in taken]
    assert_follows([result.odometry for result in results], truth(taken), 0.08, 0.7)
    assert [result.stats.deskew for result in results] == ["uncorrected"] + ["corrected"] * 6
    for sweep, result in zip(taken[1:], results[1:]):
        true = sweep.deskewed[sweep.valid]
        before = np.linalg.norm(sweep.cloud.xyz()[sweep.valid] - true, axis=1).mean()
        after = np.linalg.norm(result.outputs["all"].cloud.xyz() - true, axis=1).mean()
        assert after < 0.3 * before
    raw = Pipeline({"backend": "numpy"}).process(taken[-1].cloud)
    assert np.array_equal(results[-1].outputs["raw"].cloud.data, raw.cloud.data)


def test_dropping_what_is_not_deskewed_costs_only_the_first_sweep(make):
    pipeline = make({"deskew.source": "lidar", "deskew.on_missing": "drop"})
    first, second = sweeps(CIRCLE)[:2]
    with pytest.raises(CloudError, match="two sweeps"):
        pipeline.process(first.cloud)
    assert pipeline.process(second.cloud).stats.deskew == "corrected"


@pytest.mark.parametrize("source", ["none", "twist", "imu", "lidar"])
def test_the_pose_is_the_output_frames(make, source):
    taken = sweeps(replace(CIRCLE, body_from_sensor=MOUNT), 4)
    times = [taken[0].cloud.stamp_ns + step * 10**7 for step in range(-2, 45)]
    motions = {
        "twist": ConstantTwist((10.2, 0, 0), (0, 0, 0.79)),
        "imu": TwistTrack(times, None, [(0, 0, 0.8)] * len(times)),
    }
    settings = {"deskew.source": source, "transform.target_frame": "base", "ground.mode": "height"}
    options = {"transform": MOUNT, "body_from_sensor": MOUNT, "motion": motions.get(source)}
    found = follow(make({**settings, "ground.max_z": 0.2}), taken, **options)
    assert_follows(found, truth(taken, MOUNT))
    assert found[-1].frame_id == "base"
    sensor = found[-1].of_frame(np.linalg.inv(MOUNT), "lidar")
    assert_near(sensor.pose, truth(taken)[-1], 0.08, 0.3)
    velocity = MOUNT[:3, :3].T @ (np.array([10, 0, 0]) + np.cross([0, 0, 0.8], MOUNT[:3, 3]))
    assert sensor.twist[:3] == pytest.approx(velocity, abs=0.2)
    assert np.allclose(sensor.of_frame(MOUNT, "base").covariance, found[-1].covariance, atol=1e-12)


@also_emulated
def test_merged_sensors_are_one_cloud(make):
    mounts = rigid((0, 0, 1.8)), MOUNT
    lidars = [
        replace(CIRCLE, body_from_sensor=m, driver=d) for m, d in zip(mounts, ("ouster", "hesai"))
    ]
    pipeline = make({"transform.target_frame": "base", "deskew.source": "lidar"})
    found = [
        pipeline.merge([Scan(sweep.cloud, m) for sweep, m in zip(both, mounts)]).odometry
        for both in zip(*(sweeps(lidar, 4) for lidar in lidars))
    ]
    assert_follows(found, truth(sweeps(lidars[1], 4), MOUNT))


@pytest.mark.parametrize(("scene", "noise"), [(CORRIDOR, 0.02), (CORRIDOR, 0.05), (PLANE, 0.02)])
def test_an_open_direction_is_flagged_and_follows_the_twist(make, scene, noise):
    taken = sweeps(replace(CIRCLE, scene=scene, path=Arc(2, 0), noise=noise), 4)
    last = follow(make(), taken, motion=ConstantTwist((2, 0, 0), (0, 0, 0)))[-1]
    assert last.degenerate and not last.lost
    assert_near(last.pose, truth(taken)[-1], 0.03, 0.5)
    held = [1, 2] if scene is CORRIDOR else [2]  # a bare plane leaves y open too
    assert (last.covariance[0, 0] > 1000 * last.covariance.diagonal()[held]).all()


@pytest.mark.parametrize("source", ["none", "twist", "odom"])
def test_wheels_that_stop_in_a_corridor_stop_the_pose(make, source):
    class Stop:
        def state(self, seconds):
            zero = 0 * seconds
            return np.minimum(seconds, 0.25), zero, zero, 1.0 * (seconds < 0.25), zero

    lidar, seconds = replace(CIRCLE, scene=CORRIDOR, path=Stop()), np.arange(-2, 90) / 100
    times, taken = [lidar.stamp_ns(each) for each in seconds], sweeps(lidar, 8)
    wheels = TwistTrack(times, *lidar.twist(seconds))
    if source == "odom":
        wheels = PoseTrack(times, lidar.world_from_body(seconds))
    last = follow(make({"deskew.source": source}), taken, motion=wheels)[-1]
    assert_near(last.pose, truth(taken)[-1], 0.03, 0.5)
    assert abs(last.twist[0]) < 0.01


def test_lorries_that_keep_pace_are_not_taken_for_the_street(make):
    lidar, taken = replace(CIRCLE, path=Drive()), []
    for index in range(7):
        scene, ahead = lidar.scene, (lidar.world_from_body(index / 10)[0, 3], 0, 0)
        low = np.vstack([scene.low, np.add(ahead, [(-5, -3.4, 0), (7, -1.2, 0)])])
        high = np.vstack([scene.high, np.add(ahead, [(6, -1.4, 3.5), (15, 1.2, 3.2)])])
        kinds = np.append(scene.kinds, np.uint8([CAR, CAR]))
        scene = replace(scene, low=low, high=high, kinds=kinds)
        taken.append(replace(lidar, scene=scene, columns=1024).sweep(index))
    assert_follows(follow(make(), taken), truth(taken))


def test_sweeps_that_do_not_fit_are_lost_and_leave_the_map_whole(make, caplog):
    taken, pipeline = sweeps(CIRCLE), make()
    stranger = Lidar(room(), beams=16, columns=512).sweep(3).cloud
    blind = Cloud.from_numpy(np.empty((0, 3), "f4"), taken[4].cloud.stamp_ns, "lidar")
    clouds = [*(sweep.cloud for sweep in taken[:3]), stranger, blind, taken[5].cloud]
    found = [pipeline.process(cloud).odometry for cloud in clouds]
    assert [odometry.lost for odometry in found] == [False] * 3 + [True, True, False]
    assert found[3].covariance[0, 0] > 100 and "lost" in caplog.text
    assert_near(found[4].pose, truth(taken)[4], 0.15, 0.6)
    assert_near(found[5].pose, truth(taken)[5], 0.08, 0.3)


def test_in_a_new_place_the_map_starts_again(make):
    pipeline, indoors = make(), Lidar(room(), beams=16, columns=512, noise=0.02)
    follow(pipeline, sweeps(replace(CIRCLE, path=Arc()), 2))
    found = follow(pipeline, sweeps(indoors, 5, 2))
    assert [odometry.lost for odometry in found] == [True] * 3 + [False] * 2
    assert_near(found[-1].pose, np.eye(4), 0.03, 0.2)


def test_time_going_back_or_a_request_resets_it(make, caplog):
    taken, pipeline = sweeps(CIRCLE)[:2], make()
    first = follow(pipeline, taken)
    again = follow(pipeline, taken)
    pipeline.reset_odometry()
    asked = follow(pipeline, sweeps(CIRCLE)[2:4])
    assert np.array_equal(again[1].pose, first[1].pose) and "jump" in caplog.text
    for resets, found in enumerate((first, again, asked)):
        assert_follows(found, truth(taken), 0.15, 0.5)
        assert found[1].resets == resets


@pytest.mark.parametrize(
    ("seconds", "frame_id"), [(1000, "lidar"), (1, "lidar"), (-5, "lidar"), (0, "other")]
)
def test_one_stray_cloud_costs_one_pose(make, caplog, seconds, frame_id):
    taken, pipeline = sweeps(CIRCLE), make()
    found, cloud = follow(pipeline, taken[:3]), taken[3].cloud
    pipeline.process(replace(cloud, stamp_ns=cloud.stamp_ns + seconds * 10**9, frame_id=frame_id))
    assert_follows(found + follow(pipeline, taken[4:]), np.delete(truth(taken), 3, axis=0))
    assert "stray" in caplog.text


def test_two_clouds_out_of_order_do_not_reset_it(make):
    taken = [sweeps(CIRCLE)[index] for index in (0, 1, 2, 4, 3, 5)]
    assert_follows(follow(make(), taken), truth(taken))


def test_a_repeated_stamp_and_other_settings_do_not_reset_it(make):
    taken, pipeline = sweeps(CIRCLE), make()
    found = follow(pipeline, taken[:3])
    assert_near(pipeline.process(taken[2].cloud).odometry.pose, found[-1].pose, 0.05, 0.15)
    pipeline.update({"voxel.leaf_size": 0.2, "cuda.min_points": 1 << 20})
    found += follow(pipeline, taken[3:4])
    pipeline.update({"backend": "numpy", "registration.cell_size": 0.3})
    assert_follows(found + follow(pipeline, taken[4:]), truth(taken))


def test_clouds_with_no_stamps_are_followed(make):
    taken, pipeline = sweeps(replace(CIRCLE, driver="gazebo"), 4), make()
    found = [pipeline.process(Cloud.from_numpy(sweep.cloud.xyz())).odometry for sweep in taken]
    assert_follows(found, truth(taken))


def test_results_can_be_pickled_and_do_not_hold_the_pipeline(backend):
    pipeline = Pipeline({"backend": backend, **ON})
    results = [pipeline.process(sweep.cloud) for sweep in sweeps(CIRCLE)[:2]]
    assert np.array_equal(
        pickle.loads(pickle.dumps(results[1])).odometry.pose, results[1].odometry.pose
    )
    alive = weakref.ref(pipeline)
    del pipeline
    gc.collect()
    assert alive() is None


def test_real_sweeps_agree_with_their_makers_estimate(make):
    pipeline = make({"filter.min_range": 1.0})
    found = [pipeline.process(real_sweep(f"ouster_os1_128_{n}")[0]).odometry for n in range(3)]
    # The recording's poses are in a frame that is turned half round.
    assert found[2].pose[:3, 3] == pytest.approx([-0.498, -0.006, 0], abs=0.04)
    assert not any(odometry.lost or odometry.degenerate for odometry in found)
