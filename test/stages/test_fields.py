import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.simulation import Lidar
from test import oracle
from test.support import points

RNG = np.random.default_rng(2)
XYZ = RNG.normal(0, 1, (3000, 3)).astype(np.float32)
GROUPS = oracle.voxels(XYZ, 1)
ONE_METRE = {"voxel.leaf_size": 1}


@pytest.mark.parametrize(("name", "kind"), [("rgb", "<f4"), ("rgba", "<u4")])
def test_ring_and_time_come_from_the_first_point_and_colours_mix(run, name, kind):
    red_and_blue = {name: np.array([0xFFFF0000, 0xFF0000FF], "<u4").view(kind)}
    array = points(
        [(1, 1, 1)] * 2, ring=np.uint16([3, 8]), time=np.float32([0, 0.0999]), **red_and_blue
    )
    out = run(array).cloud.to_numpy()
    assert (out["ring"][0], out["time"][0]) == (3, 0)
    assert out[name].copy().view("<u4")[0] == 0xFF800080


@pytest.mark.parametrize("kind", ["i1", "u1", "<i2", "<u2", "<i4", "<u4", "<f4", "<f8"])
@pytest.mark.parametrize("mode", ["centroid", "nearest"])
def test_mean_min_and_max_in_every_type(run, kind, mode):
    if np.dtype(kind).kind == "f":
        values = (RNG.normal(0, 1, 3000) * 10.0 ** XYZ[:, 0].round()).astype(kind)
    else:
        values = RNG.integers(np.iinfo(kind).min, np.iinfo(kind).max, 3000, kind, endpoint=True)
    array = points(XYZ, odd=np.zeros(3000, "u1"), a=values, b=values, intensity=values)
    rules = {"mean": ["a"], "min": ["b"], "max": ["intensity"]}
    out = run(array, {**ONE_METRE, "voxel.mode": mode, "fields": rules}).cloud.to_numpy()
    spread = np.array([np.abs(values[group].astype(float)).max() for group in GROUPS])
    slack = 1e-7 * spread if values.dtype.kind == "f" else 0.5
    assert (np.abs(out["a"] - oracle.means(values, GROUPS)) <= slack).all()
    assert out["b"].tolist() == [values[group].min() for group in GROUPS]
    assert out["intensity"].tolist() == [values[group].max() for group in GROUPS]


def test_extreme_values_stay_in_their_own_voxel(run):
    values = np.float32([1e30, 3e30, 1e-42, 3e-42, 5, np.nan, np.inf, 1, np.nan, np.nan, -0.0, 0])
    array = points([(1 + n // 2, 1, 1) for n in range(12)], intensity=values, low=values)
    out = run(array, {"fields.min": ["low"]}).cloud.to_numpy()
    np.testing.assert_allclose(out["intensity"], [2e30, 2e-42, 5, np.inf, np.nan, 0], rtol=1e-3)
    np.testing.assert_array_equal(out["low"], values[[0, 2, 4, 7, 8, 11]])


def test_a_field_with_count_three_is_averaged_by_element(run):
    values = RNG.random((3000, 3), "f4")
    out = run(points(XYZ, signal=values), ONE_METRE).cloud.to_numpy()
    np.testing.assert_allclose(out["signal"], oracle.centroids(values, GROUPS), atol=1e-7)


def test_first_turns_a_default_mean_off(run):
    array = points([(1, 1, 1)] * 2, intensity=np.float32([1, 9]))
    assert run(array, {"fields.first": ["intensity"]}).cloud.to_numpy()["intensity"] == [1]


def test_padding_comes_from_the_first_point(run):
    dtype = np.dtype({"names": list("xyz"), "formats": ["<f4"] * 3, "itemsize": 19})
    array = RNG.integers(0, 256, 3000 * 19, "u1").view(dtype)
    array["x"], array["y"], array["z"] = XYZ.T
    cloud = Cloud.from_numpy(array)
    first = [group[0] for group in GROUPS]
    assert np.array_equal(run(cloud, ONE_METRE).cloud.rows[:, 12:], cloud.rows[first, 12:])


def test_keep_packs_the_named_fields_in_the_order_given(run):
    cloud = Lidar(beams=16, columns=256).sweep().cloud
    whole = run(cloud, ONE_METRE).cloud.to_numpy()
    result = run(cloud, {**ONE_METRE, "fields.keep": ["ring", "point_time", "intensity", "nope"]})
    offsets = [(field.name, field.offset) for field in result.cloud.fields]
    assert offsets == [("x", 0), ("y", 4), ("z", 8), ("ring", 12), ("t", 14), ("intensity", 18)]
    assert result.cloud.point_step == 22 and "'nope'" in result.stats.warnings[0]
    assert all(np.array_equal(result.cloud.to_numpy()[name], whole[name]) for name, _ in offsets)
    assert run(cloud, {"fields.keep": ["x", "y", "z"]}).cloud.point_step == 12


@pytest.mark.parametrize(
    ("values", "scale", "expected"),
    [
        (np.float32([0, 0.5, 1, np.nan]), 255, [0, 127.5, 255, np.nan]),
        (np.uint16([0, 257, 32768, 65535]), 1 / 257, [0, 1, 128, 255]),
        (np.uint8([0, 1, 100, 200]), 2, [0, 2, 200, 255]),
    ],
)
def test_intensity_scale(run, values, scale, expected):
    array = points(XYZ[:4], intensity=values, ring=np.uint16([1, 2, 3, 4]))
    out = run(array, {"fields.intensity_scale": scale}).cloud.to_numpy()
    np.testing.assert_array_equal(out["intensity"], expected)
    assert out["ring"].tolist() == [1, 2, 3, 4]
