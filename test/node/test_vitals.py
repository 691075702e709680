"""A sensor's faults, on a clock that the test turns."""

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Settings
from gpu_cloud_node.node.inputs.vitals import Vitals, valid_points
from gpu_cloud_node.tools.simulation import DRIVERS, Lidar

GOOD = Cloud.from_numpy(np.ones((2000, 3), np.float32))
NAN = Cloud.from_numpy(np.full((2000, 3), np.nan, np.float32))
ZEROS = Cloud.from_numpy(np.zeros((2000, 3), np.float32))
EMPTY = Cloud.from_numpy(np.zeros((0, 3), np.float32))


class Sensor:
    def __init__(self, **health):
        self.vitals = Vitals(Settings({"health": health}))
        self.now, self.stamp, self.asked = 0.0, 100.0, 0.0
        self.random = np.random.default_rng(0)

    def send(self, seconds, rate=10.0, cloud=GOOD, stamp_speed=1.0, age=0.05, jitter=0.0, **ask):
        """The faults that reports a second apart show, with the delay and last words of each."""
        start, seen = self.now, {}
        for _ in range(round(seconds * rate)):
            self.now += 1 / rate
            self.stamp += stamp_speed / rate
            arrival = self.now + self.random.uniform(0, jitter / rate)
            self.vitals.add(arrival, round(self.stamp * 1e9), age, cloud)
            if self.now - self.asked >= 1:
                self.asked = self.now
                for kind, words in self.vitals.faults(**ask):
                    seen[kind] = seen.get(kind, [self.now - start])[0], words
        return seen


@pytest.mark.parametrize("rate", [0.2, 1, 10, 30, 400])
def test_a_steady_sensor_is_healthy_with_jitter_a_dropout_and_odd_clouds(rate):
    sensor = Sensor(max_age=0.5)
    seconds = max(20 / rate, 6)
    assert not sensor.send(seconds, rate, jitter=0.9)
    assert not sensor.send(1 / rate, rate, NAN, stamp_speed=0, age=9)
    sensor.now += 15 / rate
    assert not sensor.send(seconds, rate, jitter=0.9)
    assert sensor.vitals.patience == pytest.approx(max(2, 3 / rate), rel=0.15)


@pytest.mark.parametrize(
    ("health", "change", "kind", "words"),
    [
        ({}, {"cloud": NAN}, "points", "all 2000 are NaN or zero"),
        ({}, {"cloud": ZEROS}, "points", "all 2000 are NaN or zero"),
        ({}, {"cloud": EMPTY}, "points", "empty"),
        ({}, {"stamp_speed": 0}, "stamp", "frozen stamps: they have stood at 105.000 s"),
        ({}, {"rate": 1.25}, "rate", "1.25 Hz, where 10 Hz is usual"),
        ({}, {"rate": 1.25, "stamp_speed": 0.125}, "rate", "1.25 Hz"),
        ({}, {"rate": 5}, "rate", "5 Hz"),
        ({"min_rate": 9}, {"rate": 8}, "rate", "8 Hz, where health.min_rate is 9"),
        ({"max_age": 0.5}, {"age": 0.7}, "age", "0.7 s old"),
        ({"max_age": 0.5}, {"age": -37}, "age", "37 s in the future"),
        ({"min_points": 2}, {"cloud": Cloud.from_numpy(np.ones((1, 3)))}, "points", "1 valid"),
    ],
)
def test_a_fault_is_named_within_seconds_and_stays_until_it_ends(health, change, kind, words):
    sensor = Sensor(**health)
    assert not sensor.send(5)
    seen = sensor.send(600, **change)
    assert list(seen) == [kind] and seen[kind][0] <= 4.1 and words in seen[kind][1]
    assert list(dict(sensor.vitals.faults())) == [kind]
    sensor.send(3)
    assert not sensor.send(5)


@pytest.mark.parametrize(
    ("health", "change"),
    [({"min_rate": 1}, {"rate": 1.25}), ({"min_points": 0}, {"cloud": EMPTY}), ({}, {"age": 1e9})],
)
def test_what_the_settings_allow_is_healthy(health, change):
    sensor = Sensor(**health)
    assert not sensor.send(5) and not sensor.send(20, **change)


def test_a_stated_rate_needs_no_healthy_start():
    assert "rate" in Sensor(min_rate=9).send(4, rate=2)
    assert Sensor(min_rate=0.1).vitals.patience == 30


def test_a_backlog_at_the_start_does_not_set_the_usual_rate():
    sensor = Sensor()
    assert not sensor.send(2, rate=100, stamp_speed=10) and not sensor.send(20)


def test_a_recording_may_be_played_slowly_and_loop():
    sensor = Sensor()
    assert not sensor.send(5, by_stamps=True)
    sensor.stamp = 100.0
    assert not sensor.send(60, rate=1, stamp_speed=0.1, by_stamps=True)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_count_near_the_limit_is_exact(driver):
    cloud = Lidar(driver=driver, beams=16, columns=256).sweep().cloud
    xyz = cloud.xyz()
    valid = int((np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)).sum())
    assert valid_points(cloud, valid + 1) == valid_points(cloud, valid) == valid


def test_one_valid_point_between_the_samples_is_found():
    xyz = np.full((100_000, 3), np.nan, np.float32)
    xyz[7] = 1
    assert valid_points(Cloud.from_numpy(xyz), 1) == 1
