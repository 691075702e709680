"""A map's cloud beside its 2D map, both from above."""

from pathlib import Path

import numpy as np

from ...optional import require
from .site import BuiltMap

_MOST_POINTS, _MOST_PIXELS = 400_000, 1000
_HEADROOM = 1.5  # m above the sensor's highest place; a roof would hide everything


def draw_map(path: Path, site: BuiltMap) -> None:
    points = site.points[site.points[:, 2] < site.path[:, 2].max() + _HEADROOM]
    points = points[:: len(points) // _MOST_POINTS + 1] if len(points) else site.path
    low, high = np.percentile(points, [0.2, 99.8], axis=0)
    low, high = np.minimum(low, site.path.min(axis=0)), np.maximum(high, site.path.max(axis=0))
    width, depth = (high - low)[:2] + 4
    shape = (2, 1) if width > 1.3 * depth else (1, 2)
    size = 13, np.clip(13 * depth / width * shape[0] / shape[1] + 1, 5, 15)
    figure = require("matplotlib.figure").Figure(size, dpi=110, layout="constrained")
    cloud, flat = figure.subplots(*shape)

    points, removed = points[np.argsort(points[:, 2])], site.removed
    dots = {"s": 1.5, "linewidths": 0, "rasterized": True}
    cloud.scatter(*points[:, :2].T, c=points[:, 2], vmin=low[2], vmax=high[2], **dots)
    cloud.scatter(*removed[:: len(removed) // _MOST_POINTS + 1, :2].T, color="#d01c3c", **dots)
    cloud.set_title(f"{len(site.points):,} points, and in red {len(removed):,} that were removed")

    greys, plan = site.plan.greys[::-1], site.plan
    ends = plan.corner + plan.resolution * np.array(greys.shape[::-1])
    for axis in (0, 1):  # a pixel shows its darkest cell, so that no thin obstacle is lost
        starts = np.arange(0, greys.shape[axis], max(greys.shape) // _MOST_PIXELS + 1)
        greys = np.minimum.reduceat(greys, starts, axis)
    extent = plan.corner[0], ends[0], plan.corner[1], ends[1]
    flat.imshow(greys, "gray", vmin=0, vmax=255, origin="lower", extent=extent)
    flat.plot(*site.path[:, :2].T, "-o", color="#1f6fd0", markevery=[0], linewidth=1)
    flat.set(title="White is free, black occupied, and grey unknown", facecolor="#cdcdcd")
    for panel in (cloud, flat):
        panel.set(xlim=(low[0] - 2, high[0] + 2), ylim=(low[1] - 2, high[1] + 2), aspect="equal")
        panel.set(xlabel="x (m)", ylabel="y (m)")
    figure.savefig(path)
