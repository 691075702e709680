"""Wrong stamps, clocks that begin again, and clouds that are far behind their poses."""

import math
from types import SimpleNamespace as Message

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Settings
from gpu_cloud_node.node.supervision.health import Health
from gpu_cloud_node.sync import Arrival, Backlog
from test.support import points

MS = 10**6
START_MS = 100_000
UPRIGHT = (0, 0, 0, 1)


def place(time_ms, lap=0):
    """The body's x. It curves, so that interpolating across a gap shows."""
    return 10 * math.sin(time_ms / 500) + 100 * lap


class Robot:
    """Feeds a backlog from TF or from odometry, and keeps the x that each cloud is given."""

    def __init__(self, source):
        self.source, self.health, self.now, self.served = source, Health(), 0.0, []
        self.backlog = Backlog(self.health)
        odom = {"deskew.source": "odom", "deskew.on_missing": "drop"}
        values = odom if source == "odom" else {"transform.target_frame": "odom"}
        self.backlog.configure(Settings(values), ["input"])

    def pose(self, time_ms, x, body="lidar"):
        if self.source == "tf":
            return self.backlog.transforms.add("odom", body, time_ms * MS, (x, 0, 0), UPRIGHT)
        pose = Message(position=Message(x=x, y=0, z=0), orientation=Message(x=0, y=0, z=0, w=1))
        header = Message(stamp=Message(sec=0, nanosec=time_ms * MS))
        msg = Message(header=header, child_frame_id=body, pose=Message(pose=pose))
        return next(iter(self.backlog.motions.topics.values())).add(msg)

    def cloud(self, time_ms):
        seen = points([(1, 0, 0), (2, 0, 0)], t=np.uint32([0, 2 * MS]))
        self.backlog.add(0, Arrival(Cloud.from_numpy(seen, time_ms * MS, "lidar"), self.now))

    def step(self, seconds=0.01):
        self.now += seconds
        self.backlog.group(self.now)
        self.backlog.resolve(self.now)
        while frame := self.backlog.pop():
            (scan,), stamp_ns = frame.scans, frame.stamp_ns
            matrix = scan.motion.poses(stamp_ns, np.zeros(1))[0] if scan.motion else scan.transform
            self.served.append((stamp_ns // MS, matrix[0, 3]))
        self.backlog.trim(self.now)

    def drive(self, first_ms, last_ms, lap=0):
        """Poses at 100 Hz, and clouds at 10 Hz that come before the poses that they need."""
        for time_ms in range(first_ms, last_ms, 10):
            self.pose(time_ms, place(time_ms, lap))
            if time_ms % 100 == 0:
                self.cloud(time_ms + 35)
            self.step()

    def assert_served(self, count, lap=0):
        assert len(self.served) == count
        assert [x for _, x in self.served] == pytest.approx(
            [place(time_ms, lap) for time_ms, _ in self.served], abs=1e-3
        )
        self.served.clear()


@pytest.fixture(params=["tf", "odom"])
def robot(request):
    robot = Robot(request.param)
    robot.drive(START_MS, START_MS + 1050)
    robot.assert_served(11)
    return robot


@pytest.mark.parametrize("error_ms", [-START_MS, -5000, 1500, 5000, 60_000, 17 * 10**11])
def test_a_pose_with_a_stray_stamp_costs_no_cloud(robot, error_ms):
    robot.pose(START_MS + 1050 + error_ms, -77.0)
    robot.drive(START_MS + 1050, START_MS + 8000)
    robot.assert_served(69)


def test_a_second_publisher_on_another_clock_costs_no_cloud(robot):
    for time_ms in range(START_MS + 1050, START_MS + 3050, 10):
        robot.pose(17 * 10**11 + time_ms, -77.0)
        robot.step(0)
        robot.drive(time_ms, time_ms + 10)
    robot.assert_served(20)


def test_a_pose_of_another_body_costs_no_cloud(robot):
    robot.drive(START_MS + 1050, START_MS + 1140)
    robot.pose(START_MS + 1135, -77.0, "trailer")
    robot.drive(START_MS + 1140, START_MS + 1250)
    robot.assert_served(2)


@pytest.mark.parametrize("stamp_ms", [0, START_MS - 5000, 17 * 10**11])
def test_a_cloud_with_a_stray_stamp_costs_only_itself(robot, stamp_ms):
    robot.cloud(stamp_ms)
    robot.step()
    robot.cloud(START_MS + 905)  # needs what was known before
    robot.drive(START_MS + 1050, START_MS + 2000)
    robot.assert_served(10)
    assert robot.health.drops.total() == 1


@pytest.mark.parametrize("cloud_first", [False, True])
def test_a_clock_that_begins_again_does_not_mix_two_laps(robot, cloud_first):
    robot.drive(START_MS + 1050, START_MS + 4000)
    robot.assert_served(29)
    if cloud_first:
        robot.cloud(START_MS + 115)
        robot.step()
    robot.drive(START_MS + 100, START_MS + 5000, lap=1)
    robot.assert_served(49 + cloud_first, lap=1)


def test_poses_are_kept_for_clouds_that_are_minutes_behind(robot):
    times = range(START_MS + 1050, START_MS + 120_000, 10)
    for time_ms in times:
        robot.pose(time_ms, place(time_ms))
    for time_ms in times[::200]:
        robot.step(0.5)
        robot.cloud(0 if time_ms == times[2000] else time_ms + 5)  # one stray among them
    robot.step()
    robot.assert_served(59)


def test_old_poses_are_forgotten_when_no_cloud_comes(robot):
    for time_ms in range(START_MS + 1050, START_MS + 120_000, 10):
        robot.pose(time_ms, place(time_ms))
    robot.step(5)
    robot.cloud(START_MS + 2000)
    robot.step(1)
    robot.cloud(START_MS + 111_000)
    robot.step(1)
    robot.assert_served(1)


def test_one_dynamic_message_does_not_end_a_static_link():
    tree = Robot("tf").backlog.transforms
    tree.add("base", "lidar", 0, (1, 0, 0), UPRIGHT, static=True)
    assert tree.lookup("base", "lidar", 9 * MS)[0, 3] == 1
    tree.add("base", "lidar", 10 * MS, (2, 0, 0), UPRIGHT)
    assert tree.lookup("base", "lidar", 50 * MS)[0, 3] == 1
    tree.add("base", "lidar", 30 * MS, (4, 0, 0), UPRIGHT)
    assert tree.lookup("base", "lidar", 20 * MS)[0, 3] == 3
    tree.add("base", "lidar", 0, (7, 0, 0), UPRIGHT, static=True)
    assert tree.lookup("base", "lidar", 20 * MS)[0, 3] == 7


@pytest.mark.parametrize("ahead_ms", [64, 104, 154, 604, 1504])
@pytest.mark.parametrize("source", ["tf", "odom"])
def test_a_pose_stamped_a_little_ahead_is_not_used_when_its_time_comes(source, ahead_ms):
    robot = Robot(source)
    robot.drive(START_MS, START_MS + 500)
    robot.pose(START_MS + 500 + ahead_ms, 1000)
    robot.drive(START_MS + 500, START_MS + 2500)
    assert len(robot.served) == 25
    assert max(abs(x - place(time_ms)) for time_ms, x in robot.served) < 0.01


@pytest.mark.parametrize("strays", [1, 3])
@pytest.mark.parametrize("source", ["tf", "odom"])
def test_poses_stamped_in_the_past_erase_none_that_clouds_still_need(source, strays):
    robot = Robot(source)
    for time_ms in range(START_MS, START_MS + 900, 10):
        robot.pose(time_ms, place(time_ms))
        for stray_ms in range(strays * (time_ms == START_MS + 800)):
            robot.pose(START_MS - 5000 + stray_ms, 1000)
    for time_ms in range(START_MS, START_MS + 900, 100):
        robot.cloud(time_ms)
        robot.step()
    assert len(robot.served) == 9
    assert max(abs(x - place(time_ms)) for time_ms, x in robot.served) < 0.01
