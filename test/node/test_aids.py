"""The node's odometry with an IMU and wheels on their topics."""

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2, or the community wheels of rclpy")

from gpu_cloud_node.cloud.message import build, ros_class
from gpu_cloud_node.geometry import from_quaternion
from gpu_cloud_node.sync.values import xyz_of, xyzw_of
from gpu_cloud_node.tools.simulation import EPOCH_NS, Arc, Robot, rigid
from gpu_cloud_node.tools.simulation.topics import BODY, TYPES, Messages, mounts
from test.aids.drives import UPSIDE_DOWN, Course
from test.node.harness import LATCHED, stamp
from test.registration.scenes import assert_near

AIDED = {"deskew.source": "lidar", "odometry.aids": ["odom", "imu"], "odometry.rate": 50.0}


def drive(rig, course, robot, poses, senders, sweeps):
    """Each sweep after the motion that covers it, and that after the poses that are due."""
    motion = Messages(build).motion(robot)
    for index in range(sweeps):
        for seconds, topic, msg in motion:
            if topic in senders:
                senders[topic].publish(msg)
            elif seconds > (index + 1) / 10 - 1e-6:  # the true pose comes last
                break
        rig.serve(course.sweep(index).cloud)
        end_ns = course.lidar.stamp_ns((index + 1) / 10)
        rig.wait(lambda end_ns=end_ns: poses and stamp(poses[-1]) == end_ns, "the poses")


def assert_follows(poses, truth_at):
    assert [stamp(msg) - EPOCH_NS for msg in poses] == list(range(0, 400_000_001, 20_000_000))
    for msg in poses:
        pose = from_quaternion(xyz_of(msg.pose.pose.position), xyzw_of(msg.pose.pose.orientation))
        assert_near(pose, truth_at((stamp(msg) - EPOCH_NS) * 1e-9), 0.02, 0.4)


def connect(rig):
    senders = {name: rig.publisher(ros_class(TYPES[name]), name[1:]) for name in ("/imu", "/odom")}
    return rig.listen(ros_class(TYPES["/odom"]), "lidar_odom"), senders


def test_poses_come_at_the_rate_and_a_silent_aid_is_a_warning(rig):
    course, (poses, senders) = Course(Arc(1, 0.0), 1.0), connect(rig)
    fixed = {"transform.source": "fixed", "transform.target_frame": BODY}
    fixed |= {"transform.translation": [0.2, 0.1, 0.6], "transform.rotation_rpy": [0.05, 0.2, 0.7]}
    rig.start({**AIDED, **fixed, "odometry.imu_frame": BODY}).sync(*senders.values())
    drive(rig, course, Robot(course.lidar, rigid()), poses, senders, 4)
    assert_follows(poses, course.lidar.world_from_body)
    assert rig.status(published=4)["odometry.imu"] == "used"

    rig.serve(course.sweep(5).cloud)
    status = rig.status(published=5)
    assert status["odometry.imu"] == status["odometry.odom"] == "silent"
    assert "without its imu aid" in status.message and stamp(poses[-1]) == EPOCH_NS + 5 * 10**8


def test_the_mounts_come_from_tf_and_only_a_second_publisher_is_a_warning(rig):
    kind = pytest.importorskip("tf2_msgs.msg").TFMessage
    course, (poses, senders) = Course(Arc(1, 0.3), 1.0), connect(rig)
    robot, messages = Robot(course.lidar, UPSIDE_DOWN), Messages(build)
    static, other = rig.publisher(kind, "tf_static", LATCHED), rig.publisher(kind, "tf")
    static.publish(messages.transforms(EPOCH_NS, BODY, mounts(robot)))
    sent = rig.listen(kind, "tf")
    base = {"odometry.base_frame": BODY, "odometry.planar": True, "odometry.publish_tf": True}
    rig.start({**AIDED, **base}).sync(static, other, *senders.values())
    drive(rig, course, robot, poses, senders, 4)
    assert_follows(poses, course.lidar.world_from_body)
    rig.wait(lambda: len(sent) == len(poses), "the links")
    assert "another node" not in rig.log

    other.publish(messages.transforms(EPOCH_NS + 4 * 10**8, "odom", {BODY: np.eye(4)}))
    rig.serve(course.sweep(5).cloud)
    rig.logged("another node sends odom -> base_link")
