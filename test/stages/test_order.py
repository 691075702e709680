import numpy as np
import pytest

from gpu_cloud_node.tools.simulation import DRIVERS, Lidar
from test import oracle
from test.support import points

RNG = np.random.default_rng(3)


@pytest.mark.parametrize("driver", [name for name in DRIVERS if DRIVERS[name].time_field])
def test_time_order_is_a_stable_sort_of_input_order(run, driver):
    cloud = Lidar(driver=driver, beams=32, columns=256).sweep().cloud
    plain = run(cloud).cloud
    times = plain.to_numpy()[DRIVERS[driver].time_field].tolist()
    expected = plain.rows[sorted(range(len(times)), key=times.__getitem__)]
    assert np.array_equal(run(cloud, {"output.order": "time"}).cloud.rows, expected)
    without_time = run(cloud, {"output.order": "time", "fields.keep": ["x"]}).cloud
    assert np.array_equal(without_time.rows, expected[:, :12])


@pytest.mark.parametrize("count", [1, 255, 256, 257, 512, 513, 70_001])
def test_time_order_at_any_size_with_nan_last(run, count):
    times = RNG.choice(np.float32([-1, -0.0, 0, 2, np.inf, np.nan]), count)
    array = points(np.ones((count, 3)), time=times, n=np.arange(count, dtype="u4"))
    out = run(array, {"voxel.mode": "none", "output.order": "time"}).cloud.to_numpy()
    keys = [(True, 0) if t != t else (False, t) for t in times.tolist()]
    assert out["n"].tolist() == sorted(range(count), key=keys.__getitem__)


def test_time_order_without_a_time_field_says_so(run):
    result = run(points([(2, 2, 2), (1, 1, 1)]), {"output.order": "time"})
    assert result.cloud.xyz()[:, 0].tolist() == [2, 1]
    assert "no time field" in result.stats.warnings[0]


def morton(cell):
    biased = [int(value) + 2**20 + 2**41 for value in cell]
    return sum((biased[bit % 3] >> bit // 3 & 1) << bit for bit in range(126))


@pytest.mark.parametrize("extent", [8, 2e9])
def test_morton_order_with_negative_and_far_cells(run, extent):
    xyz = RNG.uniform(-extent, extent, (1500, 3))
    plain = run(xyz, {"voxel.leaf_size": 1}).cloud.xyz()
    ordered = run(xyz, {"voxel.leaf_size": 1, "output.order": "morton"}).cloud.xyz()
    assert np.array_equal(
        ordered, plain[np.argsort(np.array([*map(morton, oracle.cells(plain, 1))]))]
    )
