"""Time from a raw sweep to its pose, and memory over a long run."""

import logging
from dataclasses import replace
from time import perf_counter

import numpy as np

from benchmarks.odometry import RANGE_NOISE
from benchmarks.soak import memory_mb
from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.simulation import Arc, Drive, Lidar, street, warehouse

from .contenders import KissIcp, Ours, SmallGicp
from .sequences import MOST_SEARCH_MS
from .simulated import FIRST_SEED

THREADS = 8
WARM_UP = 10  # sweeps
LEAST_TIMED = 2 * WARM_UP + 2
LEAST_SPEEDUPS = {"small_gicp": 20}


class Pinned(Ours):
    """As in the node, which takes a message's bytes into pinned memory."""

    def unpack(self, cloud: Cloud) -> Cloud:
        data = self.pipeline.empty(len(cloud.data), np.uint8)
        data[:] = cloud.data
        return replace(cloud, data=data)


def milliseconds(contender: Ours | KissIcp | SmallGicp, clouds: list[Cloud]) -> np.ndarray:
    times, unpacked = [], [contender.unpack(cloud) for cloud in clouds]
    if isinstance(contender, Ours) and contender.pipeline.backend == "cuda":
        for cloud in unpacked:  # WARM_UP sweeps are over before an idle GPU has sped up
            contender.add(cloud)
        contender.pipeline.reset_odometry()
    for points in unpacked:
        started = perf_counter()
        contender.add(points)
        times.append((perf_counter() - started) * 1e3)
    return np.percentile(times[WARM_UP:], [50, 95])


def report_speed(backend: str, sweeps: int) -> list[str]:
    logging.disable(logging.WARNING)
    lidar = Lidar(street(seed=FIRST_SEED), Drive(), beams=128, noise=RANGE_NOISE)
    clouds = [lidar.sweep(index).cloud for index in range(sweeps)]
    voxels = {"voxel": {"leaf_size": 0.25}}  # as small_gicp's
    runs = {
        "ours": Ours(backend, **voxels),
        "ours, deskew.source: lidar": Ours(backend, **voxels, deskew={"source": "lidar"}),
        "ours, from pinned memory": Pinned(backend, **voxels),
        "small_gicp": SmallGicp(THREADS),
        "KISS-ICP": KissIcp(THREADS),
        "ours on NumPy": Ours("numpy", **voxels),
    }
    print(f"\nFrom a raw sweep of 128 x 1024 points to its pose; peers on {THREADS} threads")
    print(f"{runs['ours'].pipeline.backend_reason}\n")
    times = {name: milliseconds(run, clouds) for name, run in runs.items()}
    print("| | Median ms | p95 ms | Times ours |\n|---|---|---|---|")
    for name, (median, high) in times.items():
        print(f"| {name} | {median:.2f} | {high:.2f} | {median / times['ours'][0]:.1f} |")
    missed = [
        f"less than {least} times {name}'s speed"
        for name, least in LEAST_SPEEDUPS.items()
        if backend == "cuda" and times[name][0] < least * times["ours"][0]
    ]
    missed += ["NumPy misses 10 Hz"] * int(times["ours on NumPy"][1] > 100)
    stranger = replace(lidar, scene=warehouse()).sweep(2 * WARM_UP + 2).cloud
    for name in "ours", "ours on NumPy":
        slowest = _report_searches(name, runs[name], clouds, stranger)
        if runs[name].pipeline.backend == "cuda" and slowest > MOST_SEARCH_MS:
            missed.append(f"a frame that searches takes over {MOST_SEARCH_MS} ms")
    return missed


def _report_searches(name: str, ours: Ours, clouds: list[Cloud], stranger: Cloud) -> float:
    """A start in motion, a dropout, a cloud from elsewhere and another after it. The most ms."""
    drive = [*clouds[WARM_UP - 4 : WARM_UP], *clouds[2 * WARM_UP : 2 * WARM_UP + 2], stranger]
    drive.append(replace(stranger, stamp_ns=stranger.stamp_ns + 2 * 10**9))
    times = []
    for _ in range(3):
        ours.pipeline.reset_odometry()
        for cloud in drive:
            started = perf_counter()
            ours.add(cloud)
            times.append(((perf_counter() - started) * 1e3, ours.last.guesses))
    medians = np.median(np.reshape(times, (3, len(drive), 2)), axis=0)
    print(f"\n| Searches, {name} | Median ms | Guesses |\n|---|---|---|")
    kinds = {1: "The second sweep", 4: "After a dropout of 1 s", 6: "Lost", 7: "Lost for 2 s"}
    for place, kind in kinds.items():
        print(f"| {kind} | {medians[place, 0]:.2f} | {medians[place, 1]:.0f} |")
    return medians[:, 0].max()


def report_memory(backend: str, frames: int, parts: int = 5) -> list[str]:
    """Laps of a circle."""
    lap = 100  # sweeps
    path = Arc(12.5 * 2 * np.pi / 10, 2 * np.pi / 10)
    lidar = Lidar(street(), path, beams=32, noise=RANGE_NOISE)
    clouds, ours = [lidar.sweep(index).cloud for index in range(lap)], Ours(backend)
    print("\n| Frames | Host MB | Device MB | Error, cm | In doubt |\n|---|---|---|---|---|")
    sizes, start = [], np.linalg.inv(lidar.world_from_sensor(0))
    for frame in range(frames):
        pose = ours.add(replace(clouds[frame % lap], stamp_ns=lidar.stamp_ns(frame / 10)))
        if (frame + 1) % (frames // parts) == 0:
            sizes.append(memory_mb(backend))
            error = np.linalg.norm((pose - start @ lidar.world_from_sensor(frame / 10))[:3, 3])
            host, device = sizes[-1]
            print(
                f"| {frame + 1} | {host:.0f} | {device:.0f} | {error * 100:.1f} | {ours.doubts} |"
            )
    return ["memory grows"] if (np.divide(sizes[-1], np.add(sizes[0], 1)) > 1.02).any() else []
