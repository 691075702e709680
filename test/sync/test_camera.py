"""When a depth image waits for its CameraInfo and its colours, and which ones it gets."""

import numpy as np

from gpu_cloud_node.cloud.depth import Pinhole
from gpu_cloud_node.formats.images import CameraInfo, Image
from gpu_cloud_node.sync.camera import Camera, camera_info_topic

MS = 10**6


def depth(ms, width=2):
    return Image(ms * MS, "eye", 1, width, "16UC1", False, 2 * width, np.ones(2 * width, np.uint8))


def grey(ms, width=2):
    return Image(ms * MS, "eye", 1, width, "mono8", False, width, np.full(width, ms, np.uint8))


def info(ms, cx=0.0, width=2, frame="eye"):
    return CameraInfo(ms * MS, frame, Pinhole(1, 1, cx, 0), (width, 1), (1, 1))


def ready(camera, now):
    return [cloud for cloud, _ in camera.pop(now)]


def served(camera, image, now=0.0):
    camera.add(image, now, None)
    return ready(camera, now)


def test_camera_info_lies_beside_the_image():
    topics = "/front/depth/image_raw", "/input", "input"
    beside = ["/front/depth/camera_info", "/camera_info", "camera_info"]
    assert list(map(camera_info_topic, topics)) == beside


def test_the_first_image_waits_a_second_for_any_camera_info():
    camera = Camera("/info")
    assert not served(camera, depth(1)) and not served(camera, depth(2), 0.9)
    (error,) = ready(camera, 1.1)
    assert error.reason == "camera_info" and "no CameraInfo has come on /info" in str(error)
    camera.add_info(info(500))
    assert [cloud.stamp_ns for cloud in ready(camera, 1.2)] == [2 * MS]


def test_a_latched_camera_info_holds_no_image_up():
    camera = Camera("/info")
    camera.add_info(info(1))
    assert all(served(camera, depth(ms)) for ms in range(1, 9))


def test_where_each_image_has_its_own_a_moving_region_is_followed():
    camera = Camera("/info")
    camera.add_info(info(0))
    for ms in (1, 2):
        assert served(camera, depth(ms))
        camera.add_info(info(ms))
    assert not served(camera, depth(3))
    camera.add_info(info(3, cx=3))
    camera.add_info(info(4, cx=4))
    assert [cloud.pinhole.cx for cloud in served(camera, depth(4))] == [3, 4]
    assert not served(camera, depth(5))  # its CameraInfo is lost
    assert [cloud.pinhole.cx for cloud in ready(camera, 0.11)] == [4]
    assert served(camera, depth(6), 0.11)


def test_a_new_resolution_waits_for_its_camera_info():
    camera = Camera("/info")
    camera.add_info(info(0))
    assert not served(camera, depth(1, width=3))
    camera.add_info(info(1, width=3))
    assert [len(cloud) for cloud in ready(camera, 0.0)] == [3]


def test_of_two_cameras_on_one_topic_the_images_own_serves():
    camera = Camera("/info")
    camera.add_info(info(1, cx=9, frame="other"))
    assert "is for 'other'" in served(camera, depth(1))[0].warnings[0]
    camera.add_info(info(2, cx=7))
    camera.add_info(info(2, cx=9, frame="other"))
    assert [(c.pinhole.cx, c.warnings) for c in served(camera, depth(2))] == [(7, ())]


def test_an_image_gets_the_nearest_colours_and_is_black_without_any():
    def colors(clouds):
        return [int(cloud.data[12]) for cloud in clouds]

    camera = Camera("/info", "/color")
    camera.add_info(info(0))
    camera.add_color(grey(67), 0.0)
    assert not served(camera, depth(100))
    camera.add_color(grey(101), 0.0)
    camera.add_color(grey(134), 0.0)
    assert colors(ready(camera, 0.0)) == [101]
    camera.add_color(grey(167, width=4), 0.0)
    (other_size,) = served(camera, depth(167))
    (silent,) = served(camera, depth(2000), 2.0)  # at once
    assert colors([other_size, silent]) == [0, 0]
    assert "4 x 1 pixels" in other_size.warnings[0] and "none is stamped" in silent.warnings[0]


def test_a_flood_cannot_make_images_pile_up():
    camera = Camera("/info")
    dropped = sum(len(served(camera, depth(ms))) for ms in range(100))
    assert (len(camera), dropped) == (64, 36)
