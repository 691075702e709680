"""Each named output is what a run with its settings alone would give."""

import os
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Pipeline
from test.tools.recordings import clouds_on, drive, identity, messages_on

OWN = {"transform__target_frame": "base", "voxel__leaf_size": 2, "ground__mode": "height"}
OWN["ground__max_z"] = 0.3
NAMED = {"outputs__names": "near", **{f"outputs__near__{key}": OWN[key] for key in OWN}}


@pytest.mark.parametrize("suffix", ["", ".bag"])
def test_a_recording_gets_a_topic_for_each(process, suffix):
    source = drive(2, ros1=bool(suffix)).save(Path(f"in{suffix}"))
    every, own, plain = (Path(f"{name}{suffix}") for name in ("every", "own", "plain"))
    assert "near: 2 frames" in process(source, every, **NAMED).out
    process(source, own, **OWN)
    process(source, plain)
    for topic, alone in {
        "/points": (plain, "/points"),
        "/near": (own, "/points"),
        "/near/ground": (own, "/ground"),
    }.items():
        expected = list(map(identity, clouds_on(*alone)))
        assert len(expected) == 2 and list(map(identity, clouds_on(every, topic))) == expected


def test_a_topic_that_is_taken_can_move_into_a_namespace(process):
    source = drive(1).save(Path("in"))
    assert "--output-namespace" in process(source, "out", outputs__names="note").err
    process(source, "out", "--output-namespace=new", outputs__names="note")
    assert len(clouds_on(Path("out"), "/new/note")) == 1


def test_an_output_that_fails_costs_only_itself(process):
    source, lost = (
        drive(2).save(Path("in")),
        {**NAMED, "outputs__near__transform__target_frame": "a"},
    )
    run = process(source, "out", **lost)
    assert "frames dropped from near: transform 2" in run.out and "to 'a'" in run.log
    assert len(clouds_on(Path("out"), "/points")) == 2
    assert process(source, "strict", "--strict", **lost).status == 1


def test_files_go_beside_a_file_and_into_subfolders_of_a_folder(process):
    Path("in").mkdir()
    np.float32([[1, 0, -1, 5], [1, 0, 1, 6]]).tofile("in/0.bin")
    named = {"outputs__names": "top", "outputs__top__ground__mode": "height"}
    process("in/0.bin", "a.bin", "--ground=g.bin", **named)
    assert process("in", "b", "--ground=h", **named).status == 0
    assert process("in", "b", "--ground=h", "--force", **named).status == 0
    for intensities, names in (
        ([5, 6], "a.bin b/0.bin"),
        ([6], "a_top.bin b/top/0.bin"),
        ([5], "g_top.bin h/top/0.bin"),
    ):
        assert [np.fromfile(n, "<f4")[3::4].tolist() for n in names.split()] == [intensities] * 2
    os.remove("a.bin")
    assert "a_top.bin exists" in process("in/0.bin", "a.bin", **named).err


SCAN = {"outputs__names": "scan", "outputs__scan__output__type": "scan"}


@pytest.mark.parametrize("suffix", ["", ".bag"])
def test_a_scan_is_a_laser_scan_message(process, suffix):
    source, output = drive(2, ros1=bool(suffix)).save(Path(f"in{suffix}")), Path(f"out{suffix}")
    process(source, output, **SCAN)
    with Pipeline({"backend": "numpy", "output.type": "scan"}) as pipeline:
        expected = [pipeline.process(cloud).scan for cloud in clouds_on(source, "/points")]
    written = messages_on(output, "/scan")
    for msg, scan in zip(written, expected, strict=True):
        assert msg.ranges.tobytes() == scan.ranges.tobytes() and msg.header.frame_id == "lidar"
        assert msg.angle_increment == np.float32(scan.angle_increment)
    assert written[1].scan_time == pytest.approx(0.1)


def test_a_scans_ground_is_written_only_when_asked_for(process):
    source, flat = drive(1).save(Path("in")), {"ground__mode": "height"}
    process(source, "out", **SCAN, **flat)
    assert len(clouds_on(Path("out"), "/ground")) == 1
    assert not messages_on(Path("out"), "/scan/ground")
    process(source, "asked", "--ground=/floor", **SCAN, **flat)
    assert len(clouds_on(Path("asked"), "/scan/ground")) == 1


def test_a_files_scan_is_a_table(process):
    np.float32([[0, 3, 0, 0]]).tofile("a.bin")
    process("a.bin", "b.pcd", **SCAN)
    assert "end in .csv" in process("a.bin", "c.pcd", output__type="scan").err
    process("a.bin", "c.csv", output__type="scan")
    table = np.genfromtxt("b_scan.csv", delimiter=",", names=True)
    ((angle, distance),) = table[np.isfinite(table["range"])]
    assert (angle, distance) == (pytest.approx(np.pi / 2, abs=0.01), 3)
    assert Path("c.csv").read_text() == Path("b_scan.csv").read_text()
