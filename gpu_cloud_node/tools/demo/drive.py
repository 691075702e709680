"""The ROS half of `gpu_cloud demo`."""

import time
from collections.abc import Iterator, Sequence
from itertools import count, islice

from ...cloud.message import to_msg
from .lidar import Odometer, roof_lidar
from .probe import NODE, Answers, Messages, probe


def run_demo(
    ros_arguments: Sequence[str], frames: int, rate: float, beams: int
) -> tuple[Answers, dict[str, str]]:
    """What the probe counted, and the node's diagnostics at the end."""
    with probe([*NODE, *ros_arguments]) as link:
        lidar = roof_lidar(time.time_ns(), beams, rate)
        odometer = Odometer(link.node, lidar)
        link.spin_until(
            lambda: odometer.publisher.get_subscription_count() > 0, time.perf_counter() + 1
        )
        link.next_diagnostics()  # by then the node has found us too, and loses no first twist

        def sweeps() -> Iterator[Messages]:
            for index in count():
                odometer.cover((index + 1) / rate)
                yield [to_msg(lidar.sweep(index).cloud)]

        drive = sweeps()
        link.warm_up(drive, rate)
        tally = link.stream(islice(drive, frames), rate)
        return tally, link.next_diagnostics()
