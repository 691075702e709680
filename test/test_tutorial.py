"""The tutorial's own commands, on shorter drives."""

import re
import shlex
import shutil
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from gpu_cloud_node import Settings
from gpu_cloud_node.tools.cli import main
from gpu_cloud_node.tools.files import read_clouds
from gpu_cloud_node.tools.simulation import warehouse_robot
from test.node.conftest import rig, ros  # noqa: F401
from test.support import ROOT

pytest.importorskip("rosbags", reason="needs the tools extra")

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
RECORD, TUNE, MAP, RECORD_LATER, LAUNCH, PLAY = (
    shlex.split(line, comments=True) for block in BLOCKS for line in block.splitlines()
)
SOUTH_WALL = -8  # y; the map's frame is the simulator's, as the first drive starts at its origin


def run(*commands):
    for program, *arguments in commands:
        assert program == "gpu_cloud" and main(arguments) == 0


def test_a_recording_is_tuned_and_mapped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run([*RECORD, "--seconds=2.5"], TUNE, MAP)
    settings = Settings.from_yaml("my.yaml")
    assert settings["odometry.planar"] and 0.1 < settings["voxel.leaf_size"][0] < 0.3
    (site,) = read_clouds(tmp_path / "site/cloud.pcd")
    x, y, z = site.xyz().T
    wall = y[(np.abs(x) < 4) & (y < SOUTH_WALL + 0.5) & (z > 0.3) & (z < 2)]
    assert len(wall) > 300 and np.abs(wall - SOUTH_WALL).max() < 0.06
    assert not ((np.abs(y) < 0.5) & (np.abs(x) < 3) & (z > 0.1) & (z < 2)).any()  # no mast
    assert {"map.yaml", "picture.png"} <= {path.name for path in (tmp_path / "site").iterdir()}


def test_on_another_day_the_robot_finds_itself_and_feeds_nav2(rig, monkeypatch):  # noqa: F811
    from test.nav2.harness import Costmap, Program, recipe  # skips without Nav2

    # isort: split
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from nav_msgs.msg import OccupancyGrid, Odometry

    from test.launch_files.launching import running
    from test.node.harness import LATCHED, stamp

    if not shutil.which("ros2"):
        pytest.skip("needs the ros2 command")
    monkeypatch.chdir(rig.folder)
    seconds = 8
    run([*RECORD, "--seconds=26"], TUNE, MAP, [*RECORD_LATER, f"--seconds={seconds}"])

    file = {"yaml_filename": str(rig.folder / "site/map.yaml")}
    Program(rig, "site", "nav2_map_server", "map_server", file).activate("map_server")
    (plan,) = rig.wait(rig.listen(OccupancyGrid, "site/map", LATCHED).copy, "the map server")
    cells = np.reshape(plan.data, (plan.info.height, -1))
    origin, cell = plan.info.origin.position, plan.info.resolution
    across = cells[:, round((2 - origin.x) / cell)]
    y = origin.y + (np.arange(len(across)) + 0.5) * cell
    assert (across[np.abs(y - SOUTH_WALL) < 0.1] == 100).any()
    assert (across[np.abs(y) < 0.5] == 0).all()  # the lane

    poses = rig.listen(PoseWithCovarianceStamped, "/lidar_pose")
    wheels = rig.listen(Odometry, "/odom")
    costmap = Costmap(rig, "local", recipe("tutorial.md", "StaticLayer"), alone=False)
    with ExitStack() as stack:
        assert LAUNCH[-1] == "&"
        stack.enter_context(running(rig, LAUNCH[:-1]))
        rig.logged("serving")
        play = stack.enter_context(
            running(rig, [sys.executable, "-m", "gpu_cloud_node", *PLAY[1:]])
        )
        rig.wait(lambda: wheels, "the recording")
        costmap.activate("costmap")
        rig.wait(lambda: play.poll() == 0 and poses and costmap.messages, "its end")

    at = seconds + (stamp(poses[-1]) - stamp(wheels[-1])) / 1e9
    truth = warehouse_robot(seed=1, start=30).lidar.world_from_body(at)[:3, 3]
    place = poses[-1].pose.pose.position
    assert poses[-1].header.frame_id == "map"
    assert np.linalg.norm(truth - (place.x, place.y, place.z)) < 0.1
    # The odometry's frame began at x = 30, so the dock's edge lies from x = -1 to 7.
    assert costmap.lethal(4.5, -4.5, 6, -3.6).any(axis=0).all()
    assert not costmap.lethal(4.5, -3.4, 10, 1).any()
