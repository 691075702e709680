"""The whole robot for many laps of the simulated warehouse: memory has to stay flat.

It runs config/warehouse.yaml with a map: wheels, an IMU, odometry, localisation and a grid.
One lap is simulated, and played again and again.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpu_cloud_node import Cloud, ImuTrack, Pipeline, PoseTrack, Settings
from gpu_cloud_node.environment import share_path
from gpu_cloud_node.formats import Style, write_file
from gpu_cloud_node.tools.simulation import Lidar, warehouse_robot
from gpu_cloud_node.tools.simulation.robot import Robot

from .soak import MOST_GROWTH, PARTS, memory_mb

_START, _LAP = 100, 700  # sweeps: until the robot has its speed, and in a lap
_READINGS = 10  # of the IMU and the wheels, to a sweep


def lapping_robot(beams: int) -> Robot:
    robot = warehouse_robot(beams=beams)
    speed = sum(length for length, _ in robot.lidar.path.lap) / _LAP * robot.lidar.rate
    return replace(robot, lidar=replace(robot.lidar, path=replace(robot.lidar.path, speed=speed)))


def simulate(lidar: Lidar, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A sweep's points and its true pose, and its part of the map."""
    sweep = lidar.sweep(index)
    pose = sweep.world_from_sensor
    far = np.linalg.norm(sweep.deskewed, axis=1) > 1.5  # without the robot's body
    mapped = sweep.deskewed[far & (index % 8 == 0)] @ pose[:3, :3].T + pose[:3, 3]
    return sweep.cloud.to_numpy(), pose, mapped.astype(np.float32)


def drive(robot: Robot, frames: int) -> Iterator[tuple[int, int, ImuTrack, PoseTrack]]:
    """For each frame: which simulated sweep it is, its stamp, and the readings around it."""
    lidar, count = robot.lidar, (_START + _LAP + 2) * _READINGS
    _, angular, force, wheels, _ = map(np.array, zip(*islice(robot.readings(), count)))
    one_lap = wheels[(_START + _LAP) * _READINGS] @ np.linalg.inv(wheels[_START * _READINGS])
    mount = np.linalg.solve(lidar.body_from_sensor, robot.body_from_imu)
    for frame in range(frames):
        laps = max(frame - _START, 0) // _LAP
        index = frame - laps * _LAP
        near = np.arange(max(index - 3, 0) * _READINGS, (index + 2) * _READINGS)
        times = [lidar.stamp_ns((i + laps * _LAP * _READINGS) / robot.rate) for i in near]
        stamp_ns = lidar.stamp_ns((frame + 1 - 1 / lidar.columns) / lidar.rate)
        moved = PoseTrack(times, np.linalg.matrix_power(one_lap, laps) @ wheels[near])
        yield index, stamp_ns, ImuTrack(times, angular[near], force[near], mount), moved


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.robot_soak", description=__doc__)
    parser.add_argument("--frames", type=int, default=10_000)
    parser.add_argument("--beams", type=int, default=32)
    parser.add_argument("--backend", choices=("cuda", "numpy"), default="cuda")
    args = parser.parse_args()
    robot = lapping_robot(args.beams)
    with ProcessPoolExecutor() as pool:
        indices = range(min(args.frames, _START + _LAP))
        sweeps, truth, mapped = zip(*pool.map(partial(simulate, robot.lidar), indices, chunksize=8))
    with TemporaryDirectory() as folder:
        site = Path(folder, "site.pcd")
        write_file(site, Cloud.from_numpy(np.concatenate(mapped)), Style())
        changes = {"backend": args.backend, "localization.map": str(site)}
        pipeline = Pipeline(
            Settings.from_yaml(share_path("config/warehouse.yaml")).replace(changes)
        )

    print(pipeline.backend_reason)
    print("| Frames | p50 ms | p99 ms | Host MB | Device MB |\n|---|---|---|---|---|")
    mount, steps = robot.lidar.body_from_sensor, drive(robot, args.frames)
    events: Counter[str] = Counter()
    parts, worst = [], 0.0
    for part in range(PARTS):
        times = []
        for index, stamp_ns, imu, wheels in islice(steps, args.frames // PARTS):
            cloud = Cloud.from_numpy(sweeps[index], stamp_ns, "lidar")
            result = pipeline.process(
                cloud, motion=wheels, body_from_sensor=mount, imu=imu, frames={"base_link": mount}
            )
            times.append(result.stats.total_ms)
            events.update([result.localization.state, *(f"no {name}" for name in result.errors)])
            if result.localization.state == "tracking":
                error = result.localization.pose[:3, 3] - truth[index][:3, 3]
                worst = max(worst, float(np.linalg.norm(error)))
        parts.append(np.array(memory_mb(args.backend)))
        figures = (*np.percentile(times, [50, 99]), *parts[-1])
        print(f"| {(part + 1) * len(times):,} |", *(f"{x:.1f} |" for x in figures), flush=True)
    print(f"{dict(events)}; at worst {worst:.3f} m off; fallbacks: {dict(pipeline.fallbacks)}")
    grown = (parts[-1] > parts[1] * MOST_GROWTH[1:]).any()  # the first part warms up
    print("memory has grown" if grown else "memory is flat")
    return int(bool(grown or pipeline.fallbacks))


if __name__ == "__main__":
    sys.exit(main())
