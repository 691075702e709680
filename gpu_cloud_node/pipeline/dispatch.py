"""Keeps the GPU's workspace, and chooses the backend for each frame's stages."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ..backends.device import Device
from ..backends.job import Job
from ..backends.numpy.backend import NumpyBackend
from ..cloud import Cloud
from ..errors import BackendError, CloudError
from ..settings import Settings
from ..stages import STAGES

if TYPE_CHECKING:
    from ..backends.cuda.backend import CudaBackend

# A change to one of these needs a new workspace.
_WORKSPACE_KEYS = ("backend", "max_points", "cuda.device", "cuda.memory", "cuda.copy_threads")

_R = TypeVar("_R")
Trial = Callable[[], Job]  # gives a job of one point, with which a backend allocates and warms up


class Upload(NamedTuple):
    addresses: list[int] | None  # on the device; None where the frame stays on the CPU
    fallback: str
    why: str = ""  # for an overflow


class Dispatcher:
    def __init__(self, settings: Settings, trial: Trial) -> None:
        self.device, self._numpy = Device(), NumpyBackend()
        self.device.tenants.add(self)
        self.cuda: CudaBackend | None = None
        self._open(settings, trial)
        self.device.report_loss()

    @property
    def reason(self) -> str:
        """The GPU in use, or why there is none."""
        return self.device.why if self.cuda is None else self.cuda.description

    def configure(self, settings: Settings, trial: Trial) -> None:
        """Settings that would cost a working GPU are refused with a `BackendError`."""
        old, had_gpu, device = (self._settings, self._trial), self.cuda is not None, self.device
        if all(settings[key] == self._settings[key] for key in _WORKSPACE_KEYS):
            try:
                self._on_gpu(lambda cuda: cuda.reserve(trial()))
            except MemoryError as error:
                raise BackendError(f"the old settings stay: {error}") from error
            return self._adopt(settings, trial)
        try:
            self._open(settings, trial)
            if device.lost and (had_gpu or device.strict):
                raise BackendError(f"the old settings stay, as with the new ones {device.why}")
        except BaseException:  # an interrupt too, which would leave no workspace
            self._open(*old)
            if had_gpu:
                device.report_loss()
            raise
        device.report_loss()

    def empty(self, size: int) -> np.ndarray:
        pinned = self._on_gpu(lambda cuda: cuda.empty(size))
        return np.empty(size, np.uint8) if pinned is None else pinned

    def prefetch(self, cloud: Cloud) -> None:
        self._on_gpu(lambda cuda: cuda.prefetch(cloud))

    def upload(self, clouds: Sequence[Cloud]) -> Upload:
        """Start a frame's transfer, which goes on while its job is prepared."""
        points = sum(map(len, clouds))
        if self.device.strict and self.device.lost:
            raise BackendError(self.device.why)
        if points > self._max_points and (self.cuda is not None or self._drops_overflow):
            return self._overflow(f"{points} points exceed max_points {self._max_points}; raise it")
        if points < self._min_points and self.cuda is not None:
            return Upload(None, "min_points")
        try:
            return Upload(self._on_gpu(lambda cuda: cuda.upload(clouds)), "")
        except MemoryError as error:
            return self._overflow(str(error))

    def run(self, job: Job, upload: Upload) -> tuple[str, str]:
        """Returns the backend that ran the job, and why that is not CUDA."""
        if (addresses := upload.addresses) is not None:
            try:
                self._on_gpu(lambda cuda: cuda.run(job, addresses))
                if self.cuda is not None:
                    return "cuda", ""
            except MemoryError as error:
                upload = self._overflow(str(error))
        for branch in job.branches if upload.why else ():
            branch.outcome.warnings.append(f"a frame overflows and runs on the CPU: {upload.why}")
        self._numpy.run(job)
        return "numpy", upload.fallback or self.device.lost

    def close(self) -> None:
        """Free the workspace. The device calls this when it changes."""
        cuda, self.cuda = self.cuda, None
        if cuda is not None:
            cuda.close()

    def _on_gpu(self, work: "Callable[[CudaBackend], _R]") -> "_R | None":
        """None where there is no GPU, or where it fails now."""
        try:
            return None if self.cuda is None else work(self.cuda)
        except self.device.faults as error:
            self.device.fail(error)
            return None

    def _adopt(self, settings: Settings, trial: Trial) -> None:
        self._settings, self._trial = settings, trial
        self._min_points, self._max_points = settings["cuda.min_points"], settings["max_points"]
        self._drops_overflow = settings["on_overflow"] == "drop"

    def _open(self, settings: Settings, trial: Trial) -> None:
        self.close()  # first, so that a smaller workspace can use the memory of the larger
        self._adopt(settings, trial)
        self.device.open(settings)
        if self.device.gpu is None:
            return
        job = trial()
        try:
            from ..backends.cuda.backend import CudaBackend

            self.cuda = CudaBackend(settings, STAGES, self.device)
            self.cuda.run(job, self.cuda.upload([job.scans[0].cloud]))
        except Exception as error:  # CuPy reports a broken install in many types
            self.device.lose("unavailable", error)

    def _overflow(self, why: str) -> Upload:
        """The one meaning of overflow: more than `max_points`, or no memory left for the frame."""
        if self._drops_overflow:
            raise CloudError(f"{why}, or set on_overflow: cpu", "overflow")
        return Upload(None, "overflow", why)
