"""The demos' launch files, judged by the simulated street's own geometry."""

import os

import numpy as np
import pytest

# Without ROS, the launch/ folder here imports as an empty `launch` package, so that is no probe.
pytest.importorskip("launch_pytest", reason="needs a ROS 2 install")

import launch_pytest
import yaml
from ament_index_python import PackageNotFoundError, get_package_share_directory
from geometry_msgs.msg import PoseStamped
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription, RegisterEventHandler
from launch.event_handlers import OnProcessExit
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import LaserScan, PointCloud2
from sensor_msgs_py import point_cloud2
from visualization_msgs.msg import MarkerArray

from gpu_cloud_node.environment import PROFILE_VARIABLES
from test.node.harness import LATCHED, stamp
from test.support import ROOT


@pytest.fixture
def share(ros, monkeypatch):
    """The installed package. Gives launch the tests' domain, and no DDS profile."""
    try:
        folder = get_package_share_directory("gpu_cloud_node")
    except PackageNotFoundError:
        pytest.skip("needs the package built with colcon, and its setup.bash sourced")
    for name in ros.environment.keys() - {"PYTHONPATH"}:
        monkeypatch.setenv(name, ros.environment[name])
    for name in {*PROFILE_VARIABLES, *(os.environ.keys() - ros.environment.keys())}:
        monkeypatch.delenv(name)
    return folder


def describe(path, rig):
    rig.exits = []
    on_exit = OnProcessExit(on_exit=lambda event, _: rig.exits.append(event.returncode))
    actions = [RegisterEventHandler(on_exit), IncludeLaunchDescription(path)]
    return LaunchDescription([*actions, launch_pytest.actions.ReadyToTest()])


@launch_pytest.fixture
def demo(share, rig):
    return describe(f"{share}/launch/demo.launch.py", rig)


@launch_pytest.fixture
def merge_demo(share, rig):
    return describe(f"{share}/launch/merge_demo.launch.py", rig)


@launch_pytest.fixture
def robot_demo(share, rig):
    return describe(f"{share}/launch/robot_demo.launch.py", rig)


@launch_pytest.fixture
def warehouse_demo(share, rig):
    return describe(f"{share}/launch/warehouse_demo.launch.py", rig)


def assert_stands_on_the_street(points):
    """base_link rides on the ground, so a right mount puts the lowest points at z = 0."""
    assert len(points) > 1000
    assert abs(np.percentile(points["z"], 10)) < 0.02


@pytest.mark.launch(fixture=demo)
def test_the_demo_publishes_what_its_rviz_view_shows(rig):
    view = yaml.safe_load((ROOT / "config/demo.rviz").read_text())["Visualization Manager"]
    topics = {d["Name"]: d["Topic"]["Value"] for d in view["Displays"] if "Topic" in d}
    assert topics["Output"] == "/output"
    outputs = rig.listen(PointCloud2, topics["Output"])
    boxes = rig.listen(MarkerArray, topics["Crop boxes"], LATCHED)
    rig.wait(lambda: len(outputs) >= 3 and boxes, "outputs and markers")

    assert outputs[-1].header.frame_id == view["Global Options"]["Fixed Frame"]
    assert {"region", "body"} <= {marker.ns for marker in boxes[-1].markers}
    points = point_cloud2.read_points(outputs[-1])
    assert_stands_on_the_street(points)
    assert np.abs(points["x"]).max() <= 50 and np.abs(points["y"]).max() <= 30
    yield
    assert rig.exits == [0, 0]


@pytest.mark.launch(fixture=merge_demo)
def test_the_merge_demo_joins_both_sensors(rig):
    outputs = rig.listen(PointCloud2, "/output")

    def whole():
        clouds = map(point_cloud2.read_points, outputs[-1:])
        return [points for points in clouds if set(points["source"]) == {0, 1}]

    (points,) = rig.wait(whole, "a frame with both sensors")
    assert outputs[-1].header.frame_id == "base_link"
    assert {"intensity", "ring"} <= set(points.dtype.names)
    for source in (0, 1):
        assert_stands_on_the_street(points[points["source"] == source])
    yield
    assert rig.exits == [0, 0]


@pytest.mark.launch(fixture=robot_demo)
def test_the_robot_demo_publishes_what_its_rviz_view_shows(rig):
    view = yaml.safe_load((ROOT / "config/robot.rviz").read_text())["Visualization Manager"]
    kinds = {f"rviz_default_plugins/{kind.__name__}": kind for kind in (PointCloud2, LaserScan)}
    shown = [display for display in view["Displays"] if "Topic" in display]
    heard = [rig.listen(kinds[one["Class"]], one["Topic"]["Value"]) for one in shown]
    rig.wait(lambda: all(heard), "all three outputs")

    slam, obstacles, scan = (messages[-1] for messages in heard)
    frames = [msg.header.frame_id for msg in (slam, obstacles, scan)]
    assert frames == ["lidar", "base_link", "base_link"] and slam.width > 1000
    assert np.percentile(point_cloud2.read_points(obstacles)["z"], 1) > 0.1  # no street
    ranges = np.array(scan.ranges)
    assert ranges.min() > 1.0 and np.isfinite(ranges).mean() > 0.7
    yield
    assert rig.exits == [0, 0]


@pytest.mark.launch(fixture=warehouse_demo)
def test_the_warehouse_demo_publishes_what_its_rviz_view_shows(rig):
    view = yaml.safe_load((ROOT / "config/warehouse.rviz").read_text())["Visualization Manager"]
    kinds = {kind.__name__: kind for kind in (PointCloud2, Odometry, MarkerArray)}
    kinds["Map"], heard = OccupancyGrid, {}
    for display in view["Displays"]:
        topic = display["Topic"]
        qos = LATCHED if topic["Durability Policy"] == "Transient Local" else 10
        kind = kinds[display["Class"].split("/")[1]]
        heard[topic["Value"]] = rig.listen(kind, topic["Value"], qos)
    truth, poses = rig.listen(PoseStamped, "/ground_truth"), heard["/lidar_odom"]
    rig.wait(lambda: all(heard.values()) and poses[-1].pose.pose.position.x > 2, "2 m of driving")

    # The odometry starts wherever the robot is by then, and the lane leads along x.
    last, grid = poses[-1], heard["/grid"][-1]
    rig.wait(lambda: truth and stamp(truth[-1]) > stamp(last), "the truth")
    times, places = zip(*((stamp(msg), msg.pose.position.x) for msg in truth))
    errors = [np.interp(stamp(msg), times, places) - msg.pose.pose.position.x for msg in poses[5:]]
    assert np.ptp(errors[: poses.index(last) - 4]) < 0.15  # the first sweep may be skewed by that
    assert grid.header.frame_id == view["Global Options"]["Fixed Frame"] == last.header.frame_id
    cells = np.reshape(grid.data, (grid.info.height, -1))
    wall = round((-8 - grid.info.origin.position.y) / grid.info.resolution)
    assert (cells[wall - 2 : wall + 2] == 100).any(axis=0).sum() > 150
    yield
    assert rig.exits == [0, 0]
