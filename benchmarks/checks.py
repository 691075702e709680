"""A figure counts only if the output behind it is right."""

from collections.abc import Iterator, Mapping

import numpy as np

from gpu_cloud_node import Result
from gpu_cloud_node.tools.bench.timing import Call
from gpu_cloud_node.tools.bench.workload import same_bytes

from .report import Failure

TOLERANCE = 1e-3  # m; the peers sum in float32


def agreement(points: np.ndarray, expected: np.ndarray) -> float:
    """The share of points that have a partner in the other set, whichever way round is worse."""
    from scipy.spatial import cKDTree

    if not (len(points) and len(expected) and np.isfinite(points).all()):
        return float(len(points) == len(expected) == 0)
    return min(
        float(np.mean(cKDTree(a).query(b, distance_upper_bound=TOLERANCE)[0] < np.inf))
        for a, b in ((points, expected), (expected, points))
    )


def check_bytes(calls: Mapping[str, Call], case: str) -> Iterator[Failure]:
    """`calls` process the same cloud in ways that must not change a byte."""
    return check_results({name: call() for name, call in calls.items()}, case)


def check_results(results: Mapping[str, Result], case: str) -> Iterator[Failure]:
    first, expected = next(iter(results.items()))
    for name, result in results.items():
        if result.stats.fallback:
            yield Failure(f"{case}: {name} fell back to NumPy ({result.stats.fallback})")
        if not same_bytes(result.cloud, expected.cloud):
            yield Failure(f"{case}: {first} and {name} give different bytes")
