"""Device and pinned memory, taken from CUDA itself and not from CuPy's shared pools."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from cupy.cuda import runtime

_PORTABLE_AND_MAPPED = 1 | 2
_HOST_MEMORY = 1


def _allocated(allocate: Callable[..., int], size: int, *flags: int) -> int:
    """A failed allocation leaves the GPU usable, so it is a `MemoryError` and not a fault."""
    try:
        return allocate(size, *flags)
    except runtime.CUDARuntimeError as error:
        if str(error).startswith("cudaErrorMemoryAllocation"):
            raise MemoryError(f"CUDA is out of memory for {size / 1e6:.0f} MB more") from error
        raise


def is_pinned(address: int) -> bool:
    return runtime.pointerGetAttributes(address).type == _HOST_MEMORY


def _free_with(owner: object, free: Callable[[int], None], address: int) -> weakref.finalize:
    def release() -> None:
        with suppress(runtime.CUDARuntimeError):  # a failed context refuses even this
            free(address)

    finalizer = weakref.finalize(owner, release)
    finalizer.atexit = False
    return finalizer


def never_collect(owner: object) -> None:
    """For holders of CuPy objects of a failed context, whose destructors print tracebacks."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def upload(device: int, host: int, size: int, stream: Any) -> None:
    runtime.memcpyAsync(device, host, size, runtime.memcpyHostToDevice, stream.ptr)


class DeviceMemory:
    """Allocations that are freed together, by `free` or with this object."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[int, weakref.finalize]] = {}  # sizes, by address

    @property
    def size(self) -> int:
        return sum(size for size, _ in self._held.values())

    def allocate(self, size: int) -> int:
        address = _allocated(runtime.malloc, size)
        self._held[address] = size, _free_with(self, runtime.free, address)
        return address

    def release(self, address: int) -> None:
        self._held.pop(address)[1]()

    def free(self) -> None:
        for address in list(self._held):
            self.release(address)

    def free_after(self, stream: Any, owner: object) -> None:
        """Once the stream's work has ended or failed. `owner` holds that work's CuPy objects."""
        try:
            stream.synchronize()
        except runtime.CUDARuntimeError:
            never_collect(owner)
        self.free()


class PinnedBuffer:
    """Host memory that the device can reach. It lives as long as any view of it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.address = _allocated(runtime.hostAlloc, size, _PORTABLE_AND_MAPPED)
        self._bytes: Any = (ctypes.c_ubyte * size).from_address(self.address)
        _free_with(self._bytes, runtime.freeHost, self.address)
        self.device_address = runtime.pointerGetAttributes(self.address).devicePointer
        ctypes.memset(self.address, 0, size)
        self._lent: Callable[[], object] = lambda: None

    def as_struct(self, struct: Any) -> Any:
        return struct.from_buffer(self._bytes)

    def lend(self) -> np.ndarray:
        """The bytes as an array. The buffer is `in_use` while it or a view of it exists."""
        array = np.frombuffer(self._bytes, np.uint8)
        self._lent = weakref.ref(array)
        return array

    @property
    def in_use(self) -> bool:
        return self._lent() is not None
