"""Draws the README's picture: the tutorial's robot on its second day.

`python -m benchmarks.picture site/ docs/robot.png`, with the `site/` of docs/tutorial.md.
"""

import argparse
from pathlib import Path

import numpy as np
import yaml
from matplotlib.figure import Figure
from PIL import Image

from gpu_cloud_node import Pipeline, Settings
from gpu_cloud_node.environment import share_path
from gpu_cloud_node.tools.simulation import warehouse_robot

_START, _SWEEPS = 0.0, 75  # m along the lap; it ends beside the pallet and the stairs
_REACH = 8  # m around the robot, in the near views
_BLUE, _RED, _GREY = "#1f6fd0", "#d01c3c", "#cdcdcd"
_OBSTACLES = {
    "outputs.names": ["grid", "obstacles"],
    "outputs.obstacles": {
        "transform.target_frame": "base_link",
        "voxel.mode": "none",
        "ground": {"mode": "terrain", "distance": 0.05, "max_slope": 0.15},
    },
}


def drive(site: Path):
    """The last result, and the base's tracked poses in the map."""
    robot = warehouse_robot(seed=1, start=_START)
    mount, (imu, wheels) = robot.lidar.body_from_sensor, robot.tracks(_SWEEPS / 10 + 1)
    given = {"motion": wheels, "body_from_sensor": mount, "imu": imu}
    poses = []
    with Pipeline(Settings.from_yaml(share_path("config/warehouse.yaml"))) as pipeline:
        pipeline.update({"localization.map": str(site), **_OBSTACLES})
        for index in range(_SWEEPS):
            cloud = robot.lidar.sweep(index).cloud
            result = pipeline.process(cloud, frames={"base_link": mount}, **given)
            if result.localization.state == "tracking":
                poses.append(result.localization.pose @ np.linalg.inv(mount))
    return result, np.array(poses), result.odometry.of_frame(mount, "base_link").pose


def show_cells(panel, greys, corner, resolution) -> None:
    (x, y), (height, width) = corner, np.array(greys.shape) * resolution
    extent = x, x + width, y, y + height
    panel.imshow(greys, "gray", vmin=0, vmax=255, origin="lower", extent=extent)


def show_robot(panel, pose) -> None:
    heading = np.degrees(np.arctan2(pose[1, 0], pose[0, 0]))
    panel.plot(*pose[:2, 3], marker=(3, 0, heading - 90), markersize=13, color=_BLUE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    result, poses, odom_from_base = drive(args.site)
    figure = Figure((14, 3.75), dpi=110, layout="constrained")
    sweep, near, site = figure.subplots(1, 3, width_ratios=(1, 1, 2))

    obstacles, dots = result.outputs["obstacles"], {"s": 2, "linewidths": 0}
    points = obstacles.cloud.xyz()
    sweep.scatter(*obstacles.ground.xyz()[:, :2].T, color="#b4b4b4", **dots)
    sweep.scatter(*points[points[:, 2] < 1.8, :2].T, color=_RED, **dots)
    sweep.set_title("One sweep: obstacles and ground")

    grid = result.outputs["grid"].grid
    greys = np.array([205, 255, 0])[np.sign(grid.data) + 1]
    show_cells(near, greys, grid.origin, grid.resolution)
    near.set_title("The grid: remembered, with drops")

    for panel, pose in ((sweep, np.eye(4)), (near, odom_from_base)):
        x, y = pose[:2, 3]
        panel.set(xlim=(x - _REACH, x + _REACH), ylim=(y - _REACH - 0.3, y + _REACH - 0.3))
        show_robot(panel, pose)

    plan = yaml.safe_load((args.site / "map.yaml").read_text())
    greys = np.asarray(Image.open(args.site / plan["image"]))[::-1]
    show_cells(site, greys, plan["origin"][:2], plan["resolution"])
    site.plot(*poses[:, :2, 3].T, color=_BLUE, linewidth=2)
    show_robot(site, poses[-1])
    site.set(xlim=(-8.5, 46.5), ylim=(-8.75, 18.75), facecolor=_GREY)
    site.set_title("The map from an earlier day, and the pose found in it")

    for panel in (sweep, near, site):
        panel.set(aspect="equal", xticks=[], yticks=[])
    figure.savefig(args.picture)
    Image.open(args.picture).convert("RGB").quantize(64).save(args.picture, optimize=True)


if __name__ == "__main__":
    main()
