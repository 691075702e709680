"""Topic names that the node has taken, suggestions for unknown keys, and shapes with no frame."""

import pytest

from gpu_cloud_node import Settings, SettingsError
from gpu_cloud_node.settings.topics import check_input_names, check_output_names

NEAR = {"outputs.names": ["near"], "outputs.near.ground.mode": "height"}


@pytest.mark.parametrize("name", ["crop_boxes", "lidar_odom", "ground", "imu", "tf", "names"])
def test_an_output_cannot_take_a_topic_of_the_node(name):
    with pytest.raises(SettingsError, match=f"outputs.names: '{name}'"):
        Settings({"outputs.names": [name]})


@pytest.mark.parametrize("name", ["lidar_pose", "initialpose"])
def test_a_newer_topic_is_refused_only_where_the_node_has_it(name):
    settings = Settings({"outputs.names": [name, "map", "grid", "cloud"]})
    with pytest.raises(SettingsError, match=name):
        check_output_names({**settings, "localization.map": "site/"})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ground", {"ground.mode": "plane"}),
        ("near/ground", NEAR),
        ("lidar_odom", {"deskew.source": "lidar"}),
        ("/imu", {"deskew.source": "imu"}),
        ("crop_boxes", {**NEAR, "outputs.near.crop.boxes": ["a"]}),
    ],
)
def test_an_input_cannot_be_a_topic_that_the_node_has(name, values):
    inputs = {"merge.inputs": ["front", name]}
    assert Settings(inputs)["merge.inputs"][1] == name
    with pytest.raises(SettingsError, match=f"merge.inputs: '{name}'"):
        Settings({**inputs, **values})


def test_an_input_cannot_be_an_output_or_an_aid():
    settings = Settings({"merge.inputs": ["near/cloud", "odom", "/output"]})
    with pytest.raises(SettingsError, match="near/cloud"):
        check_input_names(settings, {"near": {**settings, "output.type": "grid"}})
    with pytest.raises(SettingsError, match="'odom'"):
        check_input_names({**settings, "odometry.aids": ("odom",)}, {})
    with pytest.raises(SettingsError, match="'output'"):
        Settings({"merge.inputs": ["front", "output"]})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("voxel.leafsize", "voxel.leaf_size"),
        ("voxel_leaf_size", "voxel.leaf_size"),
        ("voxel.leaf", "voxel.leaf_size"),
        ("voxels.leaf_size", "voxel.leaf_size"),
        ("Voxel.Mode", "voxel.mode"),
        ("voxel.mdoe", "voxel.mode"),
        ("filter.max_rnage", "filter.max_range"),
        ("filter.max_height", "scan.max_height"),
        ("outliers.min_neighbours", "outliers.min_neighbors"),
        ("crop.body.invrt", "crop.<name>.invert"),
        ("max_rang", "filter.max_range"),
        ("voxel.leaf_sise", "voxel.leaf_size"),
        ("filter.range_min", "filter.min_range"),
        ("bakend", "backend"),
        *((typed, None) for typed in ("robot_name", "frame_id", "queue_size", "debug", "lazy")),
        *((typed, None) for typed in ("ground.threshold", "voxel.size", "transform.enabled")),
        *((typed, None) for typed in ("odometry.max_speed", "scan.scan_time", "filter.mid_range")),
    ],
)
def test_only_a_name_that_is_near_is_suggested(typed, meant):
    (warning,) = Settings({typed: 1}).warnings
    assert meant in warning.partition("did you mean")[2] if meant else "mean" not in warning


@pytest.mark.parametrize(
    ("more", "warns"),
    [
        ({}, True),
        ({"crop.fork.frame": "base_link"}, False),
        ({"transform.target_frame": "base_link"}, False),
        ({"outputs.low.crop.fork.max": [2, 1, 1]}, False),
        ({"outputs.low.crop.boxes": [""]}, False),
    ],
)
def test_one_shape_in_two_frames_is_warned_of(more, warns):
    shared = {"crop.boxes": ["fork"], "crop.fork.max": [1, 1, 1], "outputs.names": ["low"]}
    settings = Settings({**shared, "outputs.low.transform.target_frame": "base_link", **more})
    assert ["set crop.fork.frame" in warning for warning in settings.warnings] == [True] * warns
