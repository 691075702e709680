from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, ConstantTwist, Scan
from gpu_cloud_node.tools.simulation import Arc, Lidar, rigid
from test import oracle
from test.support import assert_same, points

BASE = Lidar(path=Arc(15, 1.2), beams=16, columns=256)
MOUNTS = [rigid((2, 0, 1)), rigid((-1, 0.5, 2), (0, 0.1, 3)), rigid((0, -1, 1.5), (0.1, 0, -1))]
MERGE = {"transform.target_frame": "base", "merge.source_field": "source"}


def sweeps(*drivers):
    """Sweeps of sensors that turn 0.2 of a period apart."""
    return [
        replace(BASE, driver=driver, body_from_sensor=MOUNTS[n]).sweep(3 + 0.2 * n)
        for n, driver in enumerate(drivers)
    ]


def scans(swept):
    return [Scan(sweep.cloud, mount) for sweep, mount in zip(swept, MOUNTS)]


def test_one_grid_with_each_sensors_own_range_origin(run):
    swept = sweeps("ouster", "velodyne", "nebula")
    result = run.merge(scans(swept), {**MERGE, "voxel.leaf_size": 1, "filter.max_range": 15})
    near = [np.linalg.norm(sweep.cloud.xyz(), axis=1) <= 15 for sweep in swept]
    xyz = np.vstack([oracle.moved(s.cloud.xyz()[n], m) for s, n, m in zip(swept, near, MOUNTS)])
    intensity = np.hstack([s.cloud.to_numpy()["intensity"][n] for s, n in zip(swept, near)])
    source = np.repeat([0, 1, 2], [n.sum() for n in near])
    groups = oracle.voxels(xyz, 1)
    out = result.cloud.to_numpy()
    assert out.dtype.names == ("x", "y", "z", "intensity", "time", "source")
    oracle.assert_near(result.cloud.xyz(), oracle.centroids(xyz, groups))
    np.testing.assert_allclose(out["intensity"], oracle.means(intensity, groups), atol=1e-4)
    assert np.array_equal(out["source"], source[[group[0] for group in groups]])


@pytest.mark.parametrize(
    ("drivers", "field", "unit"),
    [(("velodyne", "livox", "hesai"), "time", 1), (("ouster", "ouster_zeros"), "t", 1e-9)],
)
def test_deskewed_to_one_stamp_with_times_rebased(run, drivers, field, unit):
    swept, twist = sweeps(*drivers), ConstantTwist((15, 0, 0), (0, 0, 1.2))
    moving = [scan._replace(motion=twist, body_from_sensor=scan.transform) for scan in scans(swept)]
    result = run.merge(moving, {**MERGE, "voxel.mode": "none"})
    seconds = min(sweep.seconds for sweep in swept)
    assert result.cloud.stamp_ns == BASE.stamp_ns(seconds)
    base_from_world = np.linalg.inv(BASE.world_from_body(seconds))
    truth = [
        oracle.moved(s.deskewed[s.valid], base_from_world @ s.world_from_sensor) for s in swept
    ]
    np.testing.assert_allclose(result.cloud.xyz(), np.vstack(truth), rtol=0, atol=1e-3)
    times = np.hstack([s.offsets[s.valid] + s.seconds - seconds for s in swept])
    np.testing.assert_allclose(result.cloud.to_numpy()[field] * unit, times, rtol=0, atol=1e-6)


def test_a_camera_without_point_times_moves_as_one(run):
    lidar = Cloud.from_numpy(points([(5, 0, 0)] * 2, time=np.float32([0, 0.1])), 10**9)
    camera = Cloud.from_numpy(points([(7, 0, 0)], "<f8"), 10**9 + 3 * 10**7)
    forward = ConstantTwist((10, 0, 0), (0, 0, 0))
    both = [Scan(lidar, motion=forward), Scan(camera, motion=forward)]
    result = run.merge(both, {"voxel.mode": "none"})
    assert "input 1 is not deskewed" in result.stats.warnings[0]
    out = result.cloud.to_numpy()
    assert out.dtype == np.dtype([(name, "<f8") for name in "xyz"])
    np.testing.assert_allclose(out["x"], [5, 6, 7.3], atol=1e-6)


def test_the_order_of_arrival_does_not_matter(run):
    given = scans(sweeps("ouster", "velodyne", "robosense_xyzirtf"))
    expected = run.merge(given, MERGE)
    for arrival in (*permutations(given), given[1:2], given + given):
        for scan in arrival:
            run.pipeline.prefetch(scan.cloud)
        assert_same(run.call("merge", given), expected)


def test_a_missing_sensor_changes_neither_the_layout_nor_the_indices(run):
    given = scans(sweeps("nebula", "ouster", "ouster"))
    whole = run.merge(given, MERGE).cloud
    rest = run.call("merge", [None, *given[1:]]).cloud
    assert rest.layout == whole.layout and set(rest.to_numpy()["source"]) == {1, 2}


def test_fixed_transforms_and_intensity_scales_go_by_input(run):
    clouds = [
        Cloud.from_numpy(points([(1, 0, 0)], intensity=value), 0, frame)
        for frame, value in (("a", np.float32([0.5])), ("b", np.uint16([65535])))
    ]
    merge = {
        "inputs": ["a", "b"],
        "translations": [0, 0, 1, 0, 0, 2],
        "intensity_scales": [255, 1 / 257],
    }
    result = run.merge(
        clouds, {"merge": merge, "transform": {"source": "fixed", "target_frame": "base"}}
    )
    assert result.cloud.to_numpy().tolist() == [(1, 0, 1, 127.5), (1, 0, 2, 255)]
    with pytest.raises(CloudError, match="'b' to 'a'"):
        run.merge(clouds)


def test_eight_inputs_and_no_more(run):
    clouds = [Cloud.from_numpy(np.full((n, 3), n, "f4")) for n in range(9)]
    out = run.merge(clouds[:8], {"merge.source_field": "source"}).cloud.to_numpy()
    assert out["source"].tolist() == out["x"].tolist() == [1, 2, 3, 4, 5, 6, 7]
    with pytest.raises(CloudError, match="8 clouds"):
        run.merge(clouds)


def test_an_empty_cloud_has_no_say_in_the_stamp_or_the_layout(run):
    full = Cloud.from_numpy(np.ones((1, 4), "f4"), 5)
    out = run.merge([Cloud.from_numpy(np.ones((0, 3), "f4"), 0), full]).cloud
    assert (out.stamp_ns, out.layout) == (5, full.layout)


def test_a_limit_holds_for_the_inputs_that_have_its_field(run):
    clouds = [Cloud.from_numpy(np.full((1, n), n, "f4")) for n in (3, 4)]
    result = run.merge(clouds, {"filter.fields": ["intensity"], "filter.intensity.min": 5})
    assert result.cloud.xyz().tolist() == [[3, 3, 3]] and "'intensity'" in result.stats.warnings[0]
