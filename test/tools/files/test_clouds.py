import sqlite3

import numpy as np
import pytest

from gpu_cloud_node import CloudError
from gpu_cloud_node.formats.messages import CLOUD, encode, typestore
from gpu_cloud_node.tools.errors import ToolError
from gpu_cloud_node.tools.files import read_clouds
from test.support import data_file, real_sweep
from test.tools.recordings import FRONT, Bag, drive, identity

SWEEPS = [identity(FRONT.sweep(index).cloud) for index in range(3)]


def recording(tmp_path, kind):
    if kind == "bag":
        return drive(ros1=True).save(tmp_path / "in.bag")
    folder = drive().save(tmp_path / "in", "sqlite3" if "db3" in kind else "mcap")
    return folder if "folder" in kind else folder / f"in.{kind}"


KINDS = ["bag", "mcap", "db3", "mcap folder", "db3 folder"]


@pytest.mark.parametrize("kind", KINDS)
def test_recordings(tmp_path, kind):
    assert [identity(cloud) for cloud in read_clouds(recording(tmp_path, kind))] == SWEEPS


@pytest.mark.parametrize("share", [0.0, 0.001, 0.5, 0.97])
@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_recording_gives_one_line(tmp_path, kind, share):
    path = recording(tmp_path, kind)
    file = next(path.glob("in.*")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(ToolError, match=r"truncated|empty") as error:
        list(read_clouds(path))
    assert str(path) in str(error.value) and "\n" not in str(error.value)


def test_messages_that_the_metadata_lists_are_missed(tmp_path):
    path = recording(tmp_path, "db3 folder")
    with sqlite3.connect(path / "in.db3") as database:
        database.execute("DELETE FROM messages WHERE id > 100")
    with pytest.raises(ToolError, match="lists 3 messages, but 2"):
        list(read_clouds(path))


def test_compressed_messages_are_read_from_the_folder_or_the_bare_file(tmp_path):
    from rosbags import rosbag2

    writer = rosbag2.Writer(tmp_path / "z", version=8)
    writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        topic = writer.add_connection("/points", CLOUD, typestore=typestore(False))
        writer.write(topic, 1, encode("cloud", FRONT.sweep(0).cloud, False))
    assert [identity(cloud) for cloud in read_clouds(tmp_path / "z")] == SWEEPS[:1]
    assert [identity(cloud) for cloud in read_clouds(tmp_path / "z/z.db3")] == SWEEPS[:1]


def test_a_real_mcap_in_ros_1_encoding():
    clouds = list(read_clouds(data_file("files/ouster_os1_64_ros1.mcap")))
    assert [(c.width, c.height, c.frame_id) for c in clouds] == [(2048, 64, "os1_lidar")] * 2
    xyz, ranges = clouds[0].xyz(), clouds[0].to_numpy()["range"]
    np.testing.assert_allclose(np.linalg.norm(xyz, axis=1), ranges / 1000, atol=0.05)


def test_several_topics_are_listed(tmp_path):
    path = drive(rear=True).save(tmp_path / "in")
    for topic in (None, "/other"):
        with pytest.raises(ToolError, match=r"/points \(3 messages\), /rear \(3 messages\)"):
            next(read_clouds(path, topic))
    assert [cloud.frame_id for cloud in read_clouds(path, "rear")] == ["rear"] * 3


def test_a_recording_with_no_clouds_lists_what_it_has(tmp_path):
    bag = Bag()
    bag.motion(0.0)
    with pytest.raises(ToolError, match="no PointCloud2 topic; it has /imu, /odom"):
        next(read_clouds(bag.save(tmp_path / "in")))


def test_a_folder_goes_in_numeric_order_past_a_bad_file(tmp_path):
    for number in (10, 9, 1):
        np.full((2, 4), number, "<f4").tofile(tmp_path / f"{number}.bin")
    (tmp_path / "5.bin").write_bytes(bytes(17))
    (tmp_path / "7.pcd").symlink_to("gone.pcd")
    (tmp_path / "notes.txt").write_text("no cloud")
    errors = []
    clouds = read_clouds(tmp_path, on_error=errors.append)
    assert [cloud.to_numpy()["intensity"][0] for cloud in clouds] == [1, 9, 10]
    assert len(errors) == 2 and "5.bin: truncated" in str(errors[0])
    assert "7.pcd: a link to gone.pcd" in str(errors[1])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pcd", b"ply\nformat ascii 1.0\n", "damaged PLY file"),
        ("a.mcap", b"version https://git-lfs", "Git LFS"),
        ("a.bag", b"hello", "does not start as"),
        ("a.bin", np.random.default_rng(0).bytes(1600), "not a KITTI file"),
        ("a.bin", b"1.0 2.0 3.0 0.5\n" * 50, "not a KITTI file"),
        ("a.pcd.bin", bytes(64), "not a nuScenes file"),
        ("a.txt", b"1 2 3", "not PCD"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises((ToolError, CloudError), match=cause):
        next(read_clouds(tmp_path / name))


@pytest.mark.parametrize("values", [3, 4, 5, 6])
@pytest.mark.parametrize("name", ["velodyne_vlp16", "hesai_32", "ouster_os1_128_0", "rgbd_people"])
def test_a_bin_file_with_other_than_four_values_a_point_is_refused(tmp_path, name, values):
    xyz = real_sweep(name)[0].xyz()
    xyz = xyz[np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)][:8400]  # any count divides this
    rest = [np.linspace(0, 1, 8400), np.arange(8400) % 16, np.zeros(8400)]
    np.column_stack([xyz, *rest])[:, :values].astype("<f4").tofile(tmp_path / "a.bin")
    if values == 4:
        assert np.array_equal(next(read_clouds(tmp_path / "a.bin")).xyz(), xyz)
    else:
        with pytest.raises(CloudError, match="not a KITTI file: its values repeat"):
            next(read_clouds(tmp_path / "a.bin"))
