"""The demos' simulated vehicle in ROS: `python -m gpu_cloud_node.tools.demo.lidar`."""

import argparse
import contextlib
import math
import signal
import time

import numpy as np
import rclpy
from geometry_msgs.msg import TwistStamped
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import PointCloud2

from ...cloud.message import build, to_msg, to_stamp
from ...node.allocator import keep_freed_memory
from ..simulation import Drive, Lidar, Robot, rigid, warehouse_robot
from ..simulation.topics import BODY, Messages, mounts

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TICK = 0.01  # s between publications of the motion
_TWISTS_PER_SWEEP = 5


def roof_lidar(epoch_ns: int, beams: int = 64, rate: float = 10.0) -> Lidar:
    """The sensor that config/demo.yaml describes."""
    return Lidar(path=Drive(), beams=beams, rate=rate, noise=0.01, epoch_ns=epoch_ns)


def lidar_pair(epoch_ns: int) -> dict[str, Lidar]:
    """Two makes at the vehicle's ends, by topic, as config/merge_demo.yaml lists them."""
    mounts = {
        "front": ("ouster", rigid((1.5, 0.0, 1.8))),
        "rear": ("hesai", rigid((-1.0, 0.0, 1.2), (0.0, 0.0, math.pi))),
    }
    return {
        f"{name}/points": Lidar(
            path=Drive(),
            driver=driver,
            beams=32,
            body_from_sensor=body_from_sensor,
            noise=0.01,
            frame_id=f"{name}_lidar",
            epoch_ns=epoch_ns,
        )
        for name, (driver, body_from_sensor) in mounts.items()
    }


class Odometer:
    """Publishes the body's true velocity on `twist`."""

    def __init__(self, node: Node, lidar: Lidar) -> None:
        self.publisher = node.create_publisher(TwistStamped, "twist", 100)
        self._lidar, self._next = lidar, 0

    def cover(self, seconds: float) -> None:
        """Publish the samples that are due by then."""
        rate = _TWISTS_PER_SWEEP * self._lidar.rate
        while (due := self._next / rate) <= seconds + 1e-9:
            msg = TwistStamped()
            msg.header.stamp, msg.header.frame_id = to_stamp(self._lidar.stamp_ns(due)), BODY
            vectors = msg.twist.linear, msg.twist.angular
            for vector, values in zip(vectors, self._lidar.twist(due)):
                vector.x, vector.y, vector.z = values.tolist()
            self.publisher.publish(msg)
            self._next += 1


class _Drivers:
    """Publishes a robot's IMU, its wheels and its true pose."""

    def __init__(self, node: Node, robot: Robot) -> None:
        self._node, self._publishers = node, dict[str, Publisher]()
        self._motion = Messages(build).motion(robot)
        self._next = next(self._motion)

    def cover(self, seconds: float) -> None:
        while self._next[0] <= seconds + 1e-9:
            _, topic, msg = self._next
            if topic not in self._publishers:
                self._publishers[topic] = self._node.create_publisher(type(msg), topic, 100)
            self._publishers[topic].publish(msg)
            self._next = next(self._motion)


def _publish_mounts(node: Node, places: dict[str, np.ndarray]) -> None:
    try:
        msg = Messages(build).transforms(0, BODY, places)
    except ImportError:
        node.get_logger().warning("tf2_msgs is absent, so the sensors' mounts are not published")
        return
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_publisher(type(msg), "/tf_static", latched).publish(msg)


def _drive(node: Node, lidars: dict[str, Lidar], motion: Odometer | _Drivers) -> None:
    """Publish each sweep as it ends. A machine that falls behind skips sweeps."""
    publishers = [node.create_publisher(PointCloud2, t, qos_profile_sensor_data) for t in lidars]
    rate = next(iter(lidars.values())).rate
    started, index = time.monotonic(), 0
    while rclpy.ok():
        messages = [to_msg(lidar.sweep(index).cloud) for lidar in lidars.values()]
        end = (index + 1) / rate
        while (now := time.monotonic() - started) < end:
            motion.cover(now)
            time.sleep(min(end - now, _TICK))
        motion.cover(end)
        for publisher, msg in zip(publishers, messages):
            publisher.publish(msg)
        rclpy.spin_once(node, timeout_sec=0)
        index = max(index + 1, int((time.monotonic() - started) * rate))


def _run(node: Node, args: argparse.Namespace) -> None:
    now = time.time_ns()
    if args.warehouse:
        robot = warehouse_robot(epoch_ns=now)
        _publish_mounts(node, mounts(robot))
        _drive(node, {"input": robot.lidar}, _Drivers(node, robot))
    else:
        lidars = lidar_pair(now) if args.pair else {"input": roof_lidar(now)}
        _publish_mounts(node, {each.frame_id: each.body_from_sensor for each in lidars.values()})
        _drive(node, lidars, Odometer(node, next(iter(lidars.values()))))


def _interrupt_once(*_: object) -> None:
    """Launch repeats the terminal's Ctrl-C, which would then land in the clean-up."""
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--pair", action="store_true", help="two sensors, for the merge demo")
    choice.add_argument("--warehouse", action="store_true", help="a robot with an IMU and wheels")
    args = parser.parse_args(remove_ros_args()[1:])
    keep_freed_memory()
    # A shutdown by rclpy's own handlers could fall between two publications, and fail the second.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    for number in _SIGNALS:
        signal.signal(number, _interrupt_once)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        _run(rclpy.create_node("simulated_lidar"), args)
    for number in _SIGNALS:  # as Python exits, it puts the defaults in place of its own handlers
        signal.signal(number, signal.SIG_IGN)
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
