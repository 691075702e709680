import re
import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Settings
from gpu_cloud_node.formats import Style, write_file
from gpu_cloud_node.settings.parameter_file import read_parameter_file
from gpu_cloud_node.tools.files import read_clouds
from gpu_cloud_node.tools.simulation import Lidar, rigid, street
from gpu_cloud_node.tools.tune import picture
from gpu_cloud_node.tools.tune.ros_yaml import edited_text, parameter_text
from test.support import data_file
from test.tools.recordings import FRONT, command, drive

pytest.importorskip("matplotlib")


@pytest.fixture
def cli(capsys, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(command, capsys, caplog)


def row(text, label):
    """The numbers of a table's row."""
    cells = re.search(rf"^  {re.escape(label)}  +(.*)", text, re.MULTILINE)[1]
    return [float(number.replace(",", "")) for number in re.findall(r"[\d.,]+", cells)]


def test_each_stage_is_charged_with_its_own_points(cli):
    xyzi = [
        *[(np.nan, 0, 0, 1), (0, 0, 0, 1)],  # invalid
        (99, 0, 0, 1),  # range
        *[(1, 1, 1, 9)] * 3,  # field limit
        *[(-5, 0, 0, 1)] * 4,  # crop box
        *[(2.5, 2.5, 2.5, 1)] * 6,  # one voxel
        (3, 3, -2, 1),  # ground
    ]
    np.float32(xyzi).tofile("a.bin")
    limits = {"filter__max_range": 50, "filter__fields": "intensity", "filter__intensity__max": 5}
    box = {"crop__boxes": "ahead", "crop__ahead__min": [0, -9, -9]}
    out = cli("tune", "a.bin", "--no-picture", ground__mode="height", **limits, **box).out
    stages = (
        "invalid (NaN, zeros)",
        "range",
        "field limits",
        "crop boxes",
        "voxel: merged",
        "ground",
    )
    assert [row(out, stage)[:2] for stage in stages] == [
        [2, 15],
        [1, 14],
        [3, 11],
        [4, 7],
        [5, 2],
        [1, 1],
    ]
    assert "Time field: none" in out and not Path("tune.png").exists()


def test_the_error_is_the_distance_to_the_centroid(cli):
    np.float32([[x + side, 0.5, 0.5, 0] for x in range(1, 9) for side in (0.3, 0.7)]).tofile(
        "a.bin"
    )
    out = cli("tune", "a.bin", "--no-picture", "--leaves", 1).out
    assert row(out, "1")[:4] == [8, 50, 200, 200] and row(out, "0.1")[:4] == [16, 100, 0, 0]


def test_a_real_recording_gives_a_yaml_that_meets_the_target(cli):
    source = data_file("files/ouster_os1_64_ros1.mcap")
    run = cli("tune", source, "--params", "glim", "--target-points", 3000, "--leaves", 1)
    assert "2,048 x 64, organised" in run.out and "Time field: t, relative, in ns" in run.out
    assert Path("tune.png").read_bytes().startswith(b"\x89PNG")
    cli("process", source, "out", "--params", "tuned.yaml")
    clouds = list(read_clouds("out"))
    assert np.mean(list(map(len, clouds))) == pytest.approx(3000, rel=0.02)
    assert clouds[0].layout.names() == "x, y, z, intensity, t"  # the preset's other settings stay


def test_the_search_finds_the_coarse_side_of_a_minimum_count_and_keeps_proportions(cli):
    arguments = "tune", drive().save(Path("in")), "--target-points", 60, "--no-picture"
    out = cli(*arguments, voxel__min_points=3, voxel__leaf_size=[1, 1, 2]).out
    x, y, z = Settings.from_yaml("tuned.yaml")["voxel.leaf_size"]
    assert x == y == z / 2 and row(out, f"{x:g}")[0] == pytest.approx(60, rel=0.1)
    assert "exists" in cli(*arguments).err
    assert "overwrite the input" in cli(*arguments, "--force", "--params", "tuned.yaml").err


def test_a_target_out_of_reach_gets_a_warning(cli):
    np.float32([[1, 1, 1, 0], [5, 5, 5, 0]]).tofile("a.bin")
    assert "nearest: 2" in cli("tune", "a.bin", "--target-points", 100, "--no-picture").log


def test_a_cloud_with_nothing_left_is_still_reported_and_drawn(cli):
    np.zeros((3, 4), "<f4").tofile("a.bin")
    run = cli("tune", "a.bin", "--picture", "a.svg")
    assert run.status == 0 and row(run.out, "ground")[1] == 0 and Path("a.svg").exists()


def test_a_box_in_another_frame_is_drawn_where_it_cuts(cli, monkeypatch):
    drawn = []
    monkeypatch.setattr(picture, "draw", lambda path, *parts: (path.touch(), drawn.extend(parts)))
    box = {"crop__boxes": "a", "crop__a__frame": "base", "crop__a__min": [0, -9, -9]}
    arguments = "tune", drive().save(Path("in")), "--skip", 2, "--leaves", 1
    cli(*arguments, transform__target_frame="odom", voxel__mode="none", **box)
    before, after, _, (outline,), _ = drawn
    np.testing.assert_allclose(outline.picture_from_box, FRONT.world_from_body(0.2), atol=1e-3)
    in_box = (before - outline.picture_from_box[:3, 3]) @ outline.picture_from_box[:3, :3]
    np.testing.assert_allclose(before[(in_box >= outline.low).all(axis=1)], after, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--set=filter.max_range=0.5", "no leaf leaves a point"), ("-o=tune.png", "both name")],
)
def test_no_useless_yaml_is_written(cli, options, cause):
    np.ones((3, 4), "<f4").tofile("a.bin")
    run = cli("tune", "a.bin", "--target-points", 1, options)
    assert run.status == 1 and cause in run.err and list(Path().iterdir()) == [Path("a.bin")]


def test_the_yaml_avoids_the_traps_of_ros(tmp_path):
    values = {
        "filter": {"fields": ["y"], "y.max": 100},
        "crop": {"boxes": ["off"], "off.min": [0, 1.5, -np.inf]},
        "transform.target_frame": "123",
        "voxel.leaf_size": 1e-5,
    }
    text = parameter_text(Settings(values), {"use_sim_time": "true"}, "a comment")
    for line in (
        'filter.fields: ["y"]',
        "filter.y.max: 100.0",
        "crop.off.min: [0.0, 1.5, -.inf]",
        'transform.target_frame: "123"',
        "voxel.leaf_size: 1.0e-05",
        "use_sim_time: true",
    ):
        assert f"    {line}\n" in text
    (tmp_path / "a.yaml").write_text(text)
    assert "[]" not in text and Settings.from_yaml(tmp_path / "a.yaml", "/any") == Settings(values)


COMMENTED = """# The front LiDAR
/other:
  ros__parameters: {speed: 3}  # not ours
/**:
  ros__parameters:
    # höhe: metres
    filter.min_range: 1  # the bumper
    voxel:
      leaf_size:  # by eye
      - 0.1
      - 0.1  # across
      - 0.1
    crop.boxes: [a]
    crop.a.min: [-9, -9.5, -9]  # mixed
"""


@pytest.mark.parametrize(
    "text",
    [
        COMMENTED,
        COMMENTED.replace("\n", "\r\n"),
        "# A licence\n---\n" + COMMENTED.replace("range: 1", "range:\t1") + "    crop.boxes: [a]\n",
        "/**: {ros__parameters: {backend: auto}} # a",
    ],
)
def test_the_users_comments_and_other_nodes_stay(cli, text):
    Path("in.yaml").write_bytes(text.encode())
    np.float32([[2, 2, 2, 0], [5, 5, 5, 0]]).tofile("a.bin")
    options = "--params", "in.yaml", "-o", "my robot.yaml", "--no-picture", "--leaves", 1
    run = cli("tune", "a.bin", *options, voxel__leaf_size=2, filter__max_range=50)
    written = Path("my robot.yaml").read_text("utf-8")
    assert re.findall("#.*", written)[1:] == re.findall("#[^\r\n]*", text)
    changes = {"voxel.leaf_size": 2, "filter.max_range": 50, "backend": "numpy"}
    assert Settings.from_yaml("my robot.yaml") == Settings.from_yaml("in.yaml").replace(changes)
    assert ("speed: 3" in text) == ("speed: 3" in written) == ("[-9.0, -9.5, -9.0]" in written)
    assert (
        shlex.split(run.out.splitlines()[-1])[-1]
        == f"params_file:={Path('my robot.yaml').resolve()}"
    )


def test_text_does_not_become_yaml(tmp_path):
    given = {"qos_overrides./p.subscription.reliability": "a\n    filter.max_range: 1\x85\x7f"}
    (tmp_path / "a.yaml").write_text(parameter_text(Settings(), given, ""))
    assert read_parameter_file(tmp_path / "a.yaml", "/n")[0] == {"voxel.leaf_size": 0.1, **given}


def test_names_stay_text_in_the_report_and_the_picture(cli):
    Path("a\x1b.pcd").write_text("FIELDS x y z i\x1b[2J\nPOINTS 1\nDATA ascii\n1 2 3 4\n")
    boxes = {"crop__boxes": "['a$_$b', _body]"}
    run = cli("tune", "a\x1b.pcd", "--leaves", 1, "--picture", "p.svg", **boxes)
    assert "i\\x1b[2J" in run.out and "\x1b" not in run.out + cli("tune", "\x1b").err
    assert "_body: inside" in Path("p.svg").read_text()


def test_each_warning_is_said_once(cli):
    np.float32([[1, 1, 1, 0], [5, 5, 5, 0]]).tofile("a.bin")
    run = cli("tune", "a.bin", "--no-picture", ground__mode="plane")
    assert run.log.count("no ground") == 1


def test_the_picture_shows_named_outputs_side_by_side(cli):
    np.float32([[1, 1, 1, 0], [5, 0, 5, 0]]).tofile("a.bin")
    named = {"outputs__names": "flat", "outputs__flat__output__type": "scan"}
    cli("tune", "a.bin", "--leaves", 1, "--picture", "p.svg", **named)
    assert all(text in Path("p.svg").read_text() for text in ("output: 2 points", "flat: 2 of 36"))


def test_each_output_has_its_own_table(cli):
    np.float32([[1, 1, 1, 0], [5, 5, 5, 0]]).tofile("a.bin")
    named = {"outputs__names": "near", "outputs__near__filter__max_range": 3}
    out = cli("tune", "a.bin", "--no-picture", "--leaves", 1, "-o", "a.yaml", **named).out
    assert row(out, "range")[0] == 0 and row(out.partition("Stages of near")[2], "range")[0] == 1
    assert Settings.from_yaml("a.yaml").outputs["near"]["filter.max_range"] == 3


@pytest.mark.parametrize("name", ["tune.png", "a.jpg", "a.pdf"])
def test_only_its_own_picture_is_replaced_unasked(cli, name):
    np.ones((3, 4), "<f4").tofile("a.bin")
    Path(name).write_bytes(b"a photo")
    arguments = "tune", "a.bin", "--leaves", 1, "--picture", name
    assert "--force" in cli(*arguments).err and Path(name).read_bytes() == b"a photo"
    assert cli(*arguments, "--force").status == cli(*arguments).status == 0


def test_the_grounds_height_and_a_scans_returns(cli):
    floor = [(x, 0.8, z, 0) for x in np.arange(-3, 3, 0.2) for z in np.arange(1, 6, 0.2)]
    np.float32(floor).tofile("a.bin")
    out = cli("tune", "a.bin", "--no-picture", "--leaves", 1, "--optical", ground__mode="plane").out
    assert "Ground height: 0.800 m below the sensor" in out
    np.float32([[1, 0, 0, 0], [0, 2, 0, 0]]).tofile("b.bin")
    ball = {"crop__boxes": "a", "crop__a__shape": "sphere", "crop__a__radius": 1.5}
    out = cli("tune", "b.bin", "--leaves", 1, output__type="scan", **ball).out
    assert "Scan: 1 of" in out and Path("tune.png").exists()


def test_later_stages_add_nothing_to_the_leafs_error(cli):
    np.float32([[x + 0.5, 0.5, 0.5 - x % 2, 0] for x in range(1, 9)]).tofile("a.bin")
    later = ["--set", "ground.mode=height", "--set", "outliers.mode=radius"]
    out = cli("tune", "a.bin", "--no-picture", "--leaves", 1, *later).out
    assert row(out, "1")[:4] == [0, 0, 0, 0]


def test_a_value_that_serves_only_other_nodes_stays(tmp_path):
    section = "{}:\n  ros__parameters:\n    voxel.leaf_size: {}\n".format
    path = tmp_path / "robot.yaml"
    path.write_text(section("/**", 0.3) + section("front", 0.2))
    text = edited_text(path, "/front", Settings({"voxel.leaf_size": 0.5}), {}, "tuned")
    assert text == "# tuned\n" + section("/**", 0.3) + section("front", 0.5)


@pytest.mark.parametrize("up", ["[0, 0, 1]", "[0, 0, -1]"])
def test_the_ground_table_shows_what_each_setting_keeps_and_loses(cli, up):
    roll = np.pi * ("-" in up)
    lidar = Lidar(street(), beams=64, columns=256, body_from_sensor=rigid((0, 0, 1), (roll, 0, 0)))
    write_file(Path("a.pcd"), lidar.sweep().cloud, Style())
    ground = {"ground__mode": "terrain", "ground__up": up, "voxel__mode": "none"}
    out = cli("tune", "a.pcd", "--no-picture", "--leaves", 1, **ground).out
    out = out.partition("Ground settings")[2]
    strict, loose = row(out, "0.05"), row(out, "0.15")
    assert strict[-3] <= 10 and 15 < loose[-3] <= 30  # cm, at 4 m
    assert 10 <= strict[-1] <= 15 and 30 <= loose[-1] <= 50  # the ramp, in percent


def test_the_ground_table_knows_the_mount_for_an_output_in_the_odometrys_frame(cli):
    mount = rigid((0, 0, 1), (np.pi, 0, 0))
    lidar = Lidar(street(), beams=32, columns=256, body_from_sensor=mount)
    write_file(Path("a.pcd"), lidar.sweep().cloud, Style())
    given = {"source": "fixed", "target_frame": "base", "rotation_rpy": [np.pi, 0, 0]}
    given = {f"transform__{key}": value for key, value in given.items()}
    near = {"transform__source": "tf", "transform__target_frame": "odom", "ground__mode": "plane"}
    given |= {f"outputs__near__{key}": value for key, value in near.items()}
    given |= {"outputs__names": "near", "odometry__enabled": True}
    out = cli("tune", "a.pcd", "--no-picture", "--leaves", 1, **given).out
    assert row(out.partition("Ground settings")[2], "0.15")[1] > 10  # percent


def test_the_ground_table_is_for_the_leaf_that_is_written(cli):
    lidar = Lidar(street(), beams=64, columns=256, body_from_sensor=rigid((0, 0, 1), (0, 0, 0)))
    write_file(Path("a.pcd"), lidar.sweep().cloud, Style())
    given = ["tune", "a.pcd", "--no-picture", "--leaves", 1, "--set", "ground.mode=plane"]
    chosen = cli(*given, "--target-points", 300).out.partition("Ground settings")[2]
    written = cli(*given, "--params", "tuned.yaml").out.partition("Ground settings")[2]
    before = cli(*given).out.partition("Ground settings")[2]
    assert row(chosen, "0.05") == row(written, "0.05") != row(before, "0.05")


def test_the_nearest_point_shows_the_robots_body(cli):
    np.float32([(0.3, 0.4, 0, 1), (0, 3, 0, 1)]).tofile("a.bin")
    mount = {"transform__source": "fixed", "transform__translation": [7, 0, 0]}
    out = cli("tune", "a.bin", "--no-picture", transform__target_frame="base", **mount).out
    assert "nearest point of output is 0.50 m" in out


def test_the_leaf_stays_fine_enough_for_the_odometry_and_spares_other_outputs(cli):
    given = {"odometry__enabled": True, "registration__cell_size": 0.4, "outputs__names": "near"}
    write_file(Path("a.pcd"), FRONT.sweep().cloud, Style())
    run = cli("tune", "a.pcd", "--target-points", 20, "--no-picture", "--leaves", 1, **given)
    tuned = Settings.from_yaml("tuned.yaml")
    assert "registration.cell_size" in run.log and "too coarse" in run.out
    assert tuned["voxel.leaf_size"] == (0.4,) * 3
    assert tuned.outputs["near"]["voxel.leaf_size"] == (0.1,) * 3
