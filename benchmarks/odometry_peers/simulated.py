"""What no real sequence at hand has: point times, an IMU, and exact truth."""

import logging
from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.odometry import RANGE_NOISE, trajectory_error
from gpu_cloud_node.tools.simulation import (
    Drive,
    Lidar,
    hand_held,
    rigid,
    street,
    warehouse,
    warehouse_drive,
)
from gpu_cloud_node.tools.simulation.robot import Robot

from .contenders import GenzIcp, KissIcp, Ours, RkoLio

FIRST_SEED = 200  # the method's constants were chosen on seeds 0 and 1


class Case(NamedTuple):
    sweeps: int
    preset: str  # GenZ-ICP's
    voxel: float  # KISS-ICP's and RKO-LIO's
    aided: bool  # whether ours gets the IMU; RKO-LIO always does
    limits: dict[str, float]  # of ours


CASES = {
    "street, 32 beams": Case(200, "outdoor", 1.0, False, {"ATE, cm": 10}),
    "warehouse, 16 beams at 0.4 m": Case(280, "indoor", 0.5, False, {"Height, cm": 5}),
    "hand-held at 450°/s": Case(100, "indoor", 0.5, True, {"Position, cm": 10, "Turn, °": 0.5}),
}


def _lidar(name: str, seed: int) -> Lidar:
    """Each stands for a second first, which RKO-LIO asks for."""
    lidar = Lidar(street(seed=seed), Drive(wait=1.0), beams=32, noise=RANGE_NOISE, seed=seed)
    if name.startswith("street"):
        return lidar
    lidar = replace(
        lidar, scene=warehouse(seed), path=replace(warehouse_drive(), wait=1.0), columns=900
    )
    if name.startswith("warehouse"):
        return replace(lidar, beams=16, fov_deg=(-15, 15), body_from_sensor=rigid((0, 0, 0.4)))
    return replace(lidar, body_from_sensor=rigid((0, 0, 1.4)), sway=hand_held(start=1.0))


def errors(backend: str, name: str, seed: int) -> dict[str, dict[str, float]]:
    """The ATE is after a rigid alignment. The others are the worst, counted from the first pose."""
    logging.disable(logging.WARNING)
    case, lidar = CASES[name], _lidar(name, seed)
    robot = Robot(lidar, lidar.body_from_sensor @ rigid((0.02, 0.01, -0.04)), rate=200.0)
    imu = robot.tracks(case.sweeps / lidar.rate + 0.2)[0]
    contenders = {
        "ours, with the IMU" if case.aided else "ours": Ours(
            backend, imu if case.aided else None, voxel={"leaf_size": 0.25}
        ),
        "KISS-ICP": KissIcp(1, case.voxel),
        "GenZ-ICP": GenzIcp(case.preset),
        "RKO-LIO, with the IMU": RkoLio(imu, case.voxel),
    }
    found = {who: [] for who in contenders}
    for index in range(case.sweeps):
        cloud = lidar.sweep(index).cloud
        for who, each in contenders.items():
            found[who].append(each.add(each.unpack(cloud)))
    figures = {}
    for who, each in contenders.items():
        true = lidar.world_from_sensor((np.arange(case.sweeps) + each.place) / lidar.rate)
        # Those with an IMU have found up by the fifth sweep, and nothing has moved yet.
        poses = true[5] @ np.linalg.inv(found[who][5]) @ np.array(found[who][5:])
        true, turns = true[5:], np.linalg.norm((poses - true[5:])[:, :3, :3], axis=(1, 2)) / 8**0.5
        figures[who] = {
            "ATE, cm": 100 * trajectory_error(poses[:, :3, 3], true[:, :3, 3]),
            "Position, cm": 100 * np.linalg.norm((poses - true)[:, :3, 3], axis=1).max(),
            "Height, cm": 100 * np.abs((poses - true)[:, 2, 3]).max(),
            "Turn, °": np.degrees(2 * np.arcsin(min(turns.max(), 1))),
        }
    return figures


def report_simulated(backend: str, seeds: int, pool: Executor) -> list[str]:
    runs = {
        name: [pool.submit(errors, backend, name, FIRST_SEED + n) for n in range(seeds)]
        for name in CASES
    }
    print("\n| Simulated, worst seed | | ATE, cm | Position, cm | Height, cm | Turn, ° |")
    print("|---" * 6 + "|")
    missed = []
    for name, case in CASES.items():
        results = [run.result() for run in runs[name]]
        for who, figures in results[0].items():
            worst = {key: max(result[who][key] for result in results) for key in figures}
            print(
                f"| {name} | {who} | {' | '.join(f'{value:.2f}' for value in worst.values())} |",
                flush=True,
            )
            if who.startswith("ours"):
                missed += [
                    f"{name}: {key}" for key, limit in case.limits.items() if worst[key] > limit
                ]
    return missed
