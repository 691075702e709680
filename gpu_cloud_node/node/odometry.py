"""The odometry's topic, transform, reset service and health."""

from typing import Any

from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry as OdometryMsg
from rclpy.node import Node
from rclpy.qos import QoSProfile

from ..errors import CloudError, SettingsError
from ..geometry import to_quaternion
from ..pipeline import Pipeline
from ..registration import Odometry
from ..settings import Settings
from ..sync.poses import of_base, runs_odometry
from ..sync.transforms import TransformTree
from .log import log
from .messages import to_stamp
from .supervision.health import Health
from .topics import publisher

TOPIC = "lidar_odom"


class OdometryPublisher:
    def __init__(self, node: Node, health: Health, pipeline: Pipeline) -> None:
        self._node, self._health, self._pipeline = node, health, pipeline
        self._publisher: Any = None
        self._tf: Any = None
        self._service: Any = None

    def configure(self, settings: Settings) -> None:
        if not runs_odometry(settings):
            return self.close()
        if settings["odometry.publish_tf"] and self._tf is None:
            try:
                from tf2_msgs.msg import TFMessage
            except ImportError:
                raise SettingsError("odometry.publish_tf needs tf2_msgs; install it") from None
            self._tf = self._advertise(TFMessage, "/tf", 100)
        if self._publisher is None:
            self._publisher = self._advertise(OdometryMsg, TOPIC, 10)
            self._offer_reset()

    def publish(self, odometry: Odometry, transforms: TransformTree) -> None:
        self._note(odometry)
        settings = self._pipeline.settings
        try:
            odometry = of_base(odometry, settings, transforms)
        except CloudError as error:
            self._health.counts["odometry.dropped"] += 1
            self._health.warn("odometry base", f"no pose for odometry.base_frame: {error}")
            return
        msg = _to_msg(odometry, settings["odometry.frame"])
        self._publisher.publish(msg)
        if settings["odometry.publish_tf"]:
            self._send_transform(msg, transforms.static_parent(odometry.frame_id))

    def close(self) -> None:
        for acquired in filter(None, (self._publisher, self._tf)):
            self._node.destroy_publisher(acquired)
        if self._service is not None:
            self._node.destroy_service(self._service)
        self._publisher = self._tf = self._service = self._health.odometry = None

    def _advertise(self, kind: type, topic: str, depth: int) -> Any:
        return publisher(self._node, self._health, kind, topic, QoSProfile(depth=depth))

    def _offer_reset(self) -> None:
        try:
            from std_srvs.srv import Trigger
        except ImportError:
            log.warning("std_srvs is not installed, so there is no service to reset the odometry")
            return
        self._service = self._node.create_service(Trigger, "~/reset_odometry", self._on_reset)

    def _on_reset(self, _: Any, response: Any) -> Any:
        self._pipeline.reset_odometry()
        response.success, response.message = True, "the next cloud is at the origin"
        return response

    def _note(self, odometry: Odometry) -> None:
        health = self._health
        health.counts["odometry.frames"] += 1
        health.counts["odometry.degenerate"] += odometry.degenerate
        health.counts["odometry.lost"] += odometry.lost
        health.odometry = odometry
        if odometry.lost:
            cause = "the clouds do not fit its map, so the pose is only a prediction"
            health.warn("odometry", f"the odometry has lost track: {cause}")
        elif odometry.degenerate:
            cause = "the scene leaves a direction open, as a corridor does; see the covariance"
            health.warn("odometry", f"the odometry is degenerate: {cause}")

    def _send_transform(self, odometry: Any, parent: str | None) -> None:
        """REP 105 allows a frame one parent."""
        child, pose = odometry.child_frame_id, odometry.pose.pose
        if parent not in (None, odometry.header.frame_id):
            advice = "set odometry.base_frame to the root of the robot's frames"
            cause = f"{child!r} has the parent {parent!r} already; {advice}"
            self._health.warn("odometry tf", f"the odometry stays off /tf: {cause}")
            return
        link = TransformStamped(header=odometry.header, child_frame_id=child)
        _set(link.transform.translation, [getattr(pose.position, axis) for axis in "xyz"])
        link.transform.rotation = pose.orientation
        self._tf.publish(self._tf.msg_type(transforms=[link]))


def _to_msg(odometry: Odometry, frame_id: str) -> OdometryMsg:
    msg = OdometryMsg(child_frame_id=odometry.frame_id)
    msg.header.stamp, msg.header.frame_id = to_stamp(odometry.stamp_ns), frame_id
    _set(msg.pose.pose.position, odometry.pose[:3, 3])
    _set(msg.pose.pose.orientation, to_quaternion(odometry.pose))
    _set(msg.twist.twist.linear, odometry.twist[:3])
    _set(msg.twist.twist.angular, odometry.twist[3:])
    msg.pose.covariance[:] = odometry.covariance.ravel()
    msg.twist.covariance[:] = odometry.twist_covariance.ravel()
    return msg


def _set(vector: Any, values: Any) -> None:
    for name, value in zip("xyzw", values):
        setattr(vector, name, float(value))
