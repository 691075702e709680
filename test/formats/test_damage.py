"""Files whose header disagrees with their body, and files that are not in metres."""

import io
import struct

import numpy as np
import pytest

from gpu_cloud_node import CloudError
from gpu_cloud_node.formats import count_points, read_file
from gpu_cloud_node.formats.kinds import cloud_files

laspy = pytest.importorskip("laspy")

AXES = "".join(f"property float {axis}\n" for axis in "xyz")
FACES = "element face 2\nproperty list uchar int vertex_indices\n"
FORMATS = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}


def ply(order, elements, *rows):
    """A row is its struct format and its values."""
    body = b"".join(
        struct.pack(order + form, *values) if order else f"{' '.join(map(str, values))}\n".encode()
        for form, *values in rows
    )
    return f"ply\nformat {FORMATS[order]} 1.0\n{elements}end_header\n".encode() + body


def las(count=3, point_format=6, compressed=False, records=(), scales=None):
    data = laspy.create(point_format=point_format)
    data.header.scales = np.array(scales or (0.01, 0.01, 0.01))
    data.x, data.y, data.z = np.arange(3.0 * count).reshape(3, -1) % 90
    data.vlrs.extend(records)
    data.write(out := io.BytesIO(), do_compress=compressed)
    return bytearray(out.getvalue())


@pytest.fixture
def read(tmp_path):
    def read(content, suffix):
        (path := tmp_path / f"a.{suffix}").write_bytes(content)
        return read_file(path)[0]

    return read


@pytest.mark.parametrize("counted", [0, 2, 3])
@pytest.mark.parametrize("faces", [[], [3, 3], [3, 4]])
@pytest.mark.parametrize("order", FORMATS)
def test_ply_vertices_past_the_count_get_a_warning(read, caplog, order, faces, counted):
    rows = [("3f", 1.5, 2.5, n) for n in range(3)] + [(f"B{n}i", n, *range(n)) for n in faces]
    content = ply(order, f"element vertex {counted}\n{AXES}{FACES * bool(faces)}", *rows)
    assert len(read(content + b"\n", "ply")) == counted
    assert ("not read" in caplog.text) == (counted < 3)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(("count", "counted"), [(3, 3), (0, 0), (3, 0), (50_001, 50_000)])
def test_las_points_past_the_count_get_a_warning(read, caplog, count, counted, compressed):
    content = las(count, 1, compressed)
    struct.pack_into("<I", content, 107, counted)
    assert len(read(content, "las")) == counted
    assert ("not read" in caplog.text) == (counted < count)


@pytest.mark.parametrize("point_format", [6, 7, 8, 10])
def test_a_laz_chunk_of_layers_counts_its_own_points(read, caplog, point_format):
    content = las(5, point_format, compressed=True)
    assert len(read(content, "laz")) == 5 and not caplog.text
    content[247] = 4
    assert len(read(content, "laz")) == 4 and "not read" in caplog.text


def test_records_after_the_points_are_no_points(read, caplog):
    data = laspy.read(bytes(las()))
    data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 1, "", bytes(500))])
    data.write(out := io.BytesIO())
    assert len(read(out.getvalue(), "las")) == 3 and not caplog.text


def test_a_pcd_that_counts_no_points_but_has_some(read, caplog):
    assert not len(read(b"FIELDS x y z\nPOINTS 0\nDATA binary\n" + b"\1" * 12, "pcd"))
    assert "12 bytes follow" in caplog.text


@pytest.mark.parametrize("order", FORMATS)
def test_only_the_lists_whose_length_varies_are_left_out(read, caplog, order):
    lists = "".join(f"property list ushort short {name}\n" for name in ("views", "more", "pair"))
    rows = [
        (f"3fH{n}hH{2 - n}hH2hB", n, 2, 3, n, *[9] * n, 2 - n, *[8] * (2 - n), 2, n, -n, 7)
        for n in (1, 0, 2)
    ]
    content = ply(order, f"element vertex 3\n{AXES}{lists}property uchar label\n", *rows)
    points = read(content, "ply").to_numpy()
    assert points.dtype.names == ("x", "y", "z", "pair", "label")
    assert points["pair"].tolist() == [[1, -1], [0, 0], [2, -2]]
    assert points["x"].tolist() == [1, 0, 2] and points["label"].tolist() == [7] * 3
    assert "'views' is left out" in caplog.text and "'more'" in caplog.text
    with pytest.raises(CloudError, match="truncated"):
        read(content[:-4], "ply")


