"""Finding the pose, against the simulator's truth. `Robot` checks every pose that is tracked."""

import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks.localization import starts
from gpu_cloud_node import CloudError, Pipeline, SettingsError
from gpu_cloud_node.tools.simulation import rigid
from test.localization.scenes import DEPOT, REARRANGED, Robot, error, hall, line, survey, sweep

SQUARE = hall(8, 8)
# Half a turn changes nothing but a cupboard, which a partition hides from the middle.
HALVES = hall(12, 5, (3, 1, 0, 3.2, 5, 4), (-3.2, -5, 0, -3, -1, 4), (3.2, 3.4, 0, 5.2, 5, 2.5))
BLIND = np.zeros((0, 3), np.float32), np.eye(4)


def test_it_finds_itself_with_no_guess_though_the_goods_have_moved(depot, backend):
    robot = Robot(depot, backend)
    assert robot.drive(line(REARRANGED, -4, 4, yaw=0.2)) == "sstt"
    found, truth = robot.found, line(REARRANGED, -4, 4, yaw=0.2)[-1][1]
    assert error(found.pose, truth) < (0.02, 0)
    assert (found.fixed_frame, found.frame_id, found.places) == ("map", "lidar", 1)
    assert 1e-6 < np.linalg.eigvalsh(found.covariance).min() < found.covariance.max() < 0.05**2
    assert robot.result.odometry is not None and robot.result.stats.backend == backend


def test_the_same_clouds_give_the_same_poses(depot):
    first, second = Robot(depot), Robot(depot)
    assert first.drive(line(DEPOT, -4, 3)) == second.drive(line(DEPOT, -4, 3)) == "sst"
    assert np.array_equal(first.found.pose, second.found.pose)


def test_a_pose_is_the_output_frames_even_of_a_sensor_that_hangs_upside_down(depot):
    mount = (0.5, 0, 1.5), (np.pi, 0.2, 1.0)
    base_from_sensor = rigid(*mount)
    sweeps = line(DEPOT, -4, 3, mount=mount)
    sweeps = [(xyz, pose @ np.linalg.inv(base_from_sensor)) for xyz, pose in sweeps]
    robot = Robot(depot, transform__target_frame="base")
    assert robot.drive(sweeps, transform=base_from_sensor) == "sst"


def test_a_tilted_sensor_needs_no_transform(depot):
    assert Robot(depot).drive(line(DEPOT, -4, 3, mount=((0, 0, 1.5), (0.2, 0.5, 1)))) == "sst"


