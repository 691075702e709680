"""A depth camera's messages as plain members, for rclpy and for rosbags."""

import numpy as np

from gpu_cloud_node import Cloud

K = np.array([[40.0, 0, 15.5], [0, 41.0, 11.0], [0, 0, 1]])
DEPTH = np.random.default_rng(0).integers(0, 4000, (24, 32)).astype(np.uint16)
COLOR = np.random.default_rng(1).integers(0, 256, (24, 32, 3), np.uint8)
FRAME = "camera_optical"


def image(pixels=DEPTH, encoding="16UC1", padding=0, **changes):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    members = {"height": pixels.shape[0], "width": pixels.shape[1], "encoding": encoding}
    members.update(is_bigendian=int(pixels.dtype.byteorder == ">"), step=rows.shape[1])
    return {**members, "data": rows.reshape(-1), **changes}


def camera_info(k=K, shape=DEPTH.shape, region=(0, 0, 0, 0), binning=(0, 0), **changes):
    """Its K is the unrectified camera's, and differs from P."""
    roi = dict(zip(("x_offset", "y_offset", "width", "height"), region), do_rectify=False)
    members = {"height": shape[0], "width": shape[1], "distortion_model": "plumb_bob"}
    members.update(d=np.zeros(5), k=(k * [1.1, 1.1, 1]).ravel(), r=np.eye(3).ravel())
    members.update(p=np.pad(k, ((0, 0), (0, 1))).ravel(), roi=roi)
    return {**members, "binning_x": binning[0], "binning_y": binning[1], **changes}


def expected(stamp_ns, depth=DEPTH, k=K, color=None, frame=FRAME):
    return Cloud.from_depth(depth, k, color, stamp_ns, frame).unprojected()
