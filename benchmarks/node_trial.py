"""One timed run: a C++ driver and consumer in one process, and the nodes under test in others."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

import numpy as np
import psutil

from gpu_cloud_node import Cloud
from gpu_cloud_node.cloud.depth import DepthCloud
from gpu_cloud_node.environment import PROFILE_VARIABLES, isolated_environment
from gpu_cloud_node.formats.cdr import head_of
from gpu_cloud_node.tools.errors import ToolError

PEER = ("-m", "benchmarks.hop")
_PATIENCE = 120.0  # seconds; a small board compiles the kernels slowly
_WARM_FRAMES = 5


@dataclass(frozen=True)
class Driver:
    cloud: Cloud
    rate: float
    inputs: Sequence[str] = ("input",)
    clouds: Sequence[str] = ("output",)  # the topics on which it awaits answers
    scans: Sequence[str] = ()
    reliability: str = "best_effort"
    has_profile: bool = True


class Run(NamedTuple):
    latency_ms: np.ndarray  # from publishing a frame to taking its last answer; NaN if lost
    bytes_out: np.ndarray
    cpu: float  # percent of one core, over all the nodes' threads
    memory: float  # the nodes' resident MB at the end

    @property
    def lost(self) -> int:
        return int(np.isnan(self.latency_ms).sum())

    def percentile(self, rank: float) -> float:
        answered = self.latency_ms[~np.isnan(self.latency_ms)]
        return float(np.percentile(answered, rank)) if len(answered) else np.nan


class Trial:
    def __init__(self, driver: subprocess.Popen, nodes: list[subprocess.Popen]) -> None:
        self._processes = [driver, *nodes]
        self._nodes = [psutil.Process(node.pid) for node in nodes]
        self._lines: SimpleQueue[str] = SimpleQueue()
        Thread(target=lambda: list(map(self._lines.put, driver.stdout)), daemon=True).start()

    def warm_up(self) -> None:
        deadline, answered = time.monotonic() + _PATIENCE, 0
        while answered < _WARM_FRAMES:
            answered += not np.isnan(self._next_frame(deadline)[0])

    def measure(self, frames: int) -> Run:
        """The clock starts with the first answer, since the nodes may still be starting."""
        rows = [self._next_frame(time.monotonic() + _PATIENCE)]
        started, cpu = time.monotonic(), self._cpu_seconds()
        rows += [self._next_frame(time.monotonic() + _PATIENCE) for _ in range(frames - 1)]
        share = (self._cpu_seconds() - cpu) / (time.monotonic() - started)
        memory = sum(node.memory_info().rss for node in self._nodes)
        latency_ms, bytes_out = np.array(rows).T
        return Run(latency_ms, bytes_out, 100 * share, memory / 1e6)

    def _cpu_seconds(self) -> float:
        """From each process's CPU clock; /proc counts in steps of 10 ms, too coarse here."""
        return sum(time.clock_gettime(~node.pid << 3 | 2) for node in self._nodes)

    def _next_frame(self, deadline: float) -> tuple[float, float]:
        while time.monotonic() < deadline:
            for process in self._processes:
                if process.poll() is not None:
                    raise ToolError(f"{process.args} ended with status {process.returncode}")
            try:
                words = self._lines.get(timeout=1.0).split()
            except Empty:
                continue
            if words[:1] == ["frame"]:  # Fast DDS logs on stdout too
                return float(words[1]), float(words[2])
        raise ToolError(f"no answer in {_PATIENCE:.0f} s")


def _messages(cloud: Cloud) -> list[bytes]:
    """What its driver sends, serialized: a PointCloud2, or a CameraInfo and an Image."""
    if not isinstance(cloud, DepthCloud):
        return [head_of(cloud) + cloud.data.tobytes() + b"\0"]
    from rclpy.serialization import serialize_message

    from gpu_cloud_node.cloud.message import build

    fx, fy, cx, cy = cloud.pinhole
    both = {"header": {"frame_id": cloud.frame_id}, "width": cloud.width, "height": cloud.height}
    info = {**both, "p": np.array([fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0])}
    image = {**both, "encoding": "16UC1", "step": 2 * cloud.width, "data": cloud.pixels}
    kinds = {"sensor_msgs/msg/CameraInfo": info, "sensor_msgs/msg/Image": image}
    return [serialize_message(build(*kind)) for kind in kinds.items()]


@contextmanager
def trial(driver: Driver, *nodes: Sequence[str]) -> Iterator[Trial]:
    """`nodes` are Python's arguments for each. All stay on loopback, in a domain of their own."""
    environment = isolated_environment()
    stock = {k: v for k, v in environment.items() if k not in PROFILE_VARIABLES}
    with ExitStack() as stack:

        def start(arguments: Sequence[str], **options: Any) -> subprocess.Popen:
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments], **options))
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        files = []
        for message in _messages(driver.cloud):
            files.append(file := stack.enter_context(tempfile.NamedTemporaryFile()))
            file.write(message)
            file.flush()
        started = [start(node, env=environment) for node in nodes]
        topics = map(" ".join, (driver.inputs, driver.clouds, driver.scans))
        peer = "camera" if driver.cloud.is_depth else "drive", *(file.name for file in files)
        arguments = [*PEER, *peer, *topics, driver.reliability, str(driver.rate)]
        own = environment if driver.has_profile else stock
        yield Trial(start(arguments, env=own, stdout=subprocess.PIPE, text=True), started)
