"""The grid on the GPU. Cells and voxels lie in dense arrays, over which the window wraps around."""

import ctypes
from typing import Any

import numpy as np
from cupy.cuda import runtime

from ...backends.cuda.graph import Launch
from ...backends.cuda.memory import DeviceMemory, PinnedBuffer
from ...backends.cuda.module import Module, capture
from ...backends.cuda.results import ResultMemory
from ...backends.device import Device
from ...cloud.margins import MARGIN_AFTER, MARGIN_BEFORE
from ...stages.rays import DeviceRays, Rays
from . import kernels
from .method import FANS, PLACE_BITS, ROWS, Geometry, Picture, View

_BLOCKS_PER_PROCESSOR = 8
_GROWTH = 20_000  # points by which a frame may add to the cloud at no extra cost
_USUAL_POINTS = 200_000  # for which pinned memory is ready, as it is slow to get


class CudaStore:
    def __init__(self, geometry: Geometry, device: Device) -> None:
        self._geometry, self._gpu, self._stream = geometry, device.gpu, device.stream
        self._memory, self._results = DeviceMemory(), ResultMemory(device.stream)
        self._first, self._graphs = (0, 0), dict[int, Any]()
        self._uploaded = 0, 0  # the address and the size of rays that came from the host
        structs, cells = kernels.source().structs, geometry.side**2
        self._counts_size = ctypes.sizeof(structs["Counts"]) + 8 * geometry.side
        with self._gpu:
            processors = runtime.getDeviceProperties(self._gpu.id)["multiProcessorCount"]
            self._module = Module(kernels.source(), processors * _BLOCKS_PER_PROCESSOR)
            self._view = PinnedBuffer(ctypes.sizeof(structs["View"])).as_struct(structs["View"])
            self._cells, report = PinnedBuffer(cells).lend().view(np.int8), PinnedBuffer(8)
            self._report = report.as_struct(ctypes.c_int * 2)  # see grid.cuh
            grid = self._grid = structs["Grid"](
                side=geometry.side,
                bins=geometry.bins,
                layers=geometry.layers,
                thickness=geometry.thickness,
                resolution=geometry.resolution,
                per_mm=1 / geometry.resolution,
                per_place=(1 << PLACE_BITS) / geometry.resolution,
                reach=geometry.bins * geometry.resolution,
                metres=geometry.resolution / 1000,
            )
            grid.view, grid.report = self._zeros(ctypes.sizeof(self._view)), report.device_address
            grid.counts, grid.cells = self._zeros(self._counts_size), self._zeros(cells)
            grid.row_counts = grid.counts + ctypes.sizeof(structs["Counts"])
            grid.voxels, grid.hits = map(self._zeros, [8 * cells * geometry.layers] * 2)
            for name in ("floor", "used", "sure", "starts", "columns"):
                setattr(grid, name, self._zeros(4 * cells))
            self._results.reserve(4 * 16 * _USUAL_POINTS)
            for sensors in (0, 1):
                self._graph(sensors)

    def update(self, rays: Rays, view: View) -> Picture:
        side, struct = self._geometry.side, self._view
        with self._gpu:
            graph = self._graph(len(view.eyes))
            self._describe(rays.on_device or self._upload(rays), view)
            # The cloud's size is not known yet. If it outgrows its room, it is written again.
            for work in (graph, self._graphs[0]):
                struct.room = self._report[0] + _GROWTH
                size = MARGIN_BEFORE + 16 * struct.room + MARGIN_AFTER
                struct.cloud = self._results.take(size) + MARGIN_BEFORE
                work.launch(self._stream)
                self._stream.synchronize()
                if self._report[0] <= struct.room:
                    break
        end = MARGIN_BEFORE + 16 * self._report[0]
        rows = self._results.hand_over(end + MARGIN_AFTER)[MARGIN_BEFORE:end]
        return Picture(self._cells.reshape(side, side).copy(), rows, self._report[1])

    def load(
        self, first: tuple[int, int], floor: np.ndarray, keys: np.ndarray, voxels: np.ndarray
    ) -> None:
        self._first, both = first, np.concatenate([voxels.view(np.int32), keys])
        with self._gpu, self._stream:
            address = self._memory.allocate(both.nbytes + 1)
            self._copy(address, both.ctypes.data, both.nbytes)
            self._copy(self._grid.floor, floor.ctypes.data, floor.nbytes)
            arguments = np.uint64(address + voxels.nbytes), np.uint64(address), len(keys)
            self._module.launch(Launch("", "grid_load", (self._grid, *arguments)))
            self._stream.synchronize()
            self._memory.release(address)

    def close(self) -> None:
        self._memory.free_after(self._stream, self)

    def _describe(self, rays: DeviceRays, view: View) -> None:
        struct, side = self._view, self._geometry.side
        struct.ends, struct.tags, struct.count = rays
        struct.sensors, struct.corner[:] = len(view.eyes), view.corner
        for eye, given in zip(struct.eyes, view.eyes):
            eye.x, eye.y, eye.z, eye.foot = given
        for axis, (new, old) in enumerate(zip(view.first, self._first)):
            struct.moved[axis] = side if view.is_new else min(max(new - old, -side), side)
            struct.shift[axis] = (struct.shift[axis] + struct.moved[axis]) % side
        for name, value in zip(view.heights._fields, view.heights):
            setattr(struct, name, value)
        struct.step, struct.grade = view.step, view.grade
        struct.is_still, struct.ticks, self._first = view.is_still, view.ticks, view.first

    def _graph(self, sensors: int) -> Any:
        """A frame of this many sensors. With none, it only writes the picture."""
        if sensors not in self._graphs:
            for eye in self._view.eyes[:sensors]:
                eye.image = eye.image or self._zeros(kernels.IMAGE_BYTES)
                eye.polar = eye.polar or self._zeros(4 * FANS * self._grid.bins)
            self._graphs[sensors] = capture(self._stream, lambda: self._queue(sensors))
        return self._graphs[sensors]

    def _queue(self, sensors: int) -> None:
        grid, stream = self._grid, self._stream.ptr

        def launch(kernel: str, blocks: int = 0, rows: int = 1) -> None:
            self._module.launch(Launch("", kernel, (grid,), blocks, rows))

        self._copy(grid.view, ctypes.addressof(self._view), ctypes.sizeof(self._view))
        if sensors:
            runtime.memsetAsync(grid.counts, 0, self._counts_size, stream)
            for eye in self._view.eyes[:sensors]:
                runtime.memsetAsync(eye.image, 255, 8 * FANS * ROWS, stream)
            launch("grid_pixels")
            launch("grid_fans", FANS, sensors)
            launch("grid_traits", FANS, sensors)
            launch("grid_cells")
            launch("grid_hits")
            launch("grid_voxels")
        launch("grid_rows", grid.side)
        launch("grid_cloud")
        self._copy(self._cells.ctypes.data, grid.cells, len(self._cells))

    def _upload(self, rays: Rays) -> DeviceRays:
        """For a frame whose stages ran on the CPU, such as one above `max_points`."""
        assert rays.ends is not None and rays.tags is not None
        parts = rays.ends.T.ravel(), np.array([len(rays.tags)], np.int32), rays.tags
        data = np.concatenate([part.view(np.uint8) for part in parts])
        if len(data) > self._uploaded[1]:
            old, size = self._uploaded[0], len(data) * 5 // 4
            self._uploaded = self._memory.allocate(size), size
            if old:
                self._memory.release(old)
        ends = self._uploaded[0]
        self._copy(ends, data.ctypes.data, len(data))
        self._stream.synchronize()
        return DeviceRays(ends, ends + rays.ends.nbytes + 4, ends + rays.ends.nbytes)

    def _zeros(self, size: int) -> int:
        address = self._memory.allocate(size)
        runtime.memsetAsync(address, 0, size, self._stream.ptr)
        return address

    def _copy(self, target: int, source: int, size: int) -> None:
        runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, self._stream.ptr)
