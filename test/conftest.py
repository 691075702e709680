import logging
import os
import signal
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from gpu_cloud_node import Pipeline, Settings
from test.support import Runner

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Importing ROS's launch package turns propagation off for new loggers, and `caplog` needs it.
logging.getLogger("gpu_cloud_node").propagate = True

# A shell's background job ignores SIGINT, and the children that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@cache
def why_no_gpu():
    with Pipeline(Settings({"max_points": 1})) as pipeline:
        return None if pipeline.backend == "cuda" else pipeline.backend_reason


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        stop = pytest.fail if os.environ.get("GPU_CLOUD_REQUIRE_GPU") else pytest.skip
        stop(why_no_gpu())


@pytest.fixture(scope="session", params=["numpy", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def run(backend):
    """`run(cloud, settings, transform)` on each backend in turn."""
    runner = Runner(backend)
    yield runner
    runner.pipeline.close()
