"""What tracking, searching and loading cost. Each report returns what it missed."""

import resource
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from gpu_cloud_node import Pipeline, Scan
from gpu_cloud_node.tools.simulation import Drive, Lidar, street

from .sites import SEED, save, site, thinned

TRACKING_MS, SEARCH_MS = {"cuda": 1.5}, {"cuda": 100, "numpy": 3000}
SIDE = 200.0  # m, of the map that is searched
LIDAR = Lidar(street(seed=SEED), Drive(), noise=0.02)  # 64 beams


def report(backend: str, peers: bool, count: int = 24) -> list[str]:
    points, sweeps = _square(), [LIDAR.sweep(30 + index) for index in range(count)]
    with TemporaryDirectory() as folder:
        pipeline = _pipeline(backend, save(Path(folder, "map.pcd"), points))
    searches, tracking = [], []
    for sweep in sweeps[:3]:
        pipeline.reset()
        searches.append(_timed(pipeline, sweep.cloud)[1])
    for sweep in sweeps[3:]:
        state, milliseconds = _timed(pipeline, sweep.cloud)
        tracking += [milliseconds] * (state == "tracking")
    search, track = np.median(searches), np.median(tracking)
    print(f"\nOn {backend}, in {len(points):,} points over {SIDE:g} x {SIDE:g} m: median ms\n")
    print(f"| | ms |\n|---|---|\n| A search | {search:.0f} |\n| Tracking | {track:.2f} |")
    if peers:
        _report_peers(points, sweeps)
    missed = [f"a search takes {search:.0f} ms"] * int(search > SEARCH_MS[backend])
    return missed + [f"tracking takes {track:.2f} ms"] * int(
        track > TRACKING_MS.get(backend, np.inf)
    )


def report_largest(backend: str) -> list[str]:
    """The square, side by side in 1 x 1 km. All but one of its copies are mirrored."""
    square = _square()
    shifts = SIDE * (np.indices((5, 5, 1)).reshape(3, -1).T - (2, 2, 0))
    points = np.vstack(
        [(square * (1, -1 if by.any() else 1, 1) + by).astype("f4") for by in shifts]
    )
    points = np.vstack([points, points[: 2**24 - len(points)] + np.float32(0.03)])[: 2**24]
    with TemporaryDirectory() as folder:
        path, count = save(Path(folder, "map.pcd"), points), len(points)
        del points
        started = perf_counter()
        pipeline = _pipeline(backend, path)
    loading = perf_counter() - started
    states, times = zip(*(_timed(pipeline, LIDAR.sweep(30 + index).cloud) for index in range(8)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"\nOn {backend}, {count:,} points over 1 x 1 km load in {loading:.0f} s.")
    print(f"The process peaks at {peak:.1f} GB. Its slowest search takes {max(times):.0f} ms.")
    return [] if states[-1] == "tracking" else ["the robot is not found in the largest map"]


def _square() -> np.ndarray:
    points = site("town").map()
    return points[(np.abs(points[:, :2] - (50, 50)) < SIDE / 2).all(axis=1)]


def _pipeline(backend: str, path: str) -> Pipeline:
    return Pipeline({"backend": backend, "voxel.leaf_size": 0.25, "localization.map": path})


def _timed(pipeline: Pipeline, cloud: object) -> tuple[str, float]:
    *_, frame = pipeline.steps(Scan(cloud))
    return frame.localization.state, frame.status["localization.ms"]


def _report_peers(points: np.ndarray, sweeps: list) -> None:
    """small_gicp starts from the true pose, with its map prepared once."""
    import kiss_matcher
    import small_gicp

    target, tree = small_gicp.preprocess_points(points.astype(float), 0.25)
    coarse, searches, tracking = thinned(points, 0.3), [], []
    for index, sweep in enumerate(sweeps[:8]):
        xyz, started = thinned(sweep.deskewed[sweep.valid], 0.25), perf_counter()
        source = small_gicp.preprocess_points(xyz.astype(float), 0.25, num_threads=4)[0]
        small_gicp.align(target, source, tree, sweep.world_from_sensor, num_threads=4)
        tracking.append(perf_counter() - started)
        if index < 2:
            started = perf_counter()
            kiss_matcher.KISSMatcher(0.3).estimate(xyz, coarse)
            searches.append(perf_counter() - started)
    print(f"| KISS-Matcher's search, the map's features included | {1e3 * min(searches):.0f} |")
    print(f"| small_gicp's tracking, on 4 threads | {1e3 * np.median(tracking):.1f} |")
