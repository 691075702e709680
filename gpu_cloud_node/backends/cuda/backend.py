"""One upload, one graph launch and one wait for each frame. CuPy raises on every CUDA error."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from ...cloud import Cloud
from ..device import Device
from ..job import DEFAULT_OUTPUT, Job
from ..stage import Stage, Values
from ..twins import first_twins
from .graph import Launch
from .memory import PinnedBuffer, never_collect
from .module import Module, capture
from .program import Program
from .source import BLOCK, counter_names, stage_source
from .staging import Stager, default_threads
from .uploads import Uploads
from .workspace import Workspace

_BLOCKS_PER_PROCESSOR = 4
_MAX_CACHED = 64  # programs, and graphs


class CudaBackend:
    def __init__(self, settings: Values, stages: tuple[type[Stage], ...], device: Device) -> None:
        self.device, self.stream, number = device.gpu, device.stream, device.gpu.id
        properties = runtime.getDeviceProperties(number)
        memory = settings["cuda.memory"]
        # On Jetson, the GPU does not cache pinned memory (NVIDIA's "CUDA for Tegra" note), and the
        # kernels read points in small strided pieces. So `auto` copies there too.
        memory = "pinned" if memory == "auto" else memory
        capacity = settings["max_points"]
        blocks = min(
            properties["multiProcessorCount"] * _BLOCKS_PER_PROCESSOR, -(-capacity // BLOCK)
        )
        source = stage_source(stages)
        with self.device:
            self._module = Module(source, blocks)
            self.workspace = Workspace(capacity, blocks, self.stream, source.structs)
            self._stager = Stager(settings["cuda.copy_threads"] or default_threads(), number)
            self._uploads = Uploads(self.workspace, memory == "mapped", self._stager, number)
        self._counters = counter_names(stages)
        self._programs: dict[tuple[Any, ...], Program] = {}
        self._graphs: dict[tuple[Any, ...], Any] = {}
        self._running = False
        self._name = f"{properties['name'].decode()}, CuPy {cupy.__version__}, {memory} memory"

    @property
    def description(self) -> str:
        return f"{self._name}, {self.workspace.device.size / 1e6:.0f} MB workspace"

    def empty(self, size: int) -> np.ndarray:
        """Bytes that upload with no staging."""
        with self.device:
            return PinnedBuffer(max(size, 1)).lend()[:size]

    def prefetch(self, cloud: Cloud) -> None:
        with self.device:
            self.settle()
            self._uploads.prefetch(cloud)

    def upload(self, clouds: Sequence[Cloud]) -> list[int]:
        """Start the transfer of the next job's clouds, and return their device addresses."""
        with self.device:
            self.settle()
            self._running = True
            return self._uploads.place(clouds, self.stream)

    def reserve(self, job: Job) -> None:
        """Allocate and capture for jobs like this one, and let go of what other outputs held."""
        self.workspace.forget_results(
            {DEFAULT_OUTPUT, *(branch_job.branch.name for branch_job in job.branches)}
        )
        self._programs.clear()
        if job.branches:
            with self.device:
                self._program(job)

    def run(self, job: Job, addresses: list[int]) -> None:
        """Fills in each branch's outcome."""
        if not job.branches:
            return self.settle()
        with self.device:
            program = self._program(job)
            program.write(job, addresses)
            self._stager.finish()
            self._running = True
            program.captured.launch(self.stream)
            self.settle()
        program.read(job)

    def profile(self, job: Job) -> dict[str, float]:
        marks: list[tuple[str, Any]] = []

        def mark(stage: str) -> None:
            marks.append((stage, self.stream.record()))

        with self.device:
            program = self._program(job)
        with self.device, self.stream:
            mark("")
            program.write(job, self.upload([scan.cloud for scan in job.scans]))
            self._stager.finish()
            self._upload_structs(program)
            mark("upload")
            self._module.launch(Launch("", "hold", (4_000_000,), 1))
            mark("")
            for launch in program.launches:
                self._module.launch(launch)
                mark(launch.stage)
            self.settle()
            times: dict[str, float] = defaultdict(float)
            for (_, start), (stage, end) in pairwise(marks):
                times[stage] += cupy.cuda.get_elapsed_time(start, end)
        return {stage: time for stage, time in times.items() if stage}

    def settle(self) -> None:
        """Wait for queued work. An interrupted call may have left some."""
        if self._running:
            self._stager.finish()
            self.stream.synchronize()
            self._running = False

    def close(self) -> None:
        try:
            self._stager.finish()
            self.stream.synchronize()
        except runtime.CUDARuntimeError:
            never_collect(self)
        self._stager.close()
        self._programs.clear()
        self.workspace.forget_results(set())
        self.workspace.device.free()

    def _program(self, job: Job) -> Program:
        branches = [branch_job.branch for branch_job in job.branches]
        key = (job.has_depth, any(job.front_values), first_twins(job), *branches)
        program = self._programs.get(key)
        if program is None or job.points * program.row_size > self.workspace.row_bytes:
            size = job.points * max(
                branch_job.branch.context.rows.size for branch_job in job.branches
            )
            if size > self.workspace.row_bytes:
                self.workspace.grow_rows(size + size // 8)
                self._programs.clear()
            program = Program(job, self.workspace, self._counters)
            program.captured = self._graph(program)
            _remember(self._programs, key, program)
        return program

    def _graph(self, program: Program) -> Any:
        """Programs that launch the same share a graph."""
        key = (program.block.size, *program.launches)
        if key not in self._graphs:
            _remember(self._graphs, key, self._capture(program))
        return self._graphs[key]

    def _capture(self, program: Program) -> Any:
        def queue_frame() -> None:
            self._upload_structs(program)
            for launch in program.launches:
                self._module.launch(launch)

        self._stager.finish()  # or a helper's copy would be captured, and replayed in every frame
        return capture(self.stream, queue_frame)

    def _upload_structs(self, program: Program) -> None:
        device, host = self.workspace.block_address, self.workspace.pinned_block.address
        size = program.block.size
        runtime.memcpyAsync(device, host, size, runtime.memcpyHostToDevice, self.stream.ptr)


def _remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) >= _MAX_CACHED:
        del cache[next(iter(cache))]
    cache[key] = value
