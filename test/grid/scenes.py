"""Scenes for the grid, a drive through them, and questions to ask of the result."""

from dataclasses import replace

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.simulation import Arc, Kind, Lidar, Scene, rigid

GRID = {"output.type": "grid", "transform.target_frame": "odom", "ground.mode": "terrain"}
GRID |= {"grid.max_height": 1.5, "grid.size": 19.2, "max_points": 70_000}
WALLS = [
    (Kind.WALL, x0, y0, -2, x1, y1, 3)
    for x0, y0, x1, y1 in (
        (-9, -7.2, 15, -7),
        (-9, 7, 15, 7.2),
        (-9.2, -7, -9, 7),
        (15, -7, 15.2, 7),
    )
]
FLOOR = (-8.7, 14.7, -6.7, 6.7)  # x from and to, then y; clear of the walls
_VIEWS = {
    16: (0.5, (-15, 15)),
    32: (0.7, (-25, 15)),
    64: (0.9, (-22.5, 22.5)),
    128: (0.6, (-45, 45)),
}


def hall(*solids, **more):
    return replace(Scene.of([*WALLS, *solids]), **more)


def lidar(scene, beams=32, speed=0.0, x=0.0, **more):
    """It starts at `x`, and drives along x."""
    height, view = _VIEWS[beams]
    usual = {
        "columns": 512,
        "fov_deg": view,
        "noise": 0.02,
        "body_from_sensor": rigid((x, 0, height)),
    }
    return Lidar(scene, Arc(speed), "gazebo", beams, **{**usual, **more})


def drive(pipeline, sensor, frames, jitter=0.0, strays=0):
    """The last result. Strays are returns that come up to 90% too early, or 30% too late."""
    for index in frames:
        sweep, rng = sensor.sweep(index), np.random.default_rng(index)
        points, pose = sweep.cloud.to_numpy().copy(), sweep.world_from_sensor.copy()
        chosen, shares = rng.choice(len(points), strays), rng.uniform(0.1, 1.3, strays)
        for axis in "xyz":
            points[axis][chosen] *= shares
        pose[:3, 3] += rng.normal(0, jitter, 3)
        cloud = Cloud.from_numpy(points, sweep.cloud.stamp_ns, "lidar")
        result = pipeline.process(cloud, frames={"odom": pose})
    return result


def cells(result, x0, x1, y0, y1):
    """Those whose middles lie in the box, [row, column]."""
    grid = result.grid
    x, y = (each + grid.resolution * (np.arange(len(grid.data)) + 0.5) for each in grid.origin)
    return grid.data[np.ix_((y > y0) & (y < y1), (x > x0) & (x < x1))]


def occupied(result, *box):
    return int((cells(result, *box) == 100).sum())


def free_share(result, *box):
    return (cells(result, *box) == 0).mean()


def around(solid, margin=0.15):
    _, x0, y0, _, x1, y1, _ = solid
    return x0 - margin, x1 + margin, y0 - margin, y1 + margin


def assert_same_grid(result, expected):
    assert result.grid.origin == expected.grid.origin
    assert np.array_equal(result.grid.data, expected.grid.data)
    assert np.array_equal(result.cloud.data, expected.cloud.data)
