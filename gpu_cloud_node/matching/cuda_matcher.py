"""Alignment on the GPU: all iterations of all guesses are one graph, and only answers come back."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cupy.cuda import runtime

from ..backends.cuda.graph import Launch
from ..backends.cuda.memory import DeviceMemory, PinnedBuffer, upload
from ..backends.cuda.module import Module, capture
from ..backends.cuda.source import BLOCK
from ..backends.device import Device
from . import kernels, method
from .method import (
    LEVELS,
    MOST_GUESSES,
    MOST_POINTS,
    NO_CAUTION,
    UNTIMED,
    Caution,
    DevicePoints,
    Fit,
    MovingPose,
    Prior,
    Schedule,
    SweepTimes,
)

_SLOTS = 1 << method.SLOT_BITS


class CudaMatcher:
    def __init__(
        self, cell: float, device: Device, fixed: Any = None, caution: Caution = NO_CAUTION
    ) -> None:
        """With a `fixed` map, as cells.cu's struct, it aligns to that, not to what is inserted."""
        self._device, self._stream, self._memory = device.gpu, device.stream, DeviceMemory()
        self._cell, structs = cell, kernels.source().structs
        with self._device:
            self._module = Module(kernels.source(), 1)
            allocate = self._memory.allocate
            self._insertion = _Block(allocate, structs["Insertion"])
            self._problem = _Block(allocate, structs["Problem"], structs["Guess"])
            self._answered = PinnedBuffer(ctypes.sizeof(structs["Answer"]) * MOST_GUESSES)
            tags, sums = allocate(2 * 8 * _SLOTS), allocate(8 * method.MOMENTS * _SLOTS)
            claims = tags + 8 * _SLOTS
            self.map = structs["Map"](tags, claims, sums, *caution)
            if fixed is not None:
                self.map.fixed = fixed
            self._uploaded = allocate(16 * MOST_POINTS)
            self._totals = allocate(8 * kernels.SUMS * MOST_GUESSES)
            runtime.memsetAsync(self._totals, 0, 8 * kernels.SUMS * MOST_GUESSES, self._stream.ptr)
        self._answers = _records(self._answered.as_struct(structs["Answer"] * MOST_GUESSES))
        self._points, self._timing = DevicePoints(self._uploaded, 0), UNTIMED
        self._graphs: dict[tuple[int, ...], Any] = {}
        self._inserting = False
        self._prior = np.ctypeslib.as_array(self._problem.struct.prior)
        self.clear()

    def load(self, points: np.ndarray | DevicePoints, timing: SweepTimes = UNTIMED) -> None:
        if isinstance(points, np.ndarray):
            points = np.ascontiguousarray(points)
            with self._device:
                upload(self._uploaded, points.ctypes.data, points.nbytes, self._stream)
                self._stream.synchronize()
            points = DevicePoints(self._uploaded, len(points))
        self._points, self._timing = points, timing

    def clear(self, cell: float | None = None) -> None:
        self._cell = cell or self._cell
        with self._device:
            runtime.memsetAsync(self.map.tags, 0, 2 * 8 * _SLOTS, self._stream.ptr)
        self._problem.struct.epoch = method.MEMORY + 1

    def insert(self, motion: MovingPose, epoch: int, most: int, reach: float) -> None:
        """Returns at once, so that the caller has the pose while the map grows."""

        def launches() -> list[Launch]:
            arguments = self.map, np.uint64(self._insertion.on_device)
            return [Launch("", "map_insert", (*arguments, n), _blocks(most)) for n in range(3)]

        self.settle()
        job = self._insertion.struct
        job.motion.pose[:], job.motion.twist[:] = (
            motion.pose.ravel().tolist(),
            motion.twist.tolist(),
        )
        job.origin[:] = method.origin_of(motion.pose[:3, 3], self._cell).tolist()
        job.squared_reach = (reach / self._cell) ** 2
        job.epoch = self._problem.struct.epoch = epoch + method.MEMORY + 1  # see Cells.insert
        self._inserting = True
        with self._device:
            self._start(self._insertion, 0, (most,), launches)

    def align(self, guesses: Sequence[MovingPose], prior: Prior, schedule: Schedule) -> list[Fit]:
        turns = (guesses[n : n + MOST_GUESSES] for n in range(0, len(guesses), MOST_GUESSES))
        return [fit for turn in turns for fit in self._align(turn, prior, schedule)]

    def settle(self) -> None:
        if self._inserting:
            self._stream.synchronize()
            self._inserting = False

    def close(self) -> None:
        self._memory.free_after(self._stream, self)

    def _align(self, guesses: Sequence[MovingPose], prior: Prior, schedule: Schedule) -> list[Fit]:
        (most, slack, steps), block, count = schedule, self._problem, len(guesses)
        rows = 1 if count == 1 else MOST_GUESSES  # two graphs serve every count; spare rows idle

        def launches() -> list[Launch]:
            matches = self._memory.allocate(kernels.MATCH_BYTES * BLOCK * _blocks(most) * rows)
            states = block.on_device + ctypes.sizeof(block.struct)
            pointers = block.on_device, states, matches, self._totals, self._answered.device_address
            arguments = self.map, *map(np.uint64, pointers)
            return [Launch("", "iterate", arguments, _blocks(most), rows)] * steps

        self._prior[:], states = prior.information, block.guesses
        block.struct.units[:] = method.units(self._cell, self._timing.half or 1.0).tolist()
        poses, used = np.array([guess.pose for guess in guesses]), states[:count]
        used["motion"]["pose"] = poses.reshape(count, 16)
        used["motion"]["twist"] = [guess.twist for guess in guesses]
        used["origin"] = method.origin_of(poses[:, :3, 3], self._cell)
        used["moved"], used["slack"], used["steps"] = prior.offset, slack, steps
        if count < rows:
            states["steps"][count:] = 0
        with self._device:
            self._start(block, rows, (most, steps, rows), launches)
            self._stream.synchronize()
        self._inserting = False
        answers = self._answers[:count].copy()
        motions, sums = answers["motion"], answers["sums"]
        return method.fits_of(
            map(MovingPose, motions["pose"].reshape(-1, 4, 4), motions["twist"]),
            answers["converged"],
            answers["iterations"],
            sums.take(kernels.SYSTEM, axis=1),
            sums.take(kernels.OFFERED, axis=1),
            sums.take(kernels.AGREED, axis=1),
            sums[:, -3:],
            self._cell,
        )

    def _start(
        self, job: "_Block", guesses: int, key: tuple[int, ...], make: Callable[[], list[Launch]]
    ) -> None:
        """Upload the job and run its launches. `key` names them, and starts with `most`."""
        samples, (half, path) = job.struct.samples, self._timing
        samples.rows, samples.count, samples.most = *self._points, key[0]
        samples.cell, samples.per_metre = self._cell, 1 / self._cell
        samples.per_half, samples.has_path = 1 / (half or 1.0), path is not None
        if path is not None:
            job.path[:] = path[:, :3].reshape(-1, 12)
        if key not in self._graphs:
            launches, size = make(), ctypes.sizeof(job.struct) + job.guesses[:guesses].nbytes

            def queue() -> None:
                upload(job.on_device, job.pinned.address, size, self._stream)
                for launch in launches:
                    self._module.launch(launch)

            self._graphs[key] = capture(self._stream, queue)
        self._graphs[key].launch(self._stream)


class _Block:
    """A struct with `samples` and then the guesses, in pinned memory, and room on the device."""

    def __init__(
        self, allocate: Callable[[int], int], head: Any, guess: Any = ctypes.c_byte
    ) -> None:
        members = [("head", head), ("guesses", guess * MOST_GUESSES)]
        kind = type("Block", (ctypes.Structure,), {"_fields_": members})
        self.pinned = PinnedBuffer(ctypes.sizeof(kind))
        whole = self.pinned.as_struct(kind)
        self.struct, self.guesses = whole.head, _records(whole.guesses)
        self.path = np.ctypeslib.as_array(self.struct.samples.path)
        self.on_device = allocate(self.pinned.size)


def _records(array: Any) -> np.ndarray:
    return np.frombuffer(array, np.dtype(array._type_))


def _blocks(samples: int) -> int:
    return -(-samples * LEVELS // BLOCK)
