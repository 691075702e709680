from math import inf, pi

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Scan, Settings, SettingsError
from gpu_cloud_node.tools.simulation import rigid
from test import oracle
from test.support import message, points, real_sweep

SCAN = {"output.type": "scan"}


def brute_force(xyz, scan):
    """Each beam's least range by atan2, and how many of the points lie in a beam."""
    xyz = xyz.astype(float)
    lengths, angles = np.hypot(*xyz.T[:2]).astype("f4"), np.arctan2(xyz[:, 1], xyz[:, 0])
    in_range = (lengths >= np.float32(scan.range_min)) & (lengths <= np.float32(scan.range_max))
    ranges, used = [], np.zeros(len(xyz), bool)
    for beam in range(len(scan.ranges)):
        off = (angles - scan.angle_min - beam * scan.angle_increment + pi) % (2 * pi) - pi
        in_beam = np.abs(off) <= scan.angle_increment / 2 + 1e-13
        inside = in_range & in_beam
        too_close = (lengths[in_beam] < np.float32(scan.range_min)).any()
        ranges.append(lengths[inside].min() if inside.any() else -inf if too_close else inf)
        used |= inside
    return ranges, used.sum()


@pytest.mark.parametrize(
    ("first", "last", "increment", "beams"),
    [
        (-pi, pi, pi / 180, 360),
        (0, 2 * pi, pi / 2, 4),
        (-3.14159, 3.14159, 0.0174533, 360),
        (-pi, pi, 0.1, 63),  # the first beam and the last overlap
        (-3.1, 3.1, 0.15, 42),
        (-pi / 2, pi / 2, pi / 360, 361),
        (0, 0.3, 0.1, 4),  # 0.3 / 0.1 is just under 3
        (2.5, 4, 0.07, 22),
        (-7, 7, 0.9, 16),
        (1, 1, 0.5, 1),
        (0, 0, 7, 1),
    ],
)
@pytest.mark.parametrize("kind", ["<f4", "<f8"])
def test_against_brute_force(run, first, last, increment, beams, kind):
    array = points(np.random.default_rng(beams).normal(0, 4, (1500, 3)), kind)
    limits = {"min_height": -1, "max_height": 2, "range_min": 1.5, "range_max": 9}
    angles = {"angle_min": first, "angle_max": last, "angle_increment": increment}
    result = run(Cloud.from_numpy(array, 7, "lidar"), {**SCAN, "scan": {**limits, **angles}})
    scan, xyz = result.scan, oracle.xyz_of(array)
    assert (scan.ranges.dtype, len(scan.ranges)) == (np.float32, beams)
    assert (scan.angle_min, scan.angle_increment) == (first, increment)
    assert scan.angle_max == pytest.approx(first + (beams - 1) * increment)
    assert (scan.range_min, scan.range_max, scan.stamp_ns, scan.frame_id) == (1.5, 9, 7, "lidar")
    ranges, used = brute_force(xyz[(xyz[:, 2] >= -1) & (xyz[:, 2] <= 2)], scan)
    assert scan.ranges.tolist() == ranges
    assert (result.stats.points_out, result.stats.dropped["scan"]) == (used, len(xyz) - used)
    assert len(result.cloud) == 0


