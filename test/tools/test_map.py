"""`gpu_cloud map`, against the simulator's truth."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import yaml

from gpu_cloud_node import Cloud, OccupancyGrid
from gpu_cloud_node.formats import Style, read_file, write_file
from gpu_cloud_node.geometry import to_quaternion
from gpu_cloud_node.tools.map import command as map_command
from gpu_cloud_node.tools.map.picture import draw_map
from gpu_cloud_node.tools.map.plan import Patchwork
from gpu_cloud_node.tools.map.voxels import Voxels
from gpu_cloud_node.tools.simulation import (
    EPOCH_NS,
    Arc,
    Kind,
    Lidar,
    Scene,
    Walker,
    pallet,
    rigid,
    robot_body,
)
from test.images import DEPTH, FRAME, camera_info, image
from test.tools.recordings import Bag, command

spatial = pytest.importorskip("scipy.spatial")
Image = pytest.importorskip("PIL.Image")
pytest.importorskip("matplotlib")

SOLIDS = [
    (Kind.GROUND, -6, -3, -2, 12, 6, 0),  # the yard lies beyond y = -3
    (Kind.WALL, -6.2, -12, -2, -6, 6, 4),
    (Kind.WALL, 12, -12, -2, 12.2, 6, 4),
    (Kind.WALL, -6, 6, -2, 12, 6.2, 4),
    (Kind.WALL, -3, 3, 0, -1, 6, 4),
    (Kind.POLE, 6.985, -1.515, 0, 7.015, -1.485, 1.8),
    (Kind.OVERHANG, 6, 3, 1.0, 9, 4, 1.15),
    pallet(3, -1.7),
]
HALL = replace(Scene.of(SOLIDS), yard_depth=1.2, walkers=(Walker((0, 2), (5, 2)),))
LIDAR = Lidar(
    HALL,
    Arc(1.5, 0),
    driver="velodyne",
    beams=32,
    columns=512,
    body_from_sensor=rigid((0, 0, 0.8)),
    noise=0.01,
    body=robot_body(),
)
SMALL = {"grid__resolution": 0.1, "filter__max_range": 20}


@cache
def sweeps(lidar=LIDAR, step=2):
    return [lidar.sweep(index) for index in range(0, 36, step)]


@pytest.fixture
def cli(capsys, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(map_command, "draw_map", lambda path, _: path.touch())
    return partial(command, capsys, caplog, "map", **SMALL)


def folder(name, some, offset=(0, 0, 0)):
    """Deskewed sweeps, each with its pose as the VIEWPOINT."""
    Path(name).mkdir()
    for number, sweep in enumerate(some):
        *axis, w = to_quaternion(sweep.world_from_sensor)
        style = Style(viewpoint=(*sweep.world_from_sensor[:3, 3] + offset, w, *axis))
        write_file(Path(name, f"{number}.pcd"), Cloud.from_numpy(sweep.deskewed), style)
    return name


def recording(*lidars, tf=False, step=2):
    bag = Bag()
    for lidar in lidars:
        bag.transform("/tf_static", "base", lidar.frame_id, EPOCH_NS, lidar.body_from_sensor)
        for sweep in sweeps(lidar, step):
            bag.cloud(f"/{lidar.frame_id}", sweep.cloud)
    for seconds in np.arange(-0.2, 4, 0.1) if tf else ():
        pose = LIDAR.world_from_body(seconds)
        bag.transform("/tf", "map", "base", LIDAR.stamp_ns(seconds), pose, delay_ns=5 * 10**8)
    return bag.save(Path("in"))


def cells(site, xy):
    """As Nav2's map server reads them."""
    about = yaml.safe_load((site / "map.yaml").read_text())
    darkness = 1 - np.array(Image.open(site / about["image"]))[::-1] / 255
    values = np.where(darkness < about["free_thresh"], 0, -1)
    values = np.pad(
        np.where(darkness > about["occupied_thresh"], 100, values), 1, constant_values=-1
    )
    places = np.floor((xy - about["origin"][:2]) / about["resolution"]).astype(int)[:, ::-1] + 1
    return values[tuple(np.clip(places, 0, np.array(values.shape) - 1).T)]


def area(x0, y0, x1, y1):
    return np.mgrid[x0:x1:0.05, y0:y1:0.05].reshape(2, -1).T


