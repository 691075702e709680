"""Runs the node as a process: signals, the executor and the exit status.

A signal that comes while Python is still loading the package ends it as it ends any Python program.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .cloud_node import CloudNode

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Stop:
    """Notes SIGINT and SIGTERM. rclpy's own handlers end the context in the middle of a frame."""

    def __init__(self) -> None:
        self.requested = False
        self.wake: Callable[[], None] | None = None
        self.lock = threading.Lock()
        # Python runs a handler only once the executor's wait returns, so a thread ends the wait.
        self._read, write = os.pipe()
        os.set_blocking(write, False)
        signal.set_wakeup_fd(write, warn_on_full_buffer=False)
        for number in _SIGNALS:
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        with self.lock:
            self.wake = None
        for number in _SIGNALS:  # Ctrl-C under launch comes twice
            signal.signal(number, signal.SIG_IGN)

    def _watch(self) -> None:
        while os.read(self._read, 1)[0] not in _SIGNALS:
            pass
        with self.lock:
            self.requested = True
            if self.wake:
                self.wake()


def main(args: Sequence[str] | None = None, node_class: "type[CloudNode] | None" = None) -> int:
    """Runs `CloudNode`, or a subclass of it, and returns the exit status.

    That is 0 after a signal, 1 after a GPU failure that must not fall back, 2 for a bad set-up.
    """
    stop = _Stop()
    try:
        return _run(list(sys.argv if args is None else args), stop, node_class)
    finally:
        stop.close()


def _run(args: list[str], stop: _Stop, node_class: "type[CloudNode] | None") -> int:
    # The imports take most of a second, so they come after the signal handlers.
    import tempfile

    from ..environment import dds_environment
    from ..errors import BackendError, SettingsError
    from .allocator import keep_freed_memory
    from .arguments import readable_arguments
    from .log import forward_log, log

    try:
        import rclpy
        from rclpy.exceptions import ParameterException
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.signals import SignalHandlerOptions

        from .cloud_node import CloudNode
    except ImportError as error:
        print(f"the node needs ROS 2; source its setup.bash ({error})", file=sys.stderr)
        return 2
    if stop.requested:
        return 0

    forward_log(rclpy.logging.get_logger("gpu_cloud"))
    keep_freed_memory()
    os.environ.update(dds_environment(os.environ))
    try:
        with tempfile.TemporaryDirectory() as folder:
            readable = readable_arguments(args, folder)
            rclpy.init(args=readable, signal_handler_options=SignalHandlerOptions.NO)
    except (SettingsError, RuntimeError) as error:
        log.critical(str(error))
        return 2

    node = None
    try:
        node = (node_class or CloudNode)(args)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        stop.wake = node.create_guard_condition(lambda: None).trigger
        gc.freeze()  # or a full collection walks every imported module in the middle of a frame
        while not stop.requested:
            executor.spin_once()
        return 0
    except (SettingsError, ParameterException, BackendError) as error:
        log.critical(str(error))
        if node is not None:
            node.report(fatal=str(error))
        return 1 if isinstance(error, BackendError) else 2
    finally:
        stop.close()  # before the guard condition goes
        if node is not None:
            node.close()
        rclpy.try_shutdown()
