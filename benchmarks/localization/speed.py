"""What tracking, searching and loading cost. Each report returns what it missed."""

import resource
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np

from gpu_cloud_node import Cloud, Pipeline, Scan
from gpu_cloud_node.cloud import MAX_POINTS
from gpu_cloud_node.tools.simulation import Drive, Lidar, street

from .sites import SEED, save, site, thinned

TRACKING_MS, SEARCH_MS = {"cuda": 1.5}, {"cuda": 100, "numpy": 3000}
SIDE = 200.0  # m, of the map that is searched
LIDAR = Lidar(street(seed=SEED), Drive(), noise=0.02)  # 64 beams


def report(backend: str, peers: bool, count: int = 36) -> list[str]:
    points, sweeps = _square(), [LIDAR.sweep(30 + index) for index in range(count)]
    with TemporaryDirectory() as folder:
        pipeline = _pipeline(backend, save(Path(folder, "map.pcd"), points))
    searches, tracking = [], []
    for sweep in sweeps[:5]:
        pipeline.reset()
        searches.append(_timed(pipeline, sweep.cloud)[1])
    for sweep in sweeps[5:]:
        state, milliseconds = _timed(pipeline, sweep.cloud)
        tracking += [milliseconds] * (state == "tracking")
    search, track = np.median(searches), np.median(tracking)
    print(f"\nOn {backend}, in {len(points):,} points over {SIDE:g} x {SIDE:g} m: median ms\n")
    print(f"| | ms |\n|---|---|\n| A search | {search:.0f} |\n| Tracking | {track:.2f} |")
    print(f"| Tracking, the mean and the slowest | {np.mean(tracking):.2f}, {max(tracking):.2f} |")
    if peers:
        _report_peers(points, sweeps)
    missed = [f"a search takes {search:.0f} ms"] * int(search > SEARCH_MS[backend])
    return missed + [f"tracking takes {track:.2f} ms"] * int(
        track > TRACKING_MS.get(backend, np.inf)
    )


def report_largest(backend: str) -> list[str]:
    """As the node does it: frames come at 10 Hz while the map loads and is searched."""
    square, cloud, waits = _square(), LIDAR.sweep(0).cloud, {}
    # Two storeys of 5 x 5 squares. All but one are stretched, so that only it fits.
    shifts = (np.indices((2, 5, 5)).reshape(3, -1).T[:, ::-1] - (2, 2, 0)) * (SIDE, SIDE, 20)
    parts = [(square * (0.93 if by.any() else 1) + by).astype(np.float32) for by in shifts]
    with TemporaryDirectory() as folder:
        path = save(Path(folder, "map.pcd"), np.vstack(parts)[:MAX_POINTS])
        count = min(len(parts) * len(square), MAX_POINTS)
        del parts
        settings = {"backend": backend, "voxel.leaf_size": 0.25}
        pipeline = Pipeline({**settings, "odometry.enabled": True}, live=True)
        pipeline.update({"localization.map": path})
        for index in range(3000):
            started = perf_counter()
            *_, frame = pipeline.steps(Scan(replace(cloud, stamp_ns=(1 + index) * 10**8)))
            phase = frame.localization.state if frame.status["localization.map"] else "loading"
            waits.setdefault(phase, []).append(perf_counter() - started)
            if phase == "tracking":
                break
            sleep(max(started + 0.1 - perf_counter(), 0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"\nOn {backend}, {count:,} points over 1 x 1 km, with a peak of {peak:.1f} GB\n")
    print("| | s | A frame meanwhile, median ms | Slowest |\n|---|---|---|---|")
    for phase, times in waits.items():
        whole, milliseconds = np.maximum(times, 0.1).sum(), np.percentile(times, (50, 100)) * 1e3
        print(f"| {phase} | {whole:.1f} | {milliseconds[0]:.1f} | {milliseconds[1]:.0f} |")
    return [] if "tracking" in waits else ["the robot is not found in the largest map"]


def _square() -> np.ndarray:
    """The town's map, with a point in each corner so that the search covers the whole square."""
    points, corners = site("town").map(), SIDE * (np.indices((2, 2, 1)).reshape(3, -1).T)
    low = np.array([-50, -50, 0])
    inside = (np.abs(points[:, :2] - low[:2] - SIDE / 2) < SIDE / 2).all(axis=1)
    return np.vstack([points[inside], corners + low])


def _pipeline(backend: str, path: str) -> Pipeline:
    return Pipeline({"backend": backend, "voxel.leaf_size": 0.25, "localization.map": path})


def _timed(pipeline: Pipeline, cloud: Cloud) -> tuple[str, float]:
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
