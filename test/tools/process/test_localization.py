"""Localising a recording, against the simulator's own poses."""

from pathlib import Path

import numpy as np

from gpu_cloud_node.tools.simulation import EPOCH_NS
from test.localization.scenes import DEPOT, MOUNT, cloud, line, save, survey
from test.tools.recordings import Bag, messages_on

SWEEPS = line(DEPOT, -4, 5)
UTM = np.array([5e5, 4e6, 0])


def recording():
    bag = Bag()
    bag.transform("/tf_static", "base", "lidar", EPOCH_NS, MOUNT)
    for index, (xyz, _) in enumerate(SWEEPS):
        bag.cloud("/points", cloud(xyz, index))
    return bag.save(Path("in"))


def test_the_trajectory_is_the_bases_in_the_map_once_it_is_found(process):
    settings = {"localization__map": save(Path("site.pcd"), survey(DEPOT) + UTM)}
    run = process(
        recording(), "out", "--trajectory=path.tum", odometry__base_frame="base", **settings
    )
    assert "poses in the map: 3" in run.out and "no pose in the map yet: 2" in run.out
    truth = [(pose @ np.linalg.inv(MOUNT))[:3, 3] + UTM for _, pose in SWEEPS[2:]]
    np.testing.assert_allclose(np.loadtxt("path.tum")[:, 1:4], truth, atol=0.02, rtol=0)
    poses, links = (messages_on(Path("out"), topic) for topic in ("/lidar_pose", "/tf"))
    assert [pose.header.frame_id for pose in poses] == ["map"] * 3
    assert [msg.transforms[0].child_frame_id for msg in links] == ["odom"] * 3


def test_force_does_not_replace_the_map_that_is_read(process):
    Path("site").mkdir()
    Path("site/cloud.pcd").write_text("the map")
    run = process(recording(), "--trajectory=site/cloud.pcd", "--force", localization__map="site")
    assert run.status == 1 and "part of the input site" in run.err
    assert Path("site/cloud.pcd").read_text() == "the map"