@pytest.mark.parametrize("order", FORMATS)
def test_ply_rows_that_are_not_there_cost_no_time(read, order):
    faces = FACES.replace("2", str(10**15))
    with pytest.raises(CloudError, match="truncated: 0 vertices of 1"):
        read(ply(order, f"{faces}element vertex 1\n{AXES}", ("B", 0)), "ply")
    elements = f"element nothing {10**15}\nelement vertex 1\n{AXES}{faces}"
    assert len(read(ply(order, elements, ("3f", 1, 2, 3)), "ply")) == 1


@pytest.mark.parametrize("place", ["vlrs", "evlrs", "chunks", "layer", "compressor", "items"])
def test_a_wrong_number_in_a_laz_file_is_one_line(read, place):
    content = las(compressed=True)
    record = content.index(b"laszip encoded") + 52
    (start,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, start)
    at, value, cause = {
        "vlrs": (103, 127, "records"),
        "evlrs": (246, 127, "records"),
        "chunks": (table + 7, 127, "chunks"),
        "layer": (start + 8 + 30 + 7, 127, "a chunk ends"),
        "compressor": (record, 1, "not supported: LASzip 1"),
        "items": (record + 37, 1, "size of a point"),
    }[place]
    content[at] = value
    with pytest.raises(CloudError, match=f"a.laz: .*{cause}"):
        read(content, "laz")


def geo_keys(*pairs):
    keys = [number for key, value in pairs for number in (key, 0, 1, value)]
    data = struct.pack(f"<{4 + len(keys)}H", 1, 1, 0, len(pairs), *keys)
    return {"records": [laspy.VLR("LASF_Projection", 34735, "", data)]}


def wkt(text):
    return {"records": [laspy.VLR("LASF_Projection", 2112, "", text.encode() + b"\0")]}


WGS84 = 'GEOGCS["WGS 84",UNIT["degree",0.01745]]'


@pytest.mark.parametrize(
    ("about", "unit"),
    [
        (geo_keys((1024, 2), (2048, 4326)), "degrees"),
        (geo_keys((2048, 4326)), "degrees"),
        (wkt(WGS84), "degrees"),
        (wkt('COMPOUNDCRS["a",GEOGCRS["WGS 84"],VERTCRS["b"]]'), "degrees"),
        (wkt(f'COMPD_CS["with vertical datum",{WGS84},VERT_CS["b",UNIT["foot",0.3]]]'), "degrees"),
        (wkt('LOCAL_CS["Geography building",UNIT["metre",1]]'), ""),
        ({"scales": (1e-7, 1e-7, 1e-3)}, "degrees"),
        (geo_keys((1024, 1), (3072, 2263), (3076, 9003)), "feet"),
        (wkt(f'PROJCS["Long Island",{WGS84},UNIT["US survey foot",0.3048]]'), "feet"),
        (geo_keys((1024, 1), (2048, 4326), (3072, 32632)), ""),
        (wkt(f'PROJCS["UTM",{WGS84},UNIT["metre",1]]'), ""),
    ],
)
def test_a_las_file_that_is_not_in_metres_says_so(read, caplog, about, unit):
    read(las(**about), "las")
    assert f"x and y are in {unit}" in caplog.text if unit else not caplog.text


def test_points_are_counted_from_the_header_alone(tmp_path):
    for name, content in {
        "a.ply": ply("<", f"element vertex 5000000\n{AXES}"),
        "a.pcd": b"FIELDS x y z\nWIDTH 1000000\nHEIGHT 5\nDATA binary\n",
        "a.las": las()[:247] + struct.pack("<Q", 5_000_000) + las()[255:],
    }.items():
        (tmp_path / name).write_bytes(content)
        assert count_points(tmp_path / name) == 5_000_000


@pytest.mark.parametrize(
    "stems",
    [
        "scan.2 scan.10",
        "vlp16.2 vlp16.9 vlp16.10 vlp16.11",
        "2024.1.5 2024.1.20 2024.10.1",
        "0.05 0.1 0.25 0.5 1.0 10.0",
        "1700000000.125 1700000000.5 1700000000.60",
    ],
)
def test_a_folder_is_in_the_order_of_its_numbers(tmp_path, stems):
    for stem in stems.split():
        (tmp_path / f"{stem}.pcd").touch()
    assert [path.stem for path in cloud_files(tmp_path)] == stems.split()
