"""A map of planes, and the alignment of a cloud to it. `method.py` describes the method."""

from ..backends.device import Device
from .method import NO_CAUTION, Caution, Matcher
from .numpy_matcher import NumpyMatcher


def make_matcher(cell: float, device: Device, caution: Caution = NO_CAUTION) -> Matcher:
    if device.gpu is None:
        return NumpyMatcher(cell, caution=caution)
    from .cuda_matcher import CudaMatcher

    return CudaMatcher(cell, device, caution=caution)
