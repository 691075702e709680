"""What the grid keeps and what it forgets, against the simulator's scenes."""

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Scan
from gpu_cloud_node.tools.simulation import Kind, Scene, Walker, pallet, rigid, robot_body
from test.grid.scenes import FLOOR, around, cells, drive, free_share, hall, lidar, occupied

BOX = (Kind.GOODS, 4, -0.3, 0, 4.6, 0.3, 0.6)
POLE = (Kind.POLE, 3, 1.5, 0, 3.03, 1.53, 1.2)


@pytest.mark.parametrize("beams", [16, 64])
def test_it_keeps_what_it_no_longer_sees_and_the_floor_stays_clean(make, beams):
    low, bar = pallet(5, 0), (Kind.OVERHANG, 4.5, -2.5, 0.8, 4.55, -1, 0.84)
    gantry = (Kind.OVERHANG, 2.5, -7, 1.7, 3.5, 7, 2)
    sensor = lidar(hall(low, bar, POLE, gantry), beams, speed=1.5)
    result = drive(make(), sensor, range(27), jitter=0.02, strays=30)
    assert (cells(result, 4.25, 4.55, -0.35, 0.35) == 100).any(axis=1).all()  # 0.5 m ahead now
    assert (cells(result, 4.4, 4.65, -2.4, -1.1) == 100).any(axis=1).mean() > 0.9
    found = [occupied(result, *around(solid)) for solid in (low, bar, POLE)]
    assert found[2] and occupied(result, *FLOOR) - sum(found) <= 3
    assert free_share(result, 2.5, 3.5, -1, 1) > 0.99  # under the gantry


@pytest.mark.parametrize("beams, speed, walls", [(16, 1.0, True), (16, 0, False), (64, 1.0, True)])
def test_people_leave_no_trail_after_a_second(make, beams, speed, walls):
    people = Walker((5, -2), (5, 5)), Walker((1, -1.2), (9, -1.2), 1.4), Walker((-6, 2), (-6, -5))
    pipeline, scene = make(), hall(walkers=people) if walls else Scene.of([])
    sensor = lidar(
        scene if walls else Scene(scene.low, scene.high, scene.kinds, walkers=people), beams, speed
    )
    result = drive(pipeline, sensor, range(22), jitter=0.01)
    xy = result.cloud.xyz()[:, :2]
    xy = xy[(abs(xy[:, 1]) < 6.7) & (xy[:, 0] > -8.7)]
    ways = np.array([[one.place(t) for t in np.linspace(1.1, 2.1, 21)] for one in people])
    distances = np.linalg.norm(xy[:, None, None] - ways, axis=-1)
    assert distances.min(axis=(1, 2)).max() < 0.35
    assert (distances[:, :, -1].min(axis=0) < 0.3).all()


@pytest.mark.parametrize("beams", [16, 128])
def test_what_is_taken_away_is_forgotten(make, beams):
    pipeline, things = make(), (BOX, POLE, pallet(-2.8, 0))
    result = drive(pipeline, lidar(hall(*things), beams), range(4))
    assert all(occupied(result, *around(solid)) for solid in things)
    assert not occupied(drive(pipeline, lidar(hall(), beams), range(4, 13)), *FLOOR)


def test_a_pallet_in_the_blind_zone_stays_when_its_load_is_lifted(make):
    pipeline, low, load = make(), pallet(3, 0), (Kind.GOODS, 2.45, -0.35, 0.144, 3.55, 0.35, 1.2)
    drive(pipeline, lidar(hall(low, load)), range(16))
    result = drive(pipeline, lidar(hall(low), x=1.4), range(16, 22))
    xyz = result.cloud.xyz()
    xyz = xyz[(abs(xyz[:, 0] - 3) < 1) & (abs(xyz[:, 1]) < 1)]
    assert xyz[:, 2].max() < 0.3 and (cells(result, 2.3, 2.55, -0.3, 0.3) == 100).any(axis=1).all()


def test_a_pole_stays_while_it_slips_between_the_columns(make):
    pipeline, pole = make(), (Kind.POLE, 6, 0.02, 0, 6.03, 0.05, 1.5)
    drive(pipeline, lidar(hall(pole), 16, speed=-1.0, x=4), range(12))
    away = [lidar(hall(pole), 16, x=x) for x in (1.8, 0.8, -0.2)]
    assert not (away[-1].sweep().kinds == Kind.POLE).any()
    for number, sensor in enumerate(away):
        result = drive(pipeline, sensor, range(12 + number, 13 + number))
    assert occupied(drive(pipeline, away[-1], range(15, 30)), *around(pole))
    assert occupied(result, *around(pole))


@pytest.mark.parametrize("frames, jitter, share", [(55, 0, 1), (60, 0.02, 0.8)])
def test_a_bar_stays_when_a_beam_slides_off_it(make, frames, jitter, share):
    """The beam at -1 degree leaves its top at 2.9 m, and is about 1 cm above it at the end."""
    bar = (Kind.OVERHANG, 4, -1, 0.41, 4.04, 1, 0.45)
    pipeline = make({"grid.size": 9.6, "ground.mode": "height", "ground.max_z": 0.1})
    result = drive(pipeline, lidar(hall(bar), 16, speed=0.3, columns=1024), range(frames), jitter)
    assert (cells(result, 3.9, 4.15, -0.8, 0.8) == 100).any(axis=1).mean() >= share


