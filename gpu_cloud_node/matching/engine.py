"""Holds the matcher of the chosen backend, and falls back to NumPy."""

import logging
from collections.abc import Callable
from typing import TypeVar

from ..backends.cuda import load_nvrtc_wheels
from ..errors import BackendError
from ..settings import Settings
from .method import Matcher
from .numpy_matcher import NumpyMatcher

_T = TypeVar("_T")
_log = logging.getLogger("gpu_cloud_node")

ENGINE_KEYS = ("backend", "cuda.device", "registration.cell_size")


class Engine:
    def __init__(self, settings: Settings, try_cuda: bool = True) -> None:
        self._cell = settings["registration.cell_size"]
        self._strict = settings["backend"] == "cuda"
        self.backend = "numpy"
        self.matcher: Matcher = NumpyMatcher(self._cell)
        self._closed = False
        if try_cuda and settings["backend"] != "numpy":
            try:
                from .cuda_matcher import CudaMatcher

                load_nvrtc_wheels()
                self.matcher = CudaMatcher(self._cell, settings["cuda.device"])
                self.backend = "cuda"
            except Exception as error:  # CuPy reports a broken install in many types
                self._report("CUDA is unusable", error)

    def run(self, work: Callable[[], _T], recover: Callable[[], None] = lambda: None) -> _T:
        """After a CUDA fault, `recover` refills the new matcher and the work is done again."""
        if self._closed:
            raise RuntimeError("the registration is closed")
        try:
            return work()
        except Exception as error:
            if self.backend != "cuda":
                raise
            self._report("CUDA failed", error)
        self.leave_cuda()
        recover()
        return work()

    def leave_cuda(self) -> None:
        self.matcher.close()
        self.backend, self.matcher = "numpy", NumpyMatcher(self._cell)

    def close(self) -> None:
        self._closed = True
        self.matcher.close()

    def _report(self, what: str, error: Exception) -> None:
        reason = f"{what}: {' '.join(str(error).split())[:400] or type(error).__name__}"
        if self._strict:
            raise BackendError(f"backend is cuda, but {reason}") from error
        _log.warning("%s; registration uses NumPy", reason)
