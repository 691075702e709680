"""Alignment on the GPU: all iterations are one graph, and only the answer comes back."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from cupy.cuda import runtime

from ..backends.cuda.graph import Launch
from ..backends.cuda.memory import DeviceMemory, PinnedBuffer, never_collect
from ..backends.cuda.module import Module, capture
from ..backends.cuda.source import BLOCK
from ..backends.device import Device
from . import method
from .kernels import MATCH_BYTES, SUMS, source
from .method import LEVELS, MOST_POINTS, UNKNOWNS, DevicePoints, Fit, Motion

_SLOTS = 1 << method.SLOT_BITS


class CudaMatcher:
    def __init__(self, cell: float, device: Device) -> None:
        self._device, self._stream = device.gpu, device.stream
        self._memory, structs = DeviceMemory(), source().structs
        with self._device:
            self._module = Module(source(), 1)
            self._problem, self._insertion, self._answer = (
                _Shared(structs[name], self._memory) for name in ("Problem", "Insertion", "Answer")
            )
            allocate = self._memory.allocate
            tags = allocate(2 * 8 * _SLOTS)
            sums = allocate(8 * method.MOMENTS * _SLOTS)
            self._map = structs["Map"](tags=tags, claims=tags + 8 * _SLOTS, sums=sums, cell=cell)
            self._uploaded = allocate(16 * MOST_POINTS)
        self._points = DevicePoints(self._uploaded, 0)
        self._graphs: dict[tuple[int, ...], Any] = {}
        self._inserting = False
        self._prior = np.ctypeslib.as_array(self._problem.struct.prior)
        self._sums = np.ctypeslib.as_array(self._answer.struct.sums)
        self.clear()

    def load(self, points: np.ndarray | DevicePoints) -> None:
        if isinstance(points, np.ndarray):
            points = np.ascontiguousarray(points)
            with self._device:
                self._copy(self._uploaded, points.ctypes.data, points.nbytes)
                self._stream.synchronize()
            points = DevicePoints(self._uploaded, len(points))
        self._points = points

    def clear(self) -> None:
        with self._device:
            runtime.memsetAsync(self._map.tags, 0, 2 * 8 * _SLOTS, self._stream.ptr)
        self._problem.struct.epoch = method.MEMORY + 1

    def insert(self, motion: Motion, epoch: int, most: int, reach: float) -> None:
        """Returns at once, so that the caller has the pose while the map grows."""

        def launches() -> list[Launch]:
            arguments = self._map, np.uint64(self._insertion.on_device)
            return [Launch("", "map_insert", (*arguments, n), _blocks(most)) for n in range(3)]

        self.settle()
        job = self._insertion.struct
        job.reach = reach
        job.epoch = self._problem.struct.epoch = epoch + method.MEMORY + 1  # see Cells.insert
        self._inserting = True
        with self._device:
            self._start(self._insertion, motion, (most,), launches)

    def align(self, guess: Motion, prior: np.ndarray, most: int, slack: float, steps: int) -> Fit:
        def launches() -> list[Launch]:
            matches = self._memory.allocate(MATCH_BYTES * BLOCK * _blocks(most))
            partial = self._memory.allocate(8 * SUMS * _blocks(most))
            pointers = self._problem.on_device, matches, partial, self._answer.pinned.device_address
            arguments = self._map, *map(np.uint64, pointers)
            return [Launch("", "iterate", arguments, _blocks(most))] * steps

        problem, answer = self._problem.struct, self._answer.struct
        problem.slack, problem.steps, self._prior[:] = slack, steps, prior
        with self._device:
            self._start(self._problem, guess, (most, steps), launches)
            self._stream.synchronize()
        self._inserting = False
        sums, motion = self._sums.copy(), self._answer.motion.copy()
        system = sums[:-48].reshape(UNKNOWNS, -1)
        cost, inliers, samples = sums[-3:].tolist()
        return Fit(
            motion=Motion(motion[:16].reshape(4, 4), motion[16:]),
            converged=bool(answer.converged),
            iterations=answer.iterations,
            hessian=system[:, :-1],
            gradient=system[:, -1],
            offered=sums[-48:-39].reshape(3, 3),
            agreed=sums[-39:-3].reshape(6, 6),
            cost=cost * method.KERNEL_WIDTH**2 / 2,
            inliers=int(inliers),
            samples=int(samples),
        )

    def settle(self) -> None:
        if self._inserting:
            self._stream.synchronize()
            self._inserting = False

    def close(self) -> None:
        try:
            self._stream.synchronize()
        except runtime.CUDARuntimeError:
            never_collect(self)
        self._memory.free()

    def _start(
        self, job: "_Shared", motion: Motion, key: tuple[int, ...], make: Callable[[], list[Launch]]
    ) -> None:
        """Upload the job and run its launches. `key` names them, and starts with `most`."""
        samples = job.struct.samples
        samples.rows, samples.count, samples.most = *self._points, key[0]
        job.motion[:16], job.motion[16:] = motion.pose.ravel(), motion.twist
        if key not in self._graphs:
            launches = make()

            def queue() -> None:
                self._copy(job.on_device, job.pinned.address, job.pinned.size)
                for launch in launches:
                    self._module.launch(launch)

            self._graphs[key] = capture(self._stream, queue)
        self._graphs[key].launch(self._stream)

    def _copy(self, device: int, host: int, size: int) -> None:
        runtime.memcpyAsync(device, host, size, runtime.memcpyHostToDevice, self._stream.ptr)


class _Shared:
    """A struct with a `motion`, in pinned memory, and room for it on the device."""

    def __init__(self, kind: Any, memory: DeviceMemory) -> None:
        self.pinned = PinnedBuffer(ctypes.sizeof(kind))
        self.struct = self.pinned.as_struct(kind)
        self.motion = np.frombuffer(self.struct, np.float64, 22, kind.motion.offset)
        self.on_device = memory.allocate(self.pinned.size)


def _blocks(samples: int) -> int:
    return -(-samples * LEVELS // BLOCK)
