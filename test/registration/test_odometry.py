"""Odometry through the pipeline, against simulated truth."""

import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, ConstantTwist, Pipeline, PoseTrack, Scan, TwistTrack
from gpu_cloud_node.geometry import poses
from gpu_cloud_node.tools.simulation import Arc, Drive, Lidar, rigid, trot, warehouse
from gpu_cloud_node.tools.simulation.scenes import CAR
from test.registration.drives import CIRCLE, MOUNT, ON, assert_follows, follow, sweeps, truth
from test.registration.scenes import CORRIDOR, PLANE, assert_near
from test.support import real_sweep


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


def test_sixteen_beams_near_the_floor_do_not_climb(make):
    """At 0.4 m, towards and under the racks. Steps of 0.3 m make it short."""
    lidar = Lidar(
        warehouse(), Arc(3, 0), "gazebo", 16, 900, rigid((0, 0, 0.4)), 10, (-15, 15), noise=0.02
    )
    last = follow(make({"voxel.mode": "first", "voxel.leaf_size": 0.25}), sweeps(lidar, 30))[-1]
    assert abs(last.pose[2, 3]) < 0.015 and np.degrees(np.arccos(last.pose[2, 2])) < 0.12


def test_a_sparse_cloud_needs_no_larger_cells_from_the_user(make):
    taken = sweeps(replace(CIRCLE, driver="gazebo"))
    assert_follows(follow(make({"voxel.leaf_size": 1.5}), taken), truth(taken), 0.15, 0.5)


def step_deviations(found, true, index):
    """Of the step to this sweep, which has to lie within three of them."""
    odometry, last = found[index], found[index - 1]
    expected = last.pose @ np.linalg.inv(true[index - 1]) @ true[index]
    error = poses.log(np.linalg.inv(expected) @ odometry.pose).reshape(2, 3)[::-1]
    deviations = np.sqrt((odometry.covariance + last.covariance).diagonal())
    assert (np.abs(error @ odometry.pose[:3, :3].T).ravel() < 3 * deviations).all()
    return deviations


def test_the_covariances_cover_the_errors_and_are_not_loose(make):
    taken = sweeps(replace(CIRCLE, path=Drive()), 7, 25)  # a turn begins in the fourth
    found, true, lidar = follow(make(), taken), truth(taken), replace(CIRCLE, path=Drive())
    for index in range(1, 7):
        odometry, deviations = found[index], step_deviations(found, true, index)
        assert deviations[:3].max() < 0.1 and deviations[3:].max() < (0.03 if index > 2 else 0.005)
        twist = np.concatenate(lidar.twist(taken[index].seconds + 0.05))
        deviations = np.sqrt(odometry.twist_covariance.diagonal())
        assert (np.abs(odometry.twist - twist) < 3 * deviations).all() and deviations.max() < 1.5


def test_the_covariance_covers_a_trot_that_no_aid_measures():
    legs = replace(CIRCLE, path=Arc(1, 0), sway=trot(), body_from_sensor=rigid((0, 0, 0.5)))
    taken = sweeps(replace(legs, scene=warehouse(people=False)), 14)
    found = follow(Pipeline({**ON, "backend": "numpy"}), taken)
    assert max(step_deviations(found, truth(taken), n)[3:].max() for n in range(3, 14)) < 0.1


def test_the_poses_covariance_is_in_the_fixed_axes_and_the_twists_in_the_moving_ones(make):
    """The robot turns by 45 degrees in a corridor, which stays along the fixed x."""
    taken = sweeps(replace(CIRCLE, scene=CORRIDOR, path=Arc(0, np.pi / 2), driver="gazebo"))
    last = follow(make(), taken)[-1]
    for covariance, along in (last.covariance, (1, 0, 0)), (last.twist_covariance, (1, -1, 0)):
        widest = np.linalg.eigh(covariance[:3, :3])[1][:, -1]
        assert abs(widest @ along) == pytest.approx(np.linalg.norm(along), abs=0.01)


def test_a_turn_that_skews_sweeps_with_no_point_times_loses_none(make):
    taken, pipeline = sweeps(replace(CIRCLE, path=Drive()), 7, 25), make()
    clouds = [Cloud.from_numpy(each.cloud.xyz(), each.cloud.stamp_ns, "lidar") for each in taken]
    found = [pipeline.process(cloud).odometry for cloud in clouds]
    assert not any(odometry.lost for odometry in found)
    assert_near(found[-1].pose, truth(taken)[-1], 0.5, 3)  # its pose is that of mid-sweep
    assert max(step_deviations(found, truth(taken), n)[3:].max() for n in range(1, 7)) < 0.05
