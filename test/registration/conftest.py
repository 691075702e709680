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
