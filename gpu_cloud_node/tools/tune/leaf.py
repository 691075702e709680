"""What a leaf size keeps, how far it strays from the input, and how long it takes."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from statistics import mean, median
from typing import Any, NamedTuple

import numpy as np

from ...optional import require
from ...pipeline import Pipeline, Result
from ...settings import Settings
from ...stages import STAGES
from ...stages.voxel import Voxel
from ..process.frame import NamedScans

_QUERIES = 20_000  # points per frame whose distance is measured
_TIMED_RUNS = 5
_LEAF_RANGE = 0.001, 100.0  # metres; where the search for a target looks
_NOT_STUDIED = (
    "outputs.",
    "odometry.",
    "localization.",
    "output.type",
    "output.organized",
    "output.on_empty",
)
_LATER_STAGES_OFF = {
    parameter.name: parameter.default
    for stage in STAGES[STAGES.index(Voxel) + 1 :]
    for parameter in stage.PARAMETERS
    if "<" not in parameter.name
}


class Row(NamedTuple):
    leaf: float
    points: float  # per frame, after every stage
    rms_error: float  # metres; NaN where no point is left
    p99_error: float
    milliseconds: float


class LeafStudy:
    """A leaf is given by its shortest edge. The other two keep the settings' proportions."""

    def __init__(
        self, pipeline: Pipeline, settings: Settings, frames: Sequence[NamedScans]
    ) -> None:
        self._pipeline, self._frames = pipeline, frames
        self._shape = settings["voxel.leaf_size"]
        self.coarsest = _LEAF_RANGE[1]  # that the settings allow
        if "odometry" in settings.memories:
            self.coarsest = settings["registration.cell_size"] * min(self._shape) / max(self._shape)
        kept = {k: v for k, v in settings.changed().items() if not k.startswith(_NOT_STUDIED)}
        self._base = {**kept, "voxel.target_points": 0}
        if settings["deskew.source"] == "lidar":  # it needs each frame once, and in order
            self._base["deskew.source"] = "none"
        if settings["voxel.mode"] == "none":
            self._base["voxel.mode"] = "centroid"
        entering = self._run({"voxel.mode": "none", **_LATER_STAGES_OFF})
        self._entering = [_sample(result.cloud.xyz()) for result in entering]

    def edges(self, leaf: float) -> tuple[float, ...]:
        return tuple(float(f"{leaf * edge / min(self._shape):.6g}") for edge in self._shape)

    def measure(self, leaf: float) -> Row:
        size = {"voxel.leaf_size": self.edges(leaf)}
        results = self._run(size)
        points = mean(result.stats.points_out for result in results)
        repeats = math.ceil(_TIMED_RUNS / len(results)) - 1
        timed = [*results, *(result for _ in range(repeats) for result in self._run(size))]
        errors = self._errors(self._run({**size, **_LATER_STAGES_OFF}))
        rms, p99 = np.sqrt(np.mean(errors**2)), np.percentile(errors, 99)
        return Row(leaf, points, rms, p99, median(result.stats.total_ms for result in timed))

    def find(self, target: int) -> tuple[float, float]:
        """The leaf, to three digits, whose points per frame come nearest, and those points."""
        tried: dict[float, float] = {}

        @cache
        def points(leaf: float) -> float:
            results = self._run({"voxel.leaf_size": self.edges(leaf)})
            return tried.setdefault(leaf, mean(result.stats.points_out for result in results))

        # From the coarse end, because minimum counts make the fine end fall off again.
        fine = coarse = self.coarsest
        while points(fine) < target and fine > _LEAF_RANGE[0]:
            coarse, fine = fine, max(_three_digits(fine / 2.5), _LEAF_RANGE[0])
        while points(fine) >= target and fine < (mid := _middle(fine, coarse)) < coarse:
            fine, coarse = (mid, coarse) if points(mid) >= target else (fine, mid)
        best = min(tried, key=lambda leaf: (abs(tried[leaf] - target), -leaf))
        return best, tried[best]

    def _run(self, changes: Mapping[str, Any]) -> list[Result]:
        self._pipeline.configure(Settings({**self._base, **changes}))
        return [frame.run(self._pipeline, ground=False) for frame in self._frames]

    def _errors(self, results: list[Result]) -> np.ndarray:
        """From points that enter the voxel stage to the nearest that leaves it."""
        tree = require("scipy.spatial").cKDTree
        distances = [
            tree(result.cloud.xyz()).query(entering)[0]
            for entering, result in zip(self._entering, results)
            if len(result.cloud)
        ]
        return np.concatenate(distances or [np.array([np.nan])])


def _sample(points: np.ndarray) -> np.ndarray:
    if len(points) <= _QUERIES:
        return points
    return points[np.random.default_rng(0).choice(len(points), _QUERIES, replace=False)]


def _middle(fine: float, coarse: float) -> float:
    return _three_digits(math.sqrt(fine * coarse))


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")
