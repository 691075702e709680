import os
from pathlib import Path

import pytest

from gpu_cloud_node import Pipeline
from test.registration.drives import ON


@pytest.fixture
def make(backend):
    made = []

    def make(settings=None):
        made.append(Pipeline({"backend": backend, **ON, **(settings or {})}))
        return made[-1]

    yield make
    for pipeline in made:
        pipeline.close()


def pytest_collection_modifyitems(items):
    """An alignment takes the emulator a moment, so it runs one case of each test unless asked."""
    seen = set()
    for item in items:
        if item.path.parent == Path(__file__).parent and item.get_closest_marker("gpu"):
            if item.function in seen and not os.environ.get("GPU_CLOUD_REQUIRE_EMULATOR"):
                item.add_marker("real_gpu")
            if not item.get_closest_marker("real_gpu"):
                seen.add(item.function)
