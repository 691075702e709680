"""The map on the GPU. Each engine has its own stream, so that a search holds up no frame."""

import copy
from typing import Any

import cupy
import numpy as np

from ...backends.cuda.graph import Launch
from ...backends.cuda.memory import DeviceMemory, PinnedBuffer, upload
from ...backends.cuda.module import Module
from ...backends.cuda.source import BLOCK
from ...backends.device import Device
from ...matching import kernels as matching
from ...matching.cuda_matcher import CudaMatcher
from ...matching.table import Table
from .kernels import RAY_LANES, source
from .map import Map
from .method import CELL, MOST_PLACES, MOST_POINTS, MOST_POSES, MOST_PROBES, SECTORS, TURNS

_QUESTION_BYTES = 4 * max(4 * MOST_POINTS + 12 * MOST_POSES, SECTORS * TURNS * MOST_PROBES)
_ANSWER_BYTES = max(MOST_POSES * MOST_POINTS, 2 * SECTORS * MOST_PLACES)


class DeviceMap:
    """A map's arrays on the device."""

    def __init__(self, site: Map, device: Device) -> None:
        self.memory = DeviceMemory()
        self.plan = plan = site.plan
        self.struct = struct = source().structs["Site"]()
        with device.gpu:
            self.module, self._stream = Module(source(), 1), cupy.cuda.Stream(non_blocking=True)
            self._put_table(struct.windows.table, site.windows.table)
            self._put_table(struct.bricks, site.bricks)
            struct.windows.patches = self._put(site.windows.patches)
            struct.masks, struct.pixels = self._put(site.masks), self._put(plan.pixels)
            self._stream.synchronize()
        struct.corner[:], struct.is_sparse = plan.corner.tolist(), site.is_sparse
        struct.width, struct.height = plan.width, plan.height
        struct.lowest, struct.highest = plan.lowest, plan.highest

    def _put_table(self, struct: Any, table: Table) -> None:
        struct.slots, struct.size = self._put(table.slots), table.size

    def _put(self, array: np.ndarray) -> int:
        address = self.memory.allocate(array.nbytes)
        upload(address, array.ctypes.data, array.nbytes, self._stream)
        return address


class CudaEngine:
    def __init__(self, site: DeviceMap, device: Device) -> None:
        self._site, self._gpu, self._memory = site, device.gpu, DeviceMemory()
        with self._gpu:
            on_stream = copy.copy(device)
            self._stream = on_stream.stream = cupy.cuda.Stream(non_blocking=True)
            self._question, self._answer = map(PinnedBuffer, (_QUESTION_BYTES, _ANSWER_BYTES))
            self._asked = self._memory.allocate(_QUESTION_BYTES)
        self.plan, self._answered = site.plan, self._answer.device_address
        fixed = matching.source().structs["FixedMap"].from_buffer_copy(site.struct.windows)
        self.matcher = CudaMatcher(CELL, on_stream, fixed)

    def survey(self, points: np.ndarray) -> np.ndarray:
        count = len(points)
        arguments = self.matcher.map, np.uint64(self._asked), count, np.uint64(self._answered)
        found = self._run([points], "survey", [arguments], count)
        return found[: 16 * count].view(np.float32).reshape(4, count).copy()

    def vote(self, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        if len(poses) > MOST_POSES:
            return np.vstack([self.vote(points, part) for part in np.array_split(poses, 2)])
        count, rows = len(points), len(poses)
        addresses = map(np.uint64, (self._asked + points.nbytes, self._answered))
        arguments = self._site.struct, np.uint64(self._asked), count, *addresses
        question = [points, poses[:, :3].astype(np.float32)]
        votes = self._run(question, "vote", [arguments], count * RAY_LANES, rows)
        return votes[: rows * count].reshape(rows, count).copy()

    def correlate(self, probes: np.ndarray, start: int, count: int) -> np.ndarray:
        threads = -(-count // 4)
        launches = [  # one for each sector, so that a frame's kernels can run between them
            (
                self._site.struct,
                np.uint64(self._asked + sector * probes[:TURNS].nbytes),
                *(probes.shape[1], start, count),
                np.uint64(self._answered + sector * 8 * threads),
            )
            for sector in range(SECTORS)
        ]
        scores = self._run([probes], "correlate", launches, threads)[: SECTORS * 8 * threads]
        return scores.view(np.uint16).reshape(SECTORS, -1)[:, :count].copy()

    def close(self) -> None:
        """Frees the map too, so close every engine of it."""
        self._memory.free_after(self._stream, self)
        self.matcher.close()
        self._site.memory.free()

    def _run(
        self,
        question: list[np.ndarray],
        kernel: str,
        launches: list[Any],
        threads: int,
        rows: int = 1,
    ) -> np.ndarray:
        """Upload the question, and launch with each tuple of arguments. The answer's bytes."""
        parts = [part.ravel().view(np.uint8) for part in question]
        size, blocks = sum(map(len, parts)), max(-(-threads // BLOCK), 1)
        np.concatenate(parts, out=self._question.lend()[:size])
        with self._gpu, self._stream:
            upload(self._asked, self._question.address, size, self._stream)
            for arguments in launches:
                self._site.module.launch(Launch("", kernel, arguments, blocks, rows))
            self._stream.synchronize()
        return self._answer.lend()
