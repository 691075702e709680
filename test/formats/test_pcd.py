import struct

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError
from gpu_cloud_node.formats.pcd import Style, read_pcd, write_pcd
from gpu_cloud_node.formats.pcd_header import ENCODINGS
from gpu_cloud_node.tools.files import read_clouds
from gpu_cloud_node.tools.simulation import DRIVERS, Lidar
from test.support import data_file, points, real_sweep

pytest.importorskip("pypcd4")
lzf = pytest.importorskip("lzf")

TEXT = """# .PCD v0.7 - Point Cloud Data file format
VERSION 0.7
FIELDS x y z ring
SIZE 4 4 4 1
TYPE F F F U
COUNT 1 1 1 1
WIDTH 2
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS 2
DATA ascii
1.5 2 3 7
nan 5 -6e-1 8
"""


def read(tmp_path, content):
    (tmp_path / "a.pcd").write_bytes(content.encode() if isinstance(content, str) else content)
    (cloud,) = read_clouds(tmp_path / "a.pcd")
    return cloud


def field_bytes(cloud):
    named = cloud.layout.named.values()
    return {f.name: cloud.rows[:, f.offset : f.offset + f.size].tobytes() for f in named}


@pytest.mark.parametrize(
    ("name", "sweep"),
    [("nebula_vlp16_binary", "nebula_vlp16"), ("rgbd_people_compressed", "rgbd_people")],
)
def test_real_files_hold_the_sweeps_that_came_from_them(name, sweep):
    (cloud,) = read_clouds(data_file(f"files/{name}.pcd"))
    expected = real_sweep(sweep)[0]
    assert (cloud.width, cloud.height) == (expected.width, expected.height)
    assert list(field_bytes(cloud).values()) == list(field_bytes(expected).values())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("driver", DRIVERS)
def test_every_layout_comes_back_bit_for_bit(tmp_path, driver, encoding):
    cloud = Lidar(driver=driver, beams=4, columns=32).sweep().cloud
    style = Style(encoding, (1.0, 2.0, 3.0, 0.0, 1.0, 0.0, 0.0))
    write_pcd(tmp_path / "a.pcd", cloud, style)
    back, its_style = read_pcd(tmp_path / "a.pcd")
    assert (back.width, back.height, its_style) == (cloud.width, cloud.height, style)
    if encoding == "ascii":  # text has one NaN
        np.testing.assert_array_equal(back.xyz(), cloud.xyz())
    kept = list(cloud.layout.named)[3 * (encoding == "ascii") :]
    assert [field_bytes(back)[name] for name in kept] == [field_bytes(cloud)[n] for n in kept]
    if encoding == "binary":
        assert back.layout == cloud.layout and back.data.tobytes() == cloud.data.tobytes()


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("count", [0, 1, 3])
def test_few_points_with_a_count_and_an_opaque_colour(tmp_path, encoding, count):
    colour = np.full(count, 0xFFC01020, "<u4").view("<f4")  # a NaN
    bins = np.arange(3 * count, dtype="<i2").reshape(count, 3)
    cloud = Cloud.from_numpy(points(np.full((count, 3), 1e-12), bins=bins, rgb=colour))
    write_pcd(tmp_path / "a.pcd", cloud, Style(encoding))
    back = read_pcd(tmp_path / "a.pcd")[0]
    assert field_bytes(back) == field_bytes(cloud) and back.layout.named["bins"].count == 3


def test_compressed_fields_with_a_count_are_stored_point_by_point(tmp_path):
    plain = struct.pack("<6f4B", 1, 2, 3, 4, 5, 6, 10, 11, 20, 21)
    packed = lzf.compress(plain, 100)
    header = TEXT.partition("ascii")[0].replace("1 1 1 1", "1 1 1 2") + "binary_compressed\n"
    cloud = read(tmp_path, header.encode() + struct.pack("<II", len(packed), len(plain)) + packed)
    assert cloud.xyz().tolist() == [[1, 3, 5], [2, 4, 6]]
    assert cloud.to_numpy()["ring"].tolist() == [[10, 11], [20, 21]]


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.lower(),
        TEXT.replace("\n", "  \n\n"),
        TEXT.replace(" ", "\t"),
        TEXT.rstrip(),
        "\ufeff" + TEXT,
        TEXT.replace("0.7\n", ".5\n").replace("COUNT 1 1 1 1\n", "").replace("POINTS 2\n", ""),
    ],
    ids=["crlf", "lower case", "blanks", "tabs", "no last newline", "bom", "old"],
)
def test_text_as_other_programs_write_it(tmp_path, text):
    cloud = read(tmp_path, text)
    np.testing.assert_array_equal(cloud.xyz(), np.float32([[1.5, 2, 3], [np.nan, 5, -0.6]]))
    assert cloud.to_numpy()["ring"].tolist() == [7, 8]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_64_bit_integers_and_bools_keep_their_values(tmp_path, encoding):
    wide = {"a": np.int64([-(2**63), 2**60 + 1]), "b": np.uint64([2**64 - 1, 7])}
    cloud = Cloud.from_numpy(points(np.ones((2, 3)), **wide, c=np.array([True, False])))
    write_pcd(tmp_path / "a.pcd", cloud, Style(encoding))
    assert b"TYPE F F F I U B\n" in (tmp_path / "a.pcd").read_bytes()
    back = read_pcd(tmp_path / "a.pcd")[0]
    assert back.layout == cloud.layout and field_bytes(back) == field_bytes(cloud)


