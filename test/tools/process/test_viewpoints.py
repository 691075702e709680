from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node.formats.pcd import read_pcd
from gpu_cloud_node.geometry import from_quaternion, from_rpy, to_quaternion

MOVE = {
    "transform__source": "fixed",
    "transform__target_frame": "base",
    "transform__translation": [0, 0, 2],
    "transform__rotation_rpy": [0, 0, np.pi / 2],
}


@pytest.fixture(autouse=True)
def scan(process):
    header = "FIELDS x y z\nVIEWPOINT 100 0 0 1 0 0 0\nPOINTS 2\nDATA ascii\n"
    Path("in.pcd").write_text(header + "1 0 0\n103 0 0\n")


@pytest.mark.parametrize(("options", "x"), [((), 103), (("--viewpoint=pose",), 1)])
def test_ranges_count_from_the_sensor(process, options, x):
    run = process("in.pcd", "out.pcd", *options, filter__max_range=5)
    cloud, style = read_pcd(Path("out.pcd"))
    assert cloud.xyz().tolist() == [[x, 0, 0]] and style.viewpoint == (100, 0, 0, 1, 0, 0, 0)
    assert ("--viewpoint pose" in run.log) == (not options)


def test_the_sensor_moves_with_the_points(process):
    process("in.pcd", "out.pcd", **MOVE)
    cloud, style = read_pcd(Path("out.pcd"))
    np.testing.assert_allclose(cloud.xyz(), [[0, 1, 2], [0, 103, 2]], atol=1e-9)
    np.testing.assert_allclose(style.viewpoint, [0, 100, 2, 0.5**0.5, 0, 0, 0.5**0.5], atol=1e-9)


def test_a_pose_still_puts_the_points_where_they_were_in_the_map(process):
    process("in.pcd", "out.pcd", "--viewpoint=pose", **MOVE)
    cloud, style = read_pcd(Path("out.pcd"))
    x, y, z, w, *axis = style.viewpoint
    pose = from_quaternion((x, y, z), (*axis, w))
    in_map = cloud.xyz() @ pose[:3, :3].T + pose[:3, 3]
    np.testing.assert_allclose(in_map, [[101, 0, 0], [203, 0, 0]], atol=1e-9)


def test_quaternions_are_scipys():
    rotation = pytest.importorskip("scipy.spatial.transform").Rotation
    for rpy in [*np.random.default_rng(0).uniform(-4, 4, (50, 3)), *np.eye(3) * (np.pi - 1e-9)]:
        expected = rotation.from_euler("xyz", rpy).as_quat()
        expected *= np.sign(expected[3])
        np.testing.assert_allclose(to_quaternion(from_rpy((1, 2, 3), rpy)), expected, atol=1e-12)
