"""What moving the bytes costs: the bare copies, and our two ways to reach the GPU."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.timing import Call, rotating
from gpu_cloud_node.tools.bench.workload import JOB, buffers, open_pipeline, processing

from ..checks import check_bytes
from ..context import CUDA, NUMPY, OUSTER, VELODYNE, XYZI, Context, medians, require_gpu
from ..report import Item, Table, Target

_ORDINARY, _PINNED, _STAGING = "Ordinary memory", "Pinned memory", "Host copy to pinned"
_RATIOS = ("Over ordinary", "Over pinned")


def floors(context: Context) -> Iterator[Item]:
    require_gpu()
    table = Table(
        "One upload of the input and one download of the output's size, with no work between, "
        "beside the whole job; and one thread's copy of the input into pinned memory. Median ms.",
        ["Cloud", "MB up", "MB down", _ORDINARY, _PINNED, _STAGING, CUDA, *_RATIOS],
    )
    with open_pipeline("cuda", JOB) as pipeline:
        for sweep in (XYZI, OUSTER, VELODYNE):
            label, cloud = context.sweep(sweep)
            clouds = buffers(cloud)
            ours = processing(pipeline, clouds)
            down = ours().cloud.data.nbytes
            p50 = medians(context.time({**_bare_copies(clouds, down), CUDA: ours}, 0.15))
            over = p50[CUDA] / p50[_ORDINARY]
            megabytes = cloud.data.nbytes / 1e6, down / 1e6
            table.rows.append([label, *megabytes, *p50.values(), over, p50[CUDA] / p50[_PINNED]])
            if sweep == VELODYNE:
                yield Target(f"CUDA over its bare ordinary copies, {label}", over, "at most", 1.4)
    yield table


def _bare_copies(clouds: list[Cloud], down: int) -> dict[str, Call]:
    import cupy
    import cupyx

    runtime, stream = cupy.cuda.runtime, cupy.cuda.Stream(non_blocking=True)
    inputs = [cloud.data for cloud in clouds]
    up = inputs[0].nbytes
    device = cupy.empty(max(up, down), np.uint8)
    pinned_in, pinned_out = (cupyx.empty_pinned((size,), np.uint8) for size in (up, down))
    pinned_in[:] = inputs[0]

    def round_trip(source: np.ndarray, target: np.ndarray) -> None:
        there = device.data.ptr
        runtime.memcpyAsync(there, source.ctypes.data, up, runtime.memcpyHostToDevice, stream.ptr)
        runtime.memcpyAsync(target.ctypes.data, there, down, runtime.memcpyDeviceToHost, stream.ptr)
        stream.synchronize()

    return {
        _ORDINARY: rotating(partial(round_trip, target=np.ones(down, np.uint8)), inputs),
        _PINNED: partial(round_trip, pinned_in, pinned_out),
        _STAGING: rotating(partial(np.copyto, pinned_in), inputs),
    }


def memory(context: Context) -> Iterator[Item]:
    require_gpu()
    yield Target("Device memory of the default workspace", _workspace_mb(), "at most", 400, " MB")
    variants: dict[str, dict[str, str | int]] = {
        "pinned": {"cuda.memory": "pinned"},
        "mapped": {"cuda.memory": "mapped"},
        **{
            f"pinned, {threads} copying": {"cuda.memory": "pinned", "cuda.copy_threads": threads}
            for threads in (1, 2, 4, 8)
        },
    }
    table = Table("`cuda.memory` and `cuda.copy_threads`. Median ms.", ["Cloud", *variants])
    with ExitStack() as stack:
        opened = {
            name: stack.enter_context(open_pipeline("cuda", {**JOB, **changes}))
            for name, changes in variants.items()
        }
        for sweep in (XYZI, OUSTER, VELODYNE):
            label, cloud = context.sweep(sweep)
            clouds = buffers(cloud)
            calls = {name: processing(pipeline, clouds) for name, pipeline in opened.items()}
            reference = processing(open_pipeline("numpy", JOB), clouds)
            yield from check_bytes({NUMPY: reference, **calls}, label)
            table.rows.append([label, *medians(context.time(calls, 0.12)).values()])
    yield table


def _workspace_mb() -> float:
    """As the driver counts it, without the context and the kernels, which are loaded already."""
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    before, _ = cupy.cuda.runtime.memGetInfo()
    with open_pipeline("cuda", {}):
        return (before - cupy.cuda.runtime.memGetInfo()[0]) / 1e6
