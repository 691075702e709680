"""What a robot must not take for ground, and the ramps that it must, held to simulated truth."""

import re
from dataclasses import replace

import numpy as np
import pytest
import yaml

from gpu_cloud_node import Cloud, Settings
from gpu_cloud_node.stages.ground.terrain import TerrainMode
from gpu_cloud_node.tools.simulation import (
    Hills,
    Kind,
    Lidar,
    Ramp,
    Scene,
    pallet,
    rigid,
    stairs,
    street,
    warehouse,
)
from test import oracle
from test.support import ROOT, assert_same, points

ROBOT = Settings.from_yaml(ROOT / "config" / "robot.yaml").changed()
README = Settings.from_dict(
    yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])[
        "/**"
    ]["ros__parameters"]
).changed()
CAR = {"ground.mode": "terrain", "voxel.mode": "none"}
INDOOR = {**CAR, "ground.distance": 0.05, "ground.max_slope": 0.15}
IN_BODY = {"transform.target_frame": "base_link"}
WALLS = [(Kind.WALL, x, -12, -2, x + 0.2, 12, 6) for x in (-9, 14)]
FOV = {16: 15, 32: 22.5, 64: 22.5, 128: 45}
SENSORS = pytest.mark.parametrize("beams, height", [(16, 0.4), (16, 1.2), (32, 0.8), (128, 1.5)])
LIMITS = pytest.mark.parametrize("limits", [CAR, INDOOR], ids=["car", "indoor"])


def seen(scene, beams, height, at=(0.0, 0.0), pitch=0.0):
    """The points, each with its kind and its place in the scene; and body_from_sensor."""
    lidar = Lidar(
        scene,
        beams=beams,
        columns=256 if beams == 128 else 512,
        body_from_sensor=rigid((*at, height + float(scene.height(*np.array(at)))), (0, pitch, 0)),
        fov_deg=(-FOV[beams], FOV[beams]),
        noise=0.01,
    )
    sweep = lidar.sweep()
    xyz = sweep.deskewed[sweep.valid]
    x, y, z = oracle.moved(xyz, sweep.world_from_sensor).T.astype("f4")
    array = points(xyz, kind="<f4", what=sweep.kinds[sweep.valid], wx=x, wy=y, wz=z)
    return array, rigid((0, 0, height))


def split(run, settings, scene, *sensor):
    """The obstacles and the ground."""
    array, mount = seen(scene, *sensor)
    result = run(array, {**settings, **IN_BODY}, mount)
    return result.cloud.to_numpy(), result.ground.to_numpy()


def ahead(run, settings, scene, *sensor):
    """The obstacles' coordinates, and the scan's ranges within 3 degrees of straight ahead."""
    array, mount = seen(scene, *sensor)
    outputs = run(array, settings, frames={"base_link": mount}).outputs
    scan = outputs["scan"].scan
    angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    return outputs["obstacles"].cloud.xyz(), scan.ranges[np.abs(angles) < 0.05]


@pytest.mark.parametrize(
    "beams, height, x",
    [(16, 0.4, 2.6), (16, 0.4, 4.4), (16, 1.2, 4.2), (32, 1.5, 3.6), (128, 0.6, 2)],
)
def test_the_preset_keeps_a_pallet_even_where_only_the_lowest_beam_hits_it(run, beams, height, x):
    xyz, ranges = ahead(run, ROBOT, Scene.of([pallet(x, 0), *WALLS]), beams, height)
    near = xyz[np.hypot(xyz[:, 0], xyz[:, 1]) < 8]
    assert len(near) >= 10 and (np.abs(near[:, :2] - (x, 0)) < (0.65, 0.45)).all()
    assert ranges.min() == pytest.approx(x, abs=0.65)


