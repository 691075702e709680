"""The aids and TF in `gpu_cloud process`, on a recording of the simulated robot."""

from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node.formats.messages import stored
from gpu_cloud_node.geometry import from_quaternion
from gpu_cloud_node.sync.values import links_of
from gpu_cloud_node.tools.simulation import EPOCH_NS, Arc, Robot
from gpu_cloud_node.tools.simulation.topics import Messages
from test.aids.drives import MOUNT, UPSIDE_DOWN, Course
from test.registration.scenes import assert_near
from test.tools.recordings import Bag, command, messages_on

COURSE, SWEEPS = Course(Arc(1, 0.3), 1.0), 5
AIDED = {"deskew__source": "lidar", "odometry__base_frame": "base_link", "odometry__rate": 50}
AIDED |= {"odometry__aids": "[odom, imu]", "odometry__planar": True, "odometry__publish_tf": True}


@pytest.fixture
def process(capsys, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(command, capsys, caplog, "process")


def recording(imu_mount=True):
    bag = Bag()
    motion = Messages(stored).motion(Robot(COURSE.lidar, UPSIDE_DOWN))
    for seconds, topic, msg in takewhile(lambda entry: entry[0] < SWEEPS / 10 + 0.03, motion):
        bag.entries.append((COURSE.lidar.stamp_ns(seconds + 0.005), topic, msg))
    for child, mount in (("lidar", MOUNT), ("imu", UPSIDE_DOWN))[: 1 + imu_mount]:
        bag.transform("/tf_static", "base_link", child, EPOCH_NS, mount)
    for index in range(SWEEPS):
        bag.cloud("/points", COURSE.sweep(index).cloud)
    return bag


def test_it_writes_the_nodes_tf_at_the_rate_and_a_trajectory_of_the_sweeps(process):
    run = process(recording().save(Path("in")), "--trajectory=a.tum", "out", **AIDED)
    assert run.status == 0 and not run.log and "without" not in run.out
    links = [link for msg in messages_on(Path("out"), "/tf") for link in links_of(msg)]
    assert [link[2] - EPOCH_NS for link in links] == list(range(0, 520_000_001, 20_000_000))
    for parent, child, stamp_ns, xyz, xyzw in links:
        truth = COURSE.lidar.world_from_body((stamp_ns - EPOCH_NS) * 1e-9)
        assert (parent, child, xyz[2]) == ("odom", "base_link", 0)
        assert_near(from_quaternion(xyz, xyzw), truth, 0.02, 0.2)
    assert len(messages_on(Path("out"), "/lidar_odom")) == len(links)

    assert process("in", "--trajectory=b.tum", **AIDED).status == 0
    assert Path("b.tum").read_text() == Path("a.tum").read_text()
    assert len(np.loadtxt("b.tum")) == SWEEPS
    assert {path.name for path in Path().iterdir()} == {"in", "out", "a.tum", "b.tum"}


def test_a_missing_mount_and_a_second_publisher_are_warnings(process):
    bag = recording(imu_mount=False)
    bag.transform("/tf", "odom", "base_link", EPOCH_NS, MOUNT)
    run = process(bag.save(Path("in")), "out", **AIDED)
    assert "TF has no frame 'imu'" in run.log and f"without the imu aid: {SWEEPS}" in run.out
    assert "another node sends odom -> base_link" in run.log
    assert len(messages_on(Path("out"), "/tf")) > 20


def test_what_it_cannot_do_is_refused_by_name(process):
    path = recording().save(Path("in"))
    assert "--trajectory" in process(path).err
    assert "odometry.aids: twist" in process(path, "out", **AIDED | {"odometry__aids": "twist"}).err
    assert (
        "/gyro" in process(path, "out", "--motion-topic=/odom", "--motion-topic=/gyro", **AIDED).err
    )
