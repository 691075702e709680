"""Recordings in and out: their other topics, TF, motion and merging."""

import shutil
import sqlite3
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Pipeline, Settings
from gpu_cloud_node.tools.files import read_clouds
from gpu_cloud_node.tools.simulation import EPOCH_NS, Lidar
from test.support import data_file
from test.tools.recordings import (
    FRONT,
    MS,
    REAR,
    Bag,
    clouds_on,
    connections,
    contents,
    drive,
    identity,
)

IN, OUT = Path("in"), Path("out")


def expected(clouds, **values):
    with Pipeline(Settings({"backend": "numpy", **values})) as pipeline:
        return [identity(pipeline.process(cloud).cloud) for cloud in clouds]


def others(path):
    return sorted(entry for entry in contents(path) if entry[1] != "/points")


def truth(lidar, index, frame="odom"):
    sweep = lidar.sweep(index)
    matrix = sweep.world_from_sensor if frame == "odom" else lidar.body_from_sensor
    return sweep.deskewed[sweep.valid] @ matrix[:3, :3].T + matrix[:3, 3]


@pytest.mark.parametrize(
    ("source", "storage", "output"),
    [
        ("in", "mcap", "out"),
        ("in", "sqlite3", "out"),
        ("in", "sqlite3", "out.mcap"),
        ("in", "mcap", "out.db3"),
        ("in.bag", None, "out.bag"),
    ],
)
def test_clouds_are_replaced_and_all_else_is_kept(process, source, storage, output):
    source, output = drive(ros1=not storage).save(Path(source), storage), Path(output)
    assert process(source, output, voxel__leaf_size=2).status == 0
    wanted = expected(clouds_on(source, "/points"), voxel={"leaf_size": 2})
    assert list(map(identity, clouds_on(output, "/points"))) == wanted
    assert others(output) == others(source)
    assert [entry[0] for entry in contents(output)] == [entry[0] for entry in contents(source)]
    before, after = connections(source), connections(output)
    assert {t: (c.ext, c.msgdef) for t, c in after.items()} == {
        t: (c.ext, c.msgdef) for t, c in before.items()
    }
    if output.is_dir():
        assert [path.suffix for path in output.glob("out.*")] == [next(IN.glob("in.*")).suffix]


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE", "STORAGE"])
def test_compressed_recordings(process, compression):
    assert process(drive().save(IN, "mcap", compression), OUT, deskew__source="tf").status == 0
    assert others(OUT) == others(IN) and len(clouds_on(OUT, "/points")) == 3


def test_damage_in_the_middle_leaves_no_output(process):
    data = bytearray(data_file("files/ouster_os1_64_ros1.mcap").read_bytes())
    data[3_500_000:3_500_100] = bytes(100)
    Path("in.mcap").write_bytes(data)
    run = process("in.mcap", "out.mcap", "--quiet")
    assert run.status == 1 and "damaged" in run.err and run.err.count("\n") == 1
    assert list(Path().iterdir()) == [Path("in.mcap")]


def test_a_recording_from_humble_has_no_definitions_or_hashes(process):
    kept = others(drive().save(IN, "sqlite3"))
    with sqlite3.connect(IN / "in.db3") as database:
        database.execute("UPDATE schema SET schema_version = 3")
    assert process(IN / "in.db3", OUT).status == 0
    assert others(OUT) == kept and len(clouds_on(OUT, "/points")) == 3


@pytest.mark.parametrize("output", ["out.mcap", "out.bag", "out"])
def test_a_real_ros_1_recording(process, output):
    source = data_file("files/ouster_os1_64_ros1.mcap")
    run = process(source, output, transform__target_frame="os1_sensor", voxel__mode="none")
    assert run.status == 0
    for before, after in zip(read_clouds(source), read_clouds(output), strict=True):
        xyz = before.xyz()[before.xyz().any(axis=1)]
        np.testing.assert_allclose(after.xyz(), xyz * (-1, -1, 1) + (0, 0, 0.03618), atol=1e-5)
    if output == "out.mcap":
        assert process(output, "again.bag").status == 0
        output = "again.bag"
    assert len(contents(Path(output))) == 273
    if output == "out":
        (qos,) = connections(OUT)["/tf_static"].ext.offered_qos_profiles
        assert qos.durability.name == "TRANSIENT_LOCAL"


def test_ros_1_becomes_rosbag2_with_the_same_messages(process):
    process(drive(ros1=True).save(Path("in.bag")), OUT)
    assert others(OUT) == others(drive().save(IN))


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize("source", ["twist", "odom", "tf"])
def test_deskew_and_tf_reach_the_truth(process, source, ros1):
    path = drive(ros1=ros1).save(Path("in.bag") if ros1 else IN)
    run = process(
        path, OUT, deskew__source=source, transform__target_frame="odom", voxel__mode="none"
    )
    assert "3 in, 3 out" in run.out and "not deskewed" not in run.out
    for index, cloud in enumerate(clouds_on(OUT, "/points")):
        assert cloud.frame_id == "odom" and abs(cloud.xyz() - truth(FRONT, index)).max() < 0.002


def test_an_imu_corrects_the_rotation(process):
    process(
        drive(1).save(IN),
        OUT,
        deskew__source="imu",
        transform__target_frame="base",
        voxel__mode="none",
    )
    sweep, (cloud,) = FRONT.sweep(0), clouds_on(OUT, "/points")
    missed = np.linalg.norm(cloud.xyz() - truth(FRONT, 0, "base"), axis=1)
    np.testing.assert_allclose(missed, 15.0 * sweep.offsets[sweep.valid], atol=0.005)


