"""Splits the ground off, and leaves each point's height above it. Each mode has its own module."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.job import Context, Outcome
from ...backends.numpy.points import Points
from ...backends.numpy.vectors import transform
from ...backends.stage import CloudStage, Values
from ...errors import SettingsError
from ...parameter import FAR, LENGTH, choice
from ...parameter import Parameter as P
from . import base, cells, links, plane, surface, terrain
from .height import HeightMode
from .upright import Found, Upright, UprightOnDevice

_MODES: dict[str, Any] = {
    "height": HeightMode,
    "plane": plane.PlaneMode,
    "terrain": terrain.TerrainMode,
}
_NOT_FOUND = {
    "plane": "no ground plane found, so every point goes to the output; check ground.max_tilt",
    "terrain": "no ground found, so every point goes to the output; check ground.max_slope",
}


class Ground(CloudStage):
    NAME = "ground"
    MORE_KERNELS = ("cells.cu", "plane.cu", "base.cu", "links.cu", "surface.cu", "terrain.cu")
    CONSTANTS = {
        name: value
        for module in (cells, plane, base, links, surface, terrain)
        for name, value in module.CONSTANTS.items()
    }
    # fmt: off
    PARAMETERS = (
        choice("ground.mode", "none height plane terrain",
               "Split the ground off at a height, by a plane, or by following the terrain."),
        P("ground.up", "floats", (),
          "The up direction in the output frame, as x, y, z. Empty is z, or -y where the frame has "
          "`optical` in its name.", -FAR, FAR),
        P("ground.sensor_height", "float", 0.0,
          "For `plane` and `terrain`: the first sensor's height in metres, which rules out "
          "surfaces at other heights. 0 estimates it in each frame.", 0, 100),
        P("ground.max_z", "float", 0.0,
          "For `height`: points up to this height along `ground.up` are ground.", -FAR, FAR),
        P("ground.distance", "float", 0.15,
          "For `plane` and `terrain`: points within this many metres of it are ground. 0.05 keeps "
          "a pallet.", *LENGTH),
        P("ground.max_tilt", "float", 0.26,
          "For `plane`: its normal's greatest angle to `ground.up`, in radians.", 0, 1.5),
        P("ground.max_slope", "float", 0.5,
          "For `terrain`: the steepest ground, as rise over run. 0.15 suits a robot, and "
          "makes the surface too stiff to bend over a pallet.", 0.01, 2),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        up = values["ground.up"]
        if up and (len(up) != 3 or not any(up)):
            raise SettingsError(f"ground.up must be empty, or three numbers not all 0, not {up}")

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        if values["ground.sensor_height"] and values["ground.mode"] == "height":
            yield "ground.sensor_height does nothing in ground.mode: height; set ground.max_z"

    def __init__(self, context: Context) -> None:
        settings = context.settings
        self.name: str = settings["ground.mode"]
        self.sensor_height: float = settings["ground.sensor_height"]
        self.enabled = self.name != "none"
        if self.enabled:
            self.mode = _MODES[self.name](context)
        # Voxels that only choose among the points leave the terrain to be found in all of them,
        # once for all outputs. What removes noise has to come first, and so do centroids.
        voxels = settings["voxel.mode"] if context.output_type == "cloud" else "none"
        chosen = voxels in ("first", "nearest") and settings["voxel.min_points"] <= 1
        unchanged = (voxels == "none" or chosen) and settings["outliers.mode"] == "none"
        self.early = self.name == "terrain" and unchanged
        self.key = tuple(item for item in settings.items() if item[0].startswith("ground."))

    def preview(self, points: Points) -> None:
        if self.early and self.key not in points.shared:
            points.shared[self.key] = self._find(points)
        if self.early:
            _label(points, points.shared[self.key])

    def run(self, points: Points) -> None:
        if not self.early:
            _label(points, self._find(points))

    def launch_preview(self, graph: Graph) -> None:
        if self.early and self.key not in graph.shared:
            upright = UprightOnDevice(graph)
            graph.shared[self.key] = upright, self.mode.launch_surface(graph, upright.struct)

    def launch(self, graph: Graph) -> None:
        graph.heights = graph.array("height", 4)
        if self.early:
            upright, launch_labels = graph.shared[self.key]
            read = launch_labels(graph)
        else:
            upright = UprightOnDevice(graph)
            read = self.mode.launch(graph, upright.struct)
        graph.after.append(
            lambda job, branch_job: branch_job.outcome.details.update(read(upright.current))
        )

    def review(self, outcome: Outcome) -> None:
        if "sensor_height" not in outcome.details:
            height = ", ground.sensor_height" if self.sensor_height else ""
            outcome.warnings.append(
                f"{_NOT_FOUND[self.name]}{height}, and that ground.up points up in the output frame"
            )

    def _find(self, points: Points) -> Found:
        upright = Upright.of(points.job, points.branch_job)
        xyz = points.xyz
        # The terrain works in float32, so where z is up already it needs no float64 copy.
        if upright.rotation is not None or self.name != "terrain":
            xyz = transform(xyz.astype(np.float64, copy=False), upright.rotation, shift=False)
        found: Found | None = self.mode.find(xyz, upright)
        if found is None:
            heights = xyz[2].astype(np.float64) - upright.fallback_z
            found = Found(np.zeros(len(points), bool), heights, {})
        return found


def _label(points: Points, found: Found) -> None:
    points.is_ground, points.height = found.is_ground, found.heights.astype(np.float32, copy=False)
    points.branch_job.outcome.details.update(found.details)
