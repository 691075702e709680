"""Free floor, unknown floor, and drops."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.memory.grid.way import Footing
from gpu_cloud_node.tools.simulation import Kind, rigid, stairs
from test.grid.scenes import FLOOR, cells, drive, free_share, hall, lidar, occupied

DOCK = (Kind.GROUND, -9, -7, -2, 4, 7, 0)
DROPS = {
    "dock": hall(DOCK, yard_depth=1.2),
    "kerb": hall(DOCK, yard_depth=0.15),
    "stairs": hall(DOCK, *stairs((4, -7, 7, 7), steps=7, rise=-0.17), yard_depth=1.36),
}


@pytest.mark.parametrize(
    "name, beams", [*((name, 16) for name in DROPS), ("kerb", 128), ("dock", 64)]
)
def test_a_drop_is_marked_up_to_its_edge_and_the_air_is_never_free(make, name, beams):
    pipeline, sensor = make(), lidar(DROPS[name], beams, speed=2.0)
    for index in range(18):
        result = drive(pipeline, sensor, [index], jitter=0.01, strays=20)
        assert index < 12 or (cells(result, 3.6, 4.3, -1.5, 1.5) == 100).any(axis=1).all()
        assert name == "kerb" or not (cells(result, 4.15, 14, -2, 2) == 0).any()
    assert not (cells(result, 4.1, 4.25, -1.5, 1.5) == 0).any()
    assert not occupied(result, -8.7, 3.5, -6.7, 6.7) and free_share(result, 2.5, 3.6, -1, 1) > 0.95
    points = result.cloud.to_numpy()
    assert np.median(points["z"][points["drop"] == 1]) == pytest.approx(0.25, abs=0.05)


def test_a_low_kerb_does_not_pass_for_a_slope(make):
    sensor = lidar(hall(DOCK, yard_depth=0.1), speed=2.0)
    result = drive(make(), sensor, range(12), jitter=0.01)
    assert (cells(result, 3.6, 4.3, -1, 1) == 100).any(axis=1).all()
    assert not (cells(result, 4.15, 7, -2, 2) == 0).any()


def test_beams_that_straddle_a_known_pit_do_not_free_it(make):
    pipeline, far_side = make(), (Kind.GROUND, 4.8, -7, -2, 15, 7, 0)
    pit = hall(DOCK, far_side, yard_depth=1)
    before = cells(drive(pipeline, lidar(pit, 128, x=2), range(2)), 4.1, 4.6, -0.5, 0.5)
    straddling = lidar(pit, 16, body_from_sensor=rigid((1.07, 0, 0.46)))
    after = cells(drive(pipeline, straddling, range(12, 20), jitter=0.02), 4.1, 4.6, -0.5, 0.5)
    assert (before == -1).any() and not (after == 0).any()
    assert (after == 100).any(axis=1).all()


def test_a_pit_that_grazing_rays_hardly_enter_is_not_free(make_on, backend):
    """They end on its far wall, at most 6 cm down."""
    pit = hall(DOCK, (Kind.GROUND, 4.6, -7, -2, 15, 7, 0), yard_depth=1)
    sensor = lidar(pit, 128, fov_deg=(-10, 5), body_from_sensor=rigid((0, 0, 0.4)))
    result = drive(make_on(backend, {"grid.size": 12.8}), sensor, [0])
    assert not (cells(result, 4, 4.45, -1, 1) == 0).any()
    assert free_share(result, 3, 3.6, -1, 1) == free_share(result, 4.7, 5.2, -1, 1) == 1


AHEAD = {"crop.boxes": ["view"], "crop.view.shape": "sector", "crop.view.frame": "lidar"}
AHEAD |= {"crop.view.angles": [-0.7, 0.7], "grid.size": 12.8}


def test_a_start_at_a_kerb_frees_no_road_if_the_sensors_height_is_set(make):
    view = {"fov_deg": (-55, -5), "body_from_sensor": rigid((3, 0, 0.8))}
    sensor = lidar(hall(DOCK, yard_depth=0.15), 64, **view)
    result = drive(make({**AHEAD, "ground.sensor_height": 0.8}), sensor, range(2))
    assert (cells(result, 3.6, 4.3, -0.3, 0.3) == 100).any(axis=1).all()
    assert not occupied(result, 0, 3.5, -1, 1) and not (cells(result, 4.1, 6, -1, 1) == 0).any()


def test_a_step_stays_when_its_top_fills_the_view(make):
    pipeline, step = make(AHEAD), hall((Kind.GROUND, 4, -7, 0, 15, 7, 0.12))
    for index, x in enumerate(np.minimum(np.arange(1.6, 4.5, 0.2), 3.4)):
        sensor = lidar(step, 64, fov_deg=(-30, -3), body_from_sensor=rigid((x, 0, 0.4)))
        result = drive(pipeline, sensor, [index])
    assert (cells(result, 3.9, 4.3, -0.3, 0.3) == 100).any(axis=1).all()


def test_a_road_that_is_taken_for_the_ground_does_not_lower_the_robots_floor():
    footing = Footing()
    founds = [0.6 + 0.02 * np.sin(2 * number) for number in range(10)] + [0.75] * 10
    heights = [footing.height([0.25 * n, 0, 0.02 * n], found) for n, found in enumerate(founds)]
    assert heights == pytest.approx([0.6] * 20, abs=0.025)
    footing, founds = Footing(), 1.2 + 0.1 * np.sin(np.arange(40))  # carried by hand
    heights = [footing.height([0.25 * n, 0, found], found) for n, found in enumerate(founds)]
    assert heights[20:] == pytest.approx(founds[20:])


@pytest.mark.parametrize("beams, downwards", [(16, False), (16, True), (64, True)])
def test_a_ramp_is_free(make, beams, downwards):
    scene = hall((Kind.RAMP, 3, -7, 0, 8, 7, 0.5), (Kind.GROUND, 8, -7, 0, 15, 7, 0.5))
    sensor = lidar(scene, beams, speed=-3.0 if downwards else 3.0)
    if downwards:
        sensor = replace(sensor, path=Ahead(sensor.path, 11))
    result = drive(make(), sensor, range(28), jitter=0.01)
    way = (1, 8.5, -1, 1)
    assert not occupied(result, *way) and free_share(result, *way) > 0.9


def test_a_crest_that_looked_like_a_drop_is_free_before_the_robot_is_there(make):
    scene = hall((Kind.RAMP, 3, -7, 0, 8, 7, 0.5), (Kind.GROUND, 8, -7, 0, 15, 7, 0.5))
    sensor = lidar(scene, 16, speed=-2.0, body_from_sensor=rigid((0, 0, 0.4)))
    pipeline, sensor = make({"grid.size": 12.8}), replace(sensor, path=Ahead(sensor.path, 12.5))
    assert occupied(drive(pipeline, sensor, range(4)), 6, 8.5, -0.5, 0.5)
    assert not occupied(drive(pipeline, sensor, range(4, 19)), 6, 8.5, -0.5, 0.5)


class Ahead:
    def __init__(self, path, x):
        self.path, self.x = path, x

    def state(self, seconds):
        state = self.path.state(seconds)
        return state._replace(x=state.x + self.x)


def test_floor_that_no_ray_met_is_unknown(make):
    """Under the sensor, behind a wall, and where a black mat returns nothing."""
    sweep = lidar(hall((Kind.WALL, -3, -1, 0, -2.9, 1, 2)), 64).sweep()
    points = sweep.cloud.to_numpy()
    on_mat = (abs(points["x"] - 4) < 0.6) & (abs(points["y"]) < 0.6)
    cloud = Cloud.from_numpy(points[~on_mat], 1, "lidar")
    result = make().process(cloud, frames={"odom": sweep.world_from_sensor})
    for box in ((-1, 1, -1, 1), (-8, -3.2, -1, 1), (3.5, 4.5, -0.5, 0.5)):
        assert (cells(result, *box) == -1).all()
    assert free_share(result, -2, 6, 2.5, 4) > 0.99 and occupied(result, -2, 14, -6.7, 6.7) == 0


def test_a_puddle_is_no_drop(make):
    pipeline, sensor = make(), lidar(hall(), 64)
    for index in range(3):
        sweep = sensor.sweep(index)
        points = sweep.cloud.to_numpy().copy()
        wet = np.hypot(points["x"] - 4, points["y"]) < 0.7
        for axis in "xyz":  # as far as the mirrored wall
            points[axis][wet] *= 15 / sweep.deskewed[wet, 0]
        cloud = Cloud.from_numpy(points, sweep.cloud.stamp_ns, "lidar")
        result = pipeline.process(cloud, frames={"odom": sweep.world_from_sensor})
    assert not occupied(result, *FLOOR)


@pytest.mark.parametrize(
    "settings",
    [
        {"ground.mode": "none", "grid.min_height": 0.1},
        {"ground.mode": "height", "ground.max_z": 0.1, "grid.max_height": 1.4},
        {"ground.mode": "plane", "grid.min_height": 0.3},
    ],
    ids=lambda settings: settings["ground.mode"],
)
def test_heights_count_as_for_a_scan(make_on, backend, settings):
    low, high = (Kind.GOODS, 2, 1, 0, 2.5, 1.5, 0.2), (Kind.OVERHANG, 2, -2, 1.55, 3.5, -1, 2)
    pipeline = make_on(backend, {**settings, "grid.size": 9.6})
    result = drive(pipeline, lidar(hall(DOCK, low, high, yard_depth=1.2), 64), [0])
    assert bool(occupied(result, 1.9, 2.6, 0.9, 1.6)) == (settings["ground.mode"] != "plane")
    assert free_share(result, 2.5, 3.3, -1.9, -1.1) == 1
    assert (cells(result, 3.7, 4.3, -0.5, 0.5) == 100).any(axis=1).all()
