"""Starts with no guess, in the right maps and in wrong ones. The report returns what it missed."""

import logging
import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from gpu_cloud_node import Pipeline

from .sites import LEAST_RANGE, save, site, thinned

SWEEPS, FOUND, WRONG = 7, 0.15, 0.5  # within so many sweeps and metres; beyond so many metres
PEER_LEAF = 0.3  # KISS-Matcher's default

CHANGES = {
    "": lambda xyz: xyz,
    "mirrored": lambda xyz: xyz * (1, -1, 1),
    "thinned to 0.5 m": lambda xyz: thinned(xyz, 0.5),
    "no floor or ceiling": lambda xyz: xyz[(xyz[:, 2] > 0.2) & (xyz[:, 2] < 6.8)],
}


class Case(NamedTuple):
    sweeps: str
    map: str
    change: str = ""

    @property
    def is_right(self) -> bool:
        return self.sweeps == self.map and self.change != "mirrored"

    @property
    def is_plain(self) -> bool:
        return self.is_right and not self.change


CASES = [
    *(Case(name, name) for name in ("kitti00", "balm", "warehouse", "town")),
    *(Case(name, name, "thinned to 0.5 m") for name in ("kitti00", "balm", "warehouse")),
    Case("warehouse", "warehouse", "no floor or ceiling"),
    *(Case(name, name, "mirrored") for name in ("kitti00", "balm", "warehouse")),
    Case("balm", "warehouse"),
    Case("kitti00", "town"),
    Case("town", "another town"),
]


def run_case(backend: str, sequences: Path | None, starts: int, peers: bool, case: Case) -> Counter:
    drive, points = site(case.sweeps, sequences), site(case.map, sequences).map()
    points, others, counts = CHANGES[case.change](points), drive.others, Counter()
    with TemporaryDirectory() as folder:
        settings = {"backend": backend, "voxel.leaf_size": 0.25}
        pipeline = Pipeline({**settings, "localization.map": save(Path(folder, "map.pcd"), points)})
    starts = starts if case.is_plain else -(-starts // 3)
    for_peers = thinned(points, PEER_LEAF)
    for first in np.unique(np.linspace(0, len(others) - SWEEPS, starts).astype(int)):
        pipeline.reset()
        errors = []
        for cloud, truth in map(drive.sweep, others[first : first + SWEEPS]):
            result = pipeline.process(cloud)
            if result.localization.state == "tracking":
                errors.append(_error(result.localization.pose, truth, case))
        is_found = result.localization.state == "tracking" and errors[-1] < FOUND
        counts.update(starts=1, found=is_found, wrong=max(errors, default=0) > WRONG)
        if peers:
            pose = _by_peers(result.cloud.xyz(), for_peers)
            error = np.nan if pose is None else _error(pose, truth, case)
            counts.update(peers_found=error < FOUND, peers_wrong=error > WRONG)
    return counts


def _error(pose: np.ndarray, truth: np.ndarray, case: Case) -> float:
    return float(np.linalg.norm(pose[:3, 3] - truth[:3, 3])) if case.is_right else np.inf


def _by_peers(xyz: np.ndarray, points: np.ndarray) -> np.ndarray | None:
    """KISS-Matcher's pose for the last sweep, if it calls it valid, refined by small_gicp."""
    import kiss_matcher
    import small_gicp

    pose, found = np.eye(4), kiss_matcher.KISSMatcher(PEER_LEAF).estimate(xyz, points)
    if not found.valid:
        return None
    pose[:3, :3], pose[:3, 3] = found.rotation, found.translation
    return small_gicp.align(points.astype(float), xyz.astype(float), pose).T_target_source


def report(
    backend: str, sequences: Path | None, starts: int, peers: bool, workers: int
) -> list[str]:
    cases = [case for case in CASES if sequences or LEAST_RANGE.keys().isdisjoint(case[:2])]
    print(f"\nStarts within {FOUND} m by sweep {SWEEPS}, and ever trusted over {WRONG} m off\n")
    print("| Sweeps | Map | Starts | Found | Wrong | Peers found | Peers wrong |")
    print(f"|{'---|' * 7}")
    run, missed = partial(run_case, backend, sequences, starts, peers), []
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, context, logging.disable, (logging.WARNING,)) as pool:
        for case, counts in zip(cases, pool.map(run, cases)):
            name = ", ".join(filter(None, case[1:]))
            keys = ("starts", "found", "wrong", *("peers_found", "peers_wrong") * peers)
            cells = " | ".join(str(counts[key]) for key in keys)
            print(f"| {case.sweeps} | {name} | {cells} |", flush=True)
            if counts["wrong"]:
                missed.append(f"tracking in the wrong place, with {case.sweeps} in {name}")
            if case.is_plain and counts["found"] < 0.9 * counts["starts"]:
                missed.append(f"fewer than nine starts in ten found in {name}")
    return missed