def test_a_pallet_that_reaches_into_the_least_range_is_still_there(run):
    xyz, ranges = ahead(run, ROBOT, Scene.of([pallet(0.9, 0, False), *WALLS]), 64, 0.4)
    near = xyz[np.hypot(xyz[:, 0], xyz[:, 1]) < 8]
    assert len(near) >= 50 and (np.abs(near[:, :2] - (0.9, 0)) < (0.45, 0.65)).all()
    assert np.median(ranges) == -np.inf


@pytest.mark.parametrize("x, y, height", [(2.5, 0.5, 0.9), (3.5, 0.5, 1.1)])
def test_a_beam_that_trails_along_a_pallets_side_is_no_way_onto_it(run, x, y, height):
    pallets = Scene.of([(Kind.PALLET, x, y, 0, x + 3.6, y + 2.4, 0.144), *WALLS])
    kept, lost = (
        np.count_nonzero((part["wz"] > 0.07) & (np.hypot(part["x"], part["y"]) < 4.5))
        for part in split(run, INDOOR, pallets, 16, height)
    )
    assert kept >= 50 and lost <= 2


@pytest.mark.parametrize("pitch, x", [(0.06, 4), (-0.06, 2)])
def test_a_robot_that_pitches_keeps_its_floor_and_a_pallet(run, pitch, x):
    scene = Scene.of([pallet(x, 0), *WALLS])
    kept, ground = split(run, INDOOR, scene, 32, 0.7, (0, 0), pitch)
    assert (kept["what"] == Kind.PALLET).sum() > 20 and ground["wz"].max() < 0.07


def test_a_level_two_steps_down_is_not_reached_along_its_side_walls(run):
    floor = [(-9, -12, -2, 1, 12, 0), (1, 2, -2, 14, 12, 0), (1, -12, -2, 14, -2, 0)]
    solids = [*((Kind.GROUND, *box) for box in floor), (Kind.STAIRS, 1, -2, -2, 1.3, 2, -0.15)]
    kept, lost = (
        np.count_nonzero((part["wz"] < -0.14) & (part["wx"] < 8))
        for part in split(run, INDOOR, replace(Scene.of(solids), yard_depth=0.3), 32, 0.8)
    )
    assert kept > 1000 and lost == 0


@pytest.mark.parametrize("seed", [7, 12])
def test_rolling_ground_that_leaves_the_base_out_of_sight_is_no_step(run, seed):
    kept, ground = split(run, INDOOR, Scene.of(WALLS).on(Hills(0.3, 25, seed)), 32, 1.2)
    assert len(ground) > 3000 and np.hypot(kept["x"], kept["y"]).min() > 8


@pytest.mark.parametrize("beams, height, x", [(32, 0.8, 7.0), (64, 0.9, 5.5)])
def test_a_robot_that_tilts_with_a_narrow_ramp_keeps_it_for_ground(run, beams, height, x):
    ramp = Scene.of([(Kind.RAMP, 2.5, -0.75, 0, 12.5, 0.75, 1.0), *WALLS])
    blocked, free = (
        np.count_nonzero((part["what"] == Kind.RAMP) & (abs(part["wy"]) < 0.5) & (part["wx"] < 12))
        for part in split(run, INDOOR, ramp, beams, height, (x, 0), -0.1)
    )
    assert free >= 100 and blocked == 0


@pytest.mark.parametrize("settings", [ROBOT, README], ids=["preset", "readme"])
def test_both_examples_stop_at_a_pallet_and_at_stairs_and_pass_a_ramp(run, settings):
    for solids, front in (([pallet(3.1, 0)], 2.5), (stairs((2, -1, 9, 1)), 2)):
        xyz, ranges = ahead(run, settings, Scene.of([*solids, *WALLS]), 32, 0.5)
        assert np.median(ranges) == pytest.approx(front, abs=0.05)
        assert xyz[xyz[:, 0] > 0, 0].min() == pytest.approx(front, abs=0.05)
    xyz, ranges = ahead(run, settings, Scene.of(WALLS).on(Ramp(0.1, 2)), 32, 0.5)
    assert ranges.min() > 13.9 and np.hypot(xyz[:, 0], xyz[:, 1]).min() > 8.7


