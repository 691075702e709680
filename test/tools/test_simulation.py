"""The simulator is other tests' truth, so it is held to geometry that it does not compute."""

import numpy as np
import pytest

from gpu_cloud_node.tools.simulation import (
    DRIVERS,
    Arc,
    Crest,
    Drive,
    Hills,
    Kind,
    Lidar,
    Placed,
    Ramp,
    rigid,
    robot_body,
    room,
    street,
    warehouse,
    warehouse_drive,
)

MOUNT = rigid((1.0, -0.4, 1.9), (0.1, 0.3, 2.0))


def moved(target_from_source, points):
    rotation, translation = target_from_source[..., :3, :3], target_from_source[..., :3, 3]
    return (rotation @ points[..., None])[..., 0] + translation


def signed_distance(scene, points):
    """To the nearest solid; negative inside one."""
    centres, halves = (scene.low + scene.high) / 2, (scene.high - scene.low) / 2
    outside = np.abs(points[:, None] - centres) - halves
    radial = np.linalg.norm((points[:, None] - centres)[..., :2], axis=-1) - halves[:, 0]
    flat = np.where(
        np.isin(scene.kinds, (Kind.POLE, Kind.PERSON)), radial, outside[..., :2].max(-1)
    )
    along, _, up = np.moveaxis(points[:, None] - centres, -1, 0)
    over_slope = np.where(
        scene.kinds == Kind.RAMP, up - along * halves[:, 2] / halves[:, 0], -np.inf
    )
    return np.maximum(np.maximum(flat, outside[..., 2]), over_slope).min(1)


@pytest.mark.parametrize("scene, path", [(street(5), Arc(15, 1.2)), (room(), Arc(0.5, 1))])
def test_each_return_is_the_first_surface_on_its_ray(scene, path):
    lidar = Lidar(scene, path, beams=8, columns=60, body_from_sensor=MOUNT)
    sweep = lidar.sweep(3)
    hits = moved(sweep.world_from_sensor, sweep.deskewed[sweep.valid])
    ground = sweep.ground[sweep.valid]
    assert 0 < ground.sum() < len(hits)
    assert np.abs(hits[ground, 2] - scene.grade * hits[ground, 0]).max() < 1e-9
    assert np.abs(signed_distance(scene, hits[~ground])).max() < 1e-9
    origins = lidar.world_from_sensor(sweep.seconds + sweep.offsets[sweep.valid])[:, :3, 3]
    for share in np.linspace(0.1, 0.99, 12):
        assert signed_distance(scene, origins + share * (hits - origins)).min() > 0


@pytest.mark.parametrize(
    "relief", [Ramp(0.1, 5, 1.0), Ramp(-0.3, -2, 2.0, 6), Crest(0.08), Crest(-0.08), Hills(2, 40)]
)
def test_uneven_ground_is_hit_first_and_carries_the_body(relief):
    scene = street(2).on(relief)
    lidar = Lidar(scene, Arc(5, 0.3), beams=8, columns=60, body_from_sensor=MOUNT)
    sweep = lidar.sweep(3)
    hits = moved(sweep.world_from_sensor, sweep.deskewed[sweep.valid])
    ground = sweep.ground[sweep.valid]

    def clearance(points):
        x, y, z = points.T
        return z - np.tan(np.radians(2)) * x - relief(x, y)

    assert 0 < ground.sum() < len(hits) and relief(np.zeros(1), np.zeros(1)) == pytest.approx(0)
    assert np.abs(clearance(hits[ground])).max() < 1e-5
    assert np.abs(signed_distance(scene, hits[~ground])).max() < 1e-9
    origins = lidar.world_from_sensor(sweep.seconds + sweep.offsets[sweep.valid])[:, :3, 3]
    for share in np.linspace(0.1, 1, 12):
        assert clearance(origins + share * (hits - origins)).min() > -0.01
    before, after = lidar.world_from_body(np.array([1.999, 2.001]))[:, :3, 3]
    assert clearance(before) == pytest.approx(0)
    assert lidar.twist(2.0)[0][2] == pytest.approx((after - before)[2] / 0.002, abs=1e-4)


@pytest.mark.parametrize("name", DRIVERS)
def test_the_published_points_and_times_give_the_truth(name):
    driver = DRIVERS[name]
    lidar = Lidar(path=Arc(15, 1.2), driver=name, beams=16, columns=90, body_from_sensor=MOUNT)
    sweep = lidar.sweep(2)
    cloud, valid = sweep.cloud, sweep.valid
    offsets = sweep.offsets
    if driver.time_field:
        offsets = cloud.to_numpy()[driver.time_field].astype(float) * driver.time_unit
        offsets -= driver.time_absolute * cloud.stamp_ns / 1e9
        assert (offsets.min() < -0.09) == (driver.stamp == "end")
    seconds = (cloud.stamp_ns - lidar.epoch_ns) / 1e9 + offsets[valid]
    world = moved(lidar.world_from_sensor(seconds), cloud.xyz()[valid])
    assert np.abs(world - moved(sweep.world_from_sensor, sweep.deskewed[valid])).max() < 1e-4
    skew = np.abs(cloud.xyz()[valid] - sweep.deskewed[valid]).max()
    assert skew < 1e-4 if driver.instant else skew > 1

    missing = cloud.xyz()[~valid]
    if driver.no_return == "dropped":
        assert not len(missing) and len(cloud) < 16 * 90
    else:
        marks = {"nan": np.isnan(missing), "inf": np.isinf(missing), "zeros": missing == 0}
        assert len(missing) and marks[driver.no_return].all()
    assert cloud.height == {"beam_rows": 16, "beam_columns": 90, "flat": 1}[driver.order]


