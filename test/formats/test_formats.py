"""PLY, LAS, nuScenes and Livox's CustomMsg."""

import struct

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError
from gpu_cloud_node.formats import read_file, write_file
from gpu_cloud_node.formats.points import Style
from gpu_cloud_node.tools.files import read_clouds
from gpu_cloud_node.tools.simulation import DRIVERS, EPOCH_NS, Lidar
from test.support import points
from test.tools.recordings import Bag, clouds_on, command, typesys

laspy = pytest.importorskip("laspy")

MESH = """ply
format ascii 1.0
comment made by hand
element material 1
property list uchar float shine
element vertex 2
property double x
property double y
property double z
property float nx
property uchar red
property uchar green
property uchar blue
element face 1
property list uchar int vertex_indices
end_header
2 0.5 0.5
500000.125 2 3 1 255 16 1
4 5 6 0 0 0 2
3 0 1 1
"""


def mesh(order):
    if not order:
        return MESH.encode()
    name = {"<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = MESH[: MESH.index("2 0.5")].replace("ascii", name).encode()
    values = 2, 0.5, 0.5, 500000.125, 2, 3, 1, 255, 16, 1, 4, 5, 6, 0, 0, 0, 2, 3, 0, 1, 1
    return header + struct.pack(f"{order}B2f{'3df3B' * 2}B3i", *values)


@pytest.mark.parametrize("order", ["", "<", ">"])
def test_a_mesh_gives_its_vertices_under_pcls_names(tmp_path, order):
    (tmp_path / "a.ply").write_bytes(mesh(order))
    (cloud,) = read_clouds(tmp_path / "a.ply")
    assert cloud.xyz().tolist() == [[500000.125, 2, 3], [4, 5, 6]]
    assert cloud.to_numpy()["normal_x"].tolist() == [1, 0]
    assert cloud.to_numpy()["rgb"].copy().view("<u4").tolist() == [0xFF1001, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (mesh("<")[:-20], "truncated: 1 vertices of 2"),
        (mesh("").replace(b"255", b"256"), "256 for 'red'"),
        (mesh("").replace(b"vertex 2", b"vertex 4000000000"), "limit"),
        (mesh("").replace(b"double y", b"real y"), "property real y"),
        (mesh("").replace(b"element vertex", b"element dot"), "no vertex element"),
    ],
    ids=range(5),
)
def test_a_damaged_ply_is_named(tmp_path, content, cause):
    (tmp_path / "a.ply").write_bytes(content)
    with pytest.raises(CloudError, match=f"a.ply: .*{cause}"):
        read_file(tmp_path / "a.ply")


@pytest.mark.parametrize("form", ["ply ascii", "ply binary", "las binary", "laz binary"])
@pytest.mark.parametrize("driver", DRIVERS)
def test_every_drivers_fields_come_back(tmp_path, driver, form):
    suffix, encoding = form.split()
    cloud = Lidar(driver=driver, beams=4, columns=32).sweep().cloud
    write_file(tmp_path / f"a.{suffix}", cloud, Style(encoding))
    before, after = cloud.to_numpy(), read_file(tmp_path / f"a.{suffix}")[0].to_numpy()
    if suffix != "ply":
        before = before[np.isfinite(cloud.xyz()).all(axis=1)]
    for name in set(before.dtype.names) - {"rgb"}:
        grid = 0.51e-4 if suffix != "ply" and name in "xyz" else 0
        np.testing.assert_allclose(after[name], before[name], rtol=0, atol=grid)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_ply_keeps_lists_wide_integers_and_colour(tmp_path, encoding, count):
    fields = {
        "bins": np.arange(3 * count, dtype="<i2").reshape(count, 3),
        "wide": np.full(count, 2**63 + 1, "<u8"),
        "rgba": np.full(count, 0xFFC01020, "<u4"),
    }
    cloud = Cloud.from_numpy(points(np.ones((count, 3)), **fields))
    write_file(tmp_path / "a.ply", cloud, Style(encoding))
    assert b"property uchar red\n" in (tmp_path / "a.ply").read_bytes()
    assert read_file(tmp_path / "a.ply")[0].data.tobytes() == cloud.data.tobytes()


@pytest.mark.parametrize("point_format", [3, 6])
def test_a_survey_keeps_its_grid_records_and_dimensions(tmp_path, capsys, caplog, point_format):
    las = laspy.create(point_format=point_format)
    las.header.scales, las.header.offsets = np.full(3, 0.01), np.array([5e5, 5e6, 0])
    las.vlrs.append(laspy.VLR("survey", 7, record_data=b"datum"))
    las.x, las.y, las.z = np.array([[500_000.01, 500_900], [5_000_000.02, 5e6], [3, 99]])
    las.intensity, las.classification, las.gps_time = [1, 0], [2, 6], [1e9 + 0.25, 0]
    las.write(tmp_path / "a.laz")
    limit = {"filter__fields": "classification", "filter__classification__max": 2}
    arguments = "process", tmp_path / "a.laz", tmp_path / "b.las"
    assert command(capsys, caplog, *arguments, **limit).status == 0
    back = laspy.read(tmp_path / "b.las")
    assert back.points.array.tobytes() == las.points.array[:1].tobytes()
    assert back.vlrs[0].record_data == b"datum"
    assert back.header.mins == pytest.approx([500_000.01, 5_000_000.02, 3], abs=1e-6)


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_las_colour_few_points_and_truncation(tmp_path, suffix):
    path, colour = tmp_path / f"a.{suffix}", np.full(50, 0xFF1001, "<u4").view("<f4")
    write_file(path, Cloud.from_numpy(np.zeros((0, 3))), Style())
    assert len(read_file(path)[0]) == 0
    write_file(path, Cloud.from_numpy(points(np.ones((50, 3)), rgb=colour)), Style())
    assert (laspy.read(path).red[0], laspy.read(path).blue[0]) == (65535, 257)
    path.write_bytes(path.read_bytes()[:-72])
    with pytest.raises(CloudError, match="truncated"):
        read_file(path)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize("oddity", ["copc", "version_1.0", "latin_1"])
