"""`gpu_cloud simulate`: each sensor, read back from the recording, agrees with the truth in it."""

import numpy as np
import pytest

from gpu_cloud_node.geometry import from_quaternion
from gpu_cloud_node.tools.cli import main

highlevel = pytest.importorskip("rosbags.highlevel", reason="needs the tools extra")


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """Four seconds, which reach into the first turn."""
    folder = tmp_path_factory.mktemp("simulate") / "drive"
    assert main(["simulate", str(folder), "--seconds=4", "--beams=4", "--start=39"]) == 0
    found = {}
    with highlevel.AnyReader([folder]) as reader:
        for connection, _, data in reader.messages():
            msg = reader.deserialize(data, connection.msgtype)
            found.setdefault(connection.topic, []).append(msg)
    return found


def numbers(vector):
    return np.array([getattr(vector, axis) for axis in "xyzw" if hasattr(vector, axis)])


def matrix(pose):
    return from_quaternion(numbers(pose.position), numbers(pose.orientation))


def true_motion(topics):
    first, *_, last = (matrix(msg.pose) for msg in topics["/ground_truth"])
    assert first[:3, 3].tolist() == [39, 0, 0] and last[1, 0] > 0.7
    return np.linalg.inv(first) @ last


def test_the_wheels_follow_the_truth_and_drift(topics):
    error = np.abs(matrix(topics["/odom"][-1].pose.pose) - true_motion(topics)).max()
    assert 0.01 < error < 0.06


def test_the_imu_integrates_to_the_truth(topics):
    mounts = {link.child_frame_id: link.transform for link in topics["/tf_static"][0].transforms}
    readings = topics["/imu"][:-1]  # up to the last true pose
    rates = np.array([numbers(msg.angular_velocity) for msg in readings])
    forces = np.array([numbers(msg.linear_acceleration) for msg in readings])
    assert forces[:, 2].mean() == pytest.approx(9.81, abs=0.1)
    # The first second is at rest, so its mean is the bias.
    heading = np.exp(1j * np.cumsum(rates[:, 2] - rates[:90, 2].mean()) * 0.01)
    level = (forces - forces[:90].mean(axis=0))[:, :2] @ [1, 1j]
    moved = np.cumsum(level * heading).sum() * 0.01**2
    mount = np.append(numbers(mounts[readings[0].header.frame_id].translation), 1)
    assert abs(moved - (true_motion(topics) @ mount - mount)[:2] @ [1, 1j]) < 0.06


def test_the_floor_lies_where_the_mount_says(topics):
    mounts = {link.child_frame_id: link.transform for link in topics["/tf_static"][0].transforms}
    assert len(topics["/points"]) == 40
    cloud = topics["/points"][-1]
    z = np.ndarray(cloud.width * cloud.height, "<f4", cloud.data, 8, cloud.point_step)
    assert abs(np.nanpercentile(z, 25) + mounts[cloud.header.frame_id].translation.z) < 0.02


def test_it_replaces_nothing_unasked(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    for options in ([], ["--force"], ["--seconds=nan"]):
        assert main(["simulate", str(tmp_path), *options]) == 1
    assert "--seconds must be from" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
