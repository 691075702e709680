"""One recording and one YAML, through `gpu_cloud process` and through the node over DDS."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from gpu_cloud_node import Cloud, Settings
from gpu_cloud_node.environment import isolated_environment
from gpu_cloud_node.tools.tune.ros_yaml import parameter_text
from test.support import ROOT
from test.tools.recordings import clouds_on, command, drive, identity

rclpy = pytest.importorskip("rclpy")
pytest.importorskip("tf2_ros")
pytest.importorskip("nav_msgs")

from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.qos import DurabilityPolicy, QoSProfile  # noqa: E402
from rosidl_runtime_py.utilities import get_message  # noqa: E402

SWEEPS = 3
COMMON = {
    "backend": "numpy",
    "filter": {"fields": ["y"], "y.max": 30},
    "transform": {"target_frame": "odom", "timeout": 20},
    "deskew.timeout": 20,
    "crop": {
        "boxes": ["car"],
        "car.frame": "base",
        "car.max": [0, 6, float("inf")],
        "car.invert": True,
    },
    "voxel": {"leaf_size": 0.5, "target_points": 300, "min_leaf_size": 1e-5},
    "ground": {"mode": "height", "max_z": 0.2},
}
FIXED = {"source": "fixed", "target_frame": "base", "translation": [1, 0, 2], "timeout": 20}
CASES = {
    **{source: {"deskew.source": source} for source in ("twist", "odom", "imu", "tf")},
    "fixed": {"deskew.source": "tf", "transform": FIXED},
    "merge": {"deskew.source": "odom", "merge": {"inputs": ["points", "rear"], "window": 20}},
}


def through_the_node(bag, params, stack):
    """The clouds on /output and on /ground."""
    node_process = subprocess.Popen(
        [
            sys.executable,
            "-m",
            "gpu_cloud_node.node",
            "--ros-args",
            "-r",
            "input:=points",
            "--params-file",
            params,
        ],
        cwd=ROOT,
    )
    stack.callback(node_process.wait)
    stack.callback(node_process.terminate)
    context = rclpy.Context()
    rclpy.init(context=context)
    stack.callback(context.try_shutdown)
    node, executor = (
        rclpy.create_node("recording", context=context),
        SingleThreadedExecutor(context=context),
    )
    stack.callback(node.destroy_node)
    executor.add_node(node)

    def spin_until(done):
        deadline = time.monotonic() + 60
        while not done():
            assert time.monotonic() < deadline and node_process.poll() is None
            executor.spin_once(timeout_sec=0.02)

    received = {"/output": [], "/ground": []}
    for topic, clouds in received.items():
        node.create_subscription(
            get_message("sensor_msgs/msg/PointCloud2"), topic, clouds.append, 10
        )
    entries = [entry for entry in bag.serialized() if entry[1] != "/note"]
    qos = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    kinds = {topic: get_message(kind) for _, topic, kind, _ in entries}
    publishers = {topic: node.create_publisher(kind, topic, qos) for topic, kind in kinds.items()}
    spin_until(
        lambda: all(map(node.count_publishers, received)) and node.count_subscribers("/points")
    )
    settled = time.monotonic() + 2  # best-effort messages are lost until both sides have matched
    spin_until(lambda: time.monotonic() > settled)
    for _, topic, _, data in entries:
        publishers[topic].publish(data)
        executor.spin_once(timeout_sec=0.005)
    spin_until(lambda: all(len(clouds) == SWEEPS for clouds in received.values()))
    return {topic: list(map(Cloud.from_msg, clouds)) for topic, clouds in received.items()}


@pytest.mark.parametrize("case", CASES)
def test_the_node_publishes_the_bytes_that_process_writes(
    case, tmp_path, capsys, caplog, monkeypatch
):
    environment = isolated_environment()
    for name in os.environ.keys() - environment.keys():
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    params = (
        tmp_path / "params.yaml"
    )  # as `tune` writes it, so that ROS's parser is tried on that too
    params.write_text(parameter_text(Settings({**COMMON, **CASES[case]}), {}, case))
    bag, output = drive(SWEEPS, rear=case == "merge"), tmp_path / "out"
    arguments = bag.save(tmp_path / "in"), output, "--params", params, "--output-topic", "/output"
    run = command(capsys, caplog, "process", *arguments)
    assert run.status == 0 and "not deskewed" not in run.out
    with ExitStack() as stack:
        for topic, clouds in through_the_node(bag, params, stack).items():
            assert all(map(len, clouds))
            assert list(map(identity, clouds)) == list(map(identity, clouds_on(output, topic)))
