"""`gpu_cloud play`: publish the clouds of any input, with a recording's TF and motion."""

import argparse
import os
from contextlib import ExitStack
from pathlib import Path

from ..environment import dds_environment
from ..errors import ToolError
from ..formats.kinds import is_recording
from .demo import NO_ROS
from .files.recording import Recording
from .playlist import Playlist
from .stamps import restamped

__all__ = ["add_arguments", "restamped", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="a cloud file, a folder of those, or a recording")
    add("--rate", type=float, help="clouds a second (default: 10; with TF or motion, as recorded)")
    add("--loop", action="store_true", help="start again at the end, until Ctrl-C")
    add("--topic", help="the topic to read from a recording, and to publish on")
    add("--to", metavar="TOPIC", help="publish here instead (default: --topic, or else input)")
    add("--frame", help="the frame_id (default: the recording's, or lidar)")
    add("--keep-stamps", action="store_true", help="do not move the stamps to the present time")
    add("--wait", type=float, default=5.0, help="seconds to wait for a subscriber (default: 5)")
    add("--clouds-only", action="store_true", help="leave out a recording's TF and motion")
    add("--motion-topic", help="the twist, odometry or IMU topic, where a recording has several")
    add("--tf", metavar="TOPIC", help="default: the recording's `tf` nearest to the clouds")
    add("--tf-static", metavar="TOPIC", help="the same for `tf_static`")


def run(args: argparse.Namespace) -> int:
    if args.rate is not None and not 1e-3 <= args.rate <= 1e4:
        raise ToolError(f"--rate must be from 0.001 to 10000, not {args.rate}")
    if not args.wait >= 0:
        raise ToolError(f"--wait must be 0 or more, not {args.wait}")
    with ExitStack() as stack:
        recording = stack.enter_context(Recording(args.file)) if is_recording(args.file) else None
        playlist = Playlist(args, recording)  # a bad file is refused before ROS starts
        try:
            from .player import play
        except ImportError as error:
            raise ToolError(f"{NO_ROS} ({error})") from None
        os.environ.update(dds_environment(os.environ))
        sent = play(playlist, args.wait)
    count = sent.pop(playlist.topic, 0)
    others = "".join(f", {number} on {topic}" for topic, number in sent.items())
    print(f"published {count} cloud{'s' * (count != 1)} on {playlist.topic}{others}")
    return 0
