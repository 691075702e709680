"""KISS-ICP on raw sweeps and on the preset's output: `python -m benchmarks.odometry`.

Needs `kiss-icp` and SciPy, and takes about 12 minutes. The contenders take each sweep in turn, on
one thread. A drive goes from rest to 8 m/s through three right-angle turns, and its error is taken
after a rigid alignment.
"""

import argparse
import sys
from pathlib import Path
from time import thread_time

import numpy as np

from gpu_cloud_node import Cloud, Pipeline, PoseTrack, Settings, TwistTrack
from gpu_cloud_node.tools.simulation import Drive, Lidar, street

PRESET = Path(__file__).resolve().parents[1] / "config" / "kiss_icp.yaml"
DESKEWED = {"deskew.source": "twist", "fields.keep": ["x", "y", "z"]}
RANGE_NOISE = 0.02  # m
SPEED_NOISE, TURN_NOISE = 0.05, 0.005  # m/s and rad/s, on each 100 Hz sample of the twist
POSE_TOLERANCE = 0.03  # m
# The real recording's poses and IMU use the sensor frame, and its points the lidar frame.
SENSOR_FROM_LIDAR = np.array([[-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 1, 0.03618], [0, 0, 0, 1]])


class Odometry:
    """KISS-ICP with its defaults, behind our pipeline unless `settings` is None."""

    def __init__(self, settings: Settings | None) -> None:
        from kiss_icp.config import load_config
        from kiss_icp.kiss_icp import KissICP

        config = load_config(None)
        config.registration.max_num_threads = 1
        config.data.min_range = 1.0  # as in the preset, so that raw sweeps lose the vehicle too
        config.data.deskew = settings is None or settings["deskew.source"] == "none"
        self.deskews = config.data.deskew
        self.pipeline = None if settings is None else Pipeline(settings)
        self.kiss = KissICP(config)
        self.poses: list[np.ndarray] = []
        self.costs: list[tuple[float, float, int]] = []  # pipeline ms, KISS-ICP ms, points

    def add(self, cloud: Cloud, **motion: object) -> None:
        started = thread_time()
        if self.pipeline:
            result = self.pipeline.process(cloud, **motion)
            if not self.deskews and result.stats.deskew != "corrected":
                sys.exit(f"a sweep was not deskewed: {result.stats.warnings}")
            cloud = result.cloud
        filtered = thread_time()
        xyz = cloud.xyz().astype(np.float64)
        times = cloud.to_numpy()["t"].astype(np.float64) if self.deskews else np.empty(0)
        self.kiss.register_frame(xyz, times)
        self.costs.append(((filtered - started) * 1e3, (thread_time() - filtered) * 1e3, len(xyz)))
        self.poses.append(self.kiss.last_pose)


def trajectory_error(estimated: np.ndarray, true: np.ndarray) -> float:
    """RMS distance in metres between (N, 3) positions after the best rigid alignment."""
    a, b = estimated - estimated.mean(0), true - true.mean(0)
    u, _, vt = np.linalg.svd(a.T @ b)
    rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    return float(np.sqrt(((a @ rotation - b) ** 2).sum(1).mean()))


def drive(preset: Settings, seed: int, sweeps: int, beams: int) -> dict[str, np.ndarray]:
    """For each contender: error in m, pipeline ms, KISS-ICP ms and points."""
    lidar = Lidar(street(seed=seed), Drive(), beams=beams, noise=RANGE_NOISE, seed=seed)
    seconds = np.arange(-1, sweeps * 10 + 2) / 100
    linear, angular = lidar.twist(seconds)
    rng = np.random.default_rng(seed)
    twist = TwistTrack(
        [lidar.stamp_ns(s) for s in seconds],
        rng.normal(linear, SPEED_NOISE),
        rng.normal(angular, TURN_NOISE),
    )
    contenders = {
        "raw": Odometry(None),
        "preset": Odometry(preset),
        "preset, deskewed from twist": Odometry(preset.replace(DESKEWED)),
    }
    for index in range(sweeps):
        cloud = lidar.sweep(index).cloud
        for odometry in contenders.values():
            motion = {"motion": twist, "body_from_sensor": lidar.body_from_sensor}
            odometry.add(cloud, **({} if odometry.deskews else motion))
    figures = {}
    for name, odometry in contenders.items():
        # KISS-ICP deskews to the sweep's end; we deskew to its stamp, which is the start.
        true = lidar.world_from_sensor((np.arange(sweeps) + odometry.deskews) / lidar.rate)
        error = trajectory_error(np.array(odometry.poses)[:, :3, 3], true[:, :3, 3])
        figures[name] = np.array([error, *np.mean(odometry.costs, axis=0)])
    return figures


def report_drives(preset: Settings, seeds: int, sweeps: int, beams: int) -> None:
    runs = [drive(preset, seed, sweeps, beams) for seed in range(seeds)]
    print(f"Simulated drive: {sweeps} sweeps of {beams} x 1024, {seeds} seeds\n")
    print("| Input | Points | Error, cm | By seed | Pipeline, ms | KISS-ICP, ms | Total, ms |")
    print("|---|---|---|---|---|---|---|")
    for name in runs[0]:
        error, ours, kiss, points = np.mean([run[name] for run in runs], axis=0)
        each = ", ".join(f"{run[name][0] * 100:.1f}" for run in runs)
        print(
            f"| {name} | {points:,.0f} | {error * 100:.1f} | {each} "
            f"| {ours:.1f} | {kiss:.1f} | {ours + kiss:.1f} |"
        )


