"""A figure counts only if the output behind it is right."""

from collections.abc import Iterator, Mapping

import numpy as np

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
    (first, expected), *others = ((name, call().cloud) for name, call in calls.items())
    for name, cloud in others:
        if not same_bytes(cloud, expected):
            yield Failure(f"{case}: {first} and {name} give different bytes")