@pytest.mark.parametrize(
    "change, tolerance",
    [
        (lambda xyz: xyz[xyz[:, 2] > 0.15], 0.1),
        (lambda xyz: xyz[xyz[:, 2] < 2.5], 0.1),
        (lambda xyz: xyz[(xyz[:, 2] > 0.15) & (xyz[:, 2] < 3.7)], 0.25),
        (lambda xyz: xyz[np.unique(xyz // 0.5, axis=0, return_index=True)[1]], 0.1),
    ],
    ids=["no floor", "no ceiling", "neither", "thinned to 0.5 m"],
)
def test_a_map_may_lack_much(saved, change, tolerance):
    robot = Robot(saved(change(survey(DEPOT))), tolerance=tolerance)
    assert robot.drive(line(DEPOT, -4, 4)).endswith("t")


@pytest.mark.parametrize(
    "points",
    [
        lambda: survey(DEPOT) * (1, -1, 1),
        lambda: survey(DEPOT) * (1.15, 1.15, 1),
        lambda: survey(hall(12, 7)),
        lambda: survey(SQUARE),
    ],
    ids=["mirrored", "larger", "the same shell", "another hall"],
)
def test_it_never_tracks_in_the_wrong_map(saved, points):
    robot, sweeps = Robot(saved(points())), line(REARRANGED, -4, 4)
    assert robot.drive(sweeps) == "ssss"
    robot.pipeline.set_pose(sweeps[-1][1])
    assert robot.drive(sweeps[::-1]) == "ssss"
    assert robot.found.covariance.diagonal().min() > 100


def test_a_square_hall_keeps_four_places_until_a_guess_chooses(saved):
    robot, sweeps = Robot(saved(survey(SQUARE))), line(SQUARE, -4, 7, y=1.5)
    assert robot.drive(sweeps[:4]) == "ssss" and robot.found.places == 4
    guess = sweeps[4][1] @ rigid((1.4, -1.4, 0), (0, 0, np.radians(30)))
    guess[2, 3] = 0
    robot.pipeline.set_pose(guess)
    assert robot.drive(sweeps[4:]) == "sst"
    robot.pipeline.set_pose(None)
    assert robot.drive(sweeps[:2:-1]) == "ssss"


@pytest.mark.parametrize("side", [1, -1], ids=["by its presence", "by its absence"])
def test_two_like_halves_are_told_apart_once_a_cupboard_comes_into_view(saved, side):
    robot = Robot(saved(survey(HALVES)))
    sweeps = line(HALVES, 0, 14, yaw=0 if side > 0 else np.pi, step=0.5)
    assert robot.drive(sweeps[:5]) == "sssss" and robot.found.places == 2
    assert robot.drive(sweeps[5:]).endswith("t")


def test_a_guess_in_the_wrong_half_loses_to_the_evidence(saved):
    robot, sweeps = Robot(saved(survey(HALVES))), line(HALVES, 6, 5)
    robot.pipeline.set_pose(rigid(rpy=(0, 0, np.pi)) @ sweeps[0][1])
    assert robot.drive(sweeps).endswith("t")


def test_like_storeys_are_told_apart_by_a_guess_with_a_height(saved):
    robot = Robot(saved(np.vstack([np.add(survey(DEPOT), (0, 0, z)) for z in (0, 4.5)])))
    robot.map_from_world, sweeps = rigid((0, 0, 4.5)), line(DEPOT, -4, 7)
    assert robot.drive(sweeps[:4]) == "ssss"
    robot.pipeline.set_pose(robot.map_from_world @ sweeps[4][1])
    assert robot.drive(sweeps[4:]) == "sst"


def test_among_like_bays_a_guess_decides_only_if_it_is_near_one_alone(saved):
    bays = hall(25, 3, *[(x, 1.2, 0, x + 0.6, 3, 4) for x in np.arange(-24, 24, 2.7)])
    robot = Robot(saved(survey(bays)), filter__max_range=8.0)
    sweeps = line(bays, -4, 9, step=0.4)
    # Carried on along its false heading, this one would stray from the true bay first.
    robot.pipeline.set_pose(rigid((-1.4, 1.4, 0)) @ sweeps[0][1] @ rigid(rpy=(0, 0, 0.5)))
    assert robot.drive(sweeps) == "s" * 9
    robot.pipeline.set_pose(rigid((0.3, 0.2, 0)) @ sweeps[-1][1])
    assert robot.drive(sweeps[:-4:-1]) == "sst"


def test_a_guess_does_not_place_it_along_a_corridor(saved):
    corridor = hall(70, 1.5, height=3)
    robot, sweeps = Robot(saved(survey(corridor))), line(corridor, 0, 4)
    robot.pipeline.set_pose(rigid((1, 0, 0)) @ sweeps[0][1])
    assert robot.drive(sweeps) == "ssss"


def test_after_a_kidnapping_it_is_lost_at_once_and_then_found(depot):
    robot = Robot(depot)
    assert robot.drive(line(DEPOT, -4, 3)) == "sst"
    states = robot.drive(line(DEPOT, 8, 7, y=-3, yaw=2.5))
    assert states.startswith("l") and states.endswith("t") and "s" not in states


def test_a_blank_cloud_costs_only_its_own_pose_even_where_places_are_alike(saved):
    robot, sweeps = Robot(saved(survey(SQUARE))), line(SQUARE, -4, 5, y=1.5)
    robot.pipeline.set_pose(sweeps[0][1])
    assert robot.drive([*sweeps[:3], BLIND, sweeps[4]]) == "sstlt"


def test_in_an_unmapped_room_like_the_mapped_one_it_is_lost_until_it_returns(saved):
    walls = (0, -7, 0, 0.2, -1, 4), (0, 1, 0, 0.2, 7, 4), (-8, 4, 0, -5, 7, 3), (5, -7, 0, 7, -3, 2)
    rooms = hall(10, 7, *walls)
    robot = Robot(saved(survey(rooms)[survey(rooms)[:, 0] < 0.1]))
    there = line(rooms, -2.3, 10, step=0.7)
    states = robot.drive(there + there[-2::-1])
    assert states[2] == "t" and states[7:12] == "lllll" and states[-1] == "t"


def test_resetting_the_odometry_keeps_the_pose(depot):
    robot, sweeps = Robot(depot), line(DEPOT, -4, 4)
    robot.drive(sweeps[:3])
    robot.pipeline.reset_odometry()
    assert robot.drive(sweeps[3:]) == "t" and np.allclose(robot.result.odometry.pose, np.eye(4))


def test_the_first_guess_can_be_a_setting(saved):
    robot = Robot(saved(survey(SQUARE)), localization__initial_pose=[-3, 2, 0.3])
    assert robot.drive(line(SQUARE, -4, 3, y=1.5)) == "sst"


def test_a_bad_guess_is_refused(depot):
    pipeline = Robot(depot).pipeline
    for pose in (
        np.eye(3),
        np.full((4, 4), np.nan),
        np.diag([2.0, 2, 2, 1]),
        np.diag([1.0, -1, 1, 1]),
    ):
        with pytest.raises(CloudError, match="the pose"):
            pipeline.set_pose(pose)
    with pytest.raises(SettingsError, match=r"localization\.map"):
        Pipeline({"backend": "numpy"}).set_pose(sweep(DEPOT, 0)[1])


@pytest.mark.parametrize("wheels", [False, True])
def test_in_a_corridor_it_tracks_only_as_far_as_something_measures_the_way(saved, wheels):
    corridor = hall(40, 1.5, (-40, 0.5, 0, -37, 1.5, 3), height=3)
    robot = Robot(saved(survey(corridor)), filter__max_range=8.0, tolerance=0.4)
    sweeps, states = line(corridor, -35, 18, step=0.5), ""
    robot.pipeline.set_pose(sweeps[0][1])
    for one in sweeps:
        states += robot.drive([one], frames={"odom": one[1]} if wheels else None)
    assert states.startswith("sst") and states[-1] == ("t" if wheels else "l")


def test_carried_to_a_like_aisle_it_is_never_tracked_in_the_old_one(saved):
    racks = [(-6, y - 0.5, 0, 6, y + 0.5, 3) for y in (-6, -2, 2, 6)]
    aisles = hall(9, 9, *racks, (7.5, -1.5, 0, 9, 0, 2.5), (-9, 3, 0, -8.3, 5, 4))
    robot = Robot(saved(survey(aisles)))
    assert robot.drive(line(aisles, 4, 4)).endswith("t")
    assert robot.drive(line(aisles, 5, 7, y=4)).endswith("t")


@pytest.mark.parametrize(
    "seconds, to",
    [(0, (-2.4, 4.3, 0.3)), (3, (-3.25, 4, 0))],
    ids=["with a leap", "while the sensor was off"],
)
def test_carried_to_an_aisle_that_it_cannot_tell_apart_it_is_lost(saved, seconds, to):
    aisles = hall(9, 9, *[(-7, y - 0.5, 0, 7, y + 0.5, 4) for y in (-6, -2, 2, 6)])
    robot, sweeps = Robot(saved(survey(aisles))), line(aisles, -4, 3)
    robot.pipeline.set_pose(sweeps[0][1])
    assert robot.drive(sweeps) == "sst"
    robot.frames += 10 * seconds
    assert robot.drive(line(aisles, to[0], 4, *to[1:])) == "llll"


def test_carried_while_covered_and_with_its_wheels_at_rest_it_takes_the_better_place(saved):
    crates = hall(8, 8, (1, -3.5, 0, 2, -2, 1.8), (5, 0, 0, 6.5, 1, 1.8))
    robot, wheels = Robot(saved(survey(crates))), {"frames": {"odom": np.eye(4)}}
    here, twin = sweep(crates, -4, 1.5), sweep(crates, 4, -1.5, np.pi)
    robot.pipeline.set_pose(here[1])
    assert robot.drive([here] * 3 + [BLIND] * 2, **wheels) == "sstll"
    assert robot.drive([twin] * 5, **wheels).endswith("t")


def test_carried_to_a_like_hall_that_lacks_a_partition_it_is_lost(saved):
    divided = (*DEPOT, (3, -7, 0, 3.05, 1, 4))
    robot, sweeps = Robot(saved(survey(divided))), line(divided, -4, 4)
    robot.pipeline.set_pose(sweeps[0][1])
    assert robot.drive(sweeps) == "sstt"
    assert robot.drive(line(DEPOT, -2.2, 3)) == "lll"


def test_a_guess_holds_though_the_mirror_image_fits_the_moved_goods_as_well(saved):
    crates = [(x, y, 0, x + 0.8, y + 0.8, 0.8) for x, y in ((-6, 3), (1, 4.5))]
    flipped = [(x0, -y1, z0, x1, -y0, z1) for x0, y0, z0, x1, y1, z1 in crates]
    robot, sweeps = Robot(saved(survey(hall(12, 7, *crates)))), line(hall(12, 7, *flipped), -4, 3)
    robot.pipeline.set_pose(sweeps[0][1])
    assert robot.drive(sweeps) == "sst"


@pytest.mark.parametrize("name", ["kitti00", "balm"])
def test_real_starts_are_found_and_never_in_the_mirrored_map(name):
    if not (folder := os.environ.get("GPU_CLOUD_SEQUENCES")):
        pytest.skip("needs the real sequences, under GPU_CLOUD_SEQUENCES")
    right, mirrored = (
        starts.run_case("numpy", Path(folder), 2, False, starts.Case(name, name, change))
        for change in ("", "mirrored")
    )
    assert (right["found"], right["wrong"], mirrored["wrong"]) == (2, 0, 0)
