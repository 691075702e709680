"""A map of planes, and the alignment of a cloud to it. `method.py` describes the method."""

from ..backends.device import Device
from .method import Matcher
from .numpy_matcher import NumpyMatcher


def make_matcher(cell: float, device: Device) -> Matcher:
    if device.gpu is None:
        return NumpyMatcher(cell)
    from .cuda_matcher import CudaMatcher

    return CudaMatcher(cell, device)
