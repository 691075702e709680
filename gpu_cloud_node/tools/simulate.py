"""`gpu_cloud simulate`: record a robot's drive through the simulated warehouse."""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

from ..errors import ToolError
from ..formats.messages import CLOUD, encode, stored, typestore
from ..optional import require
from .files.replacing import check_output
from .files.staging import Staged
from .files.writers import rosbag2_writer
from .simulation import Robot, warehouse_robot
from .simulation.topics import BODY, TYPES, Messages, mounts

_LIMITS = {"seconds": (0.1, 3600), "beams": (1, 256), "start": (0, 1000), "seed": (0, 10**9)}
_TYPES = {"/points": CLOUD, **TYPES}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=Path, metavar="FOLDER", help="the rosbag2 recording to write")
    add("--seconds", type=float, default=75.0, help="how long to drive (default: 75, one lap)")
    add("--beams", type=int, default=32, help="the LiDAR's beams (default: 32)")
    add("--start", type=float, default=0.0, metavar="METRES", help="start this far along the lap")
    add("--seed", type=int, default=0, help="another one moves the goods, as on another day")
    add("--force", action="store_true", help="replace a recording of that name")


def run(args: argparse.Namespace) -> int:
    for name, (low, high) in _LIMITS.items():
        if not low <= getattr(args, name) <= high:
            raise ToolError(f"--{name} must be from {low} to {high}, not {getattr(args, name)}")
    check_output(args.output, [], args.force, subfolders=())
    robot = warehouse_robot(args.seed, args.start, args.beams)
    sweeps = math.ceil(args.seconds * robot.lidar.rate)
    with (
        Staged(args.output, args.force).writing() as folder,
        rosbag2_writer(folder, "sqlite3") as writer,  # the storage that every distribution plays
    ):
        latched = {"/tf_static": require("rosbags.convert.converter").LATCH}
        connections = {
            topic: writer.add_connection(
                topic, kind, typestore=typestore(False), offered_qos_profiles=latched.get(topic, ())
            )
            for topic, kind in _TYPES.items()
        }
        for seconds, topic, data in _drive(robot, sweeps):
            writer.write(connections[topic], robot.lidar.stamp_ns(seconds), data)
    print(f"wrote {sweeps} sweeps to {args.output}, on {', '.join(_TYPES)}")
    return 0


def _drive(robot: Robot, sweeps: int) -> Iterator[tuple[float, str, bytes]]:
    """Seconds, a topic and a message in CDR. A sweep follows the motion that covers it."""
    store, lidar = typestore(False), robot.lidar
    messages = Messages(stored)
    motion = messages.motion(robot)
    static = messages.transforms(lidar.epoch_ns, BODY, mounts(robot))
    seconds = 0.0
    yield seconds, "/tf_static", store.serialize_cdr(static, TYPES["/tf_static"])
    for index in require("tqdm").trange(sweeps, unit="sweep", disable=None, leave=False):
        while seconds < (index + 1) / lidar.rate + 0.5 / robot.rate:
            seconds, topic, msg = next(motion)
            yield seconds, topic, store.serialize_cdr(msg, TYPES[topic])
        yield seconds, "/points", encode("cloud", lidar.sweep(index).cloud, ros1=False)
