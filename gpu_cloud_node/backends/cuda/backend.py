"""One upload, one graph launch and one wait for each frame. CuPy raises on every CUDA error."""

from collections import defaultdict
from collections.abc import Sequence
from ctypes import sizeof
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from ...cloud import Cloud
from ...errors import BackendError
from ...settings import Settings
from ..arithmetic import describe_plane
from ..job import COUNTERS, Job, Output
from . import structs
from .describe import FrameWriter
from .memory import PinnedBuffer, never_collect
from .schedule import Launch, Shape, schedule
from .source import OPTIONS, kernel_names, kernel_source
from .staging import Stager, default_threads
from .uploads import Uploads, aligned
from .workspace import Workspace

_BLOCKS_PER_PROCESSOR = 4


class CudaBackend:
    def __init__(self, settings: Settings) -> None:
        number, count = settings["cuda.device"], runtime.getDeviceCount()
        if number >= count:
            raise BackendError(f"cuda.device is {number}, but this machine has {count} GPU(s)")
        properties = runtime.getDeviceProperties(number)
        memory = settings["cuda.memory"]
        if memory == "auto":
            memory = "mapped" if properties["integrated"] else "pinned"
        self._capacity = settings["max_points"]
        self._blocks = min(
            properties["multiProcessorCount"] * _BLOCKS_PER_PROCESSOR,
            -(-self._capacity // structs.BLOCK),
        )
        self._device = cupy.cuda.Device(number)
        with self._device:
            source = kernel_source()
            module = cupy.RawModule(code=source, options=OPTIONS)
            self._kernels = {name: module.get_function(name) for name in kernel_names(source)}
            self._stream = cupy.cuda.Stream(non_blocking=True)
            self._workspace = Workspace(self._capacity, self._blocks, self._stream)
            self._stager = Stager(settings["cuda.copy_threads"] or default_threads())
            self._uploads = Uploads(self._workspace, memory == "mapped", self._stager)
        self._writer = FrameWriter(self._workspace.frame.as_struct(structs.Frame))
        self._report = self._workspace.report.as_struct(structs.Report)
        self._graphs: dict[Shape, Any] = {}
        self._running = False
        self.description = (
            f"{properties['name'].decode()}, CuPy {cupy.__version__}, {memory} memory, "
            f"{self._workspace.device.size / 1e6:.0f} MB workspace"
        )

    def holds(self, clouds: Sequence[Cloud]) -> bool:
        """Whether the workspace has room for these inputs."""
        points = size = 0
        for cloud in clouds:
            points, size = points + len(cloud), size + aligned(len(cloud.data))
        return points <= self._capacity and size <= self._workspace.byte_capacity

    def fits(self, job: Job) -> bool:
        """Whether it also has room for the job's working rows and its output."""
        largest = max(job.points * job.plan.row_size, _output_bound(job))
        return largest <= self._workspace.byte_capacity and all(
            len(source.plan.copies) <= structs.MAX_COPIES for source in job.sources
        )

    def prefetch(self, cloud: Cloud) -> None:
        with self._device:
            self._settle()
            self._uploads.prefetch(cloud)

    def upload(self, clouds: Sequence[Cloud]) -> list[int]:
        """Start the transfer of the next job's clouds, and return their device addresses."""
        with self._device:
            self._settle()
            self._running = True
            return self._uploads.place(clouds, self._stream)

    def run(self, job: Job, inputs: list[int]) -> Output:
        buffer = self._describe(job, inputs)
        with self._device:
            shape = Shape.of(job.plan, len(job.sources))
            (self._graphs.get(shape) or self._capture(shape)).launch(self._stream)
            self._settle()
        return self._output(job, buffer)

    def profile(self, job: Job) -> dict[str, float]:
        shape, stream = Shape.of(job.plan, len(job.sources)), self._stream
        marks: list[tuple[str, Any]] = []

        def mark(stage: str) -> None:
            marks.append((stage, stream.record()))

        with self._device, stream:
            mark("")
            self._describe(job, self.upload([source.cloud for source in job.sources]))
            self._upload_frame(shape)
            mark("upload")
            self._launch(Launch("", "hold", (4_000_000,), 1))
            mark("")
            for launch in schedule(shape, self._capacity):
                self._launch(launch)
                mark(launch.stage)
            self._settle()
            times: dict[str, float] = defaultdict(float)
            for (_, start), (stage, end) in pairwise(marks):
                times[stage] += cupy.cuda.get_elapsed_time(start, end)
        return {stage: time for stage, time in times.items() if stage}

    def close(self) -> None:
        self._stager.close()
        try:
            self._stream.synchronize()
        except runtime.CUDARuntimeError:
            never_collect(self)
        self._workspace.device.free()

    def _settle(self) -> None:
        """Wait for queued work. An interrupted call may have left some."""
        if self._running:
            self._stream.synchronize()
            self._running = False

    def _describe(self, job: Job, inputs: list[int]) -> PinnedBuffer:
        buffer = self._workspace.output_buffer(_output_bound(job))
        self._writer.write(job, inputs, self._workspace.rows, buffer.device_address)
        return buffer

    def _capture(self, shape: Shape) -> Any:
        with self._stream:
            self._stream.begin_capture()
            try:
                self._upload_frame(shape)
                for launch in schedule(shape, self._capacity):
                    self._launch(launch)
            finally:
                graph = self._stream.end_capture()
        self._graphs[shape] = graph
        return graph

    def _upload_frame(self, shape: Shape) -> None:
        size = structs.Frame.sources.offset + shape.sources * sizeof(structs.Source)
        device, host = self._workspace.pointers.frame, self._workspace.frame.address
        runtime.memcpyAsync(device, host, size, runtime.memcpyHostToDevice, self._stream.ptr)

    def _launch(self, launch: Launch) -> None:
        numbers = (np.int32(n) if isinstance(n, int) else np.float64(n) for n in launch.arguments)
        grid = launch.blocks or self._blocks, launch.rows
        self._kernels[launch.kernel](grid, (structs.BLOCK,), (self._workspace.argument, *numbers))

    def _output(self, job: Job, buffer: PinnedBuffer) -> Output:
        report, settings, step = self._report, job.plan.settings, job.plan.layout.point_step
        counts = dict(zip(COUNTERS, report.counts[:]))
        size = step * (job.points if settings["output.organized"] else counts["kept"])
        has_ground = job.pack_ground and settings["ground.mode"] != "none"
        end = aligned(size) + step * counts["ground"] if has_ground else size
        data = buffer.lend()
        if buffer is self._workspace.reserve:
            data = data[:end].copy()
        plane = None
        if report.plane_found:
            fit = report.plane
            anchor, slope = (fit.anchor.x, fit.anchor.y, fit.anchor.z), (fit.a, fit.b, fit.c)
            plane = describe_plane(anchor, slope, report.plane_inliers, report.plane_squares)
        return Output(data[:size], data[aligned(size) : end] if has_ground else None, counts, plane)


def _output_bound(job: Job) -> int:
    settings = job.plan.settings
    twice = settings["output.organized"] and settings["ground.mode"] != "none"
    return job.points * job.plan.layout.point_step * (2 if twice else 1) + 2 * structs.ALIGNMENT