def test_a_real_sweep_loses_no_point_by_default_and_ignores_voxels(run):
    cloud, _ = real_sweep("velodyne_vlp16")
    mount = rigid((0.3, 0, 0.6), (0.02, 0.1, 1))
    result = run(cloud, {**SCAN, "voxel.leaf_size": 2, "voxel.target_points": 50}, mount)
    xyz = oracle.moved(cloud.xyz()[oracle.valid(cloud.xyz())], mount)
    assert result.stats.points_out == len(xyz)
    np.testing.assert_allclose(result.scan.ranges, brute_force(xyz, result.scan)[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("xy", "beams"),
    [
        ((1, 1), [2, 3]),
        ((-1, 1), [0, 3]),
        ((-1, -1), [0, 1]),
        ((-1, 0.0), [0]),
        ((-1, -0.0), [0]),
        ((0, 0), [2]),
    ],
)
def test_edges_and_the_seam(run, xy, beams):
    scan = run(points([(*xy, 1)]), {**SCAN, "scan.angle_increment": pi / 2}).scan
    assert np.flatnonzero(np.isfinite(scan.ranges)).tolist() == beams


def test_limits_include_their_bounds(run):
    array = points([(0.7, 0, 0.1), (0, 10.1, 0.3), (0.69, 0, 0.2), (-1, 0, 0.31), (0, -10.11, 0.2)])
    limits = {"range_min": 0.7, "range_max": 10.1, "min_height": 0.1, "max_height": 0.3}
    scan = run(array, {**SCAN, "scan": {**limits, "angle_increment": pi / 2}}).scan
    assert scan.ranges.tolist() == np.float32([inf, inf, 0.7, 10.1]).tolist()


def test_heights_count_from_the_ground_so_a_slope_is_no_wall(run):
    x, y = np.mgrid[-10:10:0.25, -5:5:0.25].reshape(2, -1) + 0.1
    slope = np.c_[x, y, 0.15 * x - 1]
    post, branch = (8, 0, 0.2 + 0.5), (-6, 0, -1.9 + 2)
    settings = {**SCAN, "ground.mode": "plane", "scan.min_height": 0, "scan.max_height": 1}
    result = run(points([*slope, post, branch]), settings)
    assert result.scan.ranges[np.isfinite(result.scan.ranges)].tolist() == [8]
    assert len(result.ground) == len(slope) and result.stats.dropped["scan"] == 1


def test_the_other_stages_and_a_merge_come_first(run):
    wall = points([(2, y, 0) for y in (-0.001, 0, 0.001)] + [(0.5, 0, 0), (0, 3, 0)])
    settings = {**SCAN, "scan.angle_increment": pi / 2, "filter.min_range": 1}
    settings["outliers"] = {"mode": "radius", "radius": 0.1, "min_neighbors": 2}
    cloud = Cloud.from_numpy(wall)
    result = run.merge([Scan(cloud, np.eye(4)), Scan(cloud, rigid((-9, 0, 0)))], settings)
    assert result.scan.ranges.tolist() == [7, inf, 2, inf]


def test_a_camera_between_sweeps_calls_no_beam_clear(run):
    settings = {**SCAN, "scan.angle_increment": pi / 2, "transform.target_frame": "base"}
    lidar = Scan(Cloud.from_numpy(points([(0, 3, 0)])), np.eye(4))
    depth = Cloud.from_depth(np.full((1, 1), 2000, np.uint16), np.eye(3))
    for cloud in (depth, Cloud.from_numpy(depth.xyz(), 0, "camera_optical_frame")):
        camera = Scan(cloud, rigid((0, 0, 0), (0, pi / 2, 0)))
        assert run.merge([camera, lidar], settings).scan.ranges.tolist() == [inf, inf, 2, 3]
        between = run.call("merge", [camera, None]).scan.ranges
        np.testing.assert_array_equal(between, [np.nan, np.nan, 2, np.nan])
        assert run.call("merge", [None, lidar]).scan.ranges.tolist() == [inf, inf, inf, 3]


@pytest.mark.parametrize(
    ("scan", "blank"),
    [({}, inf), ({"use_inf": False}, 21), ({"use_inf": False, "inf_epsilon": 0.5}, 20.5)],
)
def test_beams_with_no_point(run, scan, blank):
    settings = {**SCAN, "scan": {"range_max": 20, "angle_increment": pi / 2, **scan}}
    first = run(points([(20, 0, 0)]), settings)
    no_fields = Cloud.from_msg(message(points([]), fields=[], point_step=0, row_step=0))
    for cloud in (Cloud.from_numpy(points([])), no_fields, Cloud.from_numpy(points([(30, 0, 0)]))):
        assert run.call("process", cloud).scan.ranges.tolist() == [blank] * 4
    assert first.scan.ranges.tolist() == [blank, blank, 20, blank]


def test_a_named_scan_is_that_of_its_own_pipeline(run):
    array = points(np.random.default_rng(0).normal(0, 4, (500, 3)))
    own = {**SCAN, "ground.mode": "height", "scan.max_height": 1}
    both = run(array, {"outputs.names": ["flat"], "outputs.flat": own})
    assert both.scan is None and "scan" not in both.stats.dropped
    assert both.outputs["flat"].scan.ranges.tobytes() == run(array, own).scan.ranges.tobytes()


@pytest.mark.parametrize("on_device", [False, True])
def test_a_scan_becomes_a_message(run, on_device):
    pytest.importorskip("sensor_msgs")
    cloud = Cloud.from_numpy(points([(3, 0, 0)]), 5 * 10**9 + 7, "lidar")
    run(cloud, {**SCAN, "scan": {"angle_increment": pi / 2, "range_max": 20}})
    msg = run.pipeline.process(cloud, on_device=on_device).scan.to_msg(0.1)
    assert (msg.header.stamp.sec, msg.header.stamp.nanosec, msg.header.frame_id) == (5, 7, "lidar")
    assert list(msg.ranges) == [inf, inf, 3, inf] and (msg.range_max, msg.scan_time) == (20, 0.1)
    assert (msg.angle_min, msg.angle_max) == pytest.approx((-pi, pi / 2))


def test_a_scan_that_was_not_made_claims_no_free_space(run):
    settings = {**SCAN, "outputs.names": ["all"], "outputs.all.output.type": "cloud"}
    assert run(points([(1, 1, 1)]), settings, wanted=["all"]).scan is None


@pytest.mark.parametrize(
    "values", [{"angle_increment": 1e-5}, {"angle_min": 4}, {"range_min": 2, "range_max": 1}]
)
def test_impossible_settings_are_refused_by_name(values):
    with pytest.raises(SettingsError, match=f"scan.{next(iter(values))}"):
        Settings({"scan": values})


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("min_height", "scan.min_height"), ("transform_tolerance", "transform.timeout")],
)
def test_the_names_of_pointcloud_to_laserscan_lead_to_ours(theirs, ours):
    (warning,) = Settings({theirs: 0.5}).warnings
    assert "pointcloud_to_laserscan" in warning and ours in warning
