"""`gpu_cloud bench`: what it reports and refuses. No test here asserts a speed."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.display import markdown
from gpu_cloud_node.tools.bench.native import PEERS_VARIABLE, Missing
from gpu_cloud_node.tools.bench.pcl import PclCloud
from gpu_cloud_node.tools.bench.timing import Timing, back_to_back, paced, rotating
from gpu_cloud_node.tools.bench.workload import buffers, same_bytes, simulated
from gpu_cloud_node.tools.cli import main
from gpu_cloud_node.tools.simulation import DRIVERS
from test.support import points, real_sweep

# One point is too near, one too far, and two share a voxel.
FIVE = points([(0.2, 0, 0), (500, 0, 0), (5, 5, 1), (5, 5, 1), (-9, 3, 0)])


def bench(tmp_path, *arguments):
    path = tmp_path / "figures.json"
    assert main(["bench", *map(str, arguments), "--seconds", "0.003", "--json", str(path)]) == 0
    return json.loads(path.read_text())


def test_a_simulated_sweep_is_the_default(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv(PEERS_VARIABLE, raising=False)
    record = bench(tmp_path, "--driver", "velodyne")
    figures = record["clouds"]["simulated velodyne sweep"]["numpy"]
    assert 1000 < figures["points_out"] < 131072
    assert figures["p50"] <= figures["p99"] and "numpy" in record["start_ms"]
    output = capsys.readouterr().out
    assert "131,072 points of 22 bytes" in output and PEERS_VARIABLE in output


def test_a_file_goes_through_the_whole_job(tmp_path, backend):
    path = tmp_path / "five.npz"
    np.savez(path, points=FIVE)
    figures = bench(tmp_path, path, "--backend", backend)["clouds"][str(path)]
    assert figures[backend]["points_out"] == 2
    assert len(figures.keys() & {"cuda", "numpy"}) == 1


def test_a_kitti_file_is_read(tmp_path):
    path = tmp_path / "five.bin"
    np.pad(Cloud.from_numpy(FIVE).xyz(), ((0, 0), (0, 1))).tofile(path)
    assert bench(tmp_path, path)["clouds"][str(path)]["numpy"]["points_out"] == 2


@pytest.mark.gpu
def test_both_backends_are_compared(tmp_path, capsys):
    assert bench(tmp_path)["start_ms"].keys() == {"cuda", "numpy"}
    assert "the same bytes" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["absent.npz"], "absent.npz"),
        (["text.npz"], "text.npz"),
        (["other.npz"], "'points'"),
        (["--seconds", "0"], "--seconds"),
        (["--leaf", "-1"], "leaf"),
        (["--backend", "cuda", "--device", "1000"], "CUDA is unusable"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.npz").write_text("no cloud")
    np.savez("other.npz", other=FIVE)
    assert main(["bench", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_percentiles():
    assert Timing.of(np.arange(1000, 0, -1) / 1e3) == Timing(500.5, pytest.approx(991), 1000)
    assert Timing.of([0.001, 0.009, 0.002]) == Timing(2, 9, 3)


def test_calls_alternate_and_warm_up_is_left_out():
    log = []
    timings = back_to_back({name: rotating(log.append, name) for name in "ab"}, 0)
    assert "".join(log) == "aabbabab"
    assert timings["a"].samples == timings["b"].samples == 3
    assert paced(rotating(log.append, "xy"), 3, rate=1000).samples == 3
    assert log[-3:] == ["x", "y", "x"]


def test_buffers_are_equal_and_separate():
    cloud = simulated(columns=8)
    first, second, *_ = buffers(cloud)
    assert same_bytes(first, cloud) and not np.shares_memory(first.data, second.data)
    second.data[-1] ^= 1  # padding
    assert not same_bytes(second, cloud)


def test_a_cell_cannot_break_its_table():
    assert markdown(["a", "b"], [["x|\ny", 0.25], [12345, None]]).splitlines() == [
        "| a      | b     |",
        "| ------ | ----- |",
        "| x/ y   | 0.250 |",
        "| 12,345 | -     |",
    ]


def pcl_cloud(cloud):
    try:
        return PclCloud(cloud)
    except Missing as reason:
        pytest.skip(str(reason))


def test_the_pcl_peer_repeats_pcls_recorded_results():
    cloud, recorded = real_sweep("velodyne_vls128")
    rows = cloud.rows[np.isfinite(cloud.xyz()).all(axis=1) & cloud.xyz().any(axis=1)]
    peer = pcl_cloud(replace(cloud, data=rows.ravel(), width=len(rows)))
    leaf, centroids = float(recorded["pcl_leaf"]), recorded["pcl_centroids"]
    for options, kept in (
        ({}, slice(None)),
        ({"radius": 1.0, "min_neighbors": 3}, recorded["pcl_radius_kept"]),
        ({"mean_k": 10, "stddev": 1.0}, recorded["pcl_statistical_kept"]),
    ):
        result = peer.filter(leaf, **options).result()
        np.testing.assert_allclose(result.xyz(), centroids[kept], atol=1e-3)


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_pcl_peer_takes_every_layout(driver):
    cloud = simulated(driver, columns=8)
    xyz = cloud.xyz()
    cells = np.unique(np.floor(xyz[np.isfinite(xyz).all(axis=1)] * 4).astype(int), axis=0)
    assert len(pcl_cloud(cloud).filter(0.25).result()) == len(cells)


def test_a_broken_peer_is_missing_and_not_fatal(tmp_path, monkeypatch):
    monkeypatch.setenv(PEERS_VARIABLE, str(tmp_path))
    (tmp_path / "libpcl_peer.so").write_text("no library")
    with pytest.raises(Missing, match="libpcl_peer"):
        PclCloud(Cloud.from_numpy(FIVE))