@pytest.mark.parametrize(
    ("header", "rows", "kind"),
    [
        ("COLUMNS x y z|POINTS 2", "1 2 3|4 5 6", "f4"),
        ("FIELDS x y z|SIZE 8 8 8|WIDTH 0|HEIGHT 0|POINTS 2", "1 2 3|4 5 6", "f8"),
        ("FIELDS X Y Z|WIDTH 2 # two", "1 2 3|4 5 6", "f4"),
        ("FIELDS x y z # a remark|SIZE 2 2 2|TYPE I I U|POINTS 2", "1 2 3|4.00 5e0 +6", "f4"),
        ("FIELDS x y z|SIZE 4 4 4|TYPE I F F|POINTS 2", "1 2 3|4 5 6", "f8"),
        ("FIELDS x y z w|COUNT 1 1 1 0|POINTS 2", "1 2 3|4 5 6|7 8 9", "f4"),
        ("FIELDS x y z a b|POINTS 2", "1 2 3 -nan(ind) 1.#QNAN0|4 5 6 -1.#IND00 nan(snan)", "f4"),
    ],
)
def test_the_dialects_that_pcl_reads(tmp_path, header, rows, kind):
    cloud = read(tmp_path, f"{header}|DATA ascii|{rows}".replace("|", "\n"))
    assert cloud.xyz().tolist() == [[1, 2, 3], [4, 5, 6]] and cloud.xyz().dtype == kind
    assert all(np.isnan(cloud.to_numpy()[name]).all() for name in list(cloud.layout.named)[3:])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_field_name_stays_one_word_of_the_header(tmp_path, encoding):
    names = ["temp[C]", "echo#1", "#2", "x ", " ", "a b", "a_b", "i\nDATA ascii", "höhe"]
    fields = {name: np.uint8([number]) for number, name in enumerate(names)}
    write_pcd(tmp_path / "a.pcd", Cloud.from_numpy(points([[1, 2, 3]], **fields)), Style(encoding))
    back = read_pcd(tmp_path / "a.pcd")[0].to_numpy()
    assert back.tolist() == [(1, 2, 3, *range(len(names)))]
    assert [back[name][0] for name in ("temp[C]", "echo#1", "a_b", "höhe")] == [0, 1, 6, 8]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("nan 5 -6e-1 8\n", "", "truncated: 1 points"),
        (" -6e-1 8\n", "", "truncated or damaged points"),
        ("1.5", "1,5", "1,5"),
        ("\n", "\r", "CR alone"),
        ("3 7", "3 300", "300"),
        ("3 7", "3 -1", "point 1 has -1 for 'ring'"),
        ("3 7", "3 7.5", "7.5"),
        ("POINTS 2", "POINTS 3", "WIDTH x HEIGHT is 2"),
        ("SIZE 4 4 4 1", "SIZE 4 4 4", "SIZE has 3 values"),
        ("SIZE 4 4 4 1", "SIZE 4 4 4 3", "'ring' has TYPE U and SIZE 3"),
        ("x y z", "x y w", "no field 'z'"),
        ("z ring", "z x", "FIELDS names 'x' twice"),
        ("COUNT 1 1 1 1", "COUNT 1 1 1 0", "'ring' has COUNT 0"),
        ("ascii", "binary", "truncated: 24 bytes"),
        ("ascii", "zipped", "DATA"),
        ("DATA ascii", "", "no DATA line"),
        ("WIDTH 2\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2", "WIDTH 4000000000", "limit"),
    ],
)
def test_damage_is_named(tmp_path, old, new, cause):
    with pytest.raises(CloudError, match=f"a.pcd: .*{cause}"):
        read(tmp_path, TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("rest", "warned"), [(bytes(4000), False), (b"\1" * 8, True)], ids=["0", "1"]
)
def test_bytes_after_the_last_point_get_a_warning_unless_padding(tmp_path, caplog, rest, warned):
    header = TEXT.partition("ascii")[0] + "binary\n"
    cloud = read(tmp_path, header.encode() + struct.pack("<3fB", 1, 2, 3, 4) * 2 + rest)
    assert cloud.xyz().tolist() == [[1, 2, 3]] * 2
    assert ("follow the last point" in caplog.text) == warned
