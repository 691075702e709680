"""`process`, `tune` and `play` on a recording of depth images."""

import argparse

import pytest

from gpu_cloud_node import Cloud, Pipeline
from gpu_cloud_node.tools import play
from gpu_cloud_node.tools.files import read_clouds
from gpu_cloud_node.tools.files.recording import Recording
from gpu_cloud_node.tools.playlist import Playlist
from test.images import COLOR, DEPTH, FRAME, K, camera_info, expected, image
from test.tools.recordings import EPOCH_NS, FRONT, MS, Bag, clouds_on, command, contents, identity

STAMPS = [EPOCH_NS + 100 * MS * n for n in range(3)]
TOPIC = "/camera/depth/image_raw"


def recorded(ros1=False, info_topic="/camera/depth/camera_info"):
    """CameraInfo and colours are recorded after their depth image."""
    bag = Bag(ros1)
    for n, stamp_ns in enumerate(STAMPS):
        bag.camera(TOPIC, image(DEPTH + n), stamp_ns)
        bag.camera(info_topic, camera_info(), stamp_ns, 2 * MS)
        bag.camera("/camera/color/image_raw", image(COLOR >> n, "rgb8"), stamp_ns, 9 * MS)
    return bag


@pytest.mark.parametrize("name", ["in.bag", "in"])
def test_process_finds_the_depth_topic_and_keeps_the_others(tmp_path, capsys, caplog, name):
    path, out = recorded(name == "in.bag").save(tmp_path / name), tmp_path / f"out_{name}"
    settings = {"depth__color_topics": "[/camera/color/image_raw]", "depth__edge_angle": 0.1}
    assert command(capsys, caplog, "process", path, out, **settings).status == 0
    pipeline = Pipeline({"backend": "numpy", "depth.edge_angle": 0.1})
    clouds = [Cloud.from_depth(DEPTH + n, K, COLOR >> n, ns, FRAME) for n, ns in enumerate(STAMPS)]
    wanted = [identity(pipeline.process(cloud).cloud) for cloud in clouds]
    assert list(map(identity, clouds_on(out, TOPIC))) == wanted
    assert [m for m in contents(out) if m[1] != TOPIC] == [
        m for m in contents(path) if m[1] != TOPIC
    ]


def test_a_lidar_is_chosen_unless_the_camera_is_named_and_they_merge(tmp_path, capsys, caplog):
    bag = recorded()
    for n in range(3):
        bag.cloud("/points", FRONT.sweep(n).cloud, 0)
    path = bag.save(tmp_path / "in")
    assert {cloud.frame_id for cloud in read_clouds(path)} == {"lidar"}
    assert identity(next(read_clouds(path, TOPIC))) == identity(expected(STAMPS[0]))
    settings = {"merge__inputs": f"[/points, {TOPIC}]", "merge__source_field": "source"}
    settings.update(transform__source="fixed", transform__target_frame="base")
    assert command(capsys, caplog, "process", path, tmp_path / "out", **settings).status == 0
    merged = clouds_on(tmp_path / "out", "/output")
    assert [set(cloud.to_numpy()["source"]) for cloud in merged] == [{0, 1}] * 3


def test_what_is_missing_or_wrong_is_named(tmp_path, capsys, caplog):
    path = recorded(info_topic="/elsewhere").save(tmp_path / "in")
    done = command(capsys, caplog, "process", path, tmp_path / "out")
    assert done.status == 1
    assert "no CameraInfo has come on /camera/depth/camera_info" in done.err + done.log
    done = command(capsys, caplog, "tune", path, "--topic", "/camera/color/image_raw")
    assert done.status == 1 and "a colour image" in done.err + done.log


def test_tune_and_play(tmp_path, capsys, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)  # for its picture
    path = recorded().save(tmp_path / "in")
    done = command(capsys, caplog, "tune", path)
    assert done.status == 0 and TOPIC in done.out and str(DEPTH.size) in done.out
    play.add_arguments(parser := argparse.ArgumentParser())
    with Recording(path) as recording:
        items = list(
            Playlist(parser.parse_args([str(path), "--keep-stamps", "--rate=1e3"]), recording)
        )
    wanted = [identity(expected(ns, DEPTH + n)) for n, ns in enumerate(STAMPS)]
    assert [identity(cloud) for _, cloud in items] == wanted
