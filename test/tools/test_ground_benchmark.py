import numpy as np
import pytest

from benchmarks import ground, obstacles


def test_terrain_keeps_up_with_patchwork_in_every_scene(capfd, tmp_path):
    pytest.importorskip("pypatchworkpp", reason="the peer is installed by hand")
    case = next(ground.simulated(256))
    for folder in ("velodyne", "labels"):
        (tmp_path / folder).mkdir()
    np.pad(case.xyz, ((0, 0), (0, 1))).astype("<f4").tofile(tmp_path / "velodyne" / "7.bin")
    np.where(case.is_ground, 40, 50 + (3 << 16)).astype("<u4").tofile(tmp_path / "labels/7.label")

    options = ["--columns", "256", "--seconds", "0", "--labelled", str(tmp_path)]
    assert ground.main(options) == 0
    rows = [line.split("|")[1:-1] for line in capfd.readouterr().out.splitlines() if " / " in line]
    f1 = {row[0].strip(): [float(cell.split("/")[2]) for cell in row[1:]] for row in rows if row}
    assert len(f1) == len(ground.SCENES) + 4 and f1["7"] == f1["64 beams at 1.73 m: level"]
    assert all(terrain > peer - 0.5 for _, terrain, peer in f1.values())


def test_the_robots_limits_keep_the_pallets_that_the_defaults_lose(capsys):
    obstacles.main(["--trials", "3"])
    rows = [line.split("|")[2:4] for line in capsys.readouterr().out.splitlines()[2:]]
    robot, defaults = np.array(rows, int).T
    assert robot.tolist() == [0] * len(obstacles.FAULTS) and defaults[0] == 3
