"""One point for each occupied cell of a grid."""

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.cuda.source import enumeration
from ...backends.job import Context, Outcome
from ...backends.numpy.points import Points
from ...backends.stage import CloudStage, Values
from ...cloud import MAX_FIELDS, MAX_POINTS
from ...cloud.layout import FLOAT32, XYZ
from ...errors import SettingsError
from ...parameter import LENGTH, check_order, choice, names
from ...parameter import Parameter as P
from .cells import COARSE_CELL, cells_of, centroids, grid_struct, nearest
from .grouping import Groups, group
from .reduce import MEAN_BITS, OPERATIONS, RULES_PER_PASS, reduce_field, rules_for

MODES = ("centroid", "nearest", "first", "none")


class Voxel(CloudStage):
    NAME = "voxel"
    DROPS = {"out_of_grid": "voxel: beyond the grid", "min_points": "voxel: min_points"}
    # `coarse` counts points whose float32 step is an eighth of the leaf or more.
    COUNTERS = ("merged", "voxels", "coarse")
    CONSTANTS = {
        "COARSE_CELL": COARSE_CELL,
        "MEAN_BITS": MEAN_BITS,
        "RULES_PER_PASS": RULES_PER_PASS,
        **enumeration("VOXEL", MODES),
        **enumeration("RULE", OPERATIONS),
    }
    MORE_KERNELS = ("reduce.cu",)
    # fmt: off
    PARAMETERS = (
        choice("voxel.mode", " ".join(MODES),
               "What stands for a voxel: the mean, the real point nearest to it, or the first "
               "point. `none` keeps every point."),
        P("voxel.leaf_size", "size", (0.1, 0.1, 0.1), "The voxel's edge, in metres.", *LENGTH),
        P("voxel.min_points", "int", 1, "Voxels with fewer points are dropped.", 1, MAX_POINTS),
        P("voxel.target_points", "int", 0,
          "Above 0, the leaf adapts from frame to frame to give about this many points.",
          0, MAX_POINTS),
        P("voxel.min_leaf_size", "float", 0.01, "Least value of an adapting leaf's shortest edge.",
          *LENGTH),
        P("voxel.max_leaf_size", "float", 2.0,
          "Greatest value of an adapting leaf's shortest edge.", *LENGTH),
        names("fields.mean", MAX_FIELDS,
              "Fields to average over a voxel. `centroid` averages intensity, reflectivity, "
              "signal, rgb and rgba unless another list names them."),
        names("fields.min", MAX_FIELDS, "Fields that take a voxel's least value."),
        names("fields.max", MAX_FIELDS, "Fields that take a voxel's greatest value."),
        names("fields.first", MAX_FIELDS, "Fields to copy from one point, as unnamed ones are."),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        check_order(values, "voxel.min_leaf_size", "voxel.max_leaf_size")
        if values["voxel.target_points"] and values["voxel.mode"] == "none":
            raise SettingsError("voxel.target_points needs voxels, but voxel.mode is none")
        list_of: dict[str, str] = {}
        for key in (f"fields.{operation}" for operation in (*OPERATIONS, "first")):
            for name in values[key]:
                if name in XYZ:
                    message = f"{key} cannot name {name}: voxel.mode chooses the coordinates"
                    raise SettingsError(message)
                if list_of.setdefault(name, key) != key:
                    raise SettingsError(f"{list_of[name]} and {key} both name {name!r}")

    def __init__(self, context: Context) -> None:
        settings = context.settings
        self.mode: str = settings["voxel.mode"] if context.output_type == "cloud" else "none"
        self.min_points: int = settings["voxel.min_points"]
        self.datatype, self.wants_indices = context.rows.datatype, context.request.indices
        self.rules, self.warnings = rules_for(context) if self.mode != "none" else ([], [])

    def run(self, points: Points) -> None:
        if self.mode == "none":
            points.keep(np.isfinite(points.xyz).all(axis=0), "out_of_grid")
            return
        leaf, counts = points.branch_job.leaf, points.counts
        groups = self._group(points)
        counts["voxels"] = len(groups.first)

        xyz, index = points.xyz, points.index
        if self.mode == "centroid":
            points.index = index.take(groups.first)
            points.xyz = centroids(xyz, groups, leaf, self.datatype).astype(xyz.dtype)
        else:
            first = self.mode == "first"
            points.take(groups.first if first else nearest(xyz, groups, leaf, self.datatype))
        for rule in self.rules:
            reduce_field(rule, rule.column.of(points.all_rows)[index], groups, points.rows)
        if self.wants_indices:
            points.stand_in = np.full(len(points.all_rows), -1)
            points.stand_in[index] = points.index.take(groups.voxel)

        sizes = groups.size
        if self.min_points > 1:
            full = sizes >= self.min_points
            counts["min_points"] = int(sizes[~full].sum())
            points.take(np.flatnonzero(full))
            sizes = sizes[full]
        counts["merged"] = int(sizes.sum()) - len(sizes)

    def launch(self, graph: Graph) -> None:
        if self.mode == "none":
            graph.launch("voxel_none", graph.points)
        else:
            self._launch_voxels(graph)
        graph.stage = "select"
        graph.select()

    def review(self, outcome: Outcome) -> None:
        if outcome.counts["coarse"] and self.datatype == FLOAT32:
            outcome.warnings.append(
                "float32 coordinates this far from the origin are too coarse for the leaf; "
                "use a nearer transform.target_frame, float64 or a larger voxel.leaf_size"
            )
        if outcome.counts["out_of_grid"]:
            outcome.warnings.append("points beyond 2^31 cells are dropped; set filter.max_range")

    def _group(self, points: Points) -> Groups:
        cells = cells_of(points.xyz, points.branch_job.leaf, self.datatype)
        low, high = cells.min(axis=1, initial=0), cells.max(axis=1, initial=0)
        if not (low.min() > -COARSE_CELL and high.max() < COARSE_CELL):
            fits = ((cells >= -(2.0**31)) & (cells < 2.0**31)).all(axis=0)
            points.keep(fits, "out_of_grid")
            cells = cells.compress(fits, axis=1)
            low, high = cells.min(axis=1, initial=0), cells.max(axis=1, initial=0)
            points.counts["coarse"] = int((np.abs(cells) >= COARSE_CELL).any(axis=0).sum())
        return group(cells, low, high)

    def _launch_voxels(self, graph: Graph) -> None:
        graph.leaders = graph.array("leader", 4)
        table_slots = 2 << max(graph.capacity - 1, 1).bit_length()  # as voxel.cu's slot_mask
        voxels = graph.structs["Voxels"](
            grid=graph.block.address(grid_struct(graph, self.datatype)),
            mode=MODES.index(self.mode),
            min_points=self.min_points,
            table=graph.array("voxel table", size=4 * table_slots, fill=0xFF),
            slot=graph.array("voxel slot", 4),
            leader=graph.leaders,
            size=graph.array("voxel size", 4),
            totals=graph.array("voxel totals", 32),
        )
        if self.mode == "nearest":
            voxels.centroid, voxels.least = graph.array("spare xyz", 24), graph.array("distance", 8)
        for kernel in ("voxel_insert", "voxel_sum", "voxel_centroid"):
            graph.launch(kernel, graph.points, voxels)
        if self.mode == "nearest":
            for step in range(2):
                graph.launch("voxel_nearest", graph.points, voxels, step)

        graph.stage = "fields"
        for first in range(0, len(self.rules), RULES_PER_PASS):
            part = self.rules[first : first + RULES_PER_PASS]
            coded = tuple((rule.column, OPERATIONS.index(rule.operation)) for rule in part)
            rules = graph.struct("Rules", count=len(part), rules=coded)
            for kernel in ("field_extremes", "field_sums", "field_store"):
                graph.launch(kernel, graph.points, voxels, rules)
