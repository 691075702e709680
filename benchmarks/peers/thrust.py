"""The Thrust pipeline of `benchmarks/native/thrust_peer.cu`."""

import weakref
from ctypes import POINTER, Structure, byref, c_char_p, c_float, c_int, c_void_p, string_at

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.native import Missing, load_library
from gpu_cloud_node.tools.bench.workload import LEAF, MAX_RANGE, MIN_RANGE, TARGET_FROM_SENSOR

from .arrays import FIELDS

STAGES = ("upload", "filter", "transform", "key", "sort", "reduce", "download")


class _Job(Structure):
    _fields_ = (
        ("count", c_int),
        ("step", c_int),
        ("offsets", c_int * 4),
        ("key_bits", c_int),
        ("min_range", c_float),
        ("max_range", c_float),
        ("leaf", c_float),
        ("target_from_sensor", c_float * 12),
    )


class Thrust:
    """For clouds of the size and layout of `like`."""

    def __init__(self, like: Cloud, key_bits: int = 64) -> None:
        self._library = library = load_library("thrust_peer")
        library.thrust_peer_error.restype = c_char_p
        library.thrust_peer_open.restype = library.thrust_peer_result.restype = c_void_p
        library.thrust_peer_open.argtypes = [POINTER(_Job)]
        library.thrust_peer_close.argtypes = library.thrust_peer_result.argtypes = [c_void_p]
        library.thrust_peer_run.argtypes = [c_void_p, c_void_p, c_void_p]
        offsets = tuple(like.layout.named[name].offset for name in FIELDS)
        matrix = tuple(TARGET_FROM_SENSOR[:3].ravel().tolist())
        job = _Job(
            len(like), like.point_step, offsets, key_bits, MIN_RANGE, MAX_RANGE, LEAF, matrix
        )
        self._peer = library.thrust_peer_open(byref(job))
        if not self._peer:
            raise self._error()
        weakref.finalize(self, library.thrust_peer_close, self._peer)

    def run(self, cloud: Cloud, stage_ms: object = None) -> int:
        """The number of voxels."""
        count = self._library.thrust_peer_run(self._peer, cloud.data.ctypes.data, stage_ms)
        if count < 0:
            raise self._error()
        return count

    def profile(self, cloud: Cloud) -> dict[str, float]:
        stage_ms = (c_float * len(STAGES))()
        self.run(cloud, stage_ms)
        return dict(zip(STAGES, stage_ms))

    def result(self, count: int) -> np.ndarray:
        data = string_at(self._library.thrust_peer_result(self._peer), count * 16)
        return np.frombuffer(data, np.float32).reshape(count, 4)

    def _error(self) -> Missing:
        return Missing(f"Thrust failed: {self._library.thrust_peer_error().decode()}")
