"""What rides on the robot or stands close to it: crop shapes under deskew, and blocked beams."""

from math import inf, nan, pi

import numpy as np
import pytest

from gpu_cloud_node import Cloud, ConstantTwist, Scan, Settings
from gpu_cloud_node.tools.simulation import (
    Kind,
    Lidar,
    rigid,
    robot_body,
    warehouse,
    warehouse_drive,
)
from test.support import points

MOUNT = rigid((0.3, 0, 0.5))
FAST = ConstantTwist((3, 0, 0), (0, 0, 0))
SCAN = {"output.type": "scan", "scan.angle_increment": pi / 2, "filter.min_range": 1}
PERSON = [(0.7, 0, 0), (0.7, 0.1, 0.1)]
MAST = {"min": [0.4, -0.2, -1], "max": [0.8, 0.2, 1], "invert": True}


def in_box(**shape):
    return {"crop.boxes": ["a"], "crop.a": {**MAST, **shape}}


def survivors(run, settings, **options):
    """Of a mast that is seen as the sweep ends, and a post that deskew moves to where that is."""
    array = points([(0.6, 0, 0), (0.3, 0, 0), (9, 9, 0)], time=np.float32([0.1, 0.1, 0]))
    cloud = Cloud.from_numpy(array, 10**18, "lidar")
    result = run(cloud, {"voxel.mode": "none", **settings}, motion=FAST, **options)
    names = {0.9: "mast", 0.6: "post"}
    return [names[round(float(x), 3)] for x, y, _ in result.cloud.xyz() if not y]


@pytest.mark.parametrize("as_target", [False, True])
@pytest.mark.parametrize(
    ("frame", "shape", "left"),
    [
        *((frame, {}, "post") for frame in ("lidar", "base_link", "odom/chassis", "mapper_link")),
        *((frame, {}, "mast") for frame in ("odom", "r1/map", "odom_combined", "camera_init")),
        ("site", {"points": "deskewed"}, "mast"),
        ("map", {"points": "measured"}, "post"),
        ("base_link", {"invert": False}, "post"),  # it bounds the output, where the post ends up
        ("base_link", {"shape": "sector", "angles": [-1, 1], "invert": False}, "mast"),
    ],
)
def test_only_a_shape_on_the_robot_tests_points_as_measured(run, frame, shape, left, as_target):
    place = {"transform.target_frame": frame} if as_target else {"crop.a.frame": frame}
    assert survivors(run, {**in_box(**shape), **place}, frames={frame: np.eye(4)}) == [left]


def test_the_frames_that_the_settings_call_fixed_are_world_frames(run):
    settings = {**in_box(frame="site"), "deskew.fixed_frame": "site"}
    assert survivors(run, settings, frames={"site": np.eye(4)}) == ["mast"]


def test_a_turning_robot_removes_all_of_its_body_from_every_output_and_nothing_else(run):
    lidar = Lidar(
        warehouse(), warehouse_drive(1.5), beams=16, body_from_sensor=MOUNT, body=robot_body()
    )
    sweep = lidar.sweep(3)
    xyz = sweep.cloud.xyz()[sweep.kinds.ravel() == Kind.ROBOT] + MOUNT[:3, 3]
    low, high = xyz.min(axis=0) - 0.01, xyz.max(axis=0) + 0.01
    settings = {**in_box(min=low, max=high, frame="base_link"), "voxel.mode": "none"}
    settings["outputs"] = {"names": ["low"], "low.transform.target_frame": "base_link"}
    turning = ConstantTwist((2, 0, 0), (0, 0, 1.5))
    result = run(sweep.cloud, settings, motion=turning, frames={"base_link": MOUNT})
    assert result.stats.deskew == "corrected" and len(xyz) > 100
    assert [each.stats.dropped["crop"] for each in (result, result.outputs["low"])] == [
        len(xyz)
    ] * 2


