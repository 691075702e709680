"""Maps' files, their limits, a change of map, and loading beside the frames."""

import threading
from pathlib import Path

import numpy as np
import pytest

from gpu_cloud_node import Settings, SettingsError
from gpu_cloud_node.memory.localization import hypotheses, loading
from gpu_cloud_node.tools.simulation import rigid
from test.localization.scenes import DEPOT, Robot, hall, line, survey

UTM = rigid((691_234.5, 5_334_567.8, 512.3), (0, 0, 2.0))
HEADER = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {}\nDATA binary\n"


def moved(pose):
    return survey(DEPOT) @ pose[:3, :3].T + pose[:3, 3]


def drive_until(robot, state, sweeps=None):
    """A robot that stands, while the threads beside the frames get their turn."""
    for _ in range(200):
        if robot.drive(sweeps or line(DEPOT, -4, 1)) == state:
            return
        for thread in threading.enumerate():
            if thread.name == "localization":
                thread.join(30)
    pytest.fail(f"it is still {robot.found.state}")


@pytest.mark.parametrize("name", ["map.pcd", "map.ply", "map.las"])
def test_utm_coordinates_lose_nothing(saved, name):
    pytest.importorskip("laspy")
    no_returns = [[np.nan] * 3, [0, 0, 0]] if name != "map.las" else np.zeros((0, 3))
    robot = Robot(saved(np.vstack([moved(UTM), no_returns]), name), tolerance=0.01)
    robot.map_from_world = UTM
    assert robot.drive(line(DEPOT, -4, 3)) == "sst"


def test_float32_that_has_rounded_a_map_is_named(saved, caplog):
    Robot(saved(moved(rigid((2e6, 0, 0))).astype(np.float32)))
    assert "float32 has rounded its x to steps of 0.125 m" in caplog.text


def test_a_folder_stands_for_its_cloud(depot):
    assert Robot(str(Path(depot).parent)).drive(line(DEPOT, -4, 3)) == "sst"


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize(
    "content, cause",
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"not a cloud\n", "not a PCD"),
        (HEADER.format(0).encode(), "no points"),
        (HEADER.format(100).encode() + bytes(50), "truncated"),
        (HEADER.format(2).encode() + np.full(6, np.nan, "f4").tobytes(), "NaN"),
        (HEADER.format(2**24 + 1).encode(), "16,?777,?216"),
        (HEADER.format(2).encode() + np.array([1, 0, 0, 2002, 0, 0], "f4").tobytes(), "2000 m"),
        (HEADER.format(1).encode() + np.ones(3, "f4").tobytes(), "no upright surfaces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_map_that_cannot_serve_is_refused_by_name(tmp_path, content, cause, live):
    if content is not None:
        (tmp_path / "site.pcd").write_bytes(content)
    with pytest.raises(SettingsError, match=rf"localization\.map.*site\.pcd.*{cause}"):
        Robot(str(tmp_path / "site.pcd"), live=live)


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(SettingsError, match="x, y and yaw"):
        Settings({"localization.initial_pose": [1, 2]})
    with pytest.raises(SettingsError, match="a frame of its own"):
        Settings({"localization.map": "site", "localization.frame": "odom"})


def test_a_change_of_map_is_whole_or_not_at_all(depot, saved):
    robot, sweeps = Robot(depot), line(DEPOT, -4, 7)
    assert robot.drive(sweeps[:3]) == "sst"
    with pytest.raises(SettingsError, match=r"missing\.pcd"):
        robot.pipeline.update({"localization.map": "missing.pcd", "localization.frame": "site"})
    assert robot.drive(sweeps[3:4]) == "t" and robot.found.fixed_frame == "map"
    robot.pipeline.update({"localization.map": saved(moved(UTM))})
    robot.map_from_world = UTM
    assert robot.drive(sweeps[4:]) == "sst" and not robot.result.odometry.resets


def test_live_frames_flow_while_the_map_loads_and_while_it_is_searched(depot, backend, monkeypatch):
    def gated(function):
        gate = threading.Event()
        return gate, lambda *arguments: gate.wait(60) and function(*arguments)

    loads, load = gated(loading.Map)
    searches, search = gated(hypotheses.Outline)
    monkeypatch.setattr(loading, "_SMALL", 0)
    monkeypatch.setattr(loading, "Map", load)
    monkeypatch.setattr(hypotheses, "Outline", search)
    robot = Robot(depot, backend, live=True)
    assert robot.drive(line(DEPOT, -4, 1) * 2) == "ss"
    loads.set()
    next(thread for thread in threading.enumerate() if thread.name == "localization").join(60)
    assert robot.drive(line(DEPOT, -4, 1) * 4) == "ssss" and not robot.result.odometry.lost
    searches.set()
    drive_until(robot, "t")
    robot.pipeline.close()


def test_a_guess_moves_with_the_robot_while_the_map_loads(saved, monkeypatch):
    gate, load = threading.Event(), loading.Map
    monkeypatch.setattr(loading, "_SMALL", 0)
    monkeypatch.setattr(loading, "Map", lambda *arguments: gate.wait(60) and load(*arguments))
    square = hall(8, 8)
    robot, sweeps = Robot(saved(survey(square)), live=True), line(square, -4, 8, y=1.5, step=0.5)
    robot.pipeline.set_pose(sweeps[0][1])
    assert robot.drive(sweeps) == "s" * 8
    gate.set()
    drive_until(robot, "t", sweeps[-1:])


def test_a_live_map_that_turns_out_useless_leaves_the_old_one_in_use(depot, saved, monkeypatch):
    robot = Robot(depot, live=True)
    drive_until(robot, "t")
    gate, read = threading.Event(), loading.read_file
    monkeypatch.setattr(loading, "_SMALL", 0)
    monkeypatch.setattr(loading, "read_file", lambda path: gate.wait(60) and read(path))
    robot.pipeline.update({"localization.map": saved(np.ones((9, 3)), "dots.pcd")})
    assert robot.drive(line(DEPOT, -4, 1)) == "s"
    gate.set()
    drive_until(robot, "t")