@pytest.mark.parametrize("path", [Arc(15, 1.2), Arc(3, 0), Drive()])
def test_the_twist_is_the_derivative_of_the_pose(path):
    lidar, seconds, step = Lidar(street(5), path), np.arange(0.05, 60, 0.37), 1e-6
    change = lidar.world_from_body(seconds + step) - lidar.world_from_body(seconds - step)
    rate = np.linalg.inv(lidar.world_from_body(seconds)) @ change / (2 * step)
    linear, angular = lidar.twist(seconds)
    assert np.allclose(rate[:, :3, 3], linear, atol=1e-5)
    assert np.allclose(rate[:, [2, 0, 1], [1, 2, 0]], angular, atol=1e-5)


@pytest.mark.parametrize("path", [Arc(15, 1.2), Drive()])
def test_the_paths_have_no_jump_and_hit_nothing(path):
    lidar = Lidar(path=path)
    places = lidar.world_from_body(np.arange(0, 60, 0.1))[:, :3, 3] + (0, 0, 0.5)
    assert np.linalg.norm(np.diff(places, axis=0), axis=1).max() < 1.51
    assert signed_distance(lidar.scene, places).min() > 1


def test_noise_is_seeded_and_has_the_given_size():
    exact, noisy, again = (Lidar(room(), beams=16, noise=n).sweep().cloud for n in (0, 0.02, 0.02))
    assert np.array_equal(noisy.data, again.data)
    error = np.linalg.norm(noisy.xyz(), axis=1) - np.linalg.norm(exact.xyz(), axis=1)
    assert error.std() == pytest.approx(0.02, rel=0.05)


@pytest.mark.parametrize("name, value", [("driver", "sick"), ("beams", 0), ("fov_deg", (5, -5))])
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Lidar(room(), **{name: value})


def test_the_warehouse_names_what_each_return_hit():
    seen = set()
    for x, y in ((3, 0), (14, -2), (19, -4.5), (33, -2)):
        path, mount = Placed(Arc(1, 0.5), x, y, 1.0), rigid((0.2, 0, 0.9))
        lidar = Lidar(
            warehouse(), path, "ouster", 16, 120, mount, body=robot_body(), fov_deg=(-70, 20)
        )
        sweep = lidar.sweep(3)
        scene, hits = lidar.scene.at(sweep.seconds), moved(sweep.world_from_sensor, sweep.deskewed)
        poses = lidar.world_from_body(sweep.seconds + sweep.offsets)
        own, solid = sweep.kinds == Kind.ROBOT, sweep.solids >= 0
        on_body = moved(np.linalg.inv(poses[own]), hits[own])
        assert np.abs(signed_distance(robot_body(), on_body)).max() < 1e-9
        assert np.allclose(hits[sweep.kinds == Kind.YARD, 2], -1.2)
        assert np.array_equal(sweep.kinds == Kind.NOTHING, ~sweep.valid)
        assert (
            np.median(abs(hits[sweep.ground, 2] - scene.height(*hits[sweep.ground, :2].T))) < 1e-9
        )
        rows, hits, origins = sweep.solids[solid], hits[solid], (poses @ mount)[solid, :3, 3]
        assert np.array_equal(scene.kinds[rows], sweep.kinds[solid])
        assert ((scene.low[rows] - 1e-9 < hits) & (hits < scene.high[rows] + 1e-9)).all()
        assert np.abs(signed_distance(scene, hits)).max() < 1e-9
        assert signed_distance(scene, origins + 0.9 * (hits - origins)).min() > 0
        seen |= set(sweep.kinds)
    assert seen >= set(Kind) - {Kind.CAR, Kind.FURNITURE, Kind.POLE, Kind.NOTHING}


def test_the_warehouse_drive_closes_its_lap_on_a_clear_floor():
    lidar = Lidar(warehouse(3), warehouse_drive(2.0))
    seconds = np.arange(0, 60, 0.5)
    places = lidar.world_from_body(seconds)[:, :3, 3]
    assert not places[:, 2].any() and np.linalg.norm(np.diff(places, axis=0), axis=1).max() < 1.01
    for moment, place in zip(seconds, places):
        assert signed_distance(lidar.scene.at(moment), place[None] + (0, 0, 1.0)).min() > 0.7


def test_a_seed_moves_only_the_goods_and_people_walk_back():
    first, second = warehouse(0), warehouse(1)
    fixed = [s.low[~np.isin(s.kinds, (Kind.GOODS, Kind.PALLET))] for s in (first, second)]
    assert np.array_equal(*fixed) and not np.array_equal(first.low[-9:], second.low[-9:])
    assert np.allclose(
        [first.walkers[0].place(t) for t in (0, 5, 20)], [(2, -1), (8, -1), (14, -1)]
    )
