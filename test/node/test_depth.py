"""Inputs that are depth images or Livox's CustomMsg, with no setting to say so."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from test.images import COLOR, DEPTH, FRAME, K, camera_info, expected, image
from test.node.harness import BEST_EFFORT, LATCHED, OK, SECOND, assert_carries, on_numpy, small

from rclpy.serialization import serialize_message  # isort: skip
from sensor_msgs.msg import CameraInfo, Image, PointCloud2  # isort: skip
from std_msgs.msg import String  # isort: skip

from gpu_cloud_node.cloud.message import build  # isort: skip
from gpu_cloud_node.formats.livox import decode_livox  # isort: skip

needs_livox = pytest.mark.skipif(
    not find_spec("livox_ros_driver2"), reason="needs Livox's message package"
)


def message(members, seconds):
    header = {"stamp": {"sec": seconds}, "frame_id": FRAME}
    kind = "CameraInfo" if "roi" in members else "Image"
    return build(f"sensor_msgs/msg/{kind}", {"header": header, **members})


class Camera:
    def __init__(self, rig, topic, info_qos=5):
        self.rig, self.images = rig, rig.publisher(Image, topic)
        self.infos = rig.publisher(CameraInfo, f"{topic.rpartition('/')[0]}/camera_info", info_qos)
        rig.logged(f"/{topic} as reliable sensor_msgs/msg/Image")

    def send(self, seconds, depth=None, info=None):
        self.rig.sync(self.images, self.infos)
        self.images.publish(message(depth or image(), seconds))
        if info is not False:
            self.infos.publish(message(info or camera_info(), seconds))


@pytest.fixture
def bare(rig):
    rig.node.destroy_publisher(rig.input)
    return rig


@pytest.mark.parametrize("mode", ["serialized", "rclpy"])
def test_a_camera_that_starts_later_is_served_and_its_faults_are_counted(bare, mode):
    bare.start({"transport.mode": mode}, args=("-r", "input:=eye/depth"))
    camera, pipeline = Camera(bare, "eye/depth"), on_numpy({})
    camera.send(1, info=False)
    bare.status(**{"dropped.camera_info": 1})
    assert f"no CameraInfo has come on {bare.namespace}/eye/camera_info" in bare.log

    metres = (DEPTH / 1000).astype(">f4")
    for seconds, (pixels, encoding) in enumerate(((DEPTH, "mono16"), (metres, "32FC1")), 2):
        camera.send(seconds, image(pixels, encoding, padding=6))
        assert_carries(bare.take(), pipeline.process(expected(seconds * SECOND, pixels)).cloud)
    camera.send(4, image(COLOR, "rgb8"))
    camera.send(5, image(data=image()["data"][:100]))
    camera.send(6, info=camera_info(shape=(48, 64)))
    camera.send(7)
    assert_carries(bare.take(), pipeline.process(expected(7 * SECOND)).cloud)
    drops = {"dropped.camera_info": 2, "dropped.encoding": 1, "dropped.malformed": 1}
    bare.status(received=7, published=3, lost=0, **drops)
    assert "a colour image" in bare.log and "data is too short" in bare.log


def test_an_input_follows_each_type_in_turn(bare):
    bare.start(args=("-r", "input:=eye/depth"))
    text = bare.publisher(String, "eye/depth")
    bare.logged("published as std_msgs/msg/String, but the node takes only PointCloud2")
    bare.node.destroy_publisher(text)

    camera = Camera(bare, "eye/depth", LATCHED)
    camera.send(1)
    assert bare.take().header.frame_id == FRAME
    bare.node.destroy_publisher(camera.images)
    bare.send(small(stamp_ns=2 * SECOND), clouds := bare.publisher(PointCloud2, "eye/depth"))
    assert bare.take().header.frame_id == "lidar"
    bare.wait(lambda: not camera.infos.get_subscription_count())

    bare.node.destroy_publisher(clouds)
    camera.images = bare.publisher(Image, "eye/depth")
    camera.send(3, info=False)  # the latched one serves
    assert bare.take().header.frame_id == FRAME


def test_a_lidar_and_two_cameras_merge_by_their_topics(bare):
    settings = {"merge.inputs": ["front/depth", "rear/depth", "points"], "merge.window": 30.0}
    settings.update({"transform.source": "fixed", "transform.target_frame": "base"})
    settings["merge.translations"] = [0.0] * 3 + [9.0] * 3 + [0.0] * 3
    lidar, colors = bare.publisher(PointCloud2, "points"), bare.publisher(Image, "front/color")
    bare.start({**settings, "depth.color_topics": ["front/color"]})
    front, rear = Camera(bare, "front/depth"), Camera(bare, "rear/depth", BEST_EFFORT)
    bare.sync(colors, lidar)
    colors.publish(message(image(COLOR[..., ::-1], "bgr8"), 1))
    front.send(1)
    rear.send(1, image(DEPTH // 2))
    bare.send(small(), lidar)
    clouds = [expected(SECOND, color=COLOR), expected(SECOND, DEPTH // 2), small()]
    assert_carries(bare.take(), on_numpy(settings).merge(clouds).cloud)
    assert "no colour" not in bare.log


def test_colours_and_the_edge_filter_can_be_set_while_it_runs(bare):
    bare.start(args=("-r", "input:=eye/depth"))
    camera, colors = Camera(bare, "eye/depth", LATCHED), bare.publisher(Image, "color")
    settings = {"depth.color_topics": ["color"], "depth.edge_angle": 0.1}
    bare.set(settings)
    bare.send(message(image(COLOR, "rgb8"), 1), colors)
    camera.send(1)
    cloud = Cloud.from_depth(DEPTH, K, COLOR, SECOND, FRAME)
    assert_carries(bare.take(), on_numpy(settings).process(cloud).cloud)
    assert bare.status(published=1).level == OK
    assert "invalid name" in bare.try_set({"depth.color_topics": ["a b"]}).reason
    assert "an input or an output" in bare.try_set({"depth.color_topics": ["output"]}).reason


@needs_livox
@pytest.mark.parametrize("mode", ["serialized", "rclpy"])
def test_livox_gives_what_its_recording_would(bare, mode):
    from livox_ros_driver2.msg import CustomMsg, CustomPoint

    settings = {"voxel.mode": "none"}
    bare.start({**settings, "transport.mode": mode})
    publisher = bare.publisher(CustomMsg, "input")
    bare.logged("as reliable livox_ros_driver2/msg/CustomMsg")
    for count in (1, 1000):
        msg = CustomMsg(point_num=count)
        msg.header.stamp.sec, msg.header.frame_id = count, "livox_frame"
        msg.points = [CustomPoint(offset_time=n, x=n + 1.0, reflectivity=7) for n in range(count)]
        bare.send(msg, publisher)
        output, recorded = bare.take(), decode_livox(serialize_message(msg), False)
        assert_carries(output, on_numpy(settings).process(recorded).cloud)
        assert np.array_equal(Cloud.from_msg(output).to_numpy()["offset_time"], np.arange(count))


@needs_livox
def test_without_livoxs_package_the_node_says_so(bare):
    from livox_ros_driver2.msg import CustomMsg

    home, environment = Path(find_spec("livox_ros_driver2").origin).parents[1], bare.ros.environment
    paths = [path for path in environment["PYTHONPATH"].split(os.pathsep) if Path(path) != home]
    bare.start(env={**environment, "PYTHONPATH": os.pathsep.join(paths)})
    bare.publisher(CustomMsg, "input")
    bare.status(lambda status: "the package livox_ros_driver2 is not installed" in status.message)
