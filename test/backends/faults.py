"""Real GPU faults. Run them in a child process: an illegal access ends the CUDA context."""

from contextlib import suppress


def illegal_access():
    import cupy

    from gpu_cloud_node.backends.cuda.memory import never_collect

    kernel = cupy.RawKernel(
        'extern "C" __global__ void stray() { *(volatile int*)16 = 1; }', "stray"
    )
    never_collect(kernel)
    kernel((1,), (1,), ())
    with suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.runtime.deviceSynchronize()


def fill_memory(leave):
    """Take all device memory but `leave` bytes, and return the allocation."""
    from cupy.cuda import runtime

    return runtime.malloc(runtime.memGetInfo()[0] - leave)
