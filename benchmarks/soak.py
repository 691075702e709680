"""Many frames of varying size and layout: host memory, device memory and p99 have to stay flat.

python -m benchmarks.soak [--frames 100000] [--backend cuda]
"""

import argparse
import resource
import sys
from pathlib import Path

import numpy as np

from gpu_cloud_node import Cloud, Pipeline, Settings
from gpu_cloud_node.tools.simulation import DRIVERS, Lidar, rigid

PARTS = 10
MOST_GROWTH = (1.5, 1.02, 1.0)  # of p99, host memory and device memory
CHECK_EVERY = 97  # frames between comparisons with NumPy's bytes


def memory_mb(backend: str) -> tuple[float, float]:
    """This process's resident memory, and the memory in use on the device."""
    host = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    if backend != "cuda":
        return host / 1e6, 0.0
    from cupy.cuda import runtime

    free, total = runtime.memGetInfo()
    return host / 1e6, (total - free) / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--backend", choices=("cuda", "numpy"), default="cuda")
    args = parser.parse_args()

    job = {"filter.min_range": 1, "filter.max_range": 100, "voxel.leaf_size": 0.25}
    pipeline = Pipeline(Settings({**job, "backend": args.backend, "cuda.min_points": 0}))
    twin = Pipeline(Settings({**job, "backend": "numpy"}))
    sweeps = [Lidar(driver=name, beams=128).sweep().cloud.to_numpy() for name in DRIVERS]
    rng = np.random.default_rng(0)
    differing, parts = 0, []

    print(pipeline.backend_reason)
    print("| Frames | p50 ms | p99 ms | Host MB | Device MB |\n|---|---|---|---|---|")
    times = np.empty(args.frames // PARTS)
    for part in range(PARTS):
        for frame in range(len(times)):
            sweep = sweeps[rng.integers(len(sweeps))]
            cloud = Cloud.from_numpy(sweep[: rng.integers(len(sweep) + 1)])
            transform = rigid(rng.normal(size=3), rng.normal(size=3))
            result = pipeline.process(cloud, transform)
            times[frame] = result.stats.total_ms
            if frame % CHECK_EVERY == 0:
                expected = twin.process(cloud, transform).cloud.data
                differing += not np.array_equal(result.cloud.data, expected)
        p50, p99 = np.percentile(times, [50, 99])
        host, device = memory_mb(args.backend)
        parts.append(np.array([p99, host, device]))
        done = (part + 1) * len(times)
        print(f"| {done:,} | {p50:.3f} | {p99:.3f} | {host:.1f} | {device:.1f} |", flush=True)
    print(f"fallbacks: {dict(pipeline.fallbacks)}; checked frames that differ: {differing}")
    grown = (parts[-1] > parts[1] * MOST_GROWTH).any()  # the first part warms up
    print("p99 or memory has grown" if grown else "p99 and memory are flat")
    return int(bool(differing or grown or pipeline.fallbacks))


if __name__ == "__main__":
    sys.exit(main())
