"""A pose track that jumps, against the same track without the jump."""

import numpy as np
import pytest

from gpu_cloud_node import Pipeline, PoseTrack
from gpu_cloud_node.sync.history import MotionHistory
from gpu_cloud_node.tools.simulation import Arc, Drive, Lidar, rigid, room

TIMES = np.arange(-0.2, 1.5, 0.02)
LIDAR = Lidar(room(), Arc(2, 0.5), beams=8, columns=128, body_from_sensor=rigid((0, 0, 0.5)))
STAMPS = [LIDAR.stamp_ns(time) for time in TIMES]


def jumped(by, only_once=False):
    poses, later = LIDAR.world_from_body(TIMES), np.flatnonzero(TIMES > 0.05)
    later = later[:1] if only_once else later
    poses[later] = by @ poses[later]
    return PoseTrack(STAMPS, poses)


@pytest.mark.parametrize("only_once", [False, True])
@pytest.mark.parametrize("by", [rigid((-20, 3, 0)), rigid((0, 0.3, 0)), rigid(rpy=(0, 0, 3.1))])
def test_a_jump_warps_no_cloud_and_is_reported(backend, by, only_once):
    options = {"motion": jumped(by, only_once), "body_from_sensor": LIDAR.body_from_sensor}
    with Pipeline({"backend": backend, "deskew.source": "odom", "voxel.mode": "none"}) as pipeline:
        for index in (0, 1):
            sweep = LIDAR.sweep(index)
            result = pipeline.process(sweep.cloud, **options)
            assert np.abs(result.cloud.xyz() - sweep.deskewed[sweep.valid]).max() < 1e-3
            assert any("jump" in warning for warning in result.stats.warnings) == (index == 0)


def test_rough_but_honest_tracks_have_no_jump():
    car, rng = Lidar(path=Drive(30, ramp=3)), np.random.default_rng(0)
    times = 4 + TIMES
    repeated = car.world_from_body(np.floor(times * 10 + 1e-6) / 10)  # new at 10 Hz, sent at 50
    late = np.sort(np.add(STAMPS, rng.integers(0, 19_000_000, len(STAMPS))))
    assert not len(PoseTrack(STAMPS, repeated).jumps_ns)
    assert not len(PoseTrack(late, car.world_from_body(times)).jumps_ns)
    assert not len(PoseTrack(STAMPS[::25], car.world_from_body(times[::25])).jumps_ns)


def test_a_history_looks_further_back_before_it_calls_a_step_a_jump():
    history = MotionHistory()
    for index in range(51):
        history.add_pose(index * 20_000_000, (index // 5 * 0.5, 0, 0), (0, 0, 0, 1))
    motion = history.motion(890_000_000, 990_000_000)
    ends = motion.poses(880_000_000, np.array([0.0, 0.1]))[:, 0, 3]
    assert not len(motion.jumps_ns) and np.diff(ends) == pytest.approx(0.5)
