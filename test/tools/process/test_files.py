"""PCD and KITTI input, settings, and the care for what is on disk."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Pipeline
from gpu_cloud_node.tools.files import read_clouds
from test.support import ROOT, data_file, real_sweep
from test.tools.recordings import drive

POINTS = np.float32([[1.0, 0, 0, 10], [1.5, 0, 0, 20], [9, 0, 0, 30]])
MERGED = [[1.25, 0, 0, 15], [9, 0, 0, 30]]


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    for name in ("a.bin", "scans/0.bin", "scans/1.bin"):
        POINTS.tofile(tmp_path / name)


def kitti(path):
    return np.fromfile(path, "<f4").reshape(-1, 4).tolist()


def on_disk():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_real_file_gives_the_centroids_of_pcl(process):
    arrays = real_sweep("rgbd_people")[1]
    source = data_file("files/rgbd_people_compressed.pcd")
    assert process(source, "out.pcd", voxel__leaf_size=float(arrays["pcl_leaf"])).status == 0
    (cloud,) = read_clouds("out.pcd")
    distances = (
        pytest.importorskip("scipy.spatial").cKDTree(cloud.xyz()).query(arrays["pcl_centroids"])[0]
    )
    assert len(cloud) == len(distances) and distances.max() < 1e-4
    assert b"DATA binary_compressed\n" in Path("out.pcd").read_bytes()


def test_the_file_is_read_for_the_named_node_and_set_comes_last(process):
    Path("p.yaml").write_text("/car/thin:\n  ros__parameters:\n    voxel: {leaf_size: 1}\n")
    run = process("a.bin", "1.bin", "--params", "p.yaml")
    assert kitti("1.bin") == POINTS.tolist() and "--node" in run.log
    process("a.bin", "2.bin", "--params", "p.yaml", "--node", "/car/thin")
    assert kitti("2.bin") == MERGED
    process("a.bin", "3.bin", "--params", "p.yaml", "--node=car/thin", voxel__leaf_size=[20, 1, 1])
    assert len(kitti("3.bin")) == 1


def test_a_preset_by_name(process):
    np.float32([[1, 0, 0, 7], [1.5, 0, 0, 8], [1.5, 0, 0, 9]]).tofile("b.bin")
    process("b.bin", "out.pcd", "--params", "nav2_costmap", "--encoding", "ascii")
    assert Path("out.pcd").read_text().endswith("DATA ascii\n1 0 0\n1.5 0 0\n")


def test_a_bad_file_in_a_folder_is_named_and_counted(process):
    Path("scans/00.pcd").write_text("VERSION 0.7\n")
    run = process("scans", "out", voxel__leaf_size=1)
    assert run.status == 0 and "3 in, 2 out, 1 dropped" in run.out and "00.pcd" in run.log
    assert {path.name: kitti(path) for path in Path("out").iterdir()} == {
        "0.bin": MERGED,
        "1.bin": MERGED,
    }
    assert process("scans", "strict", "--strict").status == 1 and not Path("strict").exists()


def test_the_ground_goes_to_a_second_file(process):
    np.float32([[1, 0, -1, 5], [1, 0, 1, 6]]).tofile("b.bin")
    process("b.bin", "rest.bin", "--ground", "floor.bin", ground__mode="height")
    assert (kitti("rest.bin"), kitti("floor.bin")) == ([[1, 0, 1, 6]], [[1, 0, -1, 5]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.bin a.bin --force", "would overwrite the input"),
        ("a.bin link.bin --force", "would overwrite the input"),
        ("link.bin a.bin --force", "would overwrite the input"),
        ("scans scans/../scans --force", "would overwrite the input"),
        ("scans . --force", "would overwrite the input"),
        ("bag bag/bag.mcap --force", "part of the input"),
        ("bag/bag.mcap bag --force", "would overwrite the input"),
        ("scans papers --force", "holds thesis.tex"),
        ("a.bin scans/0.bin", "--force"),
        ("scans out.pcd", "name a folder"),
        ("a.bin out.xyz", ".pcd or .bin"),
        ("bag out.xyz", "has to be a folder"),
        ("scans papers/thesis.tex --force", "has to be a folder"),
        ("a.bin a.bin/out.pcd", "Not a directory"),
        ("scans new/out --set transform.target_frame=base", "no TF"),
        ("bag out --output-topic my-points", "not a topic name"),
        ("a.bin out.mcap", "not a recording"),
        ("bag out.bag", "ROS 2 recording"),
        ("gone.pcd out.pcd", "no such file"),
        ("a.bin out.pcd --params gone", "kiss_icp"),
        ("a.bin out.pcd --set voxel.leaf_size", "KEY=VALUE"),
        ("a.bin out.pcd --set voxel.leaf_size=0", "voxel.leaf_size must be"),
        ("bag out --keep-input --output-topic /points", "/points is taken"),
        ("bag out --set merge.inputs=[points,side]", "no PointCloud2 topic /side"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(process, arguments, cause):
    Path("link.bin").symlink_to("a.bin")
    Path("papers").mkdir()
    Path("papers/thesis.tex").touch()
    if "bag" in arguments:
        drive(1).save(Path("bag"))
    before = on_disk()
    run = process(*arguments.split())
    assert run.status == 1 and cause in run.err and run.err.count("\n") == 1
    assert on_disk() == before


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("a.bin out.pcd --topic /points", "--topic has no effect"),
        ("a.bin out.pcd --set deskew.source=imu", "a.bin holds no motion"),
        ("bag out --format pcd --keep-input", "--keep-input has no effect"),
        ("bag out --encoding ascii", "--encoding has no effect"),
        ("bag out --frame-id base", "--frame-id has no effect"),
    ],
)
def test_what_does_not_apply_gets_a_warning(process, arguments, warning):
    drive(1).save(Path("bag"))
    run = process(*arguments.split())
    assert run.status == 0 and warning in run.log


def test_kitti_output_warns_that_it_rounds_float64(process):
    header = "FIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nWIDTH 1\nHEIGHT 1\nDATA ascii\n"
    Path("utm.pcd").write_text(header + "500000 5000000.2 1\n")
    assert "float64" in process("utm.pcd", "new/folder/out.bin").log
    assert kitti("new/folder/out.bin") == [[500000, 5000000, 1, 0]]


def test_force_replaces_a_folder_whole(process):
    process("scans", "out", "--format", "pcd")
    assert process("scans", "out", "--force").status == 0
    assert sorted(os.listdir("out")) == ["0.bin", "1.bin"]
    assert sorted(os.listdir()) == ["a.bin", "out", "scans"]


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("source", ["scans", "bag"])
def test_an_interruption_leaves_the_old_output(process, monkeypatch, request, sign, source):
    drive().save(Path("bag"), "sqlite3")
    process(source, "out")
    before, calls, real = on_disk(), [], Pipeline.steps

    def interrupted_on_the_second(*args, **options):
        if calls:
            signal.raise_signal(sign)
        calls.append(1)
        return real(*args, **options)

    inherited = signal.signal(sign, signal.SIG_DFL)  # a background job ignores some
    request.addfinalizer(lambda: signal.signal(sign, inherited))
    monkeypatch.setattr(Pipeline, "steps", interrupted_on_the_second)
    assert process(source, "out", "--force", voxel__leaf_size=3).status == 130
    assert on_disk() == before


def test_a_recording_with_tf_and_motion_needs_no_ros():
    drive(1).save(Path("bag"))
    arguments = ["process", "bag", "out", "--set=deskew.source=tf", "--set=backend=numpy"]
    script = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); "
        "from gpu_cloud_node.tools.cli import main; "
        f"print(main({arguments}), 'rclpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).endswith(b"0 False\n")


def test_a_missing_library_is_named(process, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypcd4", None)
    run = process("a.bin", "out.pcd")
    assert run.status == 1 and "pip install pypcd4" in run.err and not Path("out.pcd").exists()
