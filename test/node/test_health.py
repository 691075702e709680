"""A failing sensor and a healthy one, as the diagnostics show them. See also test_vitals.py."""

import itertools
import signal
import subprocess
import time

import numpy as np
import pytest

from test.node import motion
from test.node.harness import BEST_EFFORT, ERROR, OK, SECOND, WARN, PointCloud2, small

# isort: split
from rclpy.time import Time
from rosgraph_msgs.msg import Clock

from gpu_cloud_node.node.messages import to_msg


def every_tenth(rig, send):
    """Calls `send` with a stamp at 10 Hz whenever the rig waits, until the timer is cancelled."""
    stamps = itertools.count(100 * SECOND, SECOND // 10)
    return rig.node.create_timer(0.1, lambda: send(next(stamps)))


def next_statuses(rig, count):
    start = len(rig.statuses)
    rig.wait(lambda: len(rig.statuses) >= start + count, "statuses")
    return rig.statuses[start:]


def test_each_of_merged_sensors_is_named_for_its_own_fault(rig):
    blind, frozen, dying = (rig.publisher(PointCloud2, name) for name in ("a", "b", "c"))
    rig.start({"merge.inputs": ["a", "b", "c"]}).sync(blind, frozen, dying)

    def send(stamp_ns):
        blind.publish(to_msg(small([(np.nan,) * 3], stamp_ns)))
        frozen.publish(to_msg(small(stamp_ns=100 * SECOND)))
        if stamp_ns < 101 * SECOND:
            dying.publish(to_msg(small(stamp_ns=stamp_ns)))

    every_tenth(rig, send)
    wanted = (f"{rig.namespace}/a has no valid points", f"{rig.namespace}/b has frozen stamps")
    status = rig.status(lambda s: s.level == ERROR and all(words in s.message for words in wanted))
    (silence,) = (part for part in status.message.split(" | ") if "no input on" in part)
    assert f"{rig.namespace}/c" in silence and "gone silent" in silence and "DDS" not in silence
    assert status.message.count("no valid points") == status.message.count("frozen") == 1
    assert [rig.log.count(words) for words in (*wanted, "gone silent")] == [1, 1, 1]


def test_a_fallen_rate_is_not_blamed_on_the_middleware(rig):
    rig.start().sync(rig.input)
    timer = rig.node.create_timer(
        0.05, lambda: rig.input.publish(to_msg(small(stamp_ns=time.time_ns())))
    )
    rig.status(lambda status: status.count("published") >= 30)
    timer.timer_period_ns = 8 * 10**8
    status = rig.status(lambda s: "has a low rate" in s.message and s.count("stamp_gaps"))
    assert status.level == WARN and "fastdds" not in status.message


@pytest.mark.parametrize("fault", ["gone silent", "frozen stamps"])
def test_a_sensor_that_recovers_is_not_blamed_on_the_middleware(rig, fault):
    rig.start().sync(rig.input)

    def send(stamp_ns):
        if stamp_ns <= 101 * SECOND or fault in rig.log:
            rig.input.publish(to_msg(small(stamp_ns=stamp_ns)))
        elif fault == "frozen stamps":
            rig.input.publish(to_msg(small(stamp_ns=101 * SECOND)))

    every_tenth(rig, send)
    rig.logged("healthy again")
    assert rig.status(stamp_gaps=1).level == OK and "have a gap" not in rig.log


def test_a_node_too_slow_to_take_its_clouds_does_not_blame_the_sensor(rig):
    rig.node.destroy_publisher(rig.input)
    rig.input = rig.publisher(PointCloud2, "input", BEST_EFFORT)
    stalling = ("-m", "test.node.peers", "patched_node", "stalls")
    rig.start({"health.min_rate": 50}, program=stalling, stdin=subprocess.PIPE, bufsize=0)
    rig.sync(rig.input)
    stamps = itertools.count(100 * SECOND, SECOND // 100)

    def send(clouds):
        for _ in range(clouds):
            rig.input.publish(to_msg(small(stamp_ns=next(stamps))))

    send(1)
    rig.status(published=1)
    for _ in range(5):  # 100 clouds for each status, of which its queue keeps a few
        rig.process.send_signal(signal.SIGUSR1)
        send(100)
        rig.process.stdin.write(b".")
        status = rig.status(lambda status: "lost clouds" in status.message)
    assert status.level == WARN and "low rate" not in rig.log


@pytest.mark.parametrize("on_missing", ["publish", "drop"])
def test_a_first_sweep_that_predates_the_motion_leaves_no_warning(rig, on_missing):
    topic, sensor = rig.publisher(motion.TwistStamped, "twist"), motion.lidar()
    deskew = {"source": "twist", "on_missing": on_missing, "timeout": 0.3}
    rig.start({**motion.FIXED, "deskew": deskew, "health.min_rate": 0.01}).sync(topic, rig.input)
    for seconds in np.arange(5, 22) * 0.01:
        topic.publish(motion.twist(sensor, seconds))
    rig.send(sensor.sweep(0).cloud)
    rig.logged("twist starts after the sweep")
    rig.send(sensor.sweep(1).cloud)
    assert rig.status(deskew_corrected=1).level == OK

    rig.send(sensor.sweep(2).cloud)  # motion that fails later on is a fault, and stays one
    rig.status(received=3, pending=0)
    for seconds in motion.times(3):
        topic.publish(motion.twist(sensor, seconds))
    rig.send(sensor.sweep(3).cloud)
    assert rig.status(deskew_corrected=2).level == WARN


def test_the_limits_apply_live_and_recovery_is_logged(rig):
    rig.start({"health": {"min_rate": 50, "min_points": 2, "max_age": 1}})
    every_tenth(rig, lambda stamp_ns: rig.input.publish(to_msg(small(stamp_ns=stamp_ns))))
    keys = ("health.min_rate", "health.min_points", "health.max_age")
    assert rig.status(lambda status: all(key in status.message for key in keys)).level == WARN
    rig.set(dict(zip(keys, (1, 1, 0))))
    rig.status(lambda status: status.level == OK)
    assert "healthy again" in rig.log


def test_paused_simulated_time_is_no_silence_but_a_dead_simulator_is(rig):
    clock = rig.publisher(Clock, "clock")
    rig.start({"use_sim_time": True, "health.max_age": 1}).sync(clock, rig.input)

    def send(stamp_ns):
        clock.publish(Clock(clock=Time(nanoseconds=stamp_ns).to_msg()))
        rig.input.publish(to_msg(small(stamp_ns=stamp_ns)))

    playing = every_tenth(rig, send)
    rig.status(lambda status: status.count("published") >= 15)
    playing.cancel()
    paused = next_statuses(rig, 4)
    playing.reset()
    assert {status.level for status in [*paused, *next_statuses(rig, 1)]} == {OK}
    playing.cancel()
    rig.node.destroy_publisher(clock)
    rig.status(lambda status: "gone silent" in status.message)


def test_a_paused_player_is_no_silence_without_a_clock_either(rig):
    player = rig.ros.new_node("rosbag2_player", rig.ros.context, namespace=rig.namespace)
    publisher = player.create_publisher(PointCloud2, "input", 10)
    rig.node.destroy_publisher(rig.input)
    rig.start().send(small(), publisher)
    rig.status(published=1)
    assert {status.level for status in next_statuses(rig, 4)} == {OK}
    player.destroy_node()
    rig.status(lambda status: "its driver has stopped" in status.message)