def test_with_no_floor_in_sight_or_known_a_low_box_is_an_obstacle(make_on, backend):
    """An odometry's frame may start at the sensor, so its z = 0 is no floor."""
    sweep = lidar(hall(BOX)).sweep()
    cloud = Cloud.from_numpy(sweep.cloud.to_numpy()[sweep.kinds.ravel() != Kind.GROUND], 1, "lidar")
    pipeline = make_on(backend, {"grid.size": 9.6, "filter.max_range": 4.4})
    result = pipeline.process(cloud, frames={"odom": np.eye(4)})
    assert result.stats.sensor_height is None
    assert occupied(result, *around(BOX)) > 10 and not (result.grid.data == 0).any()


@pytest.mark.parametrize("removal", ["crop", "range"])
def test_the_robots_body_hides_a_box_and_does_not_clear_it(make, removal):
    body = {"crop.boxes": ["body"], "crop.body.frame": "lidar", "crop.body.invert": True}
    body |= {"crop.body.min": [-1, -1, -0.6], "crop.body.max": [0.6, 1, 2]}
    pipeline = make(body if removal == "crop" else {"filter.min_range": 0.9})
    box = (Kind.GOODS, -3, -0.3, 0, -2.5, 0.3, 0.6)
    before = occupied(drive(pipeline, lidar(hall(box)), range(2)), *around(box))
    wall = robot_body().plus([(Kind.ROBOT, -0.5, -0.3, 0, -0.4, 0.3, 1.5)])
    after = drive(pipeline, lidar(hall(box), body=wall), range(2, 8))
    assert occupied(after, *around(box)) == before > 10


def test_decay_forgets_only_what_is_not_seen_again(make):
    pipeline = make({"grid.decay": 0.5})
    drive(pipeline, lidar(hall(BOX, POLE)), [0])
    screen = (Kind.WALL, 2, -0.5, 0, 2.1, 0.5, 2)
    assert occupied(drive(pipeline, lidar(hall(BOX, POLE, screen)), range(1, 5)), *around(BOX))
    result = drive(pipeline, lidar(hall(BOX, POLE, screen)), range(5, 7))
    assert not occupied(result, *around(BOX)) and occupied(result, *around(POLE))


def test_merged_sensors_look_from_their_own_places(make_on, backend):
    """From the first sensor's place, the second one's rays would run through the box."""
    pipeline, screen = make_on(backend, {"grid.size": 12.8}), (Kind.WALL, 2, -1, 0, 2.1, 1, 3)
    box, other = (Kind.GOODS, 3, -0.3, 0, 3.3, 0.3, 0.6), (Kind.GOODS, 6, 2, 0, 6.5, 2.5, 1)

    def merge(scene, index, places=(0, 4.5), half=False):
        sweeps = [lidar(scene, 16, x=x).sweep(index) for x in places]
        clouds = [sweep.cloud for sweep in sweeps]
        if half:
            points = clouds[1].to_numpy()
            clouds[1] = Cloud.from_numpy(points[points["x"] > 0], clouds[1].stamp_ns, "lidar")
        return pipeline.merge(
            [Scan(c, frames={"odom": s.world_from_sensor}) for c, s in zip(clouds, sweeps)]
        )

    assert occupied(merge(hall(screen, box, other), 0), *around(other))
    for index in (1, 2, 3):
        result = merge(hall(screen, box), index, half=True)
    assert occupied(result, *around(box)) and not occupied(result, *around(other))


def test_a_narrow_view_in_an_optical_frame_clears_only_what_it_sees(make):
    pipeline, optical = make(), rigid((0, 0, 0), (-np.pi / 2, 0, -np.pi / 2))
    side = (Kind.GOODS, 3, 1.4, 0, 3.4, 1.8, 0.8)

    def look(scene, index, yaw):
        mount = rigid((0, 0, 0.6), (0, 0.2, yaw))
        sweep = lidar(scene, 128, columns=1024, fov_deg=(-28, 28), body_from_sensor=mount).sweep(
            index
        )
        xyz = sweep.deskewed[abs(sweep.deskewed[:, 1]) < 0.7 * sweep.deskewed[:, 0]]
        cloud = Cloud.from_numpy(np.float32(xyz @ optical[:3, :3]), sweep.cloud.stamp_ns, "optical")
        return pipeline.process(cloud, frames={"odom": sweep.world_from_sensor @ optical})

    look(hall(BOX, side), 0, 0.0)
    for index in range(1, 6):
        result = look(hall(), index, -0.35)
    assert occupied(result, *around(side)) > 8 and not occupied(result, *around(BOX))
    assert free_share(result, 1.5, 3, -0.5, 0.5) > 0.95 and (cells(result, -6, 0, -6, 6) < 0).all()
