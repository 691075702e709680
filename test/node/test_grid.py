"""The node's grid: latched, remembering with nobody subscribed, and cleared by a service."""

import numpy as np
import pytest

from gpu_cloud_node import Pipeline
from gpu_cloud_node.tools.simulation import Kind, pallet, rigid
from test.grid.scenes import hall, lidar
from test.node import motion
from test.node.harness import LATCHED, assert_carries, small, stamp

OWN = {"output.type": "grid", "transform.target_frame": "odom", "ground.mode": "terrain"}
SETTINGS = {"outputs.names": ["near"], **{f"outputs.near.{k}": v for k, v in OWN.items()}}
SETTINGS["outputs.near.grid.size"] = 12.8


def test_a_late_subscriber_gets_the_librarys_grid_until_it_is_cleared(rig):
    grid_kind = pytest.importorskip("nav_msgs.msg").OccupancyGrid
    tf_kind = pytest.importorskip("tf2_msgs.msg").TFMessage
    trigger = pytest.importorskip("std_srvs.srv").Trigger
    seen = lidar(hall((Kind.GOODS, 3, 0, 0, 4, 1, 1)), 16).sweep().cloud
    blind = [small(stamp_ns=seen.stamp_ns + number * 10**8) for number in range(4)]
    mount = rig.publisher(tf_kind, "tf_static", LATCHED)
    rig.start(SETTINGS).sync(mount)
    rig.serve(blind[0])
    rig.status(lambda status: status.count("grid.skipped") == 1)

    pose, library = rigid((1, 2, 0.5)), Pipeline({**SETTINGS, "backend": "numpy"})
    mount.publish(tf_kind(transforms=[motion.link("odom", "lidar", pose)]))
    for cloud in (seen, blind[1]):
        rig.serve(cloud)
        expected = library.process(cloud, frames={"odom": pose}).outputs["near"]
    rig.status(lambda status: status.count("grid.frames") == 2)
    grids, clouds = (
        rig.listen(grid_kind, "near", LATCHED),
        rig.listen(type(seen.to_msg()), "near/cloud"),
    )
    rig.wait(lambda: grids)
    (msg,), (x, y) = grids, expected.grid.origin
    assert msg.data == expected.grid.to_msg().data
    assert (msg.header.frame_id, stamp(msg), msg.info.width) == ("odom", blind[1].stamp_ns, 256)
    assert (msg.info.origin.position.x, msg.info.origin.position.y) == (x, y)
    assert 100 in np.reshape(msg.data, (256, 256))[int((2.5 - y) * 20), int((3.9 - x) * 20) :][:4]

    rig.sync()
    rig.wait(lambda: rig.serve(blind[2]) and clouds)
    assert_carries(
        clouds[0], library.process(blind[2], frames={"odom": pose}).outputs["near"].cloud
    )
    assert rig.call(trigger, "clear_near", trigger.Request()).success
    rig.serve(blind[3])
    rig.wait(lambda: stamp(grids[-1]) == blind[3].stamp_ns)
    assert set(grids[-1].data) == {-1}
    rig.status(lambda status: status.count("grid.clears") == 1)


def test_the_nodes_own_odometry_places_the_grid_with_no_tf(rig):
    grids = rig.listen(pytest.importorskip("nav_msgs.msg").OccupancyGrid, "near", LATCHED)
    sensor = lidar(hall(pallet(3.6, 0), (Kind.GOODS, -3, 2, 0, -2, 3, 2)), speed=1.0)
    rig.start({**SETTINGS, "deskew.source": "lidar"})
    for index in range(6):
        rig.serve(cloud := sensor.sweep(index).cloud)
    rig.wait(lambda: grids and stamp(grids[-1]) == cloud.stamp_ns)
    cells, corner = np.reshape(grids[-1].data, (256, 256)), grids[-1].info.origin.position
    lane = cells[int(-corner.y * 20), int((2.2 - corner.x) * 20) :]
    assert 14 <= np.argmax(lane == 100) <= 17 and not lane[:10].any()  # the pallet's face, at 3 m
