from contextlib import ExitStack

import pytest

from gpu_cloud_node import Pipeline
from test.grid.scenes import GRID, assert_same_grid


class Twins:
    """A CUDA pipeline that is held to a NumPy one's bytes in every frame."""

    def __init__(self, cuda, numpy):
        self.cuda, self.numpy = cuda, numpy

    def __getattr__(self, name):
        def both(*args, **options):
            result, expected = (getattr(p, name)(*args, **options) for p in (self.cuda, self.numpy))
            if name in ("process", "merge"):
                assert_same_grid(result, expected)
            return result

        return both


@pytest.fixture
def make_on():
    """`make_on(backend, settings)` gives a pipeline whose default output is a grid."""
    with ExitStack() as stack:

        def make(backend, settings=()):
            values = {**GRID, **dict(settings)}
            numpy = stack.enter_context(Pipeline({**values, "backend": "numpy"}))
            if backend == "numpy":
                return numpy
            return Twins(stack.enter_context(Pipeline({**values, "backend": "cuda"})), numpy)

        yield make


@pytest.fixture(params=["numpy", pytest.param("cuda", marks=pytest.mark.real_gpu)])
def make(request, make_on):
    """For long drives, which are too slow on the emulator."""
    return lambda settings=(): make_on(request.param, settings)
