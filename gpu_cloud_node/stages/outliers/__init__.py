"""PCL's RadiusOutlierRemoval and StatisticalOutlierRemoval.

The first keeps a point with at least `min_neighbors` others within `radius`. The second keeps one
whose mean distance to its `mean_k` nearest others is at most the cloud's mean of that, plus
`stddev` sample standard deviations.
"""

import math

import numpy as np

from ...backends.arithmetic import SUM_GROUPS
from ...backends.cuda.graph import Graph
from ...backends.cuda.searches import neighbor_tree, partial_sums
from ...backends.job import Context
from ...backends.numpy.neighbors import neighbor_distances, scipy_tree
from ...backends.numpy.points import Points
from ...backends.numpy.sums import frame_sum
from ...backends.stage import CloudStage
from ...parameter import LENGTH, choice
from ...parameter import Parameter as P

MAX_MEAN_K = 100  # the kernel's list of distances has to fit a thread's default stack


class Outliers(CloudStage):
    NAME = "outliers"
    DROPS = {"outliers": "outliers"}
    CONSTANTS = {"MAX_MEAN_K": MAX_MEAN_K}
    # fmt: off
    PARAMETERS = (
        choice("outliers.mode", "none radius statistical",
               "Remove isolated points after the voxel stage, as PCL's filters of these names do."),
        P("outliers.radius", "float", 1.0, "For `radius`: the search radius, in metres.", *LENGTH),
        P("outliers.min_neighbors", "int", 3,
          "For `radius`: other points that have to lie within it.", 0, 1000),
        P("outliers.mean_k", "int", 10,
          "For `statistical`: neighbours in each point's mean distance.", 1, MAX_MEAN_K),
        P("outliers.stddev", "float", 1.0,
          "For `statistical`: standard deviations above the mean distance that still pass.",
          -100, 100),
    )
    # fmt: on

    def __init__(self, context: Context) -> None:
        settings = context.settings
        self.mode: str = settings["outliers.mode"]
        self.radius: float = settings["outliers.radius"]
        self.min_neighbors: int = settings["outliers.min_neighbors"]
        self.mean_k: int = settings["outliers.mean_k"]
        self.stddev: float = settings["outliers.stddev"]
        self.repeats = context.may_repeat_points
        self.enabled = self.mode != "none"
        if self.enabled:
            scipy_tree()  # its import would hold up the first frame on the CPU

    def run(self, points: Points) -> None:
        xyz = np.ascontiguousarray(points.xyz.T, np.float64)
        find_inliers = self._in_radius if self.mode == "radius" else self._near_the_mean
        points.keep(find_inliers(xyz), "outliers")

    def launch(self, graph: Graph) -> None:
        outliers = graph.struct("Outliers", min_neighbors=self.min_neighbors, mean_k=self.mean_k)
        outliers.radius_squared, outliers.stddev = _squared_radius(self.radius), self.stddev
        points = graph.points
        tree = neighbor_tree(graph, points)
        if self.mode == "radius":
            graph.launch("outliers_radius", points, outliers, tree)
        else:
            distances, sums = graph.array("distance", 8), partial_sums(graph)
            graph.launch("outliers_distances", points, outliers, tree, distances)
            graph.launch("outliers_sums", points, distances, sums, blocks=SUM_GROUPS)
            graph.launch("outliers_statistical", points, outliers, distances, sums)
        graph.select()

    def _in_radius(self, xyz: np.ndarray) -> np.ndarray:
        needed = self.min_neighbors
        passed = np.full(len(xyz), needed == 0)
        if 0 < needed < len(xyz):
            for places, distances in neighbor_distances(xyz, needed, self.radius, self.repeats):
                passed[places] = distances[:, -1] <= self.radius
        return passed

    def _near_the_mean(self, xyz: np.ndarray) -> np.ndarray:
        count = len(xyz)
        if count < 2:
            return np.ones(count, bool)
        k, totals = min(self.mean_k, count - 1), np.empty(count)
        for places, distances in neighbor_distances(xyz, k, math.inf, self.repeats):
            totals[places] = np.cumsum(distances, axis=1)[:, -1]  # unlike `sum`, strictly in order
        means = (totals / k).astype(np.float32).astype(np.float64)  # PCL keeps them as float32
        total, squares = frame_sum(means), frame_sum(means * means)
        variance = np.fmax((squares - total * total / count) / (count - 1), 0.0)
        return ~(means > total / count + self.stddev * np.sqrt(variance))


def _squared_radius(radius: float) -> float:
    """The greatest square whose root is within `radius`, so that either may be compared."""
    square = radius * radius
    while math.sqrt(larger := math.nextafter(square, math.inf)) <= radius:
        square = larger
    return square
