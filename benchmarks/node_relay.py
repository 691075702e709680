"""The floor for any rclpy node: answers each cloud with ready-made bytes under its stamp."""

import array
import contextlib
import sys

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2

from gpu_cloud_node.node.allocator import keep_freed_memory


def main(kind: str, bytes_out: int, topics: list[str]) -> None:
    if kind == "tuned":
        keep_freed_memory()
    rclpy.init(args=[])
    node = rclpy.create_node("relay")
    output = node.create_publisher(PointCloud2, "output", 5)
    answer = PointCloud2(height=1, width=bytes_out, point_step=1, row_step=bytes_out)
    answer.data = array.array("B", bytes(bytes_out))
    arrived: list[object] = []  # the stamps of the frame that is being gathered

    def relay(msg: PointCloud2) -> None:
        if arrived and arrived[0] != msg.header.stamp:
            arrived.clear()
        arrived.append(msg.header.stamp)
        if len(arrived) == len(topics):
            answer.header = msg.header
            output.publish(answer)

    for topic in topics:
        node.create_subscription(PointCloud2, topic, relay, qos_profile_sensor_data)
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
