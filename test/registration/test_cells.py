"""The map against brute force. The kernels are held to it by the poses that they give."""

import numpy as np
import pytest

from gpu_cloud_node.matching import method
from gpu_cloud_node.matching.cells import Cells
from gpu_cloud_node.matching.verdict import agreement

QUANTA = 2**method.QUANTUM_BITS


def filled(xyz, cells=None, epoch=0):
    cells = cells or Cells()
    cells.insert(np.rint(xyz.T * QUANTA).astype(np.int64), np.zeros(len(xyz), int), epoch)
    return cells


def slab(seed, count=4000):
    """A tilted, slightly rough plane through the origin, in finest cells."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-10, 10, (2, count))
    return np.c_[x, y, 0.3 * x - 0.2 * y + rng.normal(0, 0.05, count)]


def plane(cells, level, corner=(0, 0, 0)):
    return cells.planes(np.array([level]), np.array(corner)[:, None])[:, 0]


@pytest.mark.parametrize("level", range(method.LEVELS))
@pytest.mark.parametrize("centre", [0, -(2**28)], ids=["near", "so far that the sums overflow"])
def test_a_window_has_the_plane_of_its_points(level, centre):
    xyz = np.rint(slab(0) * QUANTA) / QUANTA
    inside = xyz[((xyz >= -(2**level)) & (xyz < 2**level)).all(axis=1)]
    variances, axes = np.linalg.eigh(np.cov(inside.T, bias=True))
    found = plane(filled(xyz + centre), level, [centre >> level] * 3)
    assert abs(found[:3] @ axes[:, 0]) == pytest.approx(1, abs=1e-6)
    assert found[3:] == pytest.approx([*inside.mean(axis=0), variances[0]], abs=1e-6)


def test_a_line_a_spot_and_a_few_points_have_no_plane():
    line = np.linspace(-1, 1, 100)[:, None] * [1, 0.5, 0]
    for xyz in (line, np.full((100, 3), 0.25), slab(0, 5) / 10):
        assert plane(filled(xyz), 0)[6] == np.inf


def test_cells_add_up_over_sweeps_until_they_are_forgotten():
    first, second = slab(0), slab(1) + np.array([0, 0, 0.1])
    both = filled(second, filled(first), method.MEMORY)
    assert np.array_equal(plane(both, 1), plane(filled(np.vstack([second, first])), 1))
    later = filled(second, filled(first), method.MEMORY + 1)
    assert np.array_equal(plane(later, 1), plane(filled(second), 1))


def test_a_full_table_takes_new_cells():
    clutter = np.random.default_rng(0).uniform(1e3, 1e5, (2**18, 3))  # twice the slots, in all
    crowded = filled(slab(0), filled(clutter), 1)
    assert np.array_equal(plane(crowded, 2), plane(filled(slab(0)), 2))


def test_the_agreement_is_the_least_share_over_all_directions():
    for outliers, inliers in np.random.default_rng(0).normal(size=(50, 2, 3, 4)) ** 3:
        agreed = inliers @ inliers.T
        offered = agreed + outliers @ outliers.T
        fit = method.Fit(*[None] * 5, offered, np.kron(np.eye(2), agreed), 0.0, 0, 0)
        margin = 0.004 * offered.trace() * np.eye(3)
        least = np.linalg.eigvals(np.linalg.solve(offered + margin, agreed + margin)).real.min()
        assert agreement(fit) == pytest.approx(least, abs=1e-6)
