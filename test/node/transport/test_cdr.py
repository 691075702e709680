"""The CDR reader and writer against rosbags', and against damaged messages. Needs no ROS."""

import random
import struct

import numpy as np
import pytest

from gpu_cloud_node import Cloud
from gpu_cloud_node.errors import CloudError
from gpu_cloud_node.formats import cdr
from gpu_cloud_node.tools.simulation import DRIVERS, Lidar

KIND = "sensor_msgs/msg/PointCloud2"


def sweep(driver, frame_id="lidar"):
    cloud = Lidar(driver=driver, beams=4, columns=8).sweep().cloud
    return Cloud(
        cloud.data, cloud.layout, cloud.width, cloud.height, -1_500_000_000, frame_id, True
    )


def written(cloud):
    return cdr.head_of(cloud) + cloud.data.tobytes() + bytes([cloud.is_dense])


def read(serialized, reader=None):
    return (reader or cdr.Reader()).read(np.frombuffer(serialized, np.uint8))


def summary(cloud):
    sizes = cloud.width, cloud.height, cloud.stamp_ns
    return cloud.layout, *sizes, cloud.frame_id, cloud.is_dense, cloud.data.tobytes()


@pytest.mark.parametrize("driver", DRIVERS)
def test_rosbags_reads_ours_and_we_read_its_in_either_byte_order(driver):
    typesys = pytest.importorskip("rosbags.typesys", reason="needs the tools extra")
    store, reader = typesys.get_typestore(typesys.Stores.ROS2_JAZZY), cdr.Reader()
    for frame_id in ("", "a", "ab", "abc", "lidär"):  # every padding
        cloud = sweep(driver, frame_id)
        msg = store.deserialize_cdr(written(cloud), KIND)
        assert summary(Cloud.from_msg(msg)) == summary(cloud)
        for little in (True, True, False):
            theirs = bytes(store.serialize_cdr(msg, KIND, little_endian=little))
            assert summary(read(theirs + b"\xff\xff\xff", reader)) == summary(cloud)


def test_every_truncation_is_refused_also_after_a_whole_message():
    whole, reader = written(sweep("velodyne")), cdr.Reader()
    for size in range(len(whole)):
        read(whole, reader)
        with pytest.raises(CloudError):
            read(whole[:size], reader)


@pytest.mark.parametrize("seed", range(8))
def test_damage_gives_a_cloud_within_the_message_or_an_error(seed):
    rng, reader = random.Random(seed), cdr.Reader()
    cloud = sweep(rng.choice(list(DRIVERS)))
    whole, head, outcomes = written(cloud), len(cdr.head_of(cloud)), set()
    extremes = (0, 1, 3, 129, len(whole), 2**16, 2**31 - 1, 2**31, 2**32 - 1)
    for _ in range(500):
        damaged = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            if rng.random() < 0.5:
                damaged[rng.randrange(head)] = rng.randrange(256)
            else:
                struct.pack_into("<I", damaged, rng.randrange(0, head, 4), rng.choice(extremes))
        damaged = bytes(damaged[: rng.choice((None, None, rng.randrange(len(whole))))])
        results = []
        for each in (reader, cdr.Reader()):  # what it has read before makes no difference
            try:
                results.append(summary(read(damaged, each)))
            except CloudError as error:
                results.append(error.reason)
        assert results[0] == results[1]
        assert isinstance(results[0], str) or len(results[0][-1]) < len(damaged)
        outcomes.add(type(results[0]))
        assert summary(read(whole, reader)) == summary(cloud)
    assert outcomes == {str, tuple}
