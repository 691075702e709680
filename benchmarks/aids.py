"""What an IMU and wheels give the odometry, in simulation: `python -m benchmarks.aids`.

Errors are the worst of a run, of the motion since its first sweep. Up is judged after two seconds.
"""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter

import numpy as np

from gpu_cloud_node import Pipeline, Scan
from gpu_cloud_node.tools.simulation import Arc, Robot, hand_held, rigid, trot, warehouse_robot

POOR_GYRO = (0.02, -0.015, 0.01)  # rad/s of bias
SETTLED = 20  # sweeps


def drives(lap: int) -> Iterator[tuple[str, Robot, range, list[list[str]]]]:
    """A name, the robot, its sweeps, and the sets of aids to try."""
    robot = warehouse_robot()
    yield "On wheels", robot, range(lap), [[], ["odom"], ["imu"], ["odom", "imu"]]
    legs = replace(robot.lidar, sway=trot(0.5), beams=16, fov_deg=(-15, 15))
    yield "A trot, 16 beams", Robot(legs, rate=200, gyro_bias=POOR_GYRO), range(200), [[], ["imu"]]
    mount = rigid((0, 0, 1.4), (0.1, 0.3, 0))
    hand = replace(robot.lidar, path=Arc(1), sway=hand_held(0.5), body=None, body_from_sensor=mount)
    held = Robot(hand, rigid((0.03, 0.04, 1.37)), 200, POOR_GYRO)
    yield "Hand-held, from rest", held, range(80), [[], ["imu"]]
    yield "Hand-held, started in full swing", held, range(20, 100), [["imu"]]


def degrees(turns: np.ndarray) -> np.ndarray:
    chords = np.linalg.norm(turns[:, :3, :3] - np.eye(3), axis=(1, 2))
    return np.degrees(2 * np.arcsin(np.minimum(chords / 8**0.5, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto", choices=("auto", "cuda", "numpy"))
    parser.add_argument("--lap", type=int, default=250, help="sweeps of the drive on wheels")
    parser.add_argument("--only", default="", help="the drives whose names start with this")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Drive | Aids | cm | Turn, ° | Up, ° | Sweeps with a warning | Median ms |")
    print("|---" * 7 + "|")
    for name, robot, indices, sets in drives(args.lap):
        if not name.startswith(args.only):
            continue
        sweeps = [robot.lidar.sweep(index) for index in indices]
        truth = np.array([sweep.world_from_sensor for sweep in sweeps])
        imu, wheels = robot.tracks(indices.stop / robot.lidar.rate + 0.1)
        for aids in sets:
            values = {"deskew.source": "lidar", "odometry.aids": aids, "filter.min_range": 0.8}
            poses, times, warned = [], [], 0
            with Pipeline({"backend": args.backend, **values}) as pipeline:
                for sweep in sweeps:
                    # As in the node, the samples end with the sweep.
                    end_ns = sweep.cloud.stamp_ns + 10**7
                    heard = imu.during(end_ns - 10**9, end_ns) if "imu" in aids else None
                    scan = Scan(sweep.cloud, None, wheels, robot.lidar.body_from_sensor, imu=heard)
                    started = perf_counter()
                    *_, frame = pipeline.steps(scan)
                    times.append((perf_counter() - started) * 1e3)
                    assert frame.odometry is not None, frame.errors
                    poses.append(frame.odometry.pose)
                    warned += bool(frame.warnings)
            first = SETTLED if indices.start else 0  # the frame turns while up is being found
            ours, true = (np.linalg.inv(each[first]) @ each[first:] for each in (poses, truth))
            errors = np.linalg.inv(true) @ ours
            up = np.degrees(np.linalg.norm((poses - truth)[SETTLED:, 2, :3], axis=1).max())
            cells = [name, " and ".join(aids) or "none"]
            cells += [f"{np.linalg.norm(errors[:, :3, 3], axis=1).max() * 100:.1f}"]
            cells += [f"{degrees(errors).max():.2f}", f"{up:.2f}" if "imu" in aids else ""]
            print(
                "|", " | ".join([*cells, str(warned), f"{np.median(times):.1f}"]), "|", flush=True
            )


if __name__ == "__main__":
    main()
