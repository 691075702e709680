"""The serialized path in a running node: bad bytes, waiting clouds, and the way back to rclpy."""

import struct

import numpy as np

from gpu_cloud_node.formats import cdr
from gpu_cloud_node.tools.simulation import Lidar
from test.node.harness import SECOND, assert_carries, small, xyz

BROKEN = ("-m", "test.node.peers", "patched_node", "empty_takes")
AS_IT_CAME = {"voxel.mode": "none"}


def written(cloud):
    return cdr.head_of(cloud) + cloud.data.tobytes() + b"\1"


def test_bad_bytes_are_counted_drops(rig):
    from rclpy.utilities import get_rmw_implementation_identifier

    rig.start({"transport.mode": "serialized"})
    good = written(small())
    huge = struct.pack("<I", 2**32 - 1)
    size_at = len(cdr.head_of(small())) - 4
    faults = [
        good[:40],
        good[:12] + huge + good[16:],
        good[:size_at] + huge + good[size_at + 4 :],
    ]
    if "fastrtps" in get_rmw_implementation_identifier():  # Cyclone DDS refuses these itself
        faults += [b"\0\x63" + good[2:], b"\0\3" + good[2:16]]  # the second goes to rclpy
    count = len(faults)
    for fault in faults:
        rig.send(fault)
        assert rig.serve(good + b"trailing").width == 1
    rig.status(received=2 * count, published=count, dropped=count, lost=0)


def test_a_message_beyond_the_limit_is_one_drop(rig):
    rig.start({"transport.mode": "serialized"}, program=(*BROKEN[:-1], "small_messages"))
    rig.logged("input as reliable")
    rig.serve(small())  # which ends the overlap of two subscriptions
    rig.send(small(np.ones((5000, 3))))
    rig.serve(small())
    rig.status(received=3, published=2, lost=0, **{"dropped.too_large": 1})


def test_results_are_published_from_where_they_lie(run):
    from gpu_cloud_node.node.transport.wire import _serialized

    cloud = Lidar(beams=16, columns=256).sweep().cloud
    result = run(cloud, {"ground.mode": "plane"})
    clouds = result.cloud, result.ground
    expected = [written(each) for each in clouds]
    messages = [_serialized(each) for each in clouds]
    assert [message.tobytes() for message in messages] == expected
    assert all(np.shares_memory(m, each.data) for m, each in zip(messages, clouds))


def test_waiting_clouds_of_any_size_keep_their_bytes(rig, backend):
    waits = {"deskew.source": "imu", "deskew.timeout": 60, "cuda.min_points": 0}
    rig.start({"transport.mode": "serialized", "backend": backend, **AS_IT_CAME, **waits})
    rng, clouds = np.random.default_rng(0), []
    for index, count in enumerate((50, 50, 40, 30000, 50, 45), 1):
        times = np.linspace(0, 10**8, count).astype("u4")
        clouds.append(small(rng.uniform(1, 9, (count, 3)), index * SECOND, t=times))
        rig.send(clouds[-1])
        if index % 3 == 0:
            rig.status(pending=index)
    rig.set({"deskew.source": "none"})
    for cloud in clouds:
        assert np.array_equal(xyz(rig.take()), cloud.xyz())


def test_both_paths_publish_the_same_and_change_live(rig):
    rig.start({"transport.mode": "auto", **AS_IT_CAME})
    cloud = small([(1, 2, 3), (4, 5, 6)], 2**31 * SECOND - 1, "lidär", ring=np.uint8([1, 2]))
    assert rig.status()["transport"] == "serialized"
    first = rig.serve(cloud)
    rig.set({"transport.mode": "rclpy"})
    assert rig.serve(cloud) == first
    assert_carries(first, type(cloud)(**{**vars(cloud), "is_dense": True}))
    rig.status(lambda status: status["transport"] == "rclpy", published=2, lost=0)


def test_a_middleware_that_fails_the_trial_gets_rclpy_and_says_why(rig):
    rig.start({"transport.mode": "auto"}, program=BROKEN)
    assert rig.serve(small()).width == 1
    status = rig.status(published=1)
    assert status["transport"] == "rclpy" and "unreadable" in status["transport_reason"]
    assert rig.log.count("clouds go through rclpy") == 1
    assert "unreadable" in rig.try_set({"transport.mode": "serialized"}).reason


def test_insisting_on_it_there_is_refused(rig):
    assert "transport.mode" in rig.refused({"transport.mode": "serialized"}, program=BROKEN)
