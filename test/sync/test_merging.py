"""Simulated sensors through a backlog, with their clouds arriving as drivers would send them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gpu_cloud_node import Settings, SettingsError
from gpu_cloud_node.node.supervision.health import Health
from gpu_cloud_node.sync import Arrival, Backlog
from gpu_cloud_node.tools.simulation import EPOCH_NS, Lidar, Scene


@cache
def sweep(driver, rate, start):
    """The cloud whose first point is taken `start` seconds into the run."""
    epoch_ns = EPOCH_NS + round(start * 1e9)
    scene = Scene(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0, int))  # bare ground
    return (
        Lidar(scene, driver=driver, rate=rate, beams=2, columns=32, epoch_ns=epoch_ns).sweep().cloud
    )


def sensor(driver="ouster", rate=10, phase=0.0, delay=0.005, seconds=3):
    """(arrival, start of the sweep, cloud) of each turn."""
    starts = np.arange(phase, seconds, 1 / rate).round(6).tolist()
    return [(start + 1 / rate + delay, start, sweep(driver, rate, start)) for start in starts]


def merged(*sensors, **settings):
    """Each frame as when its sweeps began, the seconds that each frame waited, and the health."""
    health, frames, waits, names = Health(), [], [], "abcd"[: len(sensors)]
    backlog = Backlog(health)
    values = {"merge": {"inputs": list(names), **settings}, "transform.source": "fixed"}
    backlog.configure(Settings(values), names)
    events = sorted((e[0], i, *e[1:]) for i, events in enumerate(sensors) for e in events)
    starts = {}

    def close(now):
        while backlog.group(now) is not None:
            backlog.resolve(now)
            frame = backlog.pop()
            frames.append([starts.get(id(cloud)) if cloud else None for cloud in frame.clouds])
            waits.append(now - frame.arrived)

    for now, index, start, cloud in events:
        while backlog.deadline is not None and backlog.deadline < now:
            close(backlog.deadline)
        starts[id(backlog.add(index, Arrival(cloud, now)))] = start
        close(now)
    assert len(backlog) <= len(sensors)  # the run's last frame may be open
    return frames, waits, health


def assert_blames_none(health):
    assert (health.problems(), health.drops, health.counts) == ([], {}, {})


@pytest.mark.parametrize("window", [0.05, 0.5])
@pytest.mark.parametrize("other", ["hesai", "ouster", "livox", "nebula"])
def test_a_stamp_at_the_end_meets_a_stamp_at_the_start(other, window):
    frames, waits, health = merged(sensor("velodyne"), sensor(other), window=window)
    assert frames == [[k / 10, k / 10] for k in range(30)]
    assert max(waits) == 0
    assert_blames_none(health)


def test_an_offset_stands_in_for_point_times():
    bare = sensor("robosense_xyzif")
    late = [(now, start, replace(c, stamp_ns=c.stamp_ns + 10**8)) for now, start, c in bare]
    frames, _, health = merged(sensor(), late, stamp_offsets=[0, -0.1])
    assert frames == [[k / 10, k / 10] for k in range(30)]
    assert_blames_none(health)
    with pytest.raises(SettingsError, match="stamp_offsets has 1 numbers"):
        merged(bare, late, stamp_offsets=[0.1])


@pytest.mark.parametrize("phase", [0.0, 0.013, 0.025, 0.04, 0.07])
@pytest.mark.parametrize("rates", [(10, 20), (20, 10), (10, 15), (5, 20)])
def test_a_slower_sensor_joins_the_frames_that_it_is_due_in(rates, phase):
    sensors = sensor(rate=rates[0]), sensor("hesai", rates[1], phase % (1 / rates[1]))
    frames, _, health = merged(*sensors)
    assert_blames_none(health)
    fast = rates.index(max(rates))
    assert all(frame[fast] is not None for frame in frames[1:-1])
    for index, sent in enumerate(sensors):
        served = [frame[index] for frame in frames if frame[index] is not None]
        assert served == [start for _, start, _ in sent][: len(served)]
        assert len(served) >= len(sent) - 2


@pytest.mark.parametrize("seed", range(12))
def test_unsynchronised_sensors_share_every_frame_with_no_tuning(seed):
    rng = np.random.default_rng(seed)
    drivers = ("velodyne", "hesai", "ouster", "livox")[: 2 + seed % 3]
    sensors = [sensor(d, 10, rng.integers(100) / 1e3, rng.uniform(0, 0.06)) for d in drivers]
    frames, waits, health = merged(*sensors)
    assert_blames_none(health)
    assert len(frames) >= 29
    assert all(None not in frame and np.ptp(frame) < 0.08 for frame in frames[1:])
    assert max(waits[1:]) == 0


@pytest.mark.parametrize("speed", [0.1, 0.5, 3.0])
def test_the_waiting_follows_a_bag_that_is_played_slowly_or_fast(speed):
    def played(seconds):
        sensors = sensor(seconds=seconds), sensor(rate=20, phase=0.03, seconds=seconds)
        return merged(*([(now / speed, *rest) for now, *rest in each] for each in sensors))[2]

    early, whole = played(1), played(4)  # it takes a few clouds to learn the pace
    assert (whole.counts, whole.drops) == (early.counts, early.drops)
    assert whole.drops.total() <= 2


def test_drifting_phases_blame_nobody():
    frames, _, health = merged(sensor(seconds=8), sensor(rate=10.2, seconds=8))
    assert_blames_none(health)
    assert sum(None in frame for frame in frames) <= 2  # the faster one gains 1.6 turns


@pytest.mark.parametrize(("rate", "phase"), [(10, 0.0), (10, 0.045), (5, 0.0)])
def test_a_lost_cloud_is_blamed_once_and_costs_no_other(rate, phase):
    lossy = sensor(rate=rate, phase=phase, delay=0.03)
    del lossy[7]
    frames, _, health = merged(sensor(), lossy)
    assert (health.counts, health.drops) == ({"missing.b": 1}, {})
    assert [b for _, b in frames if b is not None] == [start for _, start, _ in lossy]


def test_a_dead_sensor_is_named_and_delays_each_frame_by_the_window():
    frames, waits, health = merged(sensor(), sensor(seconds=1))
    assert health.counts == {"missing.b": len(frames) - 10}
    assert waits[10:] == pytest.approx([0.05] * (len(frames) - 10))


@pytest.mark.parametrize("window", [0.05, 2.0])
@pytest.mark.parametrize("error", [-1e9, -5, 5, 1e9])
def test_a_stray_stamp_costs_only_its_own_frame(error, window):
    faulty = sensor("robosense_xyzif", phase=0.02)
    now, start, cloud = faulty[10]
    faulty[10] = now, start, replace(cloud, stamp_ns=cloud.stamp_ns + int(error * 1e9))
    frames, _, health = merged(sensor(), faulty, window=window)
    whole = [frame for frame in frames if None not in frame]
    assert whole == [[k / 10, round(k / 10 + 0.02, 6)] for k in range(30) if k != 10]
    assert not health.drops


def test_a_long_window_holds_at_most_64_clouds_of_an_input():
    health = Health()
    backlog = Backlog(health)
    backlog.configure(Settings({"merge": {"inputs": ["a", "b"], "window": 50}}), "ab")
    served = []
    for now, _, cloud in sensor(seconds=10):
        backlog.add(0, Arrival(cloud, now))
        backlog.group(now)
        backlog.resolve(now)
        served += filter(None, [backlog.pop()])
        assert len(backlog) <= 64
    assert (len(served), health.drops) == (36, {})
