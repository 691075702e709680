"""A normal and a curvature for each point, from its nearest points, as PCL's NormalEstimation.

The neighbours include the point itself, or are all points where there are fewer. Of equally near
ones the earlier in the input is taken, so `output.order` changes no normal. Points on a line have a
zero normal and a linearity of 1; points in one spot have all zeros. An input's float32 field of the
same name is overwritten in place, and only an organised cloud's holes are NaN.
"""

from collections.abc import Iterator

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.cuda.searches import neighbor_tree
from ...backends.job import BranchJob, Context, Job, sensor_positions
from ...backends.numpy.neighbors import OUT_OF_REACH, nearest_points, scipy_tree
from ...backends.numpy.points import Points
from ...backends.stage import CloudStage, Values
from ...cloud import Field
from ...cloud.layout import FLOAT32
from ...parameter import Parameter as P
from . import surface

MAX_NEIGHBORS = 64  # the kernel's lists have to fit a thread's default stack
_FIELDS = ("normal_x", "normal_y", "normal_z", "curvature")
_FEATURES = ("linearity", "planarity")


class Normals(CloudStage):
    NAME = "normals"
    OUTPUT_TYPES = ("cloud",)
    CONSTANTS = {"MAX_NEIGHBORS": MAX_NEIGHBORS, "OUT_OF_REACH": OUT_OF_REACH, **surface.CONSTANTS}
    # fmt: off
    PARAMETERS = (
        P("normals.neighbors", "int", 0,
          "Adds `normal_x`, `normal_y`, `normal_z` and `curvature`, from this many nearest points "
          "of the output, the point itself included. 0 is off; 10 to 20 is usual.",
          0, MAX_NEIGHBORS),
        P("normals.features", "bool", False, "Adds `linearity` and `planarity` too."),
    )
    # fmt: on

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        if values["normals.neighbors"] in (1, 2):
            yield "normals.neighbors is under 3, which spans no plane, so every normal is zero"
        if values["normals.features"] and not values["normals.neighbors"]:
            yield "normals.features has no effect until normals.neighbors is set"

    @staticmethod
    def added_fields(values: Values) -> tuple[Field, ...]:
        names = _FIELDS + _FEATURES if values["normals.features"] else _FIELDS
        return tuple(Field(name, 0, FLOAT32) for name in names if values["normals.neighbors"])

    def __init__(self, context: Context) -> None:
        self.neighbors: int = context.settings["normals.neighbors"]
        added = self.added_fields(context.settings)
        self.columns = tuple(context.rows.fields[field.name].columns[0] for field in added)
        self.wants_ground, self.repeats = context.request.ground, context.may_repeat_points
        # The most that rounding moves a point, over its distance from the origin, squared.
        self.rounding = 2.0**-48 if context.rows.datatype == FLOAT32 else 2.0**-106
        self.enabled = self.neighbors > 0
        if self.enabled:
            scipy_tree()  # its import would hold up the first frame on the CPU

    def run(self, points: Points) -> None:
        kept, ground = points.parts
        sensors = sensor_positions(points.job, points.branch_job).T
        for part in (kept, ground if self.wants_ground else None):
            if part is not None and len(part):
                self._run_on(part, sensors)

    def launch(self, graph: Graph) -> None:
        normals = graph.struct("Normals", neighbors=self.neighbors, rounding=self.rounding)
        normals.columns = self.columns
        kept, ground = graph.parts()
        for part in (kept, ground if self.wants_ground else None):
            if part is not None:
                graph.launch("normals", part, normals, neighbor_tree(graph, part))
        sensors = np.frombuffer(normals.sensors).reshape(-1, 3)

        def place_sensors(job: Job, branch_job: BranchJob) -> None:
            sensors[: len(job.scans)] = sensor_positions(job, branch_job)
            end = 0
            for place, scan in enumerate(job.scans):
                end = normals.ends[place] = end + len(scan.cloud)

        graph.before.append(place_sensors)

    def _run_on(self, part: Points, sensors: np.ndarray) -> None:
        order = np.argsort(part.index, kind="stable")  # so that ties go by the input's order
        xyz = part.xyz.take(order, axis=1).astype(np.float64, copy=False)
        inputs = np.searchsorted(part.starts[1:], part.index[order], side="right")
        sums = np.empty((6, len(part)))
        k = min(self.neighbors, len(part))
        for places, nearest in nearest_points(np.ascontiguousarray(xyz.T), k, self.repeats):
            sums[:, places] = surface.scatter(xyz, places, nearest)
        for start in range(0, len(part), surface.POINTS_AT_ONCE):
            run = slice(start, start + surface.POINTS_AT_ONCE)
            queries, seen_from = xyz[:, run], sensors.take(inputs[run], axis=1)
            values = surface.describe(sums[:, run], queries, seen_from, k * self.rounding)
            for column, value in zip(self.columns, values):
                column.of(part.rows)[order[run]] = value
