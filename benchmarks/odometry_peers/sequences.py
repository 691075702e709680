"""Real sequences. Each is a folder with `clouds/*.pcd`, `times.txt` in seconds, and `poses.txt`
with the reference's 3x4 world_from_lidar on each line. Reports return the targets that they miss.
"""

import logging
from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.odometry import trajectory_error
from gpu_cloud_node import Cloud
from gpu_cloud_node.formats.pcd import read_pcd
from gpu_cloud_node.geometry import log_pose
from gpu_cloud_node.registration import Odometry

from .contenders import GenzIcp, KissIcp, Ours

WRONG = 0.5  # m, the error of a step
FAST_STEP, FAST_STARTS, FAST_FRAMES = 5.0, 12, 5  # m between the frames of a fast start
MOST_ERROR, BEHIND_PEERS = 0.1, 0.02  # m; an error may be either this or so far behind the best
MOST_SEARCH_MS = 5.0
# Each peer runs with every setting that its authors advise for some scene, and its best counts.
PEERS = {
    "KISS-ICP": {f"{voxel} m": (KissIcp, 1, voxel) for voxel in (1.0, 0.5, 0.25)},
    "GenZ-ICP": {preset: (GenzIcp, preset) for preset in ("kitti", "outdoor", "indoor")},
}


class Sequence(NamedTuple):
    files: list[Path]
    poses: np.ndarray
    seconds: np.ndarray
    min_range: float  # clears the car, or the hand

    @classmethod
    def read(cls, folder: Path) -> "Sequence":
        rows = np.loadtxt(folder / "poses.txt").reshape(-1, 3, 4)
        poses = np.concatenate([rows, np.tile([[[0, 0, 0, 1.0]]], (len(rows), 1, 1))], axis=1)
        files, seconds = sorted((folder / "clouds").glob("*.pcd")), np.loadtxt(folder / "times.txt")
        return cls(files, poses, seconds, 3.0 if "kitti" in folder.name.lower() else 0.5)

    def fast_starts(self) -> list["Sequence"]:
        """Every few sweeps, at the usual rate, as if the sensor were moving fast from the first."""
        stride = round(
            FAST_STEP / np.median(np.linalg.norm(np.diff(self.poses[:, :3, 3], axis=0), axis=1))
        )
        last = len(self.files) - 1 - stride * (FAST_FRAMES - 1)
        picks = np.linspace(0, last, FAST_STARTS).astype(int)[:, None] + stride * np.arange(
            FAST_FRAMES
        )
        seconds = self.seconds[:FAST_FRAMES]
        return [
            Sequence([self.files[n] for n in pick], self.poses[pick], seconds, self.min_range)
            for pick in picks
        ]

    def clouds(self):
        for file, seconds in zip(self.files, self.seconds):
            yield Cloud.from_numpy(read_pcd(file)[0].xyz(), round(seconds * 1e9))

    def error(self, poses: np.ndarray) -> float:
        return trajectory_error(poses[:, :3, 3], self.poses[:, :3, 3])

    def step_errors(self, poses: np.ndarray) -> np.ndarray:
        """In ROS's order, and in the fixed frame's axes, as the covariance is."""
        found, true = (np.linalg.inv(each[:-1]) @ each[1:] for each in (poses, self.poses))
        errors = log_pose(np.linalg.inv(found) @ true).reshape(-1, 2, 3)[:, ::-1]
        return (errors @ poses[1:, :3, :3].swapaxes(1, 2)).reshape(-1, 6)

    def goes_wrong(self, poses: np.ndarray) -> bool:
        return bool(np.linalg.norm(self.step_errors(poses)[:, :3], axis=1).max() > WRONG)


def by_us(sequence: Sequence, backend: str) -> list[Odometry]:
    logging.disable(logging.WARNING)
    ours = Ours(backend, **{"voxel.leaf_size": 0.25, "filter.min_range": sequence.min_range})
    with ours.pipeline:
        return [ours.pipeline.process(cloud).odometry for cloud in sequence.clouds()]


def by_peer(sequence: Sequence, kind: type, *settings: object) -> np.ndarray:
    peer = kind(*settings)
    peer.min_range = sequence.min_range
    return np.array([peer.add(peer.unpack(cloud)) for cloud in sequence.clouds()])


def report_sequences(backend: str, root: Path, pool: Executor, peers: bool) -> list[str]:
    sequences = {
        path.parent.name: Sequence.read(path.parent) for path in sorted(root.glob("*/poses.txt"))
    }
    chosen = PEERS if peers else {}
    runs = {
        (name, peer): {label: pool.submit(by_peer, sequence, *how) for label, how in ways.items()}
        for name, sequence in sequences.items()
        for peer, ways in chosen.items()
    }
    columns = [
        "ATE, m",
        *chosen,
        "Flagged",
        "Wrong, unflagged",
        "In 3 sigma",
        "Sigma, cm",
        "Searches",
        "Usual ms",
        "Search ms, most",
    ]
    print(f"\n| Real sequence | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    missed = []
    for name, sequence in sequences.items():
        found = by_us(sequence, backend)
        poses, found = np.array([each.pose for each in found]), found[1:]
        error, steps = sequence.error(poses), sequence.step_errors(poses)
        best = [
            min((sequence.error(run.result()), label) for label, run in runs[name, peer].items())
            for peer in chosen
        ]
        flagged = np.array([each.lost or each.degenerate for each in found])
        wrong = np.count_nonzero((np.linalg.norm(steps[:, :3], axis=1) > WRONG) & ~flagged)
        sigmas = np.sqrt([each.covariance.diagonal() for each in found])
        covered = (np.abs(steps) < 3 * sigmas).all(axis=1)
        searches = [each.total_ms for each in found if each.guesses > 1]
        cells = [
            f"{error:.3f}",
            *(f"{ate:.3f} ({label})" for ate, label in best),
            flagged.sum(),
            wrong,
        ]
        cells += [
            f"{covered.mean():.1%}",
            f"{np.median(sigmas[:, :3]) * 100:.1f}",
            f"{len(searches)} of {len(found)}",
        ]
        cells += [f"{np.median([each.total_ms for each in found]):.2f}", f"{max(searches):.1f}"]
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
        if wrong or error > min([MOST_ERROR, *(ate + BEHIND_PEERS for ate, _ in best)]):
            missed.append(f"the error or a wrong step on {name}")
        if backend == "cuda" and max(searches) > MOST_SEARCH_MS:
            missed.append(f"a search on {name} takes over {MOST_SEARCH_MS} ms")
    drives = (each for name, each in sequences.items() if "kitti" in name.lower())
    return missed + [
        miss for drive in drives for miss in _report_fast_starts(backend, drive, pool, chosen)
    ]


def _report_fast_starts(backend: str, drive: Sequence, pool: Executor, peers: dict) -> list[str]:
    starts = drive.fast_starts()
    runs = {
        peer: [pool.submit(by_peer, each, *next(iter(ways.values()))) for each in starts]
        for peer, ways in peers.items()
    }
    poses = {"ours": [np.array([one.pose for one in by_us(each, backend)]) for each in starts]}
    poses |= {peer: [run.result() for run in own] for peer, own in runs.items()}
    wrong = {name: sum(map(Sequence.goes_wrong, starts, own)) for name, own in poses.items()}
    print(f"\nOf {len(starts)} starts at {FAST_STEP:.0f} m a frame, these go wrong: {wrong}")
    return ["a fast start goes wrong"] * bool(wrong["ours"])
