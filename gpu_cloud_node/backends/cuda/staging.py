"""Copies host memory to the device, which is most of a frame's time.

One core copies several times slower than the bus carries. The calling thread hands its share to
the driver, which stages and transfers it in overlapping pieces. For a large cloud, helper threads
copy the other shares into our own pinned memory, each in one call: every return to Python is a
wait for the interpreter lock.
"""

import os
import threading
import weakref
from queue import SimpleQueue

import numpy as np
from cupy.cuda import runtime

_THREADS_FROM = 3 << 20  # bytes; below this, waking a thread costs what it saves

_Share = tuple[np.ndarray, np.ndarray, int, "SimpleQueue[int]"]  # to, from, start, where to report


def default_threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    return max(1, min(4, cores // 2))


class Stager:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._shares: SimpleQueue[_Share | None] = SimpleQueue()
        self.close = weakref.finalize(self, self._shares.put, None)
        self.close.atexit = False
        for _ in range(threads - 1):
            threading.Thread(target=_help, args=(self._shares,), daemon=True).start()

    def copy(self, data: np.ndarray, pinned: np.ndarray, device: int, stream: int) -> None:
        """`pinned` has the size of `data`. With `device` 0, the bytes all go there and stay."""
        size = len(data)
        if not size:
            return
        share = size if size < _THREADS_FROM else -(-size // (self._threads * 4096)) * 4096
        starts = range(share, size, share)
        done: SimpleQueue[int] = SimpleQueue()
        for at in starts:
            self._shares.put((pinned[at : at + share], data[at : at + share], at, done))
        waiting = len(starts)
        try:
            if device:
                _send(data[:share], device, stream)
            else:
                pinned[:share] = data[:share]
            while waiting:
                waiting -= 1
                at = done.get()
                if device:
                    _send(pinned[at : at + share], device + at, stream)
        finally:
            for _ in range(waiting):  # no helper may write into a later frame
                done.get()


def _send(data: np.ndarray, device: int, stream: int) -> None:
    runtime.memcpyAsync(device, data.ctypes.data, len(data), runtime.memcpyHostToDevice, stream)


def _help(shares: "SimpleQueue[_Share | None]") -> None:
    while (share := shares.get()) is not None:
        share[0][:] = share[1]  # NumPy releases the interpreter lock for this
        share[3].put(share[2])
        del share
    shares.put(None)  # for the next helper
