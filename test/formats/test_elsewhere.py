"""What we write, as other programs read it."""

import re

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.formats import Style, read_file, write_file
from test.support import points

laspy = pytest.importorskip("laspy")

COLOUR = np.array([[204, 51, 102], [0, 255, 1]])
PLY_TYPES = {"char", "uchar", "short", "ushort", "int", "uint", "float", "double"}


def cloud_with(**fields):
    return Cloud.from_numpy(points(np.eye(3)[:2], **fields))


def ply_table(path):
    """The types and the columns of a text PLY with no lists."""
    header, _, body = path.read_text("ascii").partition("end_header\n")
    kinds, names = zip(*re.findall(r"property (\S+) (\S+)\n", header))
    return dict(zip(names, kinds)), dict(zip(names, np.loadtxt(body.splitlines()).T))


@pytest.mark.parametrize(("given", "numbers"), [(None, [1, 1]), ([0, 2], [1, 2])])
def test_new_las_has_the_wkt_bit_and_returns_from_1(tmp_path, given, numbers):
    cloud = cloud_with(**({"return_number": np.uint8(given)} if given else {}))
    assert write_file(tmp_path / "a.las", cloud, Style()) == []
    las = laspy.read(tmp_path / "a.las")
    assert las.header.global_encoding.wkt and las.header.number_of_points_by_return.sum() == 2
    assert list(las.return_number) == list(las.number_of_returns) == numbers


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_extra_dimensions_stay_as_they_were(tmp_path, suffix):
    extra, header = laspy.ExtraBytesParams, laspy.LasHeader(point_format=6, version="1.4")
    header.add_extra_dims(
        [
            extra("gain", "i2", "in dB", offsets=np.array([5.0]), scales=np.array([0.01])),
            extra("Pulse width of the echo, in ns", "u2", no_data=[65535]),
            extra("intensity_exact", "3f4", "not ours"),
            extra("opaque", "5u1"),
        ]
    )
    las = laspy.LasData(header)
    las.x, las.y, las.z = np.eye(3)
    for name in header.point_format.extra_dimension_names:
        las.points.array[name].flat = np.arange(15) * 7
    las.write(tmp_path / "a.las")
    write_file(tmp_path / f"b.{suffix}", *read_file(tmp_path / "a.las"))
    back = laspy.read(tmp_path / f"b.{suffix}")
    assert back.points.array.tobytes() == las.points.array.tobytes()
    gain, width, beam, _ = back.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (gain.scale, gain.offset, gain.description) == ([0.01], [5], b"in dB")
    assert width.name == b"Pulse width of the echo, in ns" and width.no_data == [65535]
    assert beam.num_elements() == 3 and gain.min is gain.max is None


def test_las_names_a_coarser_grid_and_points_left_out(tmp_path):
    xyz = np.array([[0, 0, 1], [500_000, 5_400_000, 100], [np.nan] * 3])
    lost = write_file(tmp_path / "a.las", Cloud.from_numpy(xyz), Style())
    assert "no finite position" in lost[0] and "finer than 10 mm" in lost[1]


@pytest.mark.parametrize("target", ["pcd", "ply", "las"])
@pytest.mark.parametrize(
    ("source", "kind", "full"),
    [
        ("las", "", 65535),
        ("las", "", 255),
        ("ply", "uchar diffuse_", 255),
        ("ply", "ushort ", 65535),
        ("ply", "float ", 1),
        ("ply", "float ", 255),
    ],
)
def test_colour_is_on_each_formats_scale(tmp_path, source, kind, full, target):
    values, path, out = COLOUR * full / 255, tmp_path / f"a.{source}", tmp_path / f"b.{target}"
    if source == "las":
        las = laspy.create(point_format=2)
        las.x, las.y, las.z = np.eye(3)[:2].T
        las.red, las.green, las.blue = values.T.astype("u2")
        las.write(path)
    else:
        names = ["float x", "float y", "float z", *(kind + c for c in ("red", "green", "blue"))]
        header = "\nproperty ".join(["ply\nformat ascii 1.0\nelement vertex 2", *names])
        rows = np.hstack([np.eye(3)[:2], values])
        np.savetxt(path, rows, "%.9g", header=header + "\nend_header", comments="")
    cloud, style = read_file(path)
    assert write_file(out, cloud, style._replace(encoding="ascii")) == []
    if target == "pcd":
        rgb = pytest.importorskip("pypcd4").PointCloud.from_path(out).pc_data["rgb"]
        assert rgb.tolist() == [0xCC3366, 0x00FF01]
        return
    read = ply_table(out)[1] if target == "ply" else laspy.read(out)
    wanted = values if source == target else COLOUR * (257 if target == "las" else 1)
    np.testing.assert_allclose([read[c] for c in ("red", "green", "blue")], wanted.T, atol=1e-6)


def test_ply_has_only_its_own_types(tmp_path):
    fields = {"t": np.int64([-(2**62) - 1, 5]), "id": np.uint64([2**64 - 1, 7])}
    write_file(tmp_path / "a.ply", cloud := cloud_with(**fields), Style("ascii"))
    kinds, columns = ply_table(tmp_path / "a.ply")
    assert set(kinds.values()) <= PLY_TYPES and (columns["t"][1], columns["id"][1]) == (5, 7)
    assert read_file(tmp_path / "a.ply")[0].data.tobytes() == cloud.data.tobytes()


@pytest.mark.parametrize("suffix", ["pcd", "ply", "las"])
def test_no_field_is_lost_to_its_name(tmp_path, suffix):
    names = ["pt_src_id", "flag_byte", "array", "X", "a b", "a_b", "n_0", "größe", "5%41", "green"]
    names += ["intensity", "intensity_exact", "w" * 40, "w" * 41, "rgb", "scales", "point_format"]
    fields = {name: np.float32([0.5, 300.5 + place]) for place, name in enumerate(names)}
    cloud = cloud_with(n=np.float32([[0, 1], [2, 3]]), **fields)
    write_file(path := tmp_path / f"a.{suffix}", cloud, Style())
    read = read_file(path)[0].to_numpy()
    found = {name: read[name][1].tolist() for name in read.dtype.names}
    assert all(float(column[1]) in found.values() for column in fields.values())
    assert (found["größe"], found["5%41"], found["intensity"]) == (307.5, 308.5, 310.5)
    assert suffix != "ply" or path.read_bytes().partition(b"end_header")[0].isascii()
