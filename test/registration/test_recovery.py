"""The odometry when things go wrong: sudden moves, gaps, bad stamps, and clouds that do not fit."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud, ConstantTwist, PoseTrack
from gpu_cloud_node.backends.device import Device
from gpu_cloud_node.matching import make_matcher, method
from gpu_cloud_node.matching.method import RIGID, STILL, Caution, MovingPose
from gpu_cloud_node.memory.odometry.guess import MATCHED
from gpu_cloud_node.memory.odometry.local_map import LocalMap
from gpu_cloud_node.memory.odometry.locate import Locator
from gpu_cloud_node.memory.odometry.sweep import Course, SampledSweep, State
from gpu_cloud_node.tools.simulation import Arc, Drive, Lidar, rigid, room
from test.registration.drives import CIRCLE, assert_follows, follow, sweeps, truth
from test.registration.scenes import CORRIDOR, assert_near, boxes, returns

STREET = replace(CIRCLE, path=Arc(8, 0))
UNTIMED = replace(STREET, driver="gazebo")
INDOORS = Lidar(room(), beams=16, columns=512, noise=0.02)
WALLS = (-60, -4, 0, 60, -3, 4), (-60, 4, 0, 60, 5, 4), (-8, -9, 0, -7, 9, 4)


def in_turn(pipeline, clouds):
    """The odometry of clouds that are stamped anew, at 10 Hz."""
    stamped = (replace(cloud, stamp_ns=CIRCLE.stamp_ns(n / 10)) for n, cloud in enumerate(clouds))
    return [pipeline.process(cloud).odometry for cloud in stamped]


def test_a_start_at_five_metres_a_frame_locks_on(make):
    taken = sweeps(replace(UNTIMED, path=Arc(50, 0), beams=32), 3)
    assert_follows(follow(make(), taken), truth(taken))


@pytest.mark.parametrize("rpy", [(0, 0, 0.6), (0.3, 0, -0.25)])
def test_a_jerk_of_the_hand_is_found(make, rpy):
    still = replace(UNTIMED, path=Arc())
    jerked = replace(still, body_from_sensor=rigid((0.3, 0.2, 1.7), rpy))
    taken = [*sweeps(still, 2), *sweeps(jerked, 2, 2)]
    assert_follows(follow(make(), taken), truth(taken))


@pytest.mark.parametrize(("metres", "searches"), [(0.3, False), (0.7, True)])
def test_a_good_fit_far_from_the_guess_is_checked_by_a_search(make, metres, searches):
    still = replace(UNTIMED, path=Arc())
    moved = replace(still, body_from_sensor=rigid((metres, 0, 1.8)))
    taken = [*sweeps(still, 2), *sweeps(moved, 1, 2)]
    found = follow(make(), taken)
    assert_follows(found, truth(taken))
    assert (found[2].guesses > 1) == searches


@pytest.mark.parametrize(("missing", "speed"), [(10, 3), (25, 8), (3000, 0)])
def test_the_pose_goes_on_after_a_dropout_or_a_pause(make, missing, speed):
    """From 8 m/s, the car has a mean `speed` while the clouds are missing."""
    way = 4 + speed * missing / 10
    later = replace(STREET, path=Arc(speed, 0), body_from_sensor=rigid((way, 0, 1.8)))
    later = replace(later, epoch_ns=STREET.stamp_ns((5 + missing) / 10))
    taken = [*sweeps(STREET)[:5], *sweeps(later, 2)]
    found = follow(make(), taken)
    assert_follows(found, truth(taken), 0.1)
    assert found[-1].resets == 0 and found[-1].twist[0] == pytest.approx(speed, abs=0.4)


@pytest.mark.parametrize("lidar", [STREET, UNTIMED], ids=["timed", "untimed"])
@pytest.mark.parametrize(
    "shifts_ms",
    [(-100, 0, 0), (90, 0, 0), (150, 0, 0), (-100, -200, 0), (500, 500, 500)],
    ids=["repeated", "late", "later than the next", "frozen", "a step of the clock"],
)
def test_bad_stamps_cost_neither_the_pose_nor_the_twist(make, lidar, shifts_ms):
    taken, pipeline = sweeps(lidar), make({"deskew.source": "lidar"})
    clouds = [
        replace(sweep.cloud, stamp_ns=sweep.cloud.stamp_ns + shift * 10**6)
        for sweep, shift in zip(taken, (0, 0, 0, *shifts_ms))
    ]
    found = [pipeline.process(cloud).odometry for cloud in clouds]
    assert_follows(found, truth(taken))
    assert [odometry.twist[0] for odometry in found[1:]] == pytest.approx([8] * 5, abs=0.4)


def test_point_times_that_run_on_move_no_pose_and_warp_no_cloud(make):
    taken, found = sweeps(STREET, 8), []
    pipeline = make({"deskew.source": "lidar", "voxel.mode": "none"})
    for index, sweep in enumerate(taken):
        points = sweep.cloud.to_numpy().copy()
        points["t"] += index * 10**8
        result = pipeline.process(Cloud.from_numpy(points, sweep.cloud.stamp_ns, "lidar"))
        found.append(result.odometry)
        true = sweep.deskewed if result.stats.deskew == "corrected" else sweep.cloud.xyz()
        assert np.abs(result.cloud.xyz() - true[sweep.valid]).mean() < 0.03
    assert_follows(found, truth(taken))


def test_an_aid_that_jumps_is_overruled(make):
    seconds = np.arange(-5, 40) / 50
    wheels = STREET.world_from_body(seconds)
    wheels[seconds < 0.33, 0, 3] += 20
    motion, taken = PoseTrack([STREET.stamp_ns(each) for each in seconds], wheels), sweeps(STREET)
    found = follow(make({"deskew.source": "odom"}), taken, motion=motion)
    assert_follows(found[:3] + found[4:], np.delete(truth(taken), 3, axis=0))


def test_a_scene_that_repeats_itself_keeps_the_nearest_pose_and_says_so(make):
    """A corridor with a buttress every 2.5 m."""
    posts = [(x, 1, 0, x + 0.6, 1.5, 3) for x in np.arange(-60, 60, 2.5)]
    scene = boxes(*np.hstack([CORRIDOR.low, CORRIDOR.high]), *posts)
    taken = sweeps(replace(UNTIMED, scene=scene, path=Arc(2, 0), beams=32, max_range=30), 3)
    found = follow(
        make(),
        [*taken, replace(taken[2], cloud=replace(taken[2].cloud, stamp_ns=CIRCLE.stamp_ns(60)))],
    )
    assert_near(found[3].pose, truth(taken)[2], 0.05, 0.3)
    assert not found[2].degenerate and found[3].covariance[0, 0] > 2.5**2 / 9


def test_after_a_long_gap_a_room_that_fits_turned_round_is_not_trusted(make):
    """It has turned by 160 degrees, which looks like 20 the other way."""
    still = replace(UNTIMED, path=Arc(), scene=boxes(*WALLS, (7, -9, 0, 8, 9, 4)))
    turned = replace(still, body_from_sensor=rigid((1, 0, 1.8), (0, 0, 2.8)))
    last = follow(make(), [*sweeps(still, 3), *sweeps(turned, 1, 30)])[-1]
    assert last.degenerate and last.covariance[5, 5] > 1


def test_a_covered_sensor_stands_and_then_finds_its_map(make):
    """It coasts for half a second. The car, unseen, stops after 2.4 m."""
    taken, blind = sweeps(UNTIMED), Cloud.from_numpy(np.empty((0, 3), "f4"), 0, "lidar")
    found = in_turn(make(), [*(each.cloud for each in taken[:3]), *[blind] * 30, taken[5].cloud])
    assert all(odometry.lost for odometry in found[3:-1])
    assert found[-2].pose[0, 3] == pytest.approx(1.6 + 4, abs=0.2) and not found[-2].twist.any()
    assert_follows(found[:1] + found[-1:], truth(taken)[[0, 5]])


def test_a_lost_tracker_follows_its_aid(make):
    pipeline, wheels = make({"deskew.source": "twist"}), ConstantTwist((8, 0, 0), (0, 0, 0))
    follow(pipeline, sweeps(STREET, 2), motion=wheels)
    for index in range(2, 20):
        blind = Cloud.from_numpy(np.empty((0, 3), "f4"), STREET.stamp_ns(index / 10), "lidar")
        last = pipeline.process(blind, motion=wheels).odometry
    assert last.lost and last.pose[0, 3] == pytest.approx(0.8 * 19, abs=0.1)


def test_the_former_map_is_found_again_after_a_new_one_has_begun(make):
    taken = sweeps(replace(UNTIMED, path=Arc(1, 0)), 4)
    clouds = [each.cloud for each in (*taken[:3], *sweeps(INDOORS, 4), taken[3])]
    found = in_turn(make(), clouds)
    assert [odometry.lost for odometry in found] == [False] * 3 + [True] * 3 + [False] * 2
    assert_near(found[6].pose, found[5].pose, 0.03, 0.2)  # in the new map, it stands
    assert_near(found[7].pose, truth(taken)[3], 0.05, 0.3)
    jump = found[7].pose[0, 3] - found[6].pose[0, 3]
    assert found[7].degenerate and found[7].covariance[0, 0] > 0.9 * jump**2 > 0.01


def test_a_corridor_is_not_taken_for_the_former_maps_corridor(make):
    """Any stretch of it would fit."""
    outside, inside = (replace(UNTIMED, path=Arc(), scene=s) for s in (UNTIMED.scene, CORRIDOR))
    taken = *sweeps(inside, 3), *sweeps(outside, 4), *sweeps(inside, 1)
    found = in_turn(make(), [each.cloud for each in taken])
    assert [odometry.lost for odometry in found] == [False] * 3 + [True] * 3 + [False, True]


def test_a_near_point_is_not_matched_to_the_widest_windows(backend):
    """A wall with a point every 0.9 m has planes in those alone."""
    y, z = np.mgrid[-9:9:0.9, -9:9:0.9].reshape(2, -1)
    rows, device = np.c_[0 * y + 3, y, z, 0 * y].astype("f4"), Device()
    device.open({"backend": backend, "cuda.device": 0})
    matcher, here = make_matcher(0.25, device, Caution(nearest=4.0)), MovingPose(np.eye(4), STILL)
    matcher.load(rows)
    matcher.insert(here, 0, len(rows), 100.0)
    inner = rows[(np.abs(rows) < 7).all(axis=1)]
    matcher.load(inner)
    [fit] = matcher.align([here], RIGID, MATCHED)
    matcher.close()
    device.close()
    assert fit.inliers == np.count_nonzero(np.linalg.norm(inner, axis=1) >= 7) > 50


def test_the_map_forgets_what_it_has_not_seen_for_a_hundred_metres(backend):
    device, xyz = Device(), returns(sweeps(INDOORS, 1)[0].cloud)
    device.open({"backend": backend, "cuda.device": 0})
    sweep = SampledSweep(0, "lidar", 0.0, 0.0, np.c_[xyz, np.zeros(len(xyz))].astype("f4"))
    first, local, inliers = (
        State(sweep, Course.of(sweep), np.eye(4), STILL),
        LocalMap(0.25, device),
        [],
    )
    local.start(first)
    for metres in 0.25 * (method.MEMORY - 2), 0.25 * (method.MEMORY + 2):
        local.add(first._replace(pose=rigid((metres, 0, 0))), 1.0)
        inliers.append(local.load(first).align([first.motion], RIGID, MATCHED)[0].inliers)
    device.close()
    assert inliers[0] > 1000 and inliers[1] == 0


def test_a_mistake_in_the_tracker_costs_one_pose(make, backend, monkeypatch):
    taken, pipeline = sweeps(CIRCLE, 4), make()
    found = follow(pipeline, taken[:2])
    with monkeypatch.context() as patch:
        patch.setattr(Locator, "find", lambda *_: 1 / 0)
        spoilt = pipeline.process(taken[2].cloud)
    assert spoilt.odometry is None and len(spoilt.cloud)
    found += follow(pipeline, taken[3:])
    assert_follows(found, truth(taken)[[0, 1, 3]])
    assert found[-1].backend == pipeline.backend == backend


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


def test_uneven_drops_put_no_stamp_in_doubt(make, caplog):
    """The car speeds up and the gaps shrink, so each step is much like the one before."""
    lidar = replace(UNTIMED, path=Drive(ramp=2))
    taken = [lidar.sweep(index) for index in (0, 7, 11, 14, 16, 18, 19)]
    assert_follows(follow(make(), taken), truth(taken))
    assert "stray" not in caplog.text
