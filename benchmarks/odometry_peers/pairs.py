"""Registration of real sweeps, beside small_gicp."""

from pathlib import Path

import numpy as np

from gpu_cloud_node import Cloud, Registration
from gpu_cloud_node.tools.simulation import rigid


def load(folder: Path, name: str) -> Cloud:
    with np.load(folder / f"{name}.npz") as file:
        return Cloud.from_numpy(file["points"], int(file["stamp_ns"]))


def report_real_pairs(backend: str, folder: Path, trials: int = 4) -> list[str]:
    """Two random halves of one sweep share no point, and the pose between them is known."""
    import small_gicp

    print("\nHalves of real sweeps, from 1 m and 5 degrees: median error in mm and in degrees\n")
    print("| Sweep | ours | small_gicp |\n|---|---|---|")
    registration, rng, medians = Registration({"backend": backend}), np.random.default_rng(100), []
    for name in ("velodyne_vlp16", "hesai_32", "ouster_os1_128_0", "velodyne_vls128"):
        xyz = load(folder, name).xyz().astype(np.float64)
        xyz, errors = xyz[np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)], []
        for heading in rng.uniform(0, 2 * np.pi, trials):
            truth = rigid((np.cos(heading), np.sin(heading), 0), (0, 0, np.radians(5)))
            chosen = rng.random(len(xyz)) < 0.5
            source, target = (xyz[chosen] - truth[:3, 3]) @ truth[:3, :3], xyz[~chosen]
            ours = registration.align(Cloud.from_numpy(source), Cloud.from_numpy(target))
            poses = ours.transform, small_gicp.align(target, source).T_target_source
            gaps = np.linalg.inv(truth) @ np.array(poses) - np.eye(4)
            turns = np.degrees(np.linalg.norm(gaps[:, :3, :3], axis=(1, 2)) / 2**0.5)
            errors.append(np.c_[np.linalg.norm(gaps[:, :3, 3], axis=1) * 1e3, turns])
        medians.append(np.median(errors, axis=0))
        print(f"| {name} | {' | '.join(f'{mm:.1f}, {turn:.3f}' for mm, turn in medians[-1])} |")
    ours, theirs = np.mean(medians, axis=0)
    return ["a greater error than small_gicp's on real pairs"] if (ours > theirs).any() else []