def report_real_poses(preset: Settings, clouds: list[Cloud]) -> bool:
    raw, ours = Odometry(None), Odometry(preset)
    for cloud in clouds:
        raw.add(cloud)
        ours.add(cloud)
    print(
        "\nReal sweeps\n\n| Sweep | Travelled, cm | Preset's pose from raw's, cm |\n|---|---|---|"
    )
    gaps = np.linalg.norm((np.array(raw.poses) - ours.poses)[:, :3, 3], axis=1)
    for index in range(1, len(clouds)):
        travelled = np.linalg.norm(raw.poses[index][:3, 3])
        print(f"| {index} | {travelled * 100:.1f} | {gaps[index] * 100:.1f} |")
    return bool(gaps.max() <= POSE_TOLERANCE)


def misalignment(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Distances from points to the other sweep's flat surfaces, after the best rigid fit."""
    from scipy.spatial import cKDTree
    from scipy.spatial.transform import Rotation

    tree = cKDTree(fixed)
    patches = fixed[tree.query(fixed, 20)[1]]
    patches -= patches.mean(1, keepdims=True)
    spread, axes = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)
    flat, normals = spread[:, 0] < 0.05 * spread[:, 1], axes[:, :, 0]
    for _ in range(20):
        distance, nearest = tree.query(moving)
        used = (distance < 0.5) & flat[nearest]
        points, normal = moving[used], normals[nearest[used]]
        residual = ((fixed[nearest[used]] - points) * normal).sum(1)
        weight = 1 / np.hypot(1, residual / 0.05)
        rows = np.hstack([np.cross(points, normal), normal]) * weight[:, None]
        step = np.linalg.lstsq(rows, residual * weight, rcond=None)[0]
        moving = Rotation.from_rotvec(step[:3]).apply(moving) + step[3:]
    return np.abs(residual)


def report_real_deskew(folder: Path, clouds: list[Cloud], backend: str) -> None:
    imu = np.loadtxt(folder / "ouster_os1_128_imu.csv", delimiter=",", skiprows=1)
    # The IMU starts 22 ms into the first sweep; hold its first and last readings to cover all.
    times = np.r_[imu[0, 1] - 5e7, imu[:, 1], imu[-1, 1] + 5e7]
    rates = np.radians(np.vstack([imu[0, 5:], imu[:, 5:], imu[-1, 5:]]))
    rows = np.loadtxt(folder / "ouster_os1_128_poses.txt").reshape(-1, 3, 4)
    poses = [np.vstack([row, [0, 0, 0, 1]]) for row in rows]
    poses.append(poses[2] @ np.linalg.inv(poses[1]) @ poses[2])  # the last sweep's end
    stamps = [cloud.stamp_ns for cloud in clouds]
    sources = {
        "none": None,
        "imu": TwistTrack(times, None, rates),
        "odom": PoseTrack([*stamps, stamps[2] + 101 * 10**6], poses),
    }
    print("\n| Deskew | Points move, mean cm | Sweeps 0-1, mean mm | Sweeps 1-2, mean mm |")
    print("|---|---|---|---|")
    skewed = None
    for source, motion in sources.items():
        values = {"filter.min_range": 1, "filter.max_range": 100, "voxel.mode": "none"}
        with Pipeline(Settings({**values, "backend": backend, "deskew.source": source})) as each:
            results = [
                each.process(cloud, motion=motion, body_from_sensor=SENSOR_FROM_LIDAR)
                for cloud in clouds
            ]
        if any(result.stats.deskew == "uncorrected" for result in results):
            sys.exit(f"{source} does not cover the sweeps")
        xyz = [result.cloud.xyz().astype(np.float64) for result in results]
        skewed = np.vstack(xyz) if skewed is None else skewed
        moved = np.linalg.norm(np.vstack(xyz) - skewed, axis=1).mean()
        first, second = (misalignment(xyz[i + 1][::5], xyz[i]).mean() * 1e3 for i in (0, 1))
        print(f"| {source} | {moved * 100:.1f} | {first:.1f} | {second:.1f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clouds", type=Path, help="the folder with the ouster_os1_128 files")
    parser.add_argument("--backend", choices=("auto", "cuda", "numpy"), default="numpy")
    parser.add_argument("--params", type=Path, default=PRESET, help="another parameter file")
    parser.add_argument("--seeds", type=int, default=3, help="towns and noise; 0 skips the drive")
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--beams", type=int, default=128)
    args = parser.parse_args()
    try:
        import kiss_icp  # noqa: F401
    except ImportError:
        sys.exit("this benchmark needs KISS-ICP: pip install kiss-icp==1.3.0")
    preset = Settings.from_yaml(args.params).replace({"backend": args.backend})
    if args.seeds:
        report_drives(preset, args.seeds, args.sweeps, args.beams)
    if not args.clouds:
        return 0
    clouds = []
    for index in range(3):
        with np.load(args.clouds / f"ouster_os1_128_{index}.npz") as file:
            clouds.append(Cloud.from_numpy(file["points"], int(file["stamp_ns"])))
    close = report_real_poses(preset, clouds)
    report_real_deskew(args.clouds, clouds, args.backend)
    return 0 if close else 1


if __name__ == "__main__":
    sys.exit(main())
