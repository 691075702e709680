"""Recordings of a simulated drive, written and read by rosbags alone, and a command runner."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.cli import main
from gpu_cloud_node.tools.simulation import EPOCH_NS, Arc, Lidar, rigid

for _library in ("rosbags", "mcap", "pypcd4", "scipy", "tqdm"):
    pytest.importorskip(_library)

from rosbags import rosbag1, rosbag2, typesys  # noqa: E402
from rosbags.convert.converter import LATCH  # noqa: E402
from rosbags.highlevel import AnyReader  # noqa: E402
from scipy.spatial.transform import Rotation  # noqa: E402

PATH = Arc(15.0, 1.2)
FRONT = Lidar(
    path=PATH, beams=8, columns=128, body_from_sensor=rigid((1.0, 0.2, 1.8), (0.02, 0.05, 0.7))
)
REAR = Lidar(
    path=PATH,
    driver="hesai",
    beams=8,
    columns=96,
    body_from_sensor=rigid((-1.0, 0.0, 1.5), (0, 0, 3.0)),
    frame_id="rear",
)
MS = 10**6


def command(capsys, caplog, *arguments, **settings):
    """Runs `gpu_cloud`. In `settings`, two underscores stand for a dot."""
    changes = {"backend": "numpy", **settings}
    sets = [f"--set={key.replace('__', '.')}={value}" for key, value in changes.items()]
    caplog.clear()
    status = main([*map(str, arguments), *sets])
    out, err = capsys.readouterr()
    return SimpleNamespace(status=status, out=out, err=err, log=caplog.text)


class Bag:
    """Collects `(time_ns, topic, message)`, and saves them in order of time."""

    def __init__(self, ros1=False):
        self.ros1, self.entries = ros1, []
        self.store = typesys.get_typestore(typesys.Stores["ROS1_NOETIC" if ros1 else "ROS2_JAZZY"])
        for name, text in {
            "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
            "farm/msg/Note": "string text",
        }.items():
            self.store.register(typesys.get_types_from_msg(text, name))

    def make(self, name, *values):
        return self.store.types[name.replace("/", "/msg/")](*values)

    def header(self, stamp_ns, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
        return self.make("std_msgs/Header", *[0][: self.ros1], stamp, frame)

    def cloud(self, topic, cloud, delay_ns=100 * MS, missing_bytes=0):
        fields = [
            self.make("sensor_msgs/PointField", f.name, f.offset, f.datatype, f.count)
            for f in cloud.fields
        ]
        shape = cloud.height, cloud.width, fields, False, cloud.point_step, cloud.row_step
        header, data = self.header(cloud.stamp_ns, cloud.frame_id), cloud.data[missing_bytes:]
        message = self.make("sensor_msgs/PointCloud2", header, *shape, data, False)
        self.entries.append((cloud.stamp_ns + delay_ns, topic, message))

    def camera(self, topic, members, stamp_ns, delay_ns=0, frame="camera_optical"):
        """An Image or a CameraInfo of `test.images`."""
        kind, members = "Image", dict(members)
        if "roi" in members:
            kind, roi = "CameraInfo", self.store.types["sensor_msgs/msg/RegionOfInterest"]
            members["roi"] = roi(**members["roi"])
            members = {k.upper() if self.ros1 and len(k) == 1 else k: v for k, v in members.items()}
        message = self.store.types[f"sensor_msgs/msg/{kind}"](
            self.header(stamp_ns, frame), **members
        )
        self.entries.append((stamp_ns + delay_ns, topic, message))

    def transform(self, topic, parent, child, stamp_ns, matrix, delay_ns=0):
        pose = self.make("geometry_msgs/Transform", self.vector(matrix[:3, 3]), self.turn(matrix))
        one = self.make(
            "geometry_msgs/TransformStamped", self.header(stamp_ns, parent), child, pose
        )
        self.entries.append((stamp_ns + delay_ns, topic, self.make("tf2_msgs/TFMessage", [one])))

    def vector(self, xyz, kind="Vector3"):
        return self.make(f"geometry_msgs/{kind}", *map(float, xyz))

    def turn(self, matrix):
        return self.vector(Rotation.from_matrix(matrix[:3, :3]).as_quat(), "Quaternion")

    def motion(self, seconds, delay_ns=0):
        """/tf, /twist, /odom and /imu of the body at this time."""
        stamp_ns, pose = FRONT.stamp_ns(seconds), FRONT.world_from_body(seconds)
        linear, angular = map(self.vector, FRONT.twist(seconds))
        twist, header = self.make("geometry_msgs/Twist", linear, angular), self.header
        place = self.make("geometry_msgs/Pose", self.vector(pose[:3, 3], "Point"), self.turn(pose))
        odom = (
            self.make("geometry_msgs/PoseWithCovariance", place, np.zeros(36)),
            self.make("geometry_msgs/TwistWithCovariance", twist, np.zeros(36)),
        )
        imu = self.turn(pose), np.zeros(9), angular, np.zeros(9), linear, np.zeros(9)
        for topic, message in {
            "/twist": self.make("geometry_msgs/TwistStamped", header(stamp_ns, "base"), twist),
            "/odom": self.make("nav_msgs/Odometry", header(stamp_ns, "odom"), "base", *odom),
            "/imu": self.make("sensor_msgs/Imu", header(stamp_ns, "base"), *imu),
        }.items():
            self.entries.append((stamp_ns + delay_ns, topic, message))
        self.transform("/tf", "odom", "base", stamp_ns, pose, delay_ns)

    def serialized(self):
        serialize = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        for time_ns, topic, message in sorted(self.entries, key=lambda entry: entry[0]):
            kind = message.__msgtype__
            yield time_ns, topic, kind, bytes(serialize(message, kind))

    def save(self, path, storage="mcap", compression="NONE"):
        if self.ros1:
            writer, latch = rosbag1.Writer(path), {"latching": 1}
        else:
            plugin = rosbag2.StoragePlugin[storage.upper()]
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
            mode = rosbag2.CompressionMode[compression]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
            latch = {"offered_qos_profiles": LATCH}
        with writer:
            topics = {}
            for time_ns, topic, kind, data in self.serialized():
                if topic not in topics:
                    qos = latch if topic == "/tf_static" else {}
                    topics[topic] = writer.add_connection(topic, kind, typestore=self.store, **qos)
                writer.write(topics[topic], time_ns, data)
        return path


def drive(sweeps=3, ros1=False, rear=False, motion_delay_ns=30 * MS, cloud_delay_ns=100 * MS):
    """Sweeps on /points, with motion at 100 Hz that is recorded after the clouds that need it."""
    bag = Bag(ros1)
    for topic, lidar in (("/points", FRONT), ("/rear", REAR))[: 1 + rear]:
        bag.transform("/tf_static", "base", lidar.frame_id, EPOCH_NS, lidar.body_from_sensor)
        for index in range(sweeps):
            bag.cloud(topic, lidar.sweep(index).cloud, cloud_delay_ns)
    for step in range(-1, 10 * sweeps + 1):
        bag.motion(step / 100 + 0.003, motion_delay_ns)
    bag.entries.append((EPOCH_NS + 150 * MS, "/note", bag.make("farm/Note", "gate open")))
    return bag


def contents(path):
    """`(time_ns, topic, type, bytes)` of every message."""
    with AnyReader([path]) as reader:
        return [(time, c.topic, c.msgtype, bytes(data)) for c, time, data in reader.messages()]


def messages_on(path, topic):
    with AnyReader([path]) as reader:
        found = reader.messages()
        return [reader.deserialize(data, c.msgtype) for c, _, data in found if c.topic == topic]


def clouds_on(path, topic):
    return list(map(Cloud.from_msg, messages_on(path, topic)))


def connections(path):
    with AnyReader([path]) as reader:
        return {connection.topic: connection for connection in reader.connections}


def identity(cloud):
    header = cloud.stamp_ns, cloud.frame_id, cloud.is_dense
    return header, cloud.layout, cloud.width, cloud.height, cloud.data.tobytes()
