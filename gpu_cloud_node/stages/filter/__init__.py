"""Valid points, range and field limits. They judge a point as it was measured, before deskew."""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np

from ...backends.arithmetic import rounded
from ...backends.cuda.graph import Graph
from ...backends.job import Context
from ...backends.numpy.points import InputPoints
from ...backends.numpy.vectors import squared_length
from ...backends.stage import PointStage, Values
from ...cloud.layout import FLOAT32
from ...errors import CloudError
from ...parameter import FAR, check_order, names
from ...parameter import Parameter as P
from .limits import limit_on

MAX_LIMITS = 16


class Filter(PointStage):
    NAME = "filter"
    DROPS = {"invalid": "invalid (NaN, zeros)", "range": "range", "field": "field limits"}
    # fmt: off
    PARAMETERS = (
        P("filter.min_range", "float", 0.0, "Least distance from the sensor, in metres.", 0, FAR),
        P("filter.max_range", "float", inf, "Greatest distance from the sensor, in metres.", 0),
        P("filter.drop_zeros", "bool", True,
          "Drop (0, 0, 0), which many drivers send for no return."),
        names("filter.fields", MAX_LIMITS,
              "Fields with limits. x, y and z are in the sensor's frame here.", "filter.<field>"),
        P("filter.<field>.min", "float", -inf, "The least value that passes."),
        P("filter.<field>.max", "float", inf, "The greatest value that passes."),
        P("filter.<field>.mask", "int", 0,
          "For an integer field: the limits apply to these bits alone. Without limits, they have "
          "to be clear. 0 is off.", 0, 2**64 - 1),
        P("filter.<field>.invert", "bool", False, "Keep what lies outside the limits."),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        check_order(values, "filter.min_range", "filter.max_range")
        for name in values["filter.fields"]:
            check_order(values, f"filter.{name}.min", f"filter.{name}.max")

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        for name in values["filter.fields"]:
            low, high = f"filter.{name}.min", f"filter.{name}.max"
            if (values[low], values[high]) == (-inf, inf) and not values[f"filter.{name}.mask"]:
                yield f"filter.fields lists {name!r}, but {low} and {high} are unset"

    def __init__(self, context: Context, index: int) -> None:
        settings, layout = context.settings, context.layout(index)
        self.warnings = tuple(_absent_limits(context))
        self.drop_zeros: bool = settings["filter.drop_zeros"]
        low, high = (
            rounded(settings[f"filter.{end}_range"], layout.xyz[0].datatype)
            for end in ("min", "max")
        )
        self.min_squared, self.max_squared = low * low, high * high
        limited = [name for name in settings["filter.fields"] if name in layout.named]
        self.limits = [limit_on(layout.named[name], settings) for name in limited]
        self.marks_too_close = context.output_type == "scan" and self.min_squared > 0

    def run(self, points: InputPoints, value: None) -> None:
        front = points.front
        measured, squared, keep = front.measured, front.squared, front.finite
        if self.drop_zeros:
            single = points.cloud.layout.xyz[0].datatype == FLOAT32  # squared in float64, never 0
            keep = keep & (squared > 0 if single else (measured != 0).any(axis=0))
        valid = int(np.count_nonzero(keep))

        if front.scan.origin is not None:
            squared = squared_length(measured - np.array(front.scan.origin)[:, None])
        if self.marks_too_close:
            points.too_close = self._too_close(points, keep & (squared < self.min_squared))
        if self.min_squared > 0 or self.max_squared < inf:
            keep = keep & (squared >= self.min_squared) & (squared <= self.max_squared)
        in_range = int(np.count_nonzero(keep))

        for limit in self.limits:
            keep = keep & limit.passes(points.cloud.rows)
        index = points.index = np.flatnonzero(keep)
        points.counts["invalid"] += len(keep) - valid
        points.counts["range"] += valid - in_range
        points.counts["field"] += in_range - len(index)

    def bind(self, struct: Any, graph: Graph) -> None:
        struct.drop_zeros, struct.marks_too_close = self.drop_zeros, self.marks_too_close
        struct.min_squared, struct.max_squared = self.min_squared, self.max_squared
        struct.limits = graph.block.address(graph.table("Limit", self.limits))
        struct.limit_count = len(self.limits)

    def _too_close(self, points: InputPoints, within: np.ndarray) -> InputPoints:
        """Those that fail nothing but the least range. They are already counted as dropped."""
        close = InputPoints(points.front, points.uses_front, Counter())
        close.index = np.flatnonzero(within)
        for limit in self.limits:
            close.index = close.index[limit.passes(points.cloud.rows[close.index])]
        return close


def _absent_limits(context: Context) -> Iterator[str]:
    """A limit that no input can obey is an error; one that only some can is a warning."""
    layouts = context.known_layouts
    for name in context.settings["filter.fields"]:
        lacking = [layout for layout in layouts if name not in layout.named]
        if lacking:
            message = f"filter.fields names {name!r}, but a cloud has only {lacking[0].names()}"
            if len(lacking) == len(layouts):
                raise CloudError(message, "settings")
            yield f"{message}; that input passes this limit"
