"""A real GPU fault, in a child process because it ends the CUDA context."""

import subprocess
import sys

import pytest

from test.support import ROOT

pytestmark = pytest.mark.gpu

_ODOMETRY = """
import sys
from gpu_cloud_node import Pipeline, Registration
from gpu_cloud_node.memory.odometry.tracker import Tracker
from test.backends.faults import illegal_access
from test.registration.scenes import assert_near
from test.registration.drives import CIRCLE, ON, sweeps

pipeline, twin = Pipeline(ON), Pipeline({**ON, "backend": "numpy"})
registration, backends, track = Registration(), [], Tracker.track
for index, sweep in enumerate(sweeps(CIRCLE)):
    if index == 3 and sys.argv[1] == "before the frame":
        illegal_access()
    if index == 3 and sys.argv[1] == "before the pose":
        Tracker.track = lambda *arguments: illegal_access() or track(*arguments)
    result = pipeline.process(sweep.cloud)
    Tracker.track = track
    assert_near(result.odometry.pose, twin.process(sweep.cloud).odometry.pose, 0.02, 0.1)
    assert not result.odometry.lost and not result.odometry.resets
    backends.append(result.odometry.backend)
assert backends == ["cuda"] * 3 + ["numpy"] * 3
assert registration.backend == "cuda"
assert registration.align(sweep.cloud, sweep.cloud).converged and registration.backend == "numpy"
"""


@pytest.mark.parametrize(
    "when", [pytest.param("before the frame", marks=pytest.mark.real_gpu), "before the pose"]
)
def test_odometry_goes_on_from_the_last_pose_on_numpy(when):
    command = [sys.executable, "-c", _ODOMETRY, when]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    assert "using NumPy" in child.stderr and "Traceback" not in child.stderr
