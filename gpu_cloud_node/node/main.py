"""Runs the node as a process."""

import contextlib
from collections.abc import Sequence

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2

from .. import Cloud, CloudError, Pipeline, Settings
from .messages import to_msg


def main(args: Sequence[str] | None = None) -> int:
    rclpy.init(args=args)
    node = rclpy.create_node("gpu_cloud", automatically_declare_parameters_from_overrides=True)
    values = {name: p.value for name, p in node.get_parameters_by_prefix("").items()}
    with Pipeline(Settings.from_dict(values)) as pipeline:
        output = node.create_publisher(PointCloud2, "output", 5)

        def serve(msg: PointCloud2) -> None:
            try:
                output.publish(to_msg(pipeline.process(Cloud.from_msg(msg)).cloud))
            except CloudError as error:
                node.get_logger().warning(f"dropped a cloud: {error}", throttle_duration_sec=5)

        node.create_subscription(PointCloud2, "input", serve, qos_profile_sensor_data)
        with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
            rclpy.spin(node)
    return 0
