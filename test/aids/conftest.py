import pytest


# The aids have no kernels of their own, and whole drives are too slow for the emulator.
@pytest.fixture(params=["numpy", pytest.param("cuda", marks=pytest.mark.real_gpu)])
def backend(request):
    return request.param
