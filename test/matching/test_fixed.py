import numpy as np
import pytest

from gpu_cloud_node.matching import fixed
from gpu_cloud_node.matching.method import LEVELS
from gpu_cloud_node.matching.table import Table

CELL = 0.25


def test_a_table_finds_each_of_its_cells_and_no_other():
    codes = np.unique(np.random.default_rng(0).integers(-(2**62), 2**62, 40_000))
    table = Table(codes[::2])
    assert (table.find(codes[::2]) == np.arange(len(codes[::2])) + 1).all()
    assert not table.find(codes[1::2]).any()
    assert not Table(codes[:0]).find(codes).any()


@pytest.mark.parametrize("level", range(LEVELS))
def test_a_window_has_the_plane_of_its_points_even_where_slabs_meet(level, monkeypatch):
    monkeypatch.setattr(fixed, "_POINTS_AT_ONCE", 1000)
    rng = np.random.default_rng(0)
    x, y = rng.uniform((-7, 900), (7, 903), (40_000, 2)).T
    xyz = np.array([x, y, 0.3 * np.sin(x)], np.float32)[:, (x < 0.5) | (x > 4.5)]
    edge = CELL * 2**level
    corners = np.rint(xyz[:, :150] / edge).astype(np.int64)
    planes = fixed.FixedMap(xyz, CELL).planes(level, corners)
    assert np.isfinite(planes[6]).mean() > 0.8
    for corner, plane in zip(corners.T * edge, planes.T):
        if np.isfinite(plane[6]):
            inside = xyz[:, (np.abs(xyz - corner[:, None]) < edge).all(axis=0)].astype(float)
            assert corner + plane[3:6] * CELL == pytest.approx(inside.mean(axis=1), abs=0.01)
            assert abs(plane[:3] @ np.linalg.eigh(np.cov(inside))[1][:, 0]) > 0.999
