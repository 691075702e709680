"""The node in a map, against the simulator's truth."""

from itertools import count

import numpy as np
import pytest

from gpu_cloud_node.geometry import from_quaternion
from gpu_cloud_node.sync.values import xyz_of, xyzw_of
from gpu_cloud_node.tools.simulation import rigid
from test.localization.scenes import DEPOT, MOUNT, cloud, error, hall, save, survey, sweep
from test.node import motion
from test.node.harness import LATCHED, WARN, stamp

Pose = pytest.importorskip("geometry_msgs.msg").PoseWithCovarianceStamped
SQUARE = hall(8, 8)


class Site:
    """The robot stands at one place, as the search beside the frames takes its time."""

    def __init__(self, rig, boxes, settings, odom_from_base=None):
        self._kind = kind = pytest.importorskip("tf2_msgs.msg").TFMessage
        self.rig, self._indices, self.odom_from_base = rig, count(), odom_from_base
        self.xyz, world_from_sensor = sweep(boxes, -4, 1.5, 0.3)
        self.truth = world_from_sensor @ np.linalg.inv(MOUNT)
        self.poses, self._sent = rig.listen(Pose, "lidar_pose"), rig.listen(kind, "tf")
        self.guesses, self._tf = rig.publisher(Pose, "initialpose"), rig.publisher(kind, "tf")
        mount = rig.publisher(kind, "tf_static", LATCHED)
        mount.publish(kind(transforms=[motion.link("base", "lidar", MOUNT)]))
        site = save(rig.folder / "site.pcd", survey(boxes))
        rig.start({"localization.map": site, "odometry.base_frame": "base", **settings})
        rig.sync(mount, self.guesses, self._tf)

    def serve_until(self, condition):
        def served():
            one = cloud(self.xyz, next(self._indices))
            if self.odom_from_base is not None:
                link = motion.link("odom", "base", self.odom_from_base, one.stamp_ns)
                self._tf.publish(self._kind(transforms=[link]))
            self.rig.serve(one)
            return condition()

        return self.rig.wait(served)

    def links(self, child):
        return [
            link for msg in self._sent for link in msg.transforms if link.child_frame_id == child
        ]

    def says(self, key, value):
        return self.rig.statuses and self.rig.statuses[-1].get(f"localization.{key}") == value


def of_pose(msg):
    return from_quaternion(xyz_of(msg.pose.pose.position), xyzw_of(msg.pose.pose.orientation))


def of_link(link):
    return from_quaternion(xyz_of(link.transform.translation), xyzw_of(link.transform.rotation))


def test_a_map_is_the_only_setting_that_it_needs(rig):
    poses, (xyz, truth), indices = rig.listen(Pose, "lidar_pose"), sweep(DEPOT, -4), count()
    rig.start({"localization.map": save(rig.folder / "site.pcd", survey(DEPOT))})
    rig.wait(lambda: rig.serve(cloud(xyz, next(indices))) and poses)
    assert np.less(error(of_pose(poses[0]), truth), (0.02, 0.2)).all()
    assert 0 < poses[0].pose.covariance[0] < 0.05**2
    assert rig.status(lambda status: status.count("localization.tracking"))["localization.map"]


def test_a_missing_map_ends_the_node_by_name(rig):
    assert "nowhere.pcd" in rig.refused({"localization.map": "nowhere.pcd"})


def test_it_corrects_another_nodes_odometry_and_keeps_its_map_if_a_new_one_is_refused(rig):
    wheels = rigid((30, -7, 0), (0, 0, 2))
    site = Site(rig, DEPOT, {}, wheels)
    site.serve_until(lambda: site.poses and site.links("odom") and site.says("state", "tracking"))
    pose, link = site.poses[-1], site.links("odom")[-1]
    assert pose.header.frame_id == link.header.frame_id == "map"
    assert np.less(error(of_pose(pose), site.truth), (0.02, 0.2)).all()
    assert np.less(error(of_link(link) @ wheels, site.truth), (0.02, 0.2)).all()
    assert stamp(site.links("odom")[0]) == stamp(site.poses[0]) + 500_000_000
    assert float(rig.statuses[-1]["localization.fit"]) > 0.9

    refusal = rig.try_set({"localization.map": "missing.pcd"})
    assert not refusal.successful and "missing.pcd" in refusal.reason
    before = len(site.poses)
    site.serve_until(lambda: len(site.poses) > before + 1)


def test_initialpose_decides_in_a_square_hall_and_the_service_forgets_it(rig):
    empty = pytest.importorskip("std_srvs.srv").Empty
    site = Site(rig, SQUARE, {"odometry.publish_tf": True})
    site.serve_until(lambda: site.says("places", "4"))
    assert rig.statuses[-1].level == WARN and not site.poses and not site.links("odom")

    guess = Pose()
    guess.header.frame_id, guess.pose.pose.position.x, guess.pose.pose.position.y = (
        "odom",
        -3.0,
        0.0,
    )
    site.guesses.publish(guess)
    rig.logged("its frame is 'odom', not the map's")
    guess.header.frame_id = "map"
    site.guesses.publish(guess)
    site.serve_until(lambda: site.links("odom") and site.says("state", "tracking"))
    whole = of_link(site.links("odom")[-1]) @ of_link(site.links("base")[-1])
    assert np.less(error(whole, site.truth), (0.02, 0.2)).all()

    client = rig.node.create_client(empty, "reinitialize_global_localization")
    rig.wait(client.service_is_ready)
    rig.wait(client.call_async(empty.Request()).done)
    site.serve_until(lambda: site.says("places", "4") and site.says("state", "searching"))
    assert "another node sends" not in rig.log
