"""How often `terrain` misjudges a pallet, stairs, a dock or a ramp: python -m benchmarks.obstacles

Each trial places one of them at random before a random LiDAR, on a floor between walls.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_cloud_node import Pipeline
from gpu_cloud_node.tools.simulation import Kind, Lidar, Scene, pallet, rigid, stairs

LIMITS = {"`robot.yaml`": {"ground.distance": 0.05, "ground.max_slope": 0.15}, "defaults": {}}
SENSORS = ((16, 15), (32, 22.5), (64, 22.5), (128, 22.5), (128, 45))  # beams, degrees up and down
WALLS = [(Kind.WALL, x, -25, -2, x + 0.2, 25, 6) for x in (-8, 25)]
LEAST_HITS = 4

Random = np.random.Generator


class Trial(NamedTuple):
    scene: Scene
    judged: Callable[..., np.ndarray]  # which points count, from their kind, x, y and z
    is_ground: bool  # the truth about those
    allowed: float  # the part of them that may be wrong


def a_pallet(rng: Random) -> Trial:
    scene = Scene.of([pallet(rng.uniform(1.7, 5), 0, rng.random() < 0.5), *WALLS])
    return Trial(scene, lambda kind, x, y, z: (kind == Kind.PALLET) & (z > 0.07), False, 0.5)


def a_flight(rng: Random) -> Trial:
    rise, tread = rng.choice([(0.15, 0.3), (0.15, 0.35), (0.17, 0.29), (0.19, 0.26)])
    side = rng.uniform(0.6, 5)
    scene = Scene.of(
        [*stairs((rng.uniform(1.2, 5), -side, 25, side), "+x", 12, rise, tread), *WALLS]
    )
    return Trial(scene, lambda kind, x, y, z: (kind == Kind.STAIRS) & (z > 0.35), False, 0.05)


def a_dock(rng: Random) -> Trial:
    side = rng.uniform(2, 25)
    floor = (Kind.GROUND, -8, -side, -2, rng.uniform(0.7, 6), side, 0)
    scene = replace(Scene.of([floor, *WALLS]), yard_depth=rng.choice([0.5, 1.2]))
    return Trial(scene, lambda kind, x, y, z: kind == Kind.YARD, False, 0.02)


def a_ramp(rng: Random) -> Trial:
    """Its sides may count as obstacles, so only its middle is judged."""
    start, side = rng.uniform(1, 5), rng.uniform(0.75, 3)
    scene = Scene.of([(Kind.RAMP, start, -side, 0, start + 10, side, 1.0), *WALLS])

    def middle(kind: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return (kind == Kind.RAMP) & (np.abs(y) < side - 0.35) & (x < 9)

    return Trial(scene, middle, True, 0.03)


FAULTS = {
    "a 14 cm pallet within 4.5 m: most hits over 7 cm are ground": a_pallet,
    "stairs within 5 m: over 5% above the second step is ground": a_flight,
    "a yard 0.5 or 1.2 m below a dock: over 2% is ground": a_dock,
    "a 10% ramp, 1.5 to 6 m wide: over 3% of its middle is an obstacle": a_ramp,
}


def misjudged(
    make: Callable[[Random], Trial], rng: Random, pipelines: list[Pipeline]
) -> list[bool]:
    """One trial in which beams hit the thing, for each pipeline."""
    while True:
        trial, (beams, fov) = make(rng), SENSORS[rng.integers(len(SENSORS))]
        mount = rigid((0, 0, rng.uniform(0.4, 1.5)), (0, 0, rng.uniform(0, 2 * np.pi)))
        lidar = Lidar(trial.scene, beams=beams, fov_deg=(-fov, fov), body_from_sensor=mount)
        sweep = replace(lidar, noise=rng.uniform(0, 0.02)).sweep()
        judged = trial.judged(sweep.kinds, *(sweep.deskewed @ mount[:3, :3].T + mount[:3, 3]).T)
        if judged.sum() >= LEAST_HITS:
            break
    kept = (judged[p.process(sweep.cloud, mount, indices=True).indices].sum() for p in pipelines)
    return [abs(count / judged.sum() - (not trial.is_ground)) > trial.allowed for count in kept]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    shared = {"voxel.mode": "none", "ground.mode": "terrain", "transform.target_frame": "base_link"}
    pipelines = [Pipeline(shared | limits) for limits in LIMITS.values()]
    print(f"| Trials that go wrong, of {args.trials} | {' | '.join(LIMITS)} |\n|---|---|---|")
    for name, make in FAULTS.items():
        rng = np.random.default_rng(args.seed)
        wrong = np.sum([misjudged(make, rng, pipelines) for _ in range(args.trials)], axis=0)
        print(f"| {name} | {' | '.join(map(str, wrong))} |")


if __name__ == "__main__":
    main()
