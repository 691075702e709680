"""The output's order. Ties keep the input's order."""

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.cuda.searches import sort
from ...backends.job import Context
from ...backends.numpy.points import Points
from ...backends.stage import CloudStage
from ...parameter import choice
from ..deskew.point_time import missing_time_field, time_field
from ..voxel.cells import cells_of, grid_struct

_SPREAD = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


class Order(CloudStage):
    NAME = "order"
    OUTPUT_TYPES = ("cloud",)
    # fmt: off
    PARAMETERS = (
        choice("output.order", "input time morton",
               "By each voxel's first point in the input, by point time, or along a Morton curve."),
    )
    # fmt: on

    def __init__(self, context: Context) -> None:
        settings, order = context.settings, context.settings["output.order"]
        self.datatype = context.rows.datatype
        self.time = context.rows.time_column if order == "time" else None
        self.enabled = order == "morton" or self.time is not None
        if order == "time" and self.time is None:
            layout = next(x for x in context.known_layouts if time_field(x, settings) is None)
            self.warnings = [f"output.order is time, but {missing_time_field(layout, settings)}"]

    def run(self, points: Points) -> None:
        if self.time is not None:
            times = self.time.of(points.rows)
            if times.itemsize == 8:
                times = times.astype(np.float64)  # as the kernels read a 64-bit integer
            points.take(np.argsort(times, kind="stable"))
            return
        cells = cells_of(points.xyz, points.branch_job.leaf, self.datatype).astype(np.float64)
        # Cells within 2^20 of the origin differ in the low key alone; the high key orders the rest.
        biased = np.clip(cells, -(2.0**40), 2.0**40).astype(np.int64) + ((1 << 41) + (1 << 20))
        points.take(np.lexsort((_morton(biased), _morton(biased >> 21))))

    def launch(self, graph: Graph) -> None:
        if self.time is not None:
            column = graph.struct("Column", **self.time._asdict())
            items = sort(graph, graph.points, "order_by_time", column)
        else:
            items = sort(graph, graph.points, "order_by_cell", grid_struct(graph, self.datatype))
        graph.launch("order_apply", graph.points, items)


def _morton(cells: np.ndarray) -> np.ndarray:
    """The low 21 bits of x, y and z interleaved, x lowest."""
    bits = cells & 0x1FFFFF
    for shift, mask in _SPREAD:
        bits = (bits | bits << shift) & mask
    return bits[0] | bits[1] << 1 | bits[2] << 2
