"""The grid's frames, settings and faults."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud, CloudError, Pipeline, Scan, Settings, SettingsError
from gpu_cloud_node.tools.simulation import (
    Arc,
    Kind,
    Lidar,
    rigid,
    warehouse,
    warehouse_drive,
)
from test.grid.scenes import GRID, around, assert_same_grid, cells, drive, hall, lidar, occupied
from test.pipeline.test_pipeline import python
from test.support import real_sweep

BOX = (Kind.GOODS, 2, -0.3, 0, 2.6, 0.3, 0.6)
SMALL = {"grid.size": 9.6, "grid.resolution": 0.1}
MOUNT = rigid((0, 0, 0.7))


def nothing(seconds):
    return Cloud.from_numpy(np.zeros((0, 3), "f4"), lidar(hall()).stamp_ns(seconds), "lidar")


def last_frame(pipeline, cloud, pose):
    *_, frame = pipeline.steps(Scan(cloud, frames=None if pose is None else {"odom": pose}))
    return frame


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [{}, {"max_points": 1000, "grid.decay": 0.3}])
def test_the_backends_agree_while_the_window_rolls(make_on, settings):
    pipeline = make_on("cuda", {"grid.size": 14.1, "grid.resolution": 0.07, **settings})
    sensor = replace(lidar(warehouse(), 32, x=9), path=Arc(7, -0.2))
    first, last = (drive(pipeline, sensor, part, 0.02, 30) for part in (range(2), range(2, 7)))
    assert first.grid.origin != last.grid.origin and last.cloud.to_numpy()["drop"].any()


@pytest.mark.parametrize("name", ["ouster_os1_128_0", "velodyne_vls128", "hesai_32"])
def test_a_real_sweep_has_free_floor_and_its_obstacles_marked(make, name):
    pipeline, cloud = make({"max_points": 220_000}), real_sweep(name)[0]
    for _ in range(3):
        result = pipeline.process(cloud, frames={"odom": np.eye(4)})
    plain = {"backend": "numpy", "ground.mode": "terrain", "voxel.mode": "none"}
    xyz = Pipeline(plain).process(cloud).cloud.xyz()
    xyz = xyz[
        (abs(xyz[:, :2]) < 9).all(axis=1)
        & (abs(xyz[:, 2] + result.stats.sensor_height - 0.8) < 0.3)
    ]
    assert (result.grid.at(xyz[:, 0], xyz[:, 1]) == 100).mean() > 0.95
    assert (result.grid.data == 0).sum() > 500


def test_the_result_is_placed_as_its_origin_says(make_on, backend):
    sweep, place = lidar(hall(BOX)).sweep(), rigid((-100.3, 250.7, 5), (0, 0, np.pi / 2))
    result = make_on(backend, SMALL).process(sweep.cloud, frames={"odom": place @ MOUNT})
    grid = result.grid
    assert (grid.data.shape, grid.data.dtype, grid.frame_id) == ((96, 96), np.int8, "odom")
    assert np.allclose(np.add(grid.origin, 4.8), (-100.3, 250.7), atol=0.06)
    column, row = ((np.array([-100.3, 252.72]) - grid.origin) / grid.resolution).astype(int)
    assert grid.data[row, column] == grid.at(-100.3, 252.72) == 100 and grid.at(0, 0) == -1
    assert np.allclose(result.cloud.xyz().mean(axis=0), (-100.3, 252.8, 5.4), atol=0.15)
    assert result.cloud.stamp_ns == grid.stamp_ns == sweep.cloud.stamp_ns


def test_a_frame_with_no_pose_changes_nothing_and_is_counted():
    pipeline = Pipeline({**GRID, **SMALL, "backend": "numpy", "grid.max_gap": 1})
    before = drive(pipeline, lidar(hall(BOX)), [0])
    for index in range(5, 30, 5):
        frame = last_frame(pipeline, lidar(hall()).sweep(index).cloud, None)
        assert frame.counts == {"grid.skipped": 1} and not frame.products
    with pytest.raises(CloudError, match="no transform"):
        pipeline.process(nothing(2.6))
    assert_same_grid(pipeline.process(nothing(2.7), frames={"odom": MOUNT}), before)


@pytest.mark.parametrize(
    "seconds, move, cause",
    [
        (0.2, rigid((0.4, 0, 0), (0, 0, 0.2)), None),
        (5.0, rigid((3, 0, 0), (0, 0, 3)), None),
        (-1.0, np.eye(4), "stamps jump"),
        (60.0, np.eye(4), "stamps jump"),
        (0.2, rigid((0, 2, 0)), "pose jumps"),
        (0.2, rigid((0, 0, 0), (0, 0, 0.7)), "pose jumps"),
    ],
)
def test_a_jump_clears_it(seconds, move, cause):
    pipeline = Pipeline({**GRID, **SMALL, "backend": "numpy"})
    drive(pipeline, lidar(hall(BOX)), range(2))
    frame = last_frame(pipeline, nothing(seconds), move @ MOUNT)
    assert frame.counts["grid.clears"] == bool(cause) == (frame.made["output"].grid.data < 0).all()
    assert not cause or cause in "".join(frame.warnings.values())


def test_a_reset_clears_it_and_other_settings_do_not(make_on, backend):
    pipeline = make_on(backend, {**SMALL, "output.on_empty": "drop"})
    drive(pipeline, lidar(hall(BOX)), [0])
    pipeline.update({"filter.max_range": 30.0})
    assert occupied(pipeline.process(nothing(0.1), frames={"odom": MOUNT}), *around(BOX))
    pipeline.reset()
    result = pipeline.process(nothing(0.2), frames={"odom": MOUNT})
    assert (result.grid.data == -1).all() and not len(result.cloud)


def test_the_odometrys_frame_needs_no_tf_and_a_lost_pose_changes_nothing(make_on):
    own = {key: GRID[key] for key in ("output.type", "transform.target_frame", "ground.mode")}
    settings = {"deskew.source": "lidar", "outputs.names": ["grid"], "outputs.grid": own}
    sensor = Lidar(warehouse(), warehouse_drive(), "ouster", 32, 512, MOUNT, noise=0.02)
    with Pipeline({**settings, "backend": "numpy"}) as pipeline:
        for index in range(12):
            result = pipeline.process(sensor.sweep(index).cloud, wanted=["output"]).outputs["grid"]
        assert occupied(result, 3.3, 4.7, -2.5, -1.5) > 10  # the pallet
        assert (cells(result, 2, 5, -0.5, 0.8) == 0).all()
        noise = np.random.default_rng(0).uniform(-5, 5, (4000, 3)).astype("f4")
        frame = last_frame(pipeline, Cloud.from_numpy(noise, sensor.stamp_ns(1.2), "lidar"), None)
        assert frame.odometry.lost and frame.counts["grid.skipped"] and "grid" not in frame.made
        pipeline.reset_odometry()
        assert last_frame(pipeline, sensor.sweep(13).cloud, None).counts["grid.clears"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["stages", "grid", "settings"])
def test_nothing_is_forgotten_with_the_gpu(monkeypatch, where):
    from cupy.cuda import runtime

    from gpu_cloud_node.backends.cuda.backend import CudaBackend
    from gpu_cloud_node.memory.grid.cuda_store import CudaStore

    def fail(*_):
        raise runtime.CUDARuntimeError(700)

    dock = (Kind.GROUND, -3, -7, -2, 15, 7, 0)
    with Pipeline({**GRID, **SMALL}) as pipeline:
        before = drive(pipeline, lidar(hall(dock, BOX, yard_depth=1)), range(2))
        if where == "settings":
            for backend in ("numpy", "cuda"):
                pipeline.update({"backend": backend})
                pipeline.process(nothing(0.2), frames={"odom": MOUNT})
        else:
            target = (CudaBackend, "run") if where == "stages" else (CudaStore, "update")
            monkeypatch.setattr(*target, fail)
        after = pipeline.process(nothing(0.2), frames={"odom": MOUNT})
        assert pipeline.backend == ("cuda" if where == "settings" else "numpy")
        assert before.cloud.to_numpy()["drop"].any()
        assert_same_grid(after, before)
        result = drive(pipeline, lidar(hall(dock, yard_depth=1)), range(3, 7))
        assert not occupied(result, *around(BOX))


@pytest.mark.parametrize(
    "changes, named",
    [
        ({"grid.size": 10_000}, "grid.size 10000 at grid.resolution 0.05"),
        ({"grid.size": 0.1}, "needs 16"),
        ({"transform.target_frame": ""}, "fixed frame as transform.target_frame"),
        ({"grid.min_height": 2.0}, "grid.min_height"),
        ({"ground.up": [0, -1, 0]}, "ground.up"),
    ],
)
def test_bad_settings_are_refused_by_name(changes, named):
    with pytest.raises(SettingsError, match=named):
        Settings({**GRID, **changes})


def test_doubtful_settings_are_named():
    changes = {"transform.target_frame": "base_link", "ground.mode": "none"}
    warnings = " ".join(Settings({**GRID, **changes}).warnings)
    assert "smears" in warnings and "floor will fill" in warnings


@pytest.mark.gpu
def test_a_grid_that_the_gpu_cannot_hold_is_refused_and_the_old_one_stays(monkeypatch):
    from gpu_cloud_node.backends.cuda.memory import DeviceMemory

    def allocate(self, size, usual=DeviceMemory.allocate):
        if size > 1e8:
            raise MemoryError("CUDA is out of memory")
        return usual(self, size)

    with Pipeline({**GRID, **SMALL}) as pipeline:
        before = drive(pipeline, lidar(hall(BOX)), [0])
        monkeypatch.setattr(DeviceMemory, "allocate", allocate)
        with pytest.raises(SettingsError, match=r"grid.size .* 2000 cells .* out of memory"):
            pipeline.update({"grid.size": 200.0})
        assert_same_grid(pipeline.process(nothing(0.1), frames={"odom": MOUNT}), before)


def test_memory_is_flat_over_ten_kilometres():
    pipeline = Pipeline({**GRID, **SMALL, "backend": "numpy", "ground.mode": "height"})
    cloud, held = lidar(hall(BOX), 16, columns=128).sweep().cloud, []
    for number in range(101):
        if number == 50:
            tracemalloc.start()
        moved = replace(cloud, stamp_ns=number * 5 * 10**9)
        frame = last_frame(pipeline, moved, rigid((100.0 * number, 0, 0.5)))
        assert not frame.counts["grid.clears"]
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[60] < 20_000 and occupied(frame.made["output"], 10_001, 10_003, -1, 1)


@pytest.mark.gpu
def test_a_cloud_that_outgrows_its_room_comes_whole(make_on, monkeypatch):
    monkeypatch.setattr("gpu_cloud_node.memory.grid.cuda_store._GROWTH", 10)
    assert len(drive(make_on("cuda", SMALL), lidar(hall(BOX)), range(2)).cloud) > 40


REAL_FAULT = """
from gpu_cloud_node import Pipeline
from test.backends.faults import illegal_access
from test.grid.test_faults import *

