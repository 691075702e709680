"""PCL's RadiusOutlierRemoval and StatisticalOutlierRemoval."""

import math

import numpy as np

from ...settings import Settings
from .neighbors import neighbor_distances
from .sums import frame_sum


def find_inliers(xyz: np.ndarray, settings: Settings) -> np.ndarray:
    points = np.ascontiguousarray(xyz.T, np.float64)
    count = len(points)
    repeats = settings["voxel.mode"] == "none"
    if settings["outliers.mode"] == "radius":
        needed, radius = settings["outliers.min_neighbors"], settings["outliers.radius"]
        if needed == 0 or count <= needed:
            return np.full(count, needed == 0)
        parts = neighbor_distances(points, needed, radius, repeats)
        return np.concatenate([part[:, -1] <= radius for part in parts])

    if count < 2:
        return np.ones(count, bool)
    k = min(settings["outliers.mean_k"], count - 1)
    parts = neighbor_distances(points, k, math.inf, repeats)
    totals = np.concatenate([np.cumsum(part, axis=1)[:, -1].copy() for part in parts])
    means = (totals / k).astype(np.float32).astype(np.float64)  # PCL keeps them as float32
    total, squares = frame_sum(means), frame_sum(means * means)
    variance = np.fmax((squares - total * total / count) / (count - 1), 0.0)
    return ~(means > total / count + settings["outliers.stddev"] * np.sqrt(variance))