@pytest.mark.parametrize(
    ("xyz", "settings", "ahead"),
    [
        (PERSON, {}, -inf),
        ([*PERSON, (8, 0, 0)], {}, -inf),  # the wall shows between the legs
        (PERSON[:1], {}, -inf),
        ([PERSON[0], (8, 0, 0)], {}, 8),  # one point may be dust
        ([(0, 0, 0)] * 2, {}, inf),
        (PERSON, {"scan.max_height": -0.1}, inf),
        (PERSON, {"filter": {"fields": ["z"], "z.min": 0.5}}, inf),
        (PERSON, {"filter.min_range": 0, "scan.range_min": 1}, -inf),
        ([*PERSON, (8, 0, 0)], {"scan.range_min": 1}, 8),
        (PERSON, {"scan": {"use_inf": False, "range_max": 20}}, -1),
        ([*PERSON, (8, 0, 0)], in_box(), 8),
        (PERSON, in_box(), nan),
        (PERSON, {**in_box(), "filter.min_range": 0}, nan),
        ([(0.7, 0, -0.1)] * 2, in_box(), inf),  # a deck
        (PERSON, in_box(points="deskewed"), inf),
        ([(0.7, 0, 0)] * 2, {"ground.mode": "height"}, -inf),  # no floor to count heights from
    ],
)
@pytest.mark.parametrize("kind", ["<f4", "<f8"])
def test_a_blocked_beam_is_not_clear(run, xyz, settings, ahead, kind):
    ranges = run(points(xyz, kind), {**SCAN, **settings}).scan.ranges
    np.testing.assert_equal(ranges[2], ahead)
    assert (np.delete(ranges, 2) > 20).all()
    assert (run.call("process", Cloud.from_numpy(points([], kind))).scan.ranges > 20).all()


@pytest.mark.parametrize("mode", ["height", "plane", "terrain"])
def test_near_floor_and_what_passes_overhead_block_nothing(run, mode):
    x, y = np.mgrid[-4:4:0.1, -4:4:0.1].reshape(2, -1) + 0.05
    floor, lamp = np.c_[x, y, np.full_like(x, -0.5)], [(0, 0.3, 0.8)] * 3
    settings = {**SCAN, "ground.mode": mode, "ground.max_z": 0.1, "scan.max_height": 1}
    result = run(points([*floor, *lamp, *PERSON]), settings, MOUNT)
    assert result.scan.ranges.tolist() == [inf, inf, -inf, inf]
    assert result.stats.dropped["range"] == (x * x + y * y < 0.75).sum() + 5


def test_another_sensors_nearer_return_stays(run):
    far, near = Cloud.from_numpy(points(PERSON)), Cloud.from_numpy(points([(2, 0, 0)]))
    result = run.merge([Scan(far, rigid((5, 0, 0))), Scan(near, np.eye(4))], SCAN)
    assert result.scan.ranges[2] == 2


def test_the_mast_hides_the_beams_where_it_was_measured(run):
    array = points([(0.6, 0, 0), (0, -9, 0)], time=np.float32([0.1, 0]))
    sideways = ConstantTwist((0, 20, 0), (0, 0, 0))
    scan = run(Cloud.from_numpy(array, 10**18), {**SCAN, **in_box()}, motion=sideways).scan
    np.testing.assert_equal(scan.ranges, [inf, 9, nan, inf])


def test_a_scan_that_is_mostly_blocked_says_why(run):
    deck = [(x, y, -0.1) for x, y in ((0.5, 0), (0, 0.5), (-0.5, 0))]
    assert "inverted crop box" in run(points(deck), SCAN).stats.warnings[0]
    assert not run(points(deck[:2]), SCAN).stats.warnings


@pytest.mark.parametrize(("settings", "reach"), [({}, 1000), ({"filter.max_range": 30}, 30)])
def test_nav2_can_clear_an_empty_beam(run, settings, reach):
    scan = run(points([(2, 0, 0)]), {**SCAN, **settings}).scan
    assert scan.ranges.tolist() == [inf, inf, 2, inf] and scan.range_max == reach
    assert np.float32(reach) - np.float32(1e-4) < np.float32(reach)  # where Nav2 puts its point
    assert "inf_is_valid" in Settings({**SCAN, "scan.range_max": 1e4}).warnings[0]


def test_a_scan_in_an_optical_frame_is_warned_of(run):
    cloud = Cloud.from_numpy(points([(0, 0, 3)]), 0, "camera_depth_optical_frame")
    assert "transform.target_frame" in run(cloud, SCAN).stats.warnings[0]
    level = {**SCAN, "transform.target_frame": "camera_link"}
    result = run(cloud, level, rigid((0, 0, 0), (-pi / 2, 0, -pi / 2)))
    assert result.scan.ranges[2] == 3 and not result.stats.warnings
    assert "transform.target_frame" in Settings({**SCAN, "ground.up": [0, -1, 0]}).warnings[0]
