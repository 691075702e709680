"""The manual's recipes in Nav2's own costmap, on drives through the simulated warehouse."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_cloud_node.tools.simulation import Drive, Placed, warehouse_robot
from test.nav2.harness import LETHAL, Costmap, Player, recipe
from test.node.conftest import rig, ros  # noqa: F401
from test.node.harness import PointCloud2
from test.support import ROOT

# By preset: the page, a word of the recipe, the cloud that the node answers with, and changes.
RECIPES = {
    # The true poses come on TF here, so that a fault is the grid's and not the odometry's.
    "warehouse": (
        *("tutorial.md", "StaticLayer", "grid/cloud"),
        ["odometry.enabled:=false", "odometry.publish_tf:=false", "deskew.source:=none"],
    ),
    "robot": ("nav2.md", "/obstacles/ground", "obstacles", []),
    "nav2_costmap": ("nav2.md", "marks clears", "output", ["filter.min_range:=0.7"]),  # the mast
}
every_recipe = pytest.mark.parametrize("preset", RECIPES)


def drive(rig, preset, start, sweeps):  # noqa: F811
    """Straight ahead at 1 m/s from x, y and yaw."""
    page, word, topic, changes = RECIPES[preset]
    path = Placed(Drive(1.0, 0.2, lap=((100, 0),)), *start)
    player = Player(rig, replace(warehouse_robot().lidar, path=path))
    costmap, answers = Costmap(rig, "local", recipe(page, word)), rig.listen(PointCloud2, topic)
    arguments = [word for change in ("use_sim_time:=true", *changes) for word in ("-p", change)]
    rig.start(text=(ROOT / f"config/{preset}.yaml").read_text(), args=arguments)
    costmap.activate("costmap")
    rig.sync()
    # Discovery between the node and the costmap can take seconds, so repeat the first sweep.
    rig.wait(lambda: player.drive(1, answers, [costmap]) or LETHAL in costmap.messages[-1].data)
    player.drive(sweeps, answers, [costmap])
    return player, costmap


@every_recipe
def test_a_pallet_stays_a_walker_goes_and_a_dead_node_is_noticed(rig, preset):  # noqa: F811
    player, costmap = drive(rig, preset, (-0.5, -2, 0), 34)  # to 0.5 m from the pallet
    assert costmap.lethal(3.3, -2.35, 3.55, -1.65).any(axis=1).all()  # its whole near face
    assert (costmap.lethal(3.4, -2.4, 4.6, -1.6).mean() > 0.9) == (preset == "warehouse")
    assert not costmap.lethal(-0.5, -2.8, 3.2, -1.4).any()  # the floor that the robot came over
    assert costmap.lethal(1.85, 1.35, 2.15, 1.65).any()  # a pole 3 cm thick
    x, y = player.lidar.scene.walkers[0].place(player.seconds)
    assert costmap.lethal(x - 0.4, y - 0.3, x + 0.3, y + 0.3).any()
    assert not costmap.lethal(1.5, y - 0.4, x - 1.2, y + 0.4).any()  # more than a second ago

    before = costmap.stale_updates  # some at the start, if it discovered the node late
    player.await_update([costmap])
    assert costmap.stale_updates == before
    rig.stop()
    rig.process = None
    player.seconds += 0.6
    rig.wait(lambda: costmap.stale_updates > before, "Nav2 to notice")


@every_recipe
def test_a_ramp_is_free_where_the_node_finds_the_ground(rig, preset):  # noqa: F811
    _, costmap = drive(rig, preset, (16.5, -4.5, 0), 15)
    assert costmap.lethal(18, -5.2, 22.5, -3.8).any() == (preset == "nav2_costmap")
    assert costmap.lethal(16, -8.15, 19, -7.85).any(axis=0).mean() > 0.9  # the wall beside it


@every_recipe
def test_only_the_grid_marks_the_edge_of_a_dock(rig, preset):  # noqa: F811
    _, costmap = drive(rig, preset, (33, 0, -np.pi / 2), 28)  # to 1.4 m from the edge
    marked = costmap.lethal(32, -4.3, 34, -3.6).any(axis=0)
    assert marked.all() if preset == "warehouse" else not marked.any()
    assert not costmap.lethal(32, -3.5, 34, 0).any()
