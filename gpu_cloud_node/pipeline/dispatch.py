"""Chooses the backend for each frame, and falls back to NumPy."""

import logging
from collections import Counter
from typing import TYPE_CHECKING

from ..backends.job import Job, Output
from ..backends.numpy import NumpyBackend
from ..cloud import Cloud
from ..errors import BackendError
from ..settings import Settings

if TYPE_CHECKING:
    from ..backends.cuda.backend import CudaBackend

_log = logging.getLogger("gpu_cloud_node")

# A change to one of these needs a new workspace.
WORKSPACE_KEYS = ("backend", "max_points", "cuda.device", "cuda.memory", "cuda.copy_threads")


class Dispatcher:
    def __init__(self, settings: Settings, fallbacks: Counter[str]) -> None:
        self._numpy = NumpyBackend()
        self._strict = settings["backend"] == "cuda"
        self._fallbacks = fallbacks
        self._lost = ""  # the fallback that every frame takes once CUDA is gone
        self.cuda: CudaBackend | None = None
        self.reason = "backend is set to numpy"
        if settings["backend"] == "numpy":
            return
        try:
            from ..backends.cuda import backend

            self.cuda = backend.CudaBackend(settings)
            self.reason = self.cuda.description
        except Exception as error:  # CuPy reports a broken install in many types
            self._give_up("unavailable", "CUDA is unusable", error)

    def run(self, job: Job) -> tuple[Output, str, str]:
        """The output, the backend that made it, and why that is not CUDA."""
        fallback = self._lost
        if self._strict and fallback:
            raise BackendError(self.reason)
        if self.cuda is not None:
            if job.points < job.plan.settings["cuda.min_points"]:
                fallback = "min_points"
            elif not self.cuda.fits(job):
                fallback = "overflow"
            else:
                try:
                    return self.cuda.run(job), self.cuda.name, ""
                except Exception as error:
                    self._give_up("fault", "CUDA failed", error)
                    fallback = self._lost
        if fallback:
            self._fallbacks[fallback] += 1
        return self._numpy.run(job), self._numpy.name, fallback

    def warm_up(self, job: Job) -> None:
        if self.cuda is not None and self.cuda.fits(job):
            try:
                self.cuda.run(job)
            except Exception as error:
                self._give_up("unavailable", "CUDA is unusable", error)

    def prefetch(self, cloud: Cloud) -> None:
        if self.cuda is not None:
            try:
                self.cuda.prefetch(cloud)
            except Exception as error:
                self._give_up("fault", "CUDA failed", error)

    def close(self) -> None:
        cuda, self.cuda = self.cuda, None
        if cuda is not None:
            cuda.close()

    def _give_up(self, fallback: str, what: str, error: Exception) -> None:
        """Most CUDA faults last for the life of the process, so there is no retry."""
        self.close()
        self._lost = fallback
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            cause = "CuPy is not installed"
        self.reason = f"{what}: {cause}"
        if self._strict:
            raise BackendError(f"backend is cuda, but {self.reason}") from error
        _log.warning("%s; using NumPy, which gives the same bytes", self.reason)
