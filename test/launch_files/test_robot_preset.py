"""`robot.yaml` under `ros2 launch`, judged by what each ray hit in the simulated warehouse."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("launch_pytest", reason="needs a ROS 2 install")

from scipy.spatial import cKDTree
from tf2_msgs.msg import TFMessage

from gpu_cloud_node.environment import share_path
from gpu_cloud_node.tools.simulation import Arc, Kind, Placed, warehouse_robot
from test.launch_files.launching import launched
from test.node import motion
from test.node.conftest import rig, ros  # noqa: F401
from test.node.harness import LATCHED, PointCloud2, xyz

# x, y and yaw, and a kind of obstacle that is in view
STATIONS = [
    ((1.2, -2, 0), Kind.PALLET),
    ((9, -0.5, -np.pi / 2), Kind.STAIRS),
    ((14, -1, -np.pi / 2), Kind.POLE),
    ((16, -4.5, 0), Kind.STAIRS),  # those that lead down, behind it; the ramp is ahead
    ((15, 4.5, 0), Kind.RACK),
]


def test_obstacles_are_all_that_is_not_floor_or_ramp(rig):  # noqa: F811
    lidar = warehouse_robot().lidar
    mount = motion.link("base_link", lidar.frame_id, lidar.body_from_sensor)
    rig.publisher(TFMessage, "tf_static", LATCHED).publish(TFMessage(transforms=[mount]))
    obstacles = rig.listen(PointCloud2, "obstacles")
    with launched(rig, "gpu_cloud", f"params_file:={share_path('config/robot.yaml')}"):
        rig.sync()
        for index, (place, kind) in enumerate(STATIONS):
            sweep = replace(lidar, path=Placed(Arc(), *place)).sweep(index)
            rig.send(sweep.cloud)
            found = cKDTree(xyz(rig.wait(lambda: obstacles[index:])[0]))  # noqa: B023

            reach = np.linalg.norm(sweep.deskewed, axis=1)
            near = (reach > 1.05) & (reach < 4.5)
            points = sweep.deskewed[near] + lidar.body_from_sensor[:3, 3]
            kinds, distances = sweep.kinds[near], found.query(points)[0]
            solid = ~sweep.ground[near] & (np.abs(points[:, 2]) > 0.1)
            assert (kinds[solid] == kind).sum() > 10
            assert distances[solid].max() < 0.09  # a voxel's diagonal
            # The walls of a pit are of the kind GROUND too, and lie below the floor.
            level = sweep.ground[near] & (points[:, 2] > -0.02)
            assert (distances[level] < 1e-4).mean() < 0.02
