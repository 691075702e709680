"""PCL's filters on a PCLPointCloud2, through `benchmarks/native/pcl_peer.cpp`."""

import weakref
from ctypes import CDLL, POINTER, byref, c_char_p, c_double, c_float, c_int, c_void_p, string_at

import numpy as np

from ...cloud import Cloud
from .native import Missing, load_library


def _library() -> CDLL:
    library = load_library("pcl_peer")
    library.pcl_peer_version.restype = library.pcl_peer_error.restype = c_char_p
    library.pcl_peer_open.restype = c_void_p
    library.pcl_peer_open.argtypes = [c_void_p, c_int, c_int, c_int]
    library.pcl_peer_add_field.argtypes = [c_void_p, c_char_p, c_int, c_int, c_int]
    library.pcl_peer_close.argtypes = [c_void_p]
    options: list[type] = [c_float, c_double, c_int, c_int, c_double]
    library.pcl_peer_filter.argtypes = [c_void_p, *options, POINTER(c_void_p)]
    return library


class PclCloud:
    """A cloud already inside PCL, so that timing `filter` leaves out every conversion."""

    def __init__(self, cloud: Cloud) -> None:
        self._library = library = _library()
        if not len(cloud) or cloud.layout.dtype["x"] != np.float32:
            raise Missing("PCL's VoxelGrid needs points with float32 coordinates")
        self.version: str = library.pcl_peer_version().decode()
        self._layout, self._output, self._count = cloud.layout, c_void_p(), 0
        self._input = library.pcl_peer_open(
            cloud.data.ctypes.data, cloud.width, cloud.height, cloud.point_step
        )
        weakref.finalize(self, library.pcl_peer_close, self._input)
        # VoxelGrid gives each field four bytes, and overruns its heap if the last has eight.
        for f in (f for f in cloud.layout.named.values() if f.dtype.itemsize <= 4):
            library.pcl_peer_add_field(
                self._input, f.name.encode(), f.offset, f.datatype, f.elements
            )

    def filter(
        self,
        leaf: float,
        radius: float = 0.0,
        min_neighbors: int = 0,
        mean_k: int = 0,
        stddev: float = 0.0,
    ) -> "PclCloud":
        """VoxelGrid, then the outlier filter whose `radius` or `mean_k` is above 0."""
        count = self._library.pcl_peer_filter(
            self._input, leaf, radius, min_neighbors, mean_k, stddev, byref(self._output)
        )
        self._count = max(count, 0)
        if count < 0:
            raise Missing(f"PCL failed: {self._library.pcl_peer_error().decode()}")
        return self

    def result(self) -> Cloud:
        """A copy of the last `filter`'s output."""
        data = string_at(self._output, self._count * self._layout.point_step)
        return Cloud(np.frombuffer(data, np.uint8), self._layout, self._count)