@SENSORS
@pytest.mark.parametrize("at", [(0, 0), (5, 0)], ids=["before_it", "on_it"])
def test_a_narrow_ramp_is_ground_though_the_floor_lies_on_both_sides(run, beams, height, at):
    ramp = Scene.of([(Kind.RAMP, 2.5, -1.25, 0, 12.5, 1.25, 1.0), *WALLS])
    blocked, free = (
        np.count_nonzero((part["what"] == Kind.RAMP) & (abs(part["wy"]) < 0.7) & (part["wx"] < 10))
        for part in split(run, INDOOR, ramp, beams, height, at)
    )
    assert free >= 30 and blocked == 0


@SENSORS
@pytest.mark.parametrize("limits, highest", [(CAR, 0.33), (INDOOR, 0.07)], ids=["car", "indoor"])
def test_no_more_than_the_first_steps_of_stairs_pass_for_kerbs(run, limits, highest, beams, height):
    kept, ground = split(run, limits, Scene.of([*stairs((2, -1, 9, 1)), *WALLS]), beams, height)
    assert ground["wz"].max() < highest
    assert (kept["what"] == Kind.STAIRS).sum() > 100


@SENSORS
@pytest.mark.parametrize("limits, side", [(CAR, 30), (CAR, 3), (INDOOR, 3)])
def test_the_yard_below_a_dock_is_an_obstacle_and_the_dock_is_ground(
    run, limits, side, beams, height
):
    dock = replace(Scene.of([(Kind.GROUND, -30, -side, -2, 2, side, 0)]), yard_depth=1.2)
    kept, ground = split(run, limits, dock, beams, height)
    assert (kept["what"] == Kind.YARD).sum() > 100 and Kind.YARD not in ground["what"]
    assert (kept["what"] == Kind.GROUND).sum() <= 0.02 * len(ground)


@pytest.mark.parametrize("beams, height, depth", [(16, 0.6, 1.2), (32, 0.8, 0.6)])
def test_a_narrow_pier_wins_over_the_yard_that_fills_the_view(run, beams, height, depth):
    pier = replace(Scene.of([(Kind.GROUND, -3, -1, -2, 2, 1, 0)]), yard_depth=depth)
    kept, ground = split(run, INDOOR, pier, beams, height)
    assert (kept["what"] == Kind.YARD).sum() > 100 and Kind.YARD not in ground["what"]


@pytest.mark.parametrize("x, known", [(2.5, {}), (1.2, {"ground.sensor_height": 0.7})])
def test_pallets_are_not_the_floor_of_a_body_that_stands_on_legs(run, x, known):
    array, _ = seen(Scene.of([(Kind.PALLET, x, -2, 0, x + 3.6, 2, 0.144), *WALLS]), 32, 0.7)
    result = run(array, {**INDOOR, **IN_BODY, **known}, rigid((0, 0, 0.3)))
    assert result.stats.sensor_height == pytest.approx(0.7, abs=0.03)
    assert result.ground.to_numpy()["wz"].max() < 0.1


@pytest.mark.parametrize("at", [(0.0, 0.0), (14.0, -1.5), (20.0, 8.5), (33.0, -2.0)])
@pytest.mark.parametrize("limits, highest", [(CAR, 0.8), (INDOOR, 0.2)], ids=["car", "indoor"])
def test_in_the_warehouse_the_floor_is_ground_and_shelves_are_not(run, limits, highest, at):
    kept, ground = split(run, limits, warehouse(), 32, 0.7, at)
    other = ground[~np.isin(ground["what"], (Kind.GROUND, Kind.RAMP))]
    assert np.abs(other["wz"][np.hypot(other["x"], other["y"]) < 25]).max() < highest
    floor = kept[(kept["what"] == Kind.GROUND) & (np.abs(kept["wz"]) < 0.02)]
    assert len(floor) < 0.01 * len(ground)