pipeline = Pipeline({**GRID, **SMALL})
before = drive(pipeline, lidar(hall(BOX)), range(2))
illegal_access()
after = pipeline.process(nothing(0.2), frames={"odom": MOUNT})
assert_same_grid(after, before)
print(before.stats.backend, after.stats.backend, occupied(after, *around(BOX)) > 0)
"""


@pytest.mark.real_gpu
def test_nothing_is_forgotten_after_a_real_fault():
    child = python(REAL_FAULT)
    assert child.stdout.split() == ["cuda", "numpy", "True"], child.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["none", "terrain"])
def test_the_backends_agree_on_wild_clouds(make_on, mode):
    """Any direction and size, points on the axes, and a second sensor outside the window."""
    settings = {"ground.mode": mode, "grid.min_height": -0.5, "grid.max_height": np.inf}
    pipeline, rng = make_on("cuda", {**SMALL, **settings}), np.random.default_rng(0)
    for number, kind in enumerate(("f4", "f8", "f4", "f4")):
        xyz = rng.normal(0, 2, (6000, 3)) * rng.choice([1, 1, 1, 1, 0, 1e-3, 1e30], (6000, 3))
        xyz[:3000, 2], xyz[::97] = rng.choice([-1, -1.2], 3000), np.nan
        cloud = Cloud.from_numpy(xyz.astype(kind), number * 10**8, "lidar")
        poses = rigid((0.3 * number, 0, 0)), rigid((-5.5, 1, 1), (0, number / 9, 0))
        result = pipeline.merge(
            [Scan(cloud, frames={"odom": pose}) for pose in poses], indices=True
        )
    assert not result.errors and len(result.cloud) > 100
