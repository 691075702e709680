"""A LiDAR of 10 Hz, merged with a camera of 30 Hz that sees only the floor."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Scan
from gpu_cloud_node.tools.simulation import Arc, rigid
from test.registration.drives import CIRCLE, sweeps
from test.registration.scenes import assert_near, moved

SPEED = 3.0
LIDAR = replace(CIRCLE, path=Arc(SPEED, 0.0), body_from_sensor=rigid((0, 0, 1.8)))
K = [40, 0, 15.5, 0, 40, 11.5, 0, 0, 1]
FLOOR = np.full((24, 32), 1000, np.uint16)
DOWN = rigid((1, 0, 1), (np.pi, 0, 0))
BASE = {"transform.target_frame": "base"}


def image(stamp_ns):
    return Scan(Cloud.from_depth(FLOOR, K, None, stamp_ns, "camera"), DOWN)


@pytest.mark.parametrize("source", ["none", "lidar"])
def test_only_the_sweeps_are_matched_and_they_place_the_images_between(make, source):
    outputs = {"names": ["fixed"], "fixed.transform.target_frame": "odom"}
    pipeline = make({**BASE, "deskew.source": source, "voxel.mode": "none", "outputs": outputs})
    floor = moved(image(0).cloud.xyz(), DOWN)
    for index, sweep in enumerate(sweeps(LIDAR, 4)):
        stamp_ns = sweep.cloud.stamp_ns
        found = pipeline.merge([image(stamp_ns), Scan(sweep.cloud, LIDAR.body_from_sensor)])
        assert not found.odometry.lost and not found.odometry.degenerate
        assert_near(found.odometry.pose, rigid((SPEED * index / 10, 0, 0)), 0.04, 0.3)
        for seconds in (1 / 30, 2 / 30):
            between = pipeline.merge([image(stamp_ns + round(seconds * 1e9)), None])
            assert between.odometry is None
            assert ("fixed" in between.outputs) == bool(index)  # the first sweep shows no speed
            if index:
                true = np.add(floor, (SPEED * (index / 10 + seconds), 0, 0))
                np.testing.assert_allclose(between.outputs["fixed"].cloud.xyz(), true, atol=0.04)


def test_cameras_are_matched_where_they_are_all_that_there_is(make):
    silent_lidar, cameras = make(BASE), make(BASE)
    found = [silent_lidar.merge([image(n * 4 * 10**8), None]).odometry for n in range(1, 5)]
    assert [odometry is not None for odometry in found] == [False, False, False, True]
    cameras.merge([image(1), image(1)])
    assert cameras.merge([None, image(10**8)]).odometry is not None
