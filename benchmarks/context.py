"""What every section shares: the sweeps, the backends that work here, and how long to measure."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpu_cloud_node import BackendError, Cloud, Pipeline
from gpu_cloud_node.tools.bench.native import Missing
from gpu_cloud_node.tools.bench.timing import Call, Timing, back_to_back
from gpu_cloud_node.tools.bench.workload import JOB, open_pipeline, read_sweep, simulated

XYZI, OUSTER, VELODYNE = "ouster_os2_128_xyzi", "ouster_os1_128_0", "velodyne_vls128"
CUDA, NUMPY = "CUDA", "NumPy"


@dataclass(frozen=True)
class Context:
    clouds: Path | None = None
    effort: float = 1.0
    max_points: int = 10_000_000

    def sweep(self, name: str) -> tuple[str, Cloud]:
        """The real sweep, or else a simulated one of its size and layout, and a name for it."""
        if self.clouds and (path := self.clouds / f"{name}.npz").exists():
            return name, read_sweep(path)
        return f"simulated stand-in for {name}", _stand_in(name)

    def time(self, calls: Mapping[str, Call], seconds: float = 0.3) -> dict[str, Timing]:
        return back_to_back(calls, seconds * self.effort)

    def count(self, usual: int) -> int:
        return max(1, round(usual * self.effort))


@cache
def _stand_in(name: str) -> Cloud:
    if name == VELODYNE:
        return simulated("velodyne", columns=1640)
    cloud = simulated("ouster")
    return cloud if name == OUSTER else Cloud.from_numpy(xyzi(cloud))


def xyzi(cloud: Cloud) -> np.ndarray:
    return np.column_stack([cloud.xyz(), cloud.to_numpy()["intensity"]]).astype(np.float32)


@cache
def why_no_gpu() -> str | None:
    try:
        open_pipeline("cuda", JOB).close()
    except BackendError as error:
        return str(error)
    return None


def require_gpu() -> None:
    if reason := why_no_gpu():
        raise Missing(reason)


@contextmanager
def pipelines(changes: Mapping[str, Any], points: int = 0) -> Iterator[dict[str, Pipeline]]:
    """One for each backend that works here."""
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(open_pipeline(name.lower(), changes, points))
            for name in ([NUMPY] if why_no_gpu() else [CUDA, NUMPY])
        }


def medians(timings: Mapping[str, Timing]) -> dict[str, float]:
    return {name: timing.p50 for name, timing in timings.items()}
