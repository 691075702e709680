"""The shipped launch file with a YAML, real tf2, and sensor_msgs_py as the reader."""

import os
from pathlib import Path

import numpy as np
import pytest

# Without ROS, the launch/ folder here imports as an empty `launch` package, so that is no probe.
pytest.importorskip("launch_pytest", reason="needs a ROS 2 install")

import launch_pytest
import tf2_ros
from ament_index_python import PackageNotFoundError, get_package_share_directory
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, RegisterEventHandler
from launch.event_handlers import OnProcessExit, OnProcessStart
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py import point_cloud2
from std_msgs.msg import Header

from gpu_cloud_node.environment import PROFILE_VARIABLES
from gpu_cloud_node.tools.simulation import Lidar, rigid
from test.node import motion
from test.node.conftest import rig, ros  # noqa: F401

YAML = """\
/**:
  ros__parameters:
    backend: numpy
    transform: {target_frame: odom, timeout: 60}
    voxel: {leaf_size: 1, mode: First}
    crop.boxes: [body]
    crop.body: {min: [-1, -1, -0.5], max: [1, 1, 3], invert: true, frame: base}
"""


@pytest.fixture
def launched(rig):  # noqa: F811
    """The rig's ends of the remapped topics, and what launch reports of the node's process."""
    rig.events = []
    rig.points = rig.publisher(PointCloud2, "points")
    rig.filtered = rig.listen(PointCloud2, "filtered")
    rig.static = tf2_ros.StaticTransformBroadcaster(rig.node)
    rig.dynamic = tf2_ros.TransformBroadcaster(rig.node)
    return rig


@pytest.fixture(params=["shipped_profile", "own_profile"])
def profile(request, ros, monkeypatch, tmp_path):  # noqa: F811
    """Gives launch the tests' environment. Part of the path of the node's profile."""
    try:
        shipped = Path(get_package_share_directory("gpu_cloud_node")) / "config/fastdds.xml"
    except PackageNotFoundError:
        pytest.skip("needs the package built with colcon, and its setup.bash sourced")
    for name in os.environ.keys() - ros.environment.keys():
        monkeypatch.delenv(name)
    for name in ros.environment.keys() - {"PYTHONPATH"}:
        monkeypatch.setenv(name, ros.environment[name])
    own = tmp_path / "own.xml"
    own.write_bytes(shipped.read_bytes())
    for name in PROFILE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
        if request.param == "own_profile":
            monkeypatch.setenv(name, str(own))
    return "/own.xml" if request.param == "own_profile" else "/config/fastdds"


@launch_pytest.fixture
def description(launched, profile, tmp_path):
    (tmp_path / "robot.yaml").write_text(YAML)
    arguments = {
        "input": "points",
        "output": "filtered",
        "namespace": launched.namespace,
        "params_file": str(tmp_path / "robot.yaml"),
        "use_sim_time": "true",
    }
    share = get_package_share_directory("gpu_cloud_node")
    return LaunchDescription(
        [
            RegisterEventHandler(OnProcessStart(on_start=lambda e, _: launched.events.append(e))),
            RegisterEventHandler(OnProcessExit(on_exit=lambda e, _: launched.events.append(e))),
            IncludeLaunchDescription(
                f"{share}/launch/gpu_cloud.launch.py", launch_arguments=arguments.items()
            ),
            DeclareLaunchArgument("odom", default_value="the includer's own"),
            launch_pytest.actions.ReadyToTest(),
        ]
    )


@pytest.mark.launch(fixture=description)
def test_it_serves_with_the_yaml_and_tf_and_stops_cleanly(launched, profile, launch_context):
    assert launch_context.launch_configurations["odom"] == "the includer's own"
    launched.sync(launched.points, launched.dynamic.pub_tf)
    assert launched.get("use_sim_time") is True
    assert profile in launched.events[0].env[PROFILE_VARIABLES[1]]
    sweep = Lidar(driver="velodyne", beams=32, columns=512).sweep()
    stamp_ns = sweep.cloud.stamp_ns
    launched.static.sendTransform(motion.link("base", "lidar", rigid((0, 0, 2))))

    header = Header(stamp=motion.to_stamp(stamp_ns), frame_id="lidar")
    few = [(0.5, 0, 0), (5.25, 0.5, 0.5), (5.5, 0.5, 0.5)]  # the robot's body, and one voxel
    launched.send(point_cloud2.create_cloud_xyz32(header, few), launched.points)
    launched.send(sweep.cloud, launched.points)
    for shift, x in ((-1, 0), (1, 20)):  # the transform comes after the clouds
        link = motion.link("odom", "base", rigid((x, 0, 0)), stamp_ns + shift * 10**8)
        launched.dynamic.sendTransform(link)
    launched.wait(lambda: len(launched.filtered) == 2, "both outputs")

    small, large = launched.filtered
    assert (small.header.frame_id, small.header.stamp) == ("odom", header.stamp)
    assert point_cloud2.read_points(small).tolist() == [(15.25, 0.5, 2.5)]
    read = point_cloud2.read_points(large)
    assert read.dtype.names == sweep.cloud.layout.dtype.names
    moved = sweep.cloud.xyz()[sweep.valid] + np.float32([10, 0, 2])
    first = np.sort(np.unique(np.floor(moved), axis=0, return_index=True)[1])
    assert np.array_equal(np.stack([read[axis] for axis in "xyz"], axis=1), moved[first])
    assert np.array_equal(read["ring"], sweep.cloud.to_numpy()["ring"][sweep.valid][first])

    yield  # launch shuts down
    assert launched.events[-1].returncode == 0
