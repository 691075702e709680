"""Runs a node as a child process, feeds it clouds over DDS and times its answers."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2

from ...environment import isolated_environment
from ...errors import ToolError
from ...node.allocator import keep_freed_memory
from ...node.messages import stamp_ns_of

NODE = ("-m", "gpu_cloud_node.node", "--ros-args", "--log-level", "warn")
_START_TIMEOUT = 120.0  # s; a first start compiles the kernels
_WARM_UP_TIMEOUT = 15.0  # s
_PR_SET_PDEATHSIG = 1

Messages = Sequence[PointCloud2]  # a cloud for each input; the answer carries the first one's stamp


@dataclass
class Answers:
    """The lists have an entry for each frame that was answered."""

    sent: int = 0
    seconds: float = 0.0
    latency_ms: list[float] = field(default_factory=list)
    points_in: list[int] = field(default_factory=list)
    points_out: list[int] = field(default_factory=list)
    bytes_out: list[int] = field(default_factory=list)

    @property
    def lost(self) -> int:
        return self.sent - len(self.latency_ms)


class Probe:
    """Publishes as a driver does, best effort, and subscribes to `output` reliably."""

    def __init__(self, child: "subprocess.Popen[bytes]", topics: Sequence[str]) -> None:
        self.child = child
        self.node = rclpy.create_node("probe")
        self.diagnostics: dict[str, str] = {}
        self._inputs = [
            self.node.create_publisher(PointCloud2, topic, qos_profile_sensor_data)
            for topic in topics
        ]
        self.node.create_subscription(PointCloud2, "output", self._on_output, 10)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._waiting: dict[int, tuple[float, int]] = {}  # by stamp: when sent, and its points
        self._tally = Answers()

    def connect(self) -> None:
        def matched() -> bool:
            heard = all(publisher.get_subscription_count() for publisher in self._inputs)
            return heard and self.node.count_publishers("output") > 0

        if not self.spin_until(matched, time.perf_counter() + _START_TIMEOUT):
            raise ToolError("DDS did not find the node on loopback; run `gpu_cloud doctor`")

    def warm_up(self, frames: Iterator[Messages], rate: float) -> None:
        """Send until two frames are answered: each end of DDS finds the other in its own time."""
        deadline = time.perf_counter() + _WARM_UP_TIMEOUT

        def until_answered() -> Iterator[Messages]:
            while len(self._tally.latency_ms) < 2 and time.perf_counter() < deadline:
                yield next(frames)

        if not self.stream(until_answered(), min(rate, 10.0), linger=0.0).latency_ms:
            raise ToolError("the node does not answer; its warnings above, if any, say why")

    def stream(self, frames: Iterable[Messages], rate: float, linger: float = 2.0) -> Answers:
        """Latency runs from just before a frame's first publication to the answer's callback.

        A frame is lost if it has no answer `linger` seconds after the end.
        """
        tally = self._tally = Answers()
        self._waiting.clear()
        started = due = time.perf_counter()
        for frame in frames:
            self.spin_until(lambda: False, due)
            now = time.perf_counter()
            points = sum(msg.width * msg.height for msg in frame)
            self._waiting[stamp_ns_of(frame[0].header.stamp)] = now, points
            for publisher, msg in zip(self._inputs, frame):
                publisher.publish(msg)
            tally.sent += 1
            due = max(due + 1 / rate, now + 0.5 / rate)  # no burst after a stall
            # Making the next frame takes time, which must not pass for this one's latency.
            self._await_answer(stamp_ns_of(frame[0].header.stamp), due)
        self.spin_until(lambda: False, due)
        tally.seconds = time.perf_counter() - started
        self.spin_until(lambda: not self._waiting, time.perf_counter() + linger)
        return tally

    def next_diagnostics(self) -> dict[str, str]:
        """They come once a second."""
        self.diagnostics = {}
        self.spin_until(lambda: bool(self.diagnostics), time.perf_counter() + 3)
        return self.diagnostics

    def spin_until(self, done: Callable[[], bool], deadline: float) -> bool:
        while not done():
            if self.child.poll() is not None:
                raise ToolError(f"the node exited with status {self.child.returncode}")
            left = deadline - time.perf_counter()
            self._executor.spin_once(timeout_sec=min(max(left, 0.0), 0.1))
            if left <= 0:
                return done()
        return True

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()

    def _await_answer(self, stamp_ns: int, deadline: float) -> None:
        self.spin_until(lambda: stamp_ns not in self._waiting, deadline)

    def _on_output(self, msg: PointCloud2) -> None:
        now = time.perf_counter()
        if sent := self._waiting.pop(stamp_ns_of(msg.header.stamp), None):
            self._tally.latency_ms.append((now - sent[0]) * 1e3)
            self._tally.points_in.append(sent[1])
            self._tally.points_out.append(msg.width * msg.height)
            self._tally.bytes_out.append(len(msg.data))

    def _on_diagnostics(self, msg: DiagnosticArray) -> None:
        for status in msg.status:
            self.diagnostics.update((entry.key, entry.value) for entry in status.values)


@contextlib.contextmanager
def probe(python_arguments: Sequence[str], topics: Sequence[str] = ("input",)) -> Iterator[Probe]:
    """Start `python ARGUMENTS` and connect to it. Moves this process to a domain on loopback."""
    keep_freed_memory()
    environment = isolated_environment()
    os.environ.clear()
    os.environ.update(environment)
    with contextlib.ExitStack() as stack:
        # These end the process by KeyboardInterrupt too, so that the child never outlives it.
        for number in (signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        command = [sys.executable, *python_arguments]
        child = subprocess.Popen(command, start_new_session=True, preexec_fn=_die_with_parent)
        stack.callback(_stop, child)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.try_shutdown)
        connected = stack.enter_context(contextlib.closing(Probe(child, topics)))
        connected.connect()
        yield connected


def _die_with_parent() -> None:
    """Covers SIGKILL, which runs no clean-up."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.terminate()
    try:
        child.wait(10)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        child.kill()
        child.wait()
