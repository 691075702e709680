"""Programs that the tests start beside the node: `python -m test.node.peers NAME ...`."""

import contextlib
import os
import signal
import sys
import threading
import time


def listen(topic):
    """A reliable subscriber that prints the seconds of each stamp."""
    import rclpy
    from sensor_msgs.msg import PointCloud2

    rclpy.init(args=[])
    node = rclpy.create_node("listener")
    node.create_subscription(
        PointCloud2, topic, lambda msg: print(f"heard {msg.header.stamp.sec}", flush=True), 5
    )
    with contextlib.suppress(Exception):  # SIGTERM ends the context
        rclpy.spin(node)


def faulty_node(*_):
    """The real node, in a process that makes an illegal access on the GPU once stdin closes."""
    from gpu_cloud_node.node.main import main
    from test.backends.faults import illegal_access

    def fault():
        sys.stdin.read()
        illegal_access()
        print("the context is dead", flush=True)

    threading.Thread(target=fault, daemon=True).start()
    return main()


def interrupted_node(module, number, *_):
    """The real node, which gets this signal while it imports that module."""
    import runpy

    def on_event(event, args):
        if event == "import" and args[0] == module:
            print("signalled", flush=True)
            os.kill(os.getpid(), int(number))

    sys.addaudithook(on_event)
    runpy.run_module("gpu_cloud_node.node", run_name="__main__")


def driver(count):
    """Sends 6.3 MB clouds at up to 10 Hz, each after the last one's answer or 10 s."""
    import rclpy
    from sensor_msgs.msg import PointCloud2

    from gpu_cloud_node.node.messages import to_msg
    from gpu_cloud_node.tools.simulation import Lidar

    msg = to_msg(Lidar(beams=128).sweep().cloud)
    rclpy.init(args=[])
    node, answered = rclpy.create_node("driver"), set()
    publisher = node.create_publisher(PointCloud2, "input", 5)
    node.create_subscription(PointCloud2, "output", lambda m: answered.add(m.header.stamp.sec), 5)

    def ask(msg, seconds, patience):
        msg.header.stamp.sec, sent = seconds, time.monotonic()
        publisher.publish(msg)
        while time.monotonic() < sent + (0.1 if seconds in answered else patience):
            rclpy.spin_once(node, timeout_sec=0.02)
        return seconds in answered

    assert any(ask(PointCloud2(), 0, 0.2) for _ in range(200)), "the node was not discovered"
    served = sum(ask(msg, seconds, 10.0) for seconds in range(1, int(count) + 1))
    print(f"served {served} of {len(msg.data)} bytes")


def sensor(topic, reliability, points=131072):
    """For each line on stdin, sends a cloud of 48-byte points stamped with that many seconds."""
    import numpy as np
    import rclpy
    from rclpy.node import Node
    from rclpy.qos import QoSProfile, ReliabilityPolicy
    from sensor_msgs.msg import PointCloud2

    from gpu_cloud_node import Cloud
    from gpu_cloud_node.node.messages import to_msg

    dtype = np.dtype({"names": list("xyz"), "formats": ["<f4"] * 3, "itemsize": 48})
    msg = to_msg(Cloud.from_numpy(np.zeros(int(points), dtype)))
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, lambda *_: os.dup2(os.open(os.devnull, os.O_RDONLY), 0))
    node = Node("sensor")
    qos = QoSProfile(depth=5, reliability=ReliabilityPolicy[reliability.upper()])
    publisher = node.create_publisher(PointCloud2, topic, qos)
    for line in sys.stdin:
        msg.header.stamp.sec = int(line)
        publisher.publish(msg)
    node.destroy_node()
    rclpy.shutdown()


def patched_node(fault, *_):
    """The real node, on a machine with low limits or a middleware that misbehaves."""
    from gpu_cloud_node.node.main import main
    from gpu_cloud_node.node.transport import fastdds, rcl, wire

    take = rcl.Rcl.take

    def empty_take(*arguments):
        taken = take(*arguments)
        return taken and (taken[0][:0], taken[1])

    def broken(*_):
        raise ValueError("an unforeseen failure")

    if fault == "broken_native_calls":
        fastdds._offset_of_locators = broken
    elif fault == "misjudged_segment":
        fastdds.segment_size = lambda _: 64 << 20
    elif fault == "stalls":  # unlike SIGSTOP, after which Fast DDS may take the node for dead
        signal.signal(signal.SIGUSR1, lambda *_: os.read(0, 1))
    elif fault == "empty_takes":
        rcl.Rcl.take = empty_take
    elif fault == "small_messages":
        wire._MAX_MESSAGE = 10_000  # in place of a gigabyte
    else:
        fastdds.socket_limit = lambda: 2 * 212992  # Linux's default
    return main()


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]](*sys.argv[2:]))
