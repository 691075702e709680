"""The transform and the crop boxes."""

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError
from gpu_cloud_node.tools.simulation import rigid
from test import oracle
from test.support import points

NO_VOXELS = {"voxel.mode": "none"}
MATRIX = rigid((1, -2, 0.5), (0.3, -0.2, 1.1))
XYZ = np.random.default_rng(0).uniform(-5, 5, (3000, 3)).astype(np.float32)


def test_a_translation_moves_the_point_and_not_its_intensity(run):
    result = run(points([(1, 1, 1)], intensity=np.float32([200])), None, rigid((1, 2, 3)))
    assert result.cloud.to_numpy().tolist() == [(2, 3, 4, 200)]


def test_a_fixed_transform_follows_urdf_angles_and_sets_the_frame(run):
    fixed = {"source": "fixed", "translation": [0, 0, 10], "target_frame": "/base"}
    fixed["rotation_rpy"] = [np.pi / 2, 0, np.pi / 2]
    result = run(points([(1, 2, 3)]), {"transform": fixed})
    oracle.assert_near(result.cloud.xyz(), [[3, 1, 12]])
    assert result.cloud.frame_id == "base"


@pytest.mark.parametrize("kind", ["<f4", "<f8"])
def test_normals_turn_and_do_not_shift(run, kind):
    normals = (XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True))[::-1].copy()
    normals[7] = np.nan
    names = ("normal_x", "normal_y", "normal_z")
    array = points(XYZ, kind, **dict(zip(names, normals.T)))
    out = run(array, NO_VOXELS, MATRIX).cloud.to_numpy()
    oracle.assert_near(oracle.xyz_of(out), XYZ @ MATRIX[:3, :3].T + MATRIX[:3, 3])
    turned = np.stack([out[name] for name in names], axis=1)
    np.testing.assert_allclose(turned, normals @ MATRIX[:3, :3].T, atol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.eye(3), "4x4"),
        (np.full((4, 4), np.nan), "NaN"),
        (MATRIX.T, "transposed"),
        ("a", "numbers"),
    ],
)
def test_a_bad_matrix_is_named(run, matrix, cause):
    with pytest.raises(CloudError, match=cause):
        run(points(XYZ), None, matrix)


def test_a_target_frame_without_a_transform_names_both_frames(run):
    with pytest.raises(CloudError, match="'lidar' to 'base'"):
        run(Cloud.from_numpy(XYZ, 0, "lidar"), {"transform.target_frame": "base"})


def test_boxes_in_three_frames_against_brute_force(run):
    arm_from_sensor = rigid((0, 1, 0), (0, 0, 0.7))
    crop = {
        "boxes": ["area", "mast", "arm"],
        "area": {"min": [-3, -4, -5], "max": [4, 3, 2]},
        "mast": {"min": [-2, -2, -2], "max": [2, 2, 2], "invert": True, "frame": "lidar"},
        "arm": {"min": [0, -1, -9], "max": [9, 1, 9], "invert": True, "frame": "arm"},
    }

    def inside(name, matrix):
        xyz = oracle.moved(XYZ, matrix)
        return ((xyz >= crop[name]["min"]) & (xyz <= crop[name]["max"])).all(axis=1)

    keep = inside("area", MATRIX) & ~inside("mast", np.eye(4)) & ~inside("arm", arm_from_sensor)
    cloud = Cloud.from_numpy(XYZ, 0, "lidar")
    settings = {**NO_VOXELS, "crop": crop, "transform.target_frame": "base"}
    result = run(cloud, settings, MATRIX, frames={"arm": arm_from_sensor})
    oracle.assert_near(result.cloud.xyz(), oracle.moved(XYZ, MATRIX)[keep])
    assert 0 < result.stats.dropped["crop"] == (~keep).sum()
    with pytest.raises(CloudError, match="'lidar' to 'arm'"):
        run(cloud, settings, MATRIX)


def test_a_box_includes_its_faces(run):
    crop = {"boxes": ["b"], "b.min": [0.7, 0.7, 0.7], "b.max": [1.1, 1.1, 1.1]}
    array = points([(0.7,) * 3, (1.1,) * 3, (1.1001, 1, 1)])
    assert len(run(array, {**NO_VOXELS, "crop": crop}).cloud) == 2


def test_everything_cropped_gives_an_empty_cloud_with_its_stamp_and_fields(run):
    cloud = Cloud.from_numpy(points(XYZ, ring=np.zeros(len(XYZ), "u2")), 123, "lidar")
    out = run(cloud, {"crop.boxes": ["far"], "crop.far.min": [99, 99, 99]}).cloud
    assert (out.width, out.height, out.stamp_ns, out.is_dense) == (0, 1, 123, True)
    assert out.fields == cloud.fields and out.to_numpy().dtype == cloud.layout.dtype


def test_an_output_in_another_frame_asks_for_frames_and_not_for_the_given_transform(run):
    settings = {"outputs.names": ["low"], "outputs.low.transform.target_frame": "base_link"}
    cloud = Cloud.from_numpy(points([(1, 0, 0)]), 0, "lidar")
    message = str(run(cloud, settings, np.eye(4)).errors["low"])
    assert "frames={'base_link': matrix}" in message and "`transform`" not in message
    assert not run(cloud, settings, frames={"base_link": np.eye(4)}).errors
