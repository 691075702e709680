"""The transforms and motion that each cloud of a frame gets."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node import Cloud, Pipeline, Settings
from gpu_cloud_node.node.supervision.health import Health
from gpu_cloud_node.sync import Arrival, Backlog
from test.support import points

MS = 10**6
UPRIGHT = (0, 0, 0, 1)


@pytest.mark.parametrize("target", ["odom", ""])
@pytest.mark.parametrize("frame_id", ["lidar", "not_in_tf"])
def test_an_empty_cloud_has_no_say_in_a_merged_frame(target, frame_id):
    health = Health()
    backlog = Backlog(health)
    tree = backlog.transforms
    for time_ms in (900, 1200):  # 10 m/s along x, through the origin at 1 s
        tree.add("odom", "lidar", time_ms * MS, (time_ms / 100 - 10, 0, 0), UPRIGHT, False)
    values = {"merge.inputs": ["a", "b"], "transform.target_frame": target, "deskew.source": "tf"}
    settings = Settings({**values, "backend": "numpy", "voxel.mode": "none"})
    backlog.configure(settings, ["a", "b"])

    seen = points([(5, 0, 0), (5, 1, 0)], time=np.float32([0, 0.1]))
    full = Cloud.from_numpy(seen, 1000 * MS, "lidar")
    empty = replace(full, data=full.data[:0], width=0, stamp_ns=960 * MS, frame_id=frame_id)
    backlog.add(0, Arrival(empty, 0.0))
    backlog.add(1, Arrival(full, 0.0))
    backlog.group(0.0)
    backlog.resolve(0.0)
    out = Pipeline(settings).merge(backlog.pop().scans).cloud
    assert (out.stamp_ns, out.frame_id) == (1000 * MS, target or "lidar")
    assert np.allclose(out.xyz(), [(5, 0, 0), (6, 1, 0)], atol=1e-4)
    assert not health.drops
