"""Programs that the tests start beside the node: `python -m test.node.peers NAME ...`."""

import contextlib
import os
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


if __name__ == "__main__":
    sys.exit(globals()[sys.argv[1]](*sys.argv[2:]))
