"""The kernels against NumPy, NumPy against brute force, and a fault of the GPU."""

import subprocess
import sys

import numpy as np
import pytest

from gpu_cloud_node.backends.device import Device
from gpu_cloud_node.matching.method import STILL, MovingPose
from gpu_cloud_node.memory.localization.engines import Engines
from gpu_cloud_node.memory.localization.map import Map
from gpu_cloud_node.memory.localization.method import MAPPED, ON, SECTORS, THROUGH_WALL, TURNS
from gpu_cloud_node.memory.localization.view import Rows, look
from gpu_cloud_node.tools.simulation import rigid
from test.localization.scenes import DEPOT, hall, survey, sweep
from test.support import ROOT


def engine_of(boxes, backend, spacing=0.2):
    site, device = Map(survey(boxes, spacing).T.astype("f4", order="C"), np.zeros(3)), Device()
    device.open({"backend": backend, "cuda.device": 0})
    return site, Engines(site, device, live=False).near


@pytest.mark.parametrize("spacing", [0.2, 0.5])
def test_a_points_vote_says_where_it_lies(backend, spacing):
    site, engine = engine_of(hall(9, 9, (3, -6, 0, 3.05, 6, 4), height=8), backend, spacing)
    on_wall, in_the_air, behind_wall, outside = (3, 0.3, 0), (1, 1, 0), (6, 0.1, 0), (0, 9.6, 9)
    points = np.pad(np.array([on_wall, in_the_air, behind_wall, outside], "f4"), ((0, 0), (0, 1)))
    [votes] = engine.vote(points, rigid((0, 0, 2.6))[None])
    assert site.is_sparse == (spacing == 0.5)
    assert (votes & (ON | MAPPED)).tolist() == [ON | MAPPED, MAPPED, MAPPED, 0]
    assert (votes[:3] & THROUGH_WALL).tolist() == [0, 0, THROUGH_WALL]


def test_a_score_is_the_best_sum_of_a_sectors_probes(backend):
    site, engine = engine_of(DEPOT, backend)
    plan, rng = site.plan, np.random.default_rng(0)
    probes = rng.integers(0, 5 * plan.layer, (SECTORS * TURNS, 70)) // plan.layer * plan.layer
    probes = (probes + rng.integers(-10, 10, probes.shape) * (plan.width + 3)).astype(np.int32)
    places = plan.layer // 2 + np.arange(301)
    sums = plan.pixels[probes[..., None] + places].sum(axis=1).reshape(SECTORS, TURNS, -1)
    expected = (sums * 16 + np.arange(TURNS)[:, None]).max(axis=1)
    assert sums.max() > 20
    assert np.array_equal(engine.correlate(probes, int(places[0]), len(places)), expected)


@pytest.mark.gpu
def test_the_backends_see_the_same_surfaces_and_vote_alike():
    xyz, truth = sweep(DEPOT, -4)
    rows = Rows(np.pad(xyz, ((0, 0), (0, 1))), None, MovingPose(np.eye(4), STILL))
    poses = np.array([truth, rigid((1.3, 0.7, 0.2), (0, 0, 1)) @ truth, rigid((500, 0, 0))])
    engines = [engine_of(DEPOT, backend)[1] for backend in ("numpy", "cuda")]
    views = [look(engine, rows) for engine in engines]
    assert (np.abs(views[0].surfaces - views[1].surfaces) < 1e-4).mean() > 0.995
    votes = [engine.vote(views[0].points, poses) for engine in engines]
    assert (votes[0] == votes[1]).mean() > 0.998 and len(np.unique(votes[0])) > 4


_FAULT = """
import sys
from test.backends.faults import illegal_access
from test.localization.scenes import DEPOT, Robot, line
from test.localization.test_maps import drive_until

robot = Robot(sys.argv[1], "auto", live=sys.argv[2] == "live")
if sys.argv[2] == "live":
    robot.drive(line(DEPOT, -4, 1))
else:
    assert robot.drive(line(DEPOT, -4, 3)) == "sst"
assert robot.pipeline.backend == "cuda"
illegal_access()
if sys.argv[2] == "live":
    drive_until(robot, "t")
else:
    assert robot.drive(line(DEPOT, -3.25, 2)) == "tt"
assert robot.pipeline.backend == "numpy"
"""


@pytest.mark.real_gpu
@pytest.mark.parametrize("when", ["tracking", "live"])
def test_after_a_fault_it_goes_on_from_the_last_pose_on_numpy(depot, when):
    command = [sys.executable, "-c", _FAULT, depot, when]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    assert "using NumPy" in child.stderr and "Traceback" not in child.stderr
