"""The readers of Image, CameraInfo and Livox's CustomMsg, on rosbags' bytes and on damaged ones."""

import random
import struct

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, Pipeline
from gpu_cloud_node.formats.images import decode_camera_info, decode_image
from gpu_cloud_node.formats.livox import decode_livox
from gpu_cloud_node.sync.camera import Camera
from test.images import COLOR, DEPTH, FRAME, K, camera_info, expected, image
from test.tools.recordings import Bag, identity, typesys

STAMP = 1_700_000_000_123_456_789
WIRES = ("ros1", "little", "big")
METRES = (DEPTH / 1000).astype("<f4")


def serialized(bag, message, wire):
    if wire == "ros1":
        return bytes(bag.store.serialize_ros1(message, message.__msgtype__))
    little = wire == "little"
    return bytes(bag.store.serialize_cdr(message, message.__msgtype__, little_endian=little))


BAGS = {ros1: Bag(ros1) for ros1 in (False, True)}


def sent(members, wire="little", frame=FRAME):
    bag = BAGS[wire == "ros1"]
    bag.camera("", members, STAMP, frame=frame)
    return serialized(bag, bag.entries.pop()[2], wire)


def livox(wire, count=5):
    bag = Bag(wire == "ros1")
    point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    point += "uint8 reflectivity\nuint8 tag\nuint8 line"
    whole = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
    whole += "uint8[3] rsvd\nCustomPoint[] points"
    for name, text in (("CustomPoint", point), ("CustomMsg", whole)):
        bag.store.register(typesys.get_types_from_msg(text, f"livox_ros_driver2/msg/{name}"))
    made = [bag.make("livox_ros_driver2/CustomPoint", n, n, 2, 3, 9, 1, 2) for n in range(count)]
    members = bag.header(STAMP, "livox"), STAMP, count, 0, np.zeros(3, np.uint8), made
    return serialized(bag, bag.make("livox_ros_driver2/CustomMsg", *members), wire)


def cloud_of(depth, info, wire="little", color=None):
    """From serialized messages. Raises what the node would count as a drop."""
    camera = Camera("/camera_info", "/color" if color else "")
    camera.add_info(decode_camera_info(info, wire == "ros1"))
    if color:
        camera.add_color(decode_image(color, wire == "ros1"), 0.0)
    camera.add(decode_image(depth, wire == "ros1"), 0.0, None)
    ((cloud, _),) = camera.pop(9.0)
    if isinstance(cloud, CloudError):
        raise cloud
    return cloud


@pytest.mark.parametrize("wire", WIRES)
def test_every_encoding_padding_and_byte_order(wire):
    forms = [(DEPTH, "16UC1"), (DEPTH, "mono16"), (METRES, "32FC1")]
    for (pixels, encoding), frame in zip(forms * 3, ("f" * n for n in range(9))):  # each alignment
        for order, padding in (("<", 0), ("<", 3), (">", 0), (">", 8)):
            ordered = pixels.astype(pixels.dtype.newbyteorder(order))
            depth = sent(image(ordered, encoding, padding), wire, frame)
            info = sent(camera_info(d=np.zeros(len(frame) % 3)), wire, frame)
            cloud = cloud_of(depth, info, wire)
            assert identity(cloud) == identity(expected(STAMP, pixels, frame=frame))


def test_a_step_that_a_driver_left_at_zero_is_worked_out():
    cloud = cloud_of(sent(image(step=0)), sent(camera_info()))
    assert identity(cloud) == identity(expected(STAMP))


def test_a_region_and_a_binning_give_the_points_of_the_whole_image():
    whole = Cloud.from_depth(DEPTH, K).xyz().reshape(*DEPTH.shape, 3)
    part = np.s_[3:21:3, 4:24:2]
    info = camera_info(region=(4, 3, 20, 18), binning=(2, 3))
    cloud = cloud_of(sent(image(DEPTH[part])), sent(info))
    np.testing.assert_allclose(cloud.xyz(), whole[part].reshape(-1, 3), atol=1e-6)


