"""CuPy's array calls and Thrust. They do the whole job, for x, y, z and intensity."""

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.timing import rotating
from gpu_cloud_node.tools.bench.workload import JOB, TARGET_FROM_SENSOR, buffers, open_pipeline

from ..context import require_gpu
from .arrays import downsample
from .peer import Peer
from .thrust import Thrust


def cupy_arrays(cloud: Cloud) -> Peer:
    require_gpu()
    import cupy

    call = rotating(lambda one: downsample(cupy, one).get(), buffers(cloud))
    return Peer(call, lambda done: done[:, :3], _ours(cloud).xyz(), cupy.__version__)


def thrust(cloud: Cloud, key_bits: int = 64) -> Peer:
    peer = Thrust(cloud, key_bits)
    call = rotating(peer.run, buffers(cloud))
    return Peer(call, lambda count: peer.result(count)[:, :3], _ours(cloud).xyz())


def _ours(cloud: Cloud) -> Cloud:
    with open_pipeline("numpy", JOB) as pipeline:
        return pipeline.process(cloud, transform=TARGET_FROM_SENSOR).cloud