def check(site, offset=(0, 0, 0)):
    points = read_file(site / "cloud.pcd")[0].xyz() - offset
    poses = [sweep.world_from_sensor for sweep in sweeps()]
    truth = np.vstack([s.deskewed @ p[:3, :3].T + p[:3, 3] for s, p in zip(sweeps(), poses)])
    kinds, tree = np.hstack([sweep.kinds for sweep in sweeps()]), spatial.cKDTree(points)
    for kind in (Kind.GROUND, Kind.WALL, Kind.POLE, Kind.PALLET, Kind.OVERHANG):
        assert np.mean(tree.query(truth[kinds == kind][::5])[0] < 0.15) > 0.97, kind
    x, y, z = points.T
    above = (z > 0.15) & (x > -0.9) & (x < 5.9)
    assert (above & (abs(y) < 0.5)).sum() <= 2  # of the mast's 100
    assert (above & (abs(y - 2) < 0.5)).sum() < 30  # of the person's 2,000

    def at(*corners):
        return cells(site, area(*corners) + offset[:2])

    assert (at(2, -0.8, 6, 2.5) == 0).mean() > 0.99 and at(-0.8, -0.5, 6, 0.5).max() == 0
    assert at(6.9, -1.6, 7.1, -1.4).max() == 100 and at(-2.8, 3.3, -1.3, 5.8).max() == -1
    assert not (at(2.5, -2, 3.5, -1.4) == 0).any() and not (at(0, -9, 5, -3.2) == 0).any()
    for x in np.arange(0, 5, 0.5):  # the dock's edge, and the overhang's
        assert at(x, -3.4, x + 0.1, -2.6).max() == at(6 + x / 2, 2.9, 6.2 + x / 2, 3.2).max() == 100


def test_by_the_odometry(cli, monkeypatch):
    monkeypatch.setattr(map_command, "draw_map", draw_map)
    settings = {
        "odometry__base_frame": "base",
        "localization__map": "site",
        "voxel__leaf_size": 0.25,
    }
    assert cli(recording(LIDAR), "site", "--trajectory", "site/a.tum", **settings).status == 0
    check(Path("site"), -LIDAR.world_from_body(sweeps()[0].seconds)[:3, 3])
    seconds, x = np.loadtxt("site/a.tum")[:, :2].T
    np.testing.assert_allclose(x, 1.5 * (seconds - seconds[0]), atol=0.1)
    assert Image.open("site/picture.png").width > 1000


def test_by_a_late_tf_with_two_sensors(cli):
    side = replace(
        LIDAR, beams=16, body_from_sensor=rigid((0.4, 0.2, 1.4), (0, 0, 2)), frame_id="b"
    )
    source, merge = recording(LIDAR, side, tf=True), {"merge__inputs": "[/lidar, /b]"}
    assert cli(source, "site", "--fixed-frame", "map", "--strict", **merge).status == 0
    check(Path("site"))


def test_by_viewpoints_in_utm(cli, backend):
    offset = np.array([500_000.0, 5_400_000.0, 300.0])
    run = partial(cli, folder("in", sweeps(), offset), "--viewpoint=pose")
    assert run(backend, backend=backend).status == 0
    check(Path(backend), offset)
    if backend != "numpy":
        run("numpy")
        for name in ("cloud.pcd", "map.pgm", "map.yaml"):
            assert Path(backend, name).read_bytes() == Path("numpy", name).read_bytes()


@pytest.mark.parametrize(("z", "x", "value"), [(0.03, 20, 0), (0.14, 20, 100), (0.03, 3, 100)])
def test_a_rough_return_counts_only_if_the_floor_was_not_seen_from_nearer(z, x, value):
    site, patchwork, floor = Voxels(0.1), Patchwork(0.1), area(0, 0, 1.6, 1.6)
    mark = np.array([(0.55, 0.55, z, 0)], [(name, "f4") for name in ("x", "y", "z", "drop")])
    site.add(np.vstack([np.c_[floor, 0 * floor[:, 0] - 0.01], [0.55, 0.55, z]]))
    for position, marked in ((5, 0), (x, 1)):
        data = np.zeros((16, 16), np.int8)
        data[5, 5] = 100 * marked
        grid, cloud = OccupancyGrid(data, (0, 0), 0.1, "map", 0), Cloud.from_numpy(mark[:marked])
        patchwork.add(grid, cloud, np.array([position, 0, 1]))
    assert patchwork.plan(site, np.zeros(3)).cells[5, 5] == value


def test_a_target_frame_that_is_fixed_gives_the_poses_and_a_missing_one_nothing(cli):
    source = recording(LIDAR, tf=True, step=12)
    assert cli(source, "site", "--trajectory", "a.tum", transform__target_frame="map").status == 0
    np.testing.assert_allclose(np.loadtxt("a.tum")[:, 3], 0.8)
    run = cli(source, "other", "--fixed-frame", "moon")
    assert run.status == 1 and "'moon'" in run.log and not Path("other").exists()


def test_one_sweep_that_cannot_be_deskewed_is_a_map_too(cli):
    write_file(Path("a.pcd"), sweeps()[0].cloud, Style())
    assert "from 1 sweeps" in cli("a.pcd", "site").out
    assert (cells(Path("site"), area(2, -0.5, 3, 0.5)) == 0).all()


