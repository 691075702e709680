import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.simulation import Drive, Lidar, rigid, street
from test import oracle
from test.support import points, real_sweep

RNG = np.random.default_rng(5)
PLANE = {"ground.mode": "plane", "voxel.mode": "none"}


def sheet(count, low, high):
    return RNG.uniform(low, high, (count, 3)) + RNG.normal(0, 0.01, (count, 3))


FLOOR = sheet(2000, (-5, -5, -1), (5, 5, -1))
WALLS = np.vstack([sheet(8000, (5, -5, -1), (5, 5, 4)), sheet(8000, (-5, 5, -1), (5, 5, 4))])


def test_height_splits_at_its_bound(run):
    array = points([(1, 1, 0.09), (2, 1, 0.1), (3, 1, 0.11)])
    settings = {"ground.mode": "height", "ground.max_z": 0.1}
    result = run(array, settings)
    assert (result.cloud.xyz()[:, 0].tolist(), result.ground.xyz()[:, 0].tolist()) == ([3], [1, 2])
    unpacked = run(array, settings, ground=False)
    assert (unpacked.ground, unpacked.stats.points_ground, len(unpacked.cloud)) == (None, 2, 1)


@pytest.mark.parametrize("mode", ["none", "first"])
@pytest.mark.parametrize("index", [0, 45, 120])
def test_precision_and_recall_on_a_street_with_a_five_degree_slope(run, mode, index):
    sweep = Lidar(street(5), Drive(), noise=0.02).sweep(index)
    array = points(sweep.deskewed, label=sweep.ground.astype("u1"))
    result = run(array, {**PLANE, "voxel.mode": mode})
    found, missed = result.ground.to_numpy()["label"], result.cloud.to_numpy()["label"]
    assert found.mean() >= 0.95 and found.sum() / (found.sum() + missed.sum()) >= 0.95
    assert np.degrees(np.arccos(result.stats.plane.normal[2])) == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("origin", [(0, 0, 0), (5e5, 5.4e6, 300)])
def test_walls_and_a_ceiling_with_more_points_do_not_fool_it(run, origin):
    scene = np.vstack([WALLS, sheet(5000, (-5, -5, 4), (5, 5, 4)), FLOOR]) + origin
    result = run(scene, PLANE)
    plane = result.stats.plane
    assert np.abs((FLOOR + origin) @ plane.normal + plane.offset).max() < 0.05
    residuals = result.ground.xyz() @ plane.normal + plane.offset
    assert plane.inliers == len(residuals) and np.abs(residuals).max() <= 0.15 + 1e-6
    assert plane.rms == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-5)


@pytest.mark.parametrize(
    "scene",
    [
        WALLS,
        RNG.uniform(-5, 5, (20000, 3)),
        oracle.moved(FLOOR, rigid(rpy=(0.5, 0, 0))),
        FLOOR[:2],
        FLOOR[:0],
    ],
    ids=["walls", "clutter", "too_steep", "two_points", "empty"],
)
def test_without_a_plane_everything_goes_to_the_output(run, scene):
    result = run(scene, PLANE)
    assert (result.stats.plane, len(result.cloud), len(result.ground)) == (None, len(scene), 0)
    assert "no ground plane" in result.stats.warnings[0]


def test_max_tilt_admits_a_steeper_plane(run):
    result = run(oracle.moved(FLOOR, rigid(rpy=(0.5, 0, 0))), {**PLANE, "ground.max_tilt": 0.6})
    np.testing.assert_allclose(result.stats.plane.normal, (0, -np.sin(0.5), np.cos(0.5)), atol=1e-3)
    assert len(result.ground) == len(FLOOR)


def test_the_whole_chain_on_a_real_sweep_partitions_the_points_in_order(run):
    cloud, _ = real_sweep("velodyne_vls128")
    chain = {"voxel.leaf_size": 0.4, "outliers.mode": "radius", "output.order": "time"}
    whole = run(cloud, chain).cloud
    result = run(cloud, {**chain, "ground.mode": "plane"})
    plane = result.stats.plane
    near = np.abs(whole.xyz().astype(float) @ plane.normal + plane.offset) <= 0.15
    assert isinstance(result.ground, Cloud) and 1.5 < plane.offset < 2.5  # a car's roof
    assert np.array_equal(result.ground.rows, whole.rows[near])
    assert np.array_equal(result.cloud.rows, whole.rows[~near])


def test_a_ceiling_with_most_of_the_points_is_not_the_ground(run):
    result = run(np.vstack([sheet(6000, (-5, -5, 2), (5, 5, 2)), FLOOR]), PLANE)
    assert result.stats.plane.offset == pytest.approx(1, abs=0.01)


def test_a_real_street_has_a_plane_from_every_heading(run):
    cloud, _ = real_sweep("velodyne_vls128")
    for yaw in np.arange(10) * 0.02:
        settings = {"ground.mode": "plane", "voxel.leaf_size": 0.5}
        assert 1.5 < run(cloud, settings, rigid(rpy=(0, 0, yaw))).stats.plane.offset < 2.5
