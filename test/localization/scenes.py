"""Buildings, their maps as a surveyor would deliver them, and drives through them."""

from functools import cache
from itertools import product

import numpy as np

from gpu_cloud_node import Cloud, Pipeline
from gpu_cloud_node.formats import Style, write_file
from gpu_cloud_node.geometry import poses
from gpu_cloud_node.tools.simulation import EPOCH_NS, Arc, Kind, Lidar, Placed, Scene, rigid

MOUNT = rigid((0.2, 0.1, 0.9), (0, 0, 0.4))


def hall(x, y, *inside, height=4.0):
    """Walls around -x..x and -y..y, a roof, and more boxes by their corners."""
    walls = [(-x - 0.2, -y, 0, -x, y, height), (x, -y, 0, x + 0.2, y, height)]
    walls += [(-x, -y - 0.2, 0, x, -y, height), (-x, y, 0, x, y + 0.2, height)]
    return (*walls, (-x, -y, height, x, y, height + 0.2), *inside)


def goods(seed):
    """Twelve loaded pallets, clear of the drives along y = 0."""
    rng = np.random.default_rng(seed)
    places = rng.permutation(list(product(np.arange(-9, 6, 2.0), (-4.5, -2.5, 2.0))))[:12]
    return [(x, y, 0, x + 1.0, y + 0.8, rng.uniform(0.8, 1.6)) for x, y in places]


_FITTINGS = (7, 3, 0, 12, 7, 3), (-12, -7, 0, -10, -3, 4), (-3, 4.5, 0, -2.5, 7, 4)
DEPOT, REARRANGED = hall(12, 7, *_FITTINGS, *goods(0)), hall(12, 7, *_FITTINGS, *goods(1))


@cache
def survey(boxes, spacing=0.2):
    """Points on every face and on the floor, whether or not a robot could see them."""
    rng, table, faces = np.random.default_rng(0), np.array(boxes, float), []
    floor = *table[:, :2].min(axis=0), 0, *table[:, 3:5].max(axis=0), 0
    for box, axis, side in [*product(table, range(3), (0, 3)), (np.array(floor), 2, 0)]:
        counts = np.maximum(np.rint((box[3:] - box[:3]) / spacing), 1).astype(int)
        counts[axis] = 1
        shares = (np.indices(counts).reshape(3, -1).T + rng.uniform(0.3, 0.7, 3)) / counts
        faces.append(box[:3] + shares * (box[3:] - box[:3]))
        faces[-1][:, axis] = box[axis + side]
    xyz = np.vstack(faces)
    inside = (xyz > table[:, :3].min(axis=0) + np.array([0.1, 0.1, -1])) & (
        xyz < table[:, 3:].max(axis=0) - 0.1
    )
    return xyz[inside.all(axis=1)] + rng.normal(0, 0.005, (inside.all(axis=1).sum(), 3))


def save(path, xyz):
    """A PCD is written here, since the core can read one but needs an extra to write it."""
    if path.suffix == ".pcd":
        sizes = f"{xyz.itemsize} " * 3
        header = f"FIELDS x y z\nSIZE {sizes}\nTYPE F F F\nPOINTS {len(xyz)}\nDATA binary\n"
        path.write_bytes(header.encode() + xyz.tobytes())
    else:
        write_file(path, Cloud.from_numpy(np.ascontiguousarray(xyz)), Style())
    return str(path)


@cache
def sweep(boxes, x, y=0.0, yaw=0.0, mount=None):
    """The points from a body that stands here, and world_from_sensor."""
    scene, path = Scene.of((Kind.WALL, *box) for box in boxes), Placed(Arc(0, 0), x, y, yaw)
    body_from_sensor = MOUNT if mount is None else rigid(*mount)
    options = {"beams": 20, "columns": 200, "fov_deg": (-25, 25), "noise": 0.01}
    one = Lidar(scene, path, "gazebo", body_from_sensor=body_from_sensor, **options).sweep()
    return one.deskewed[one.valid].astype(np.float32), one.world_from_sensor


def cloud(xyz, index):
    return Cloud.from_numpy(xyz, EPOCH_NS + index * 10**8, "lidar")


def line(boxes, x, count, y=0.0, yaw=0.0, step=0.25, **more):
    heading = np.cos(yaw) * step, np.sin(yaw) * step
    return [sweep(boxes, x + n * heading[0], y + n * heading[1], yaw, **more) for n in range(count)]


def error(pose, truth):
    """In metres and degrees."""
    turn = np.clip((np.trace(poses.inverse(truth)[:3, :3] @ pose[:3, :3]) - 1) / 2, -1, 1)
    return np.linalg.norm(pose[:3, 3] - truth[:3, 3]), np.degrees(np.arccos(turn))


class Robot:
    """A pipeline that fails the test if it ever says `tracking` in the wrong place."""

    def __init__(self, site, backend="numpy", live=False, tolerance=0.1, **settings):
        settings = {key.replace("__", "."): value for key, value in settings.items()}
        values = {"backend": backend, "max_points": 8192, "localization.map": site, **settings}
        self.pipeline, self.tolerance = Pipeline(values, live=live), tolerance
        self.map_from_world, self.frames = np.eye(4), 0

    def drive(self, sweeps, **options):
        """The first letter of each sweep's state."""
        states = ""
        for xyz, truth in sweeps:
            self.result = self.pipeline.process(cloud(xyz, self.frames), **options)
            assert not self.result.errors
            self.frames, self.found = self.frames + 1, self.result.localization
            if self.found.state == "tracking":
                metres, degrees = error(self.found.pose, self.map_from_world @ truth)
                assert metres < self.tolerance and degrees < 1, f"wrong after {states!r}"
            states += self.found.state[0]
        return states