@pytest.mark.parametrize("slope, depth", [(0, 0), (0, 2), (0.08, 0)])
@LIMITS
def test_a_puddles_reflection_leaves_the_dry_road_ground(run, limits, slope, depth):
    car = (Kind.CAR, 8, -1, 0.4, 12, 1, 1.1)
    array, _ = seen(Scene.of([car, *WALLS]).on(Ramp(slope, 2)), 128, 1.7)
    wet = (np.hypot(array["wx"] - 5, array["wy"]) < 1) & (array["what"] == Kind.GROUND)
    for name in "xyz":  # the rays go on under the road, to the car's image
        array[name][wet] *= (8 + np.linspace(0, depth, 7)[np.arange(wet.sum()) % 7]) / array["wx"][
            wet
        ]
    array["what"][wet] = Kind.NOTHING
    kept = run(array, limits).cloud.to_numpy()
    road = kept[kept["what"] == Kind.GROUND]
    assert not ((road["x"] > 0) & (road["x"] < 13) & (np.abs(road["y"]) < 4)).any()
    assert (kept["what"] == Kind.NOTHING).sum() == wet.sum() > 50


def test_range_noise_puts_no_obstacles_on_the_floor_under_steep_beams(run):
    mount = rigid((0, 0, 1.2))
    lidar = Lidar(Scene.of(WALLS), beams=64, fov_deg=(-40, -10), noise=0.02, body_from_sensor=mount)
    result = run(lidar.sweep().cloud, INDOOR, mount)
    assert len(result.cloud) <= 3 and len(result.ground) > 65000


def test_the_platform_at_the_top_of_a_ramp_is_ground(run):
    kept, ground = split(run, INDOOR, warehouse(), 128, 1.0, (17.0, -4.5))
    blocked, free = (
        np.count_nonzero(
            (abs(part["wx"] - 24.5) < 1.3) & (abs(part["wy"] + 4.5) < 1) & (part["wz"] < 1)
        )
        for part in (kept, ground)
    )
    assert free >= 10 and blocked == 0


def outputs_of(**changes):
    """Four outputs, of which `same` and `thinned` may share their ground with the first."""
    own = {
        "other": {"ground.distance": 0.15},
        "same": changes,
        "thinned": {"voxel.mode": "nearest"},
    }
    return {**INDOOR, **IN_BODY, "outputs": {"names": list(own), **own}}


def test_outputs_with_the_same_points_and_limits_find_their_ground_once(run, monkeypatch):
    calls = []

    def counted(method):
        return lambda *args: calls.append(method.__name__) or method(*args)

    for method in (TerrainMode.find, TerrainMode.launch_surface):
        monkeypatch.setattr(TerrainMode, method.__name__, counted(method))
    array, mount = seen(warehouse(), 16, 0.5)
    run.configure(outputs_of())
    calls.clear()  # a new configuration may be warmed up
    run.call("process", Cloud.from_numpy(array), mount)
    assert calls.count("find") == 2 and calls.count("launch_surface") == 2 * bool(run.twin)


@pytest.mark.parametrize(
    "changes, lift",
    [({}, 0), ({}, 0.01), ({"filter.min_range": 3.0}, 0), ({"ground.max_slope": 0.5}, 0)],
    ids=["shared", "own_transform", "own_filter", "own_slope"],
)
def test_sharing_changes_no_output(run, changes, lift):
    array, mount = seen(street().on(Ramp(0.2, 4)), 16, 0.5)
    own_mount = rigid((0, 0, lift), (lift, 0, 0)) @ mount
    settings = outputs_of(**changes)
    run(array, settings, mount)
    own_frames = {"same": {"base_link": own_mount}}
    together = run.call("process", Cloud.from_numpy(array), mount, own_frames=own_frames).outputs
    for name, transform in (("same", own_mount), ("thinned", mount)):
        alone = {**INDOOR, **IN_BODY, **settings["outputs"][name]}
        assert_same(together[name], run(array, alone, transform))