def test_las_from_other_programs_is_written_again(tmp_path, suffix, oddity):
    source, out = tmp_path / "in.las", tmp_path / f"out.{suffix}"
    las = laspy.create(point_format=1, file_version="1.4" if oddity == "copc" else "1.1")
    las.x, las.y, las.z = np.eye(3)
    las.vlrs.append(laspy.VLR("survey", 1, "Hohe", b"kept"))
    if oddity == "copc":
        las.vlrs.append(laspy.VLR("copc", 1, "", bytes(160)))
        index, other = laspy.VLR("copc", 1000, "", bytes(32)), laspy.VLR("survey", 2, "", b"too")
        las.evlrs = laspy.vlrs.vlrlist.VLRList([index, other])
    las.write(source)
    data = source.read_bytes()
    changed = {
        "version_1.0": data[:25] + b"\0" + data[26:],
        "latin_1": data.replace(b"Hohe", b"H\xf6he").replace(b"OTHER", b"M\xfcnch"),
    }
    source.write_bytes(changed.get(oddity, data))
    write_file(out, *read_file(source))
    written = laspy.read(out)
    assert np.array_equal(written.xyz, np.eye(3))
    assert written.header.are_points_compressed == (suffix == "laz")
    records = [record.record_data for record in (*written.vlrs, *(written.evlrs or ()))]
    assert records == [b"kept", b"too"][: 1 + (oddity == "copc")]


@pytest.mark.parametrize("name", ["header", "points", "bit_fields", "größe"])
def test_las_takes_any_field_name(tmp_path, name):
    cloud = Cloud.from_numpy(points(np.eye(3), **{name: np.float32([4, 5, 6])}))
    write_file(tmp_path / "a.las", cloud, Style())
    read = read_file(tmp_path / "a.las")[0].to_numpy()
    assert read.dtype.names[-1].rstrip("_") == name
    assert read[read.dtype.names[-1]].tolist() == [4, 5, 6]


def test_nuscenes_has_a_ring(tmp_path, capsys, caplog):
    (tmp_path / "in").mkdir()
    values = np.float32([[1, 2, 3, 40, 31], [5, 6, 7, 80, 0]])
    values.tofile(tmp_path / "in/a.pcd.bin")
    command(capsys, caplog, "process", tmp_path / "in", tmp_path / "same")
    assert (tmp_path / "same/a.pcd.bin").read_bytes() == values.tobytes()
    command(capsys, caplog, "process", tmp_path / "in", tmp_path / "pcd", "--format=pcd")
    assert read_file(tmp_path / "pcd/a.pcd")[0].to_numpy()["ring"].tolist() == [31, 0]


@pytest.mark.parametrize("frame", ["a", "livox_frame"])  # the padding after it differs
@pytest.mark.parametrize("ros1", [False, True])
def test_livox_messages_become_clouds(tmp_path, capsys, caplog, ros1, frame):
    bag, package = Bag(ros1), "livox_ros_driver" if ros1 else "livox_ros_driver2"
    for name, text in {
        "CustomPoint": "uint32 offset_time,float32 x,float32 y,float32 z,uint8 reflectivity,"
        "uint8 tag,uint8 line",
        "CustomMsg": "std_msgs/Header header,uint64 timebase,uint32 point_num,uint8 lidar_id,"
        "uint8[3] rsvd,CustomPoint[] points",
    }.items():
        types = typesys.get_types_from_msg(text.replace(",", "\n"), f"{package}/msg/{name}")
        bag.store.register(types)
    for count in (3, 0):
        some = [
            bag.make(f"{package}/CustomPoint", 5 * i, 1 + i, 2, 3, 200, 16, i) for i in range(count)
        ]
        members = bag.header(EPOCH_NS, frame), EPOCH_NS, count, 1, np.zeros(3, "u1"), some
        bag.entries.append((EPOCH_NS, "/livox", bag.make(f"{package}/CustomMsg", *members)))
    source, output = (tmp_path / f"{name}{'.bag' * ros1}" for name in ("in", "out"))
    assert command(capsys, caplog, "process", bag.save(source), output).status == 0
    cloud, empty = clouds_on(output, "/livox")
    assert (cloud.stamp_ns, cloud.frame_id, len(empty)) == (EPOCH_NS, frame, 0)
    assert cloud.layout.names() == "x, y, z, intensity, offset_time, tag, line"
    assert cloud.to_numpy().tolist() == [(1 + i, 2, 3, 200, 5 * i, 16, i) for i in range(3)]