def test_k_serves_where_p_is_empty():
    cloud = cloud_of(sent(image()), sent(camera_info(p=np.zeros(12))))
    assert identity(cloud) == identity(expected(STAMP, k=K * [1.1, 1.1, 1]))


@pytest.mark.parametrize(
    ("encoding", "channels"),
    {"rgb8": [0, 1, 2], "bgr8": [2, 1, 0], "rgba8": [0, 1, 2, 0], "bgra8": [2, 1, 0, 1]}.items(),
)
def test_each_order_of_colours(run, encoding, channels):
    color = sent(image(COLOR[..., channels], encoding, padding=5))
    cloud = cloud_of(sent(image()), sent(camera_info()), color=color)
    assert identity(run(cloud).cloud) == identity(run(expected(STAMP, color=COLOR)).cloud)


@pytest.mark.parametrize(
    ("depth", "info", "reason", "cause"),
    [
        (image(COLOR, "rgb8"), {}, "encoding", "'rgb8', so it is a colour image"),
        (image(encoding="yuv422"), {}, "encoding", "not a depth image"),
        (image(data=image()["data"][:-1]), {}, "malformed", "too short: 1535 bytes.* need 1536"),
        (image(padding=2, step=10), {}, "malformed", "the step is 10"),
        (image(width=2**31), {}, "too_large", "exceed the limit"),
        (image(), {"shape": (48, 64)}, "camera_info", "32 x 24 pixels.* describes 64 x 48"),
        (image(), {"binning": (2, 2)}, "camera_info", "describes 16 x 12"),
        (image(), {"k": K * 0}, "camera_info", "not a calibration"),
    ],
)
def test_what_cannot_be_used_names_its_cause(depth, info, reason, cause):
    with pytest.raises(CloudError, match=cause) as error:
        cloud_of(sent(depth), sent(camera_info(**info)))
    assert error.value.reason == reason


@pytest.mark.parametrize("wire", WIRES)
def test_livox_in_each_encoding(wire):
    cloud = decode_livox(livox(wire), wire == "ros1")
    assert (cloud.stamp_ns, cloud.frame_id) == (STAMP, "livox")
    assert cloud.to_numpy().tolist() == [(n, 2, 3, 9, n, 1, 2) for n in range(5)]
    assert not len(decode_livox(livox(wire, 0), wire == "ros1"))


def damaged(whole, rng):
    data, head = bytearray(whole), min(len(whole) - 4, rng.choice((80, 400)))
    extremes = (0, 1, 3, len(whole), 2**16, 2**31 - 1, 2**31, 2**32 - 1, 0x7FF80000)
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.5:
            data[rng.randrange(head)] = rng.randrange(256)
        else:
            struct.pack_into("<I", data, rng.randrange(0, head, 4), rng.choice(extremes))
    return bytes(data[: rng.choice((None, None, None, rng.randrange(len(whole))))])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wire", WIRES)
def test_damage_gives_a_cloud_that_can_be_processed_or_an_error(wire):
    rng, outcomes = random.Random(wire), set()
    pipeline = Pipeline({"backend": "numpy", "depth.edge_angle": 0.05, "voxel.mode": "none"})
    members = image(METRES, "32FC1", 4), camera_info(), image(COLOR, "bgr8")
    whole = [*(sent(each, wire) for each in members), livox(wire)]
    for trial in range(1200):
        messages, place = list(whole), trial % 4
        messages[place] = damaged(whole[place], rng)
        depth, info, color, custom = messages
        try:
            if place == 3:
                cloud = decode_livox(custom, wire == "ros1")
            else:
                cloud = cloud_of(depth, info, wire, color)
        except CloudError:
            outcomes.add((place, "refused"))
        else:
            assert pipeline.process(cloud).stats.points_in == len(cloud) <= DEPTH.size * 2
            outcomes.add((place, "read"))
    assert len(outcomes) == 8
