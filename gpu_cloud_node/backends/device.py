"""The one device on which a pipeline's stages and memories run, and the one rule for a fault.

A CUDA error costs the GPU, for all of them at once, because most such errors last for the life of
the process. The work is then done again on NumPy. Any other exception costs only that work.
"""

import logging
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet

from ..errors import BackendError, SettingsError
from .cuda import load_nvrtc_wheels
from .stage import Values

_log = logging.getLogger("gpu_cloud_node")


class _Closable(Protocol):
    def close(self) -> None: ...


_R = TypeVar("_R")
_State = TypeVar("_State", bound=_Closable)


class Device:
    def __init__(self) -> None:
        self.gpu: Any = None  # CuPy's device; None on NumPy
        self.stream: Any = None  # non-blocking; the stages and the memories queue on it in turn
        self.faults: tuple[type[Exception], ...] = ()  # CUDA's errors
        self.lost = ""  # why the GPU is gone, as `Stats.fallback` says it
        self.why = ""  # the same, as a sentence
        self.strict = False  # the settings forbid NumPy
        self.tenants: WeakSet[_Closable] = WeakSet()  # closed when the device changes

    @property
    def backend(self) -> str:
        return "numpy" if self.gpu is None else "cuda"

    def open(self, settings: Values) -> None:
        """Move to the device that the settings name. If that fails, `lost` says so."""
        wanted = None if settings["backend"] == "numpy" else settings["cuda.device"]
        self.strict, self.lost = settings["backend"] == "cuda", ""
        self.why = "backend is set to numpy"
        if wanted == (None if self.gpu is None else self.gpu.id):
            return
        self.close()
        try:
            if wanted is not None:
                self._open_gpu(wanted)
        except Exception as error:  # CuPy reports a broken install in many types
            self.lose("unavailable", error)

    def run(self, work: Callable[[], _R]) -> _R:
        """Do the work. After a fault it is done again, and finds each `Resident` on NumPy."""
        if self.strict and self.lost:
            self.report_loss()
        try:
            return work()
        except self.faults as error:
            self.fail(error)
        return work()

    def fail(self, error: Exception) -> None:
        self.lose("fault", error)
        self.report_loss()

    def lose(self, fallback: str, error: Exception) -> None:
        self.close()
        cause = " ".join(str(error).split()) or type(error).__name__
        if len(cause) > 400:  # CuPy's import error gives a page of advice, and then the cause
            cause = f"{cause[:80]} ... {cause[-320:]}"
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            cause = "CuPy is not installed"
        what = "CUDA failed" if fallback == "fault" else "CUDA is unusable"
        self.lost, self.why = fallback, f"{what}: {cause}"

    def report_loss(self) -> None:
        """If the GPU is gone, log that, or raise `BackendError` under `backend: cuda`."""
        if self.lost and self.strict:
            raise BackendError(f"backend is cuda, but {self.why}")
        if self.lost:
            _log.warning("%s; using NumPy, which gives the same bytes", self.why)

    def close(self) -> None:
        for tenant in list(self.tenants):
            tenant.close()
        self.gpu = self.stream = None

    def _open_gpu(self, number: int) -> None:
        import cupy
        from cupy.cuda import driver, runtime

        load_nvrtc_wheels()
        self.faults = runtime.CUDARuntimeError, driver.CUDADriverError
        if number >= (count := runtime.getDeviceCount()):
            raise BackendError(f"cuda.device is {number}, but this machine has {count} GPU(s)")
        with cupy.cuda.Device(number):
            self.stream = cupy.cuda.Stream(non_blocking=True)
        self.gpu = cupy.cuda.Device(number)


class Resident(Generic[_State]):
    """State that follows the device, such as a map.

    `make` builds it for the device as it is then. It is built at first use, and again once the
    device has changed; `refill` then puts back what the host has kept of it.
    """

    def __init__(
        self,
        device: Device,
        make: Callable[[Device], _State],
        refill: Callable[[], None] = lambda: None,
    ) -> None:
        self._device, self._make, self._refill = device, make, refill
        self._state: _State | None = None
        device.tenants.add(self)

    @property
    def state(self) -> _State:
        if self._state is None:
            self._state = self._made()
            self._refill()
        return self._state

    def close(self) -> None:
        state, self._state = self._state, None
        if state is not None:
            state.close()

    def _made(self) -> _State:
        try:
            return self._make(self._device)
        except (SettingsError, BackendError):
            raise
        except Exception as error:  # a failed compiler or a full GPU has many types
            if self._device.gpu is None or isinstance(error, self._device.faults):
                raise
            self._device.lose("unavailable", error)
        self._device.report_loss()
        return self._make(self._device)