@pytest.mark.parametrize(
    ("delays", "timeout", "corrected"),
    [((400, 100), 0.1, False), ((400, 100), 0.5, True), ((30, 0), 0.1, True)],
)
def test_a_cloud_waits_for_motion_until_the_timeout(process, delays, timeout, corrected):
    drive(motion_delay_ns=delays[0] * MS, cloud_delay_ns=delays[1] * MS).save(IN)
    run = process(IN, OUT, deskew__source="twist", deskew__timeout=timeout)
    assert "3 out" in run.out and ("frames not deskewed: 3" not in run.out) == corrected
    run = process(
        IN, "2", deskew__source="twist", deskew__timeout=timeout, deskew__on_missing="drop"
    )
    assert (run.status == 0) == corrected == Path("2").exists()


def test_bad_clouds_are_named_and_counted_and_the_rest_go_on(process):
    bag = drive()
    bag.cloud("/points", FRONT.sweep(1).cloud, 101 * MS, missing_bytes=5)
    bag.cloud("/points", FRONT.sweep(9).cloud)  # after the last transform
    run = process(bag.save(IN), OUT, transform__target_frame="odom")
    assert run.status == 0 and "5 in, 3 out, 2 dropped (malformed 1, transform 1)" in run.out
    assert "/points at 1700000000.201000000: data is too short" in run.log
    assert "no transform from 'lidar' to 'odom'" in run.log
    assert len(clouds_on(OUT, "/points")) == 3


def test_static_transforms_hold_before_they_were_recorded(process):
    bag = Bag()
    bag.cloud("/points", FRONT.sweep(0).cloud)
    bag.transform("/tf_static", "base", "lidar", EPOCH_NS, FRONT.body_from_sensor, 5000 * MS)
    assert "1 in, 1 out" in process(bag.save(IN), OUT, transform__target_frame="base").out


def test_tf_static_as_the_source_ignores_tf(process):
    run = process(
        drive().save(IN), OUT, transform__target_frame="odom", transform__source="tf_static"
    )
    assert run.status == 1 and "3 of 3 clouds were dropped" in run.err and not OUT.exists()


def test_a_clock_that_starts_again(process):
    bag, lap_ns = Bag(), 30_000 * MS
    bag.transform("/tf_static", "base", "lidar", EPOCH_NS, FRONT.body_from_sensor)
    for index, delay_ns in ((200, 0), (0, lap_ns)):
        bag.cloud("/points", FRONT.sweep(index).cloud, delay_ns)
        bag.motion(index / 10, delay_ns + MS)
    assert "2 in, 2 out" in process(bag.save(IN), OUT, transform__target_frame="odom").out


def test_the_ground_and_the_input_get_topics_of_their_own(process):
    process(drive().save(IN), OUT, "--keep-input", ground__mode="height", ground__max_z=-1.0)
    assert list(map(identity, clouds_on(OUT, "/points"))) == list(map(identity, read_clouds(IN)))
    for rest, ground in zip(clouds_on(OUT, "/output"), clouds_on(OUT, "/ground"), strict=True):
        assert ground.xyz()[:, 2].max() <= -1.0 < rest.xyz()[:, 2].min()
    assert connections(OUT)["/ground"].msgcount == 3


def test_a_merge_goes_on_without_a_silent_sensor(process):
    bag = drive(rear=True)
    bag.entries.remove(next(e for e in bag.entries if e[:2] == (EPOCH_NS + 200 * MS, "/rear")))
    settings = {"deskew__source": "odom", "transform__target_frame": "odom", "voxel__mode": "none"}
    run = process(bag.save(IN), OUT, merge__inputs="[points, /rear]", **settings)
    assert "5 in, 3 out, 0 dropped" in run.out and "without every input: 1" in run.out
    for index, cloud in enumerate(clouds_on(OUT, "/output")):
        parts = [truth(lidar, index) for lidar in ((FRONT,) if index == 1 else (FRONT, REAR))]
        assert abs(cloud.xyz() - np.concatenate(parts)).max() < 0.002
    assert {"/points", "/rear"}.isdisjoint(connections(OUT))


def test_a_recording_becomes_a_folder_of_files(process):
    process(drive().save(IN), OUT, "--format", "pcd")
    assert min(OUT.iterdir()).name == "000000_1700000000.000000000.pcd"
    written = [cloud.data.tobytes() for cloud in read_clouds(OUT)]
    assert written == [cloud[-1] for cloud in expected(read_clouds(IN))]


def test_a_terminal_shows_progress(process, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    total = len(contents(drive().save(IN)))
    assert f"{total}/{total}" in process(IN, OUT).err
    assert process(IN, "2", "--quiet").err == ""


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_memory_does_not_grow_with_the_recording(process, storage):
    cloud, peaks = Lidar(beams=16, columns=512).sweep().cloud, []
    for count in (1, 15, 60):  # the first takes the imports
        bag = Bag()
        for index in range(count):
            bag.cloud("/points", replace(cloud, stamp_ns=EPOCH_NS + index * 100 * MS))
        bag.save(IN, storage)
        tracemalloc.start()
        assert process(IN, OUT, "--force", "--keep-input").status == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        shutil.rmtree(IN)
    assert peaks[2] < peaks[1] + 5 * cloud.data.nbytes