def test_a_robot_that_stands_sees_through_a_passer_by(cli):
    still = sweeps(replace(LIDAR, path=Arc(0, 0), body=None), step=4)
    assert cli(folder("in", still), "site", "--viewpoint", "pose", "--rate", 2).status == 0
    x, y, z = read_file(Path("site/cloud.pcd"))[0].xyz().T
    assert ((z > 0.15) & (abs(y - 2) < 0.5) & (abs(x - 2.5) < 3)).sum() < 10


def test_a_long_stay_adds_only_so_many_sweeps(cli):
    few = replace(sweeps()[0], deskewed=sweeps()[0].deskewed[::50])
    run = cli(folder("in", [few] * 30), "site", "--viewpoint", "pose", "--rate", 1)
    assert "30 in, 30 out" in run.out and "from 24 sweeps" in run.out


@pytest.mark.parametrize(
    ("seconds", "dropped"), [((5, 6, 7, 0, 1, 2), 3), ((5, 6, 7, 0, 9, 10), 1)]
)
def test_what_follows_a_restart_of_the_odometry_is_left_out(cli, seconds, dropped):
    Path("in").mkdir()
    for name, second, sweep in zip("abcdef", seconds, sweeps()):
        cloud = Cloud.from_numpy(sweep.deskewed)
        write_file(Path(f"in/{name}{1_700_000_000 + second}.0.pcd"), cloud, Style())
    run = cli("in", "site", voxel__leaf_size=0.25)
    assert f" {dropped} dropped" in run.out and "started again" in run.log
    assert cli("in", "other", "--strict", voxel__leaf_size=0.25).status == 1


def test_only_an_earlier_map_is_replaced(cli, monkeypatch):
    run = partial(cli, folder("in", sweeps()[:1]), viewpoint := "--viewpoint=pose")
    assert run("site").status == 0 and "--force" in run("site").err
    assert run("site", "--force").status == 0 and run("in", "--force").status == 1
    assert "overwrite the input" in cli("site/cloud.pcd", "site", "--force", viewpoint).err
    before = {path: path.read_bytes() for path in Path("site").iterdir()}

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(map_command, "draw_map", interrupt)
    assert run("site", "--force", "--leaf", 1).status == 130
    assert {path: path.read_bytes() for path in Path("site").iterdir()} == before
    Path("site/dock.pcd").write_bytes(Path("in/0.pcd").read_bytes())
    assert "holds dock.pcd" in run("site", "--force").err
    Path("site/dock.pcd").unlink()
    Path("site/map.yaml").write_text("image: map.pgm  # from another program")
    assert "only an earlier map" in run("site", "--force").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("site --frame-id odom --viewpoint pose", "hides where the sensor was"),
        ("site --frame-id camera_optical_frame", "z up"),
        ("site --fixed-frame map", "has no TF"),
        ("site --leaf 0", "--leaf must be"),
        ("site --set filter.min_range=19.9 --viewpoint pose", "no point passes"),
        ("site --trajectory site/cloud.pcd", "other names"),
        ("site.pcd", "has to be a folder"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(cli, options, cause):
    run = cli(folder("in", sweeps()[:1]), *options.split())
    assert run.status == 1 and cause in run.err and list(Path().iterdir()) == [Path("in")]


def test_a_map_that_would_be_too_large_to_load_is_refused(cli, monkeypatch):
    monkeypatch.setattr("gpu_cloud_node.tools.map.site.MAX_POINTS", 1000)
    run = cli(folder("in", sweeps()[:1]), "site", "--viewpoint=pose")
    assert run.status == 1 and "1,000 points; raise --leaf" in run.err and not Path("site").exists()


def test_a_fast_camera_that_starts_first_neither_skews_the_lidar_nor_crowds_it_out(cli):
    bag, lidar = Bag(), replace(LIDAR, driver="ouster", beams=16, columns=256)
    bag.transform("/tf_static", "base", "lidar", EPOCH_NS, lidar.body_from_sensor)
    bag.transform("/tf_static", "base", FRAME, EPOCH_NS, rigid((0.6, 0, 1), (np.pi, 0, 0)))
    bag.camera("/eye/camera_info", camera_info(), EPOCH_NS)
    for n in range(27):
        bag.camera("/eye/depth", image(DEPTH * 0 + 1000), lidar.stamp_ns(n / 30))
    for index in range(3, 9):
        bag.cloud("/points", lidar.sweep(index).cloud)
    merged = {"merge__inputs": "[/eye/depth, /points]", "transform__target_frame": "base"}
    assert cli(bag.save(Path("drive")), "site", **merged).status == 0
    x, y, z = read_file(Path("site/cloud.pcd"))[0].xyz().T
    # The first sweep is late for its frame, so the map starts with the second, at x = 0.6 m.
    wall = x[(np.abs(x + 6.6) < 0.3) & (np.abs(y) < 2) & (z > 0.3)]
    assert len(wall) > 200 and np.median(wall) == pytest.approx(-6.6, abs=0.025)
