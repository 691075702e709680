"""Several sensors through the node."""

import signal
from itertools import permutations, product

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.simulation import Lidar, rigid
from test.node import motion
from test.node.harness import SECOND, WARN, PointCloud2, assert_carries, on_numpy, small, stamp, xyz

TENTH = SECOND // 10


def merging(*topics, **more):
    return {
        "merge.inputs": list(topics),
        "merge.window": 60,
        "merge.source_field": "source",
        "transform.source": "fixed",
        "transform.target_frame": "base",
        **more,
    }


def sources(msg):
    return Cloud.from_msg(msg).to_numpy()["source"].tolist()


def test_the_order_of_arrival_does_not_matter(rig, backend):
    drivers = ("ouster", "velodyne", "hesai")
    settings = merging(*drivers, **{"merge.translations": [0, 0, 0, 1, 0, 0, 0, 1, 0]})
    topics = [rig.publisher(PointCloud2, driver) for driver in drivers]
    rig.start({**settings, "backend": backend, "cuda.min_points": 0}).sync(*topics)
    pipeline = on_numpy(settings)
    sensors = [
        Lidar(driver=driver, beams=16, columns=128, frame_id=driver, epoch_ns=10**18 + shift_ns)
        for driver, shift_ns in zip(drivers, (0, 10_000_000, 20_000_000))
    ]
    for index, order in enumerate(permutations(range(3))):
        clouds = [sensor.sweep(index).cloud for sensor in sensors]
        for place in order:
            rig.send(clouds[place], topics[place])
        assert_carries(rig.take(), pipeline.merge(clouds).cloud)
    assert rig.status(received=18, published=18, frames=6)["backend"] == backend


def test_a_dead_or_late_sensor_is_left_out_and_named(rig):
    front, rear = (rig.publisher(PointCloud2, topic) for topic in ("front", "rear"))
    rig.start(merging("front", "rear")).sync(front, rear)

    def send(topic, tenths):
        rig.send(small([(1 if topic is front else -1, 0, 0)], tenths * TENTH), topic)

    send(front, 1), send(front, 2), send(rear, 2)  # rear has lost its first sweep
    first, second = rig.take(), rig.take()
    assert (stamp(first), sources(first)) == (TENTH, [0])
    assert (stamp(second), sources(second)) == (2 * TENTH, [0, 1])

    rig.set({"merge.window": 0.05})
    send(front, 3)
    assert sources(rig.take()) == [0]
    send(rear, 3)
    status = rig.status(received=5, published=4, dropped=1)
    assert (status.level, status["dropped.late"]) == (WARN, "1")
    assert status[f"missing.{rig.namespace}/rear"] == "2"
    assert f"without {rig.namespace}/rear" in status.message


def test_merging_can_be_switched_on_and_off_live(rig):
    front, rear = (rig.publisher(PointCloud2, topic) for topic in ("front", "rear"))
    rig.start()
    rig.set(merging("front", "rear"))
    rig.send(small(), front)
    rig.send(small([(5, 5, 5)]), rear)
    assert sources(rig.take()) == [0, 1]
    rig.send(small(stamp_ns=2 * SECOND), front)
    rig.status(pending=1)
    rig.wait(lambda: not rig.input.get_subscription_count())
    rig.set({"merge.inputs": [""]})
    assert stamp(rig.serve(small(stamp_ns=3 * SECOND))) == 3 * SECOND
    assert "dropped a cloud (reconfigured" in rig.log


def test_deep_queues_get_every_frame_served_though_each_outlasts_the_window(rig):
    topics = {name: rig.publisher(PointCloud2, name) for name in ("front", "rear")}
    settings = {"merge.window": 0.005, "outliers.mode": "statistical", "outliers.mean_k": 50}
    for name in topics:
        key = f"qos_overrides.{rig.namespace}/{name}.subscription"
        settings |= {f"{key}.reliability": "reliable", f"{key}.depth": 200}
    rig.start(merging(*topics, **settings)).sync(*topics.values())
    noise = np.random.default_rng(0).uniform(-50, 50, (2000, 3))
    rig.process.send_signal(signal.SIGSTOP)
    for tenths, topic in product(range(120), topics.values()):
        if (tenths, topic) != (1, topics["rear"]):  # from here on, rear is read one sweep ahead
            rig.send(small(noise, tenths * TENTH), topic)
    rig.process.send_signal(signal.SIGCONT)
    status = rig.status(received=239, pending=0)
    assert not status.count("dropped.overload")  # a cloud that DDS delivers late may still be late


def test_the_ground_topic_cannot_be_an_input(rig):
    settings = merging("front", "ground", **{"ground.mode": "height"})
    assert "'ground' is both an input and the output" in rig.refused(settings)


def test_sensors_are_deskewed_to_the_earliest_stamp(rig):
    mounts = {
        "front": ([2.0, 0.0, 1.0], [0.0, 0.0, 0.0]),
        "rear": ([-2.0, 0.0, 1.0], [0.0, 0.0, 3.0]),
    }
    translations, rotations = ([*a, *b] for a, b in zip(*mounts.values()))
    settings = {"merge.translations": translations, "merge.rotations_rpy": rotations}
    settings |= {"voxel.mode": "none", "deskew.source": "odom", "deskew.timeout": 60}
    topics = [rig.publisher(PointCloud2, name) for name in mounts]
    odom = rig.publisher(motion.Odometry, "odom")
    rig.start(merging(*mounts, **settings)).sync(odom, *topics)
    sensors, sweeps = two_sweeps(mounts)
    for topic, sweep in zip(topics, sweeps):
        rig.send(sweep.cloud, topic)
    for seconds in np.arange(-1, 20) * 0.01:
        odom.publish(motion.odom(sensors[0], seconds))
    base_from_world = np.linalg.inv(sensors[0].world_from_body(0.0))
    assert_within_5_mm(rig.take(), sweeps, base_from_world)


def two_sweeps(mounts):
    """Of sensors on one body. The second turns faster, and starts 40 ms after the first."""
    sensors = [
        motion.lidar(body_from_sensor=rigid(*mount), frame_id=name, rate=rate)
        for (name, mount), rate in zip(mounts.items(), (10, 25))
    ]
    return sensors, [sensor.sweep(index) for index, sensor in enumerate(sensors)]


def assert_within_5_mm(msg, sweeps, target_from_world):
    assert stamp(msg) == sweeps[0].cloud.stamp_ns
    for index, sweep in enumerate(sweeps):
        own = xyz(msg)[np.array(sources(msg)) == index]
        assert motion.error(own, sweep, target_from_world @ sweep.world_from_sensor) < 0.005
