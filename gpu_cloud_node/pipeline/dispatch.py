"""Chooses the backend for each frame, and falls back to NumPy."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..backends.cuda import open_backend
from ..backends.job import Job, Output
from ..backends.numpy import NumpyBackend
from ..cloud import Cloud
from ..errors import BackendError
from ..settings import Settings
from .prepare import trial_job

if TYPE_CHECKING:
    from ..backends.cuda.backend import CudaBackend

_T = TypeVar("_T")
_log = logging.getLogger("gpu_cloud_node")

# A change to one of these needs a new workspace.
WORKSPACE_KEYS = ("backend", "max_points", "cuda.device", "cuda.memory", "cuda.copy_threads")


class Upload(NamedTuple):
    addresses: list[int] | None  # on the device; None where the frame stays on the CPU
    fallback: str


class Dispatcher:
    def __init__(self, settings: Settings) -> None:
        self._numpy = NumpyBackend()
        self._strict = settings["backend"] == "cuda"
        self._lost = ""  # the fallback that every frame takes once CUDA is gone
        self.cuda: CudaBackend | None = None
        self.reason = "backend is set to numpy"
        if settings["backend"] == "numpy":
            return
        try:
            self.cuda = open_backend(settings)
            job = trial_job(settings)
            self.cuda.run(job, self.cuda.upload([job.sources[0].cloud]))
            self.reason = self.cuda.description
        except Exception as error:  # CuPy reports a broken install in many types
            self._give_up("unavailable", "CUDA is unusable", error)

    def upload(self, clouds: Sequence[Cloud], min_points: int) -> Upload:
        """Start a frame's transfer, which goes on while its job is prepared."""
        if self._strict and self._lost:
            raise BackendError(self.reason)
        if self.cuda is None:
            return Upload(None, self._lost)
        if sum(map(len, clouds)) < min_points:
            return Upload(None, "min_points")
        if not self.cuda.holds(clouds):
            return Upload(None, "overflow")
        return Upload(self._guarded(self.cuda.upload, clouds), self._lost)

    def run(self, job: Job, upload: Upload) -> tuple[Output, str, str]:
        """The output, the backend that made it, and why that is not CUDA."""
        fallback = upload.fallback
        if self.cuda is not None and upload.addresses is not None:
            output = None
            if self.cuda.fits(job):
                output = self._guarded(self.cuda.run, job, upload.addresses)
            if output is not None:
                return output, "cuda", ""
            fallback = self._lost or "overflow"
        return self._numpy.run(job), "numpy", fallback

    def prefetch(self, cloud: Cloud) -> None:
        if self.cuda is not None:
            self._guarded(self.cuda.prefetch, cloud)

    def close(self) -> None:
        cuda, self.cuda = self.cuda, None
        if cuda is not None:
            cuda.close()

    def _guarded(self, call: Callable[..., _T], *arguments: object) -> _T | None:
        try:
            return call(*arguments)
        except Exception as error:
            self._give_up("fault", "CUDA failed", error)
            return None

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
