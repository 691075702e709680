"""A frame's order: what goes out before the pose, what waits for it, and what a fault costs."""

from collections import Counter

import numpy as np
import pytest

from gpu_cloud_node import Pipeline, Scan
from gpu_cloud_node.memory.odometry.tracker import Tracker
from gpu_cloud_node.pipeline.dispatch import Dispatcher
from gpu_cloud_node.tools.simulation import Drive, Lidar

SETTINGS = {
    "max_points": 10_000,
    "voxel.leaf_size": 0.4,
    "odometry.enabled": True,
    "outputs.names": ["fixed"],
    "outputs.fixed.transform.target_frame": "odom",
}


@pytest.fixture(scope="module")
def clouds():
    lidar = Lidar(path=Drive(), beams=16, columns=360)
    return [lidar.sweep(index).cloud for index in range(20, 24)]


@pytest.fixture
def pipeline(backend):
    with Pipeline({**SETTINGS, "backend": backend}) as pipeline:
        yield pipeline


def test_the_cloud_goes_out_before_the_pose_and_one_upload_serves_all(
    pipeline, clouds, monkeypatch
):
    uploads, upload = [], Dispatcher.upload
    monkeypatch.setattr(Dispatcher, "upload", lambda *a: uploads.append(1) or upload(*a))
    seen = []
    for frame in pipeline.steps(Scan(clouds[0])):
        seen.append(([product.topic for product, _ in frame.products], frame.odometry is not None))
        frame.products.clear()
    assert seen == [(["output"], False), (["lidar_odom", "fixed"], True)]
    assert len(uploads) == 1


def test_an_output_in_the_odometrys_frame_is_moved_by_that_frames_pose(pipeline, clouds):
    with Pipeline({"backend": "numpy", "voxel.leaf_size": 0.4}) as plain:
        for cloud in clouds:
            result = pipeline.process(cloud)
            expected = plain.process(cloud, result.odometry.pose).cloud
            np.testing.assert_array_equal(result.outputs["fixed"].cloud.xyz(), expected.xyz())
    assert np.linalg.norm(result.odometry.pose[:3, 3]) > 0.1


def test_a_mistake_in_a_memory_costs_one_pose_and_not_the_device(
    pipeline, clouds, backend, monkeypatch
):
    counts, results = Counter(), []
    for index, cloud in enumerate(clouds):
        with monkeypatch.context() as patch:
            if index == 2:
                patch.setattr(Tracker, "track", lambda *_: 1 / 0)
            *_, frame = pipeline.steps(Scan(cloud))
        counts.update(frame.counts)
        results.append(pipeline.result(frame))
    assert [result.odometry is None for result in results] == [False, False, True, False]
    assert len(results[2].cloud) > 1000 and set(results[2].errors) == {"odometry", "fixed"}
    assert (counts["odometry.errors"], counts["odometry.frames"]) == (1, 3)
    assert results[3].odometry.backend == pipeline.backend == backend and not pipeline.fallbacks
