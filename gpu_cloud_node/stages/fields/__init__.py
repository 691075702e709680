"""Copies each point's fields into its working row, converting and turning those that need it."""

from collections.abc import Iterator
from math import nan
from typing import Any

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.job import Context, Outcome, StageInput
from ...backends.numpy.points import InputPoints
from ...backends.stage import PointStage, Values, Writer
from ...cloud import MAX_FIELDS, Column, Field, Layout
from ...cloud.layout import UINT8, XYZ
from ...errors import SettingsError
from ...parameter import FAR, choice, names
from ...parameter import Parameter as P
from .copies import Copy, constant
from .naming import POINT_TIME, check_pairs, find, is_color
from .times import TimeCopy, TimeWriter
from .vectors import MAX_VECTORS, turn, vectors_of


class Fields(PointStage):
    NAME = "fields"
    COUNTERS = ("stray_times",)  # of the output's points, those that deskew left where they were
    # fmt: off
    PARAMETERS = (
        names("fields.keep", MAX_FIELDS,
              f"Pack only these fields after x, y, z; empty keeps the input's layout. In all these "
              f"lists `{POINT_TIME}` stands for the driver's time field."),
        names("fields.rename", MAX_FIELDS,
              "Entries such as `channel:ring`. Of several for one new name, the first that the "
              "cloud has applies. The other settings under `fields` use the new names."),
        names("fields.cast", MAX_FIELDS,
              "Entries such as `ring:uint16`, with NumPy's type names. Integers round and "
              "saturate."),
        P("fields.intensity_scale", "float", 1.0,
          "Multiplies `intensity`: 255 brings 0 to 1 to 0 to 255, and 0.003891 does so for 0 to "
          "65535.", 0, FAR),
        names("fields.vectors", 3 * MAX_VECTORS,
              "Float fields that turn with the points, in threes such as `vx`, `vy`, `vz`. Normals "
              "always do."),
        P("fields.time_field", "text", "",
          "Write the point times into this field, which is added or replaced; empty leaves them "
          "as the driver sent them."),
        choice("fields.time_unit", "s ms us ns", "The unit of `fields.time_field`."),
        choice("fields.time_reference", "relative sweep_start absolute",
               "It counts from the stamp; or from the stamp moved back to the first point, so that "
               "no time is negative; or from the epoch."),
        P("fields.zero_times", "bool", False,
          "Set the point times of a deskewed cloud to 0, so that no consumer deskews it again."),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        check_pairs(values)
        if values["fields.time_field"] in (*XYZ, "_"):
            raise SettingsError(f"fields.time_field cannot be {values['fields.time_field']}")
        if not set(XYZ).isdisjoint(values["fields.vectors"]):
            raise SettingsError("fields.vectors cannot name x, y or z, which move already")

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        form = values["fields.time_unit"], values["fields.time_reference"]
        if form != ("s", "relative") and not values["fields.time_field"]:
            yield "fields.time_unit and fields.time_reference do nothing without fields.time_field"

    def __init__(self, context: Context, index: int) -> None:
        settings, rows = context.settings, context.rows
        layout = rows.sources[context.layout(index)]
        self.row_size = rows.size
        self.organized: bool = settings["output.organized"]
        scale = settings["fields.intensity_scale"]
        if context.merged and index < len(settings["merge.intensity_scales"]):
            scale *= settings["merge.intensity_scales"][index]

        constants = dict.fromkeys(rows.added, nan)
        if context.merged and settings["merge.source_field"]:
            constants[settings["merge.source_field"]] = index
        self.times = TimeWriter(context, index)
        constants.update((field.name, 0) for field in self.times.forms)  # if they are unusable
        self.varies = self.times.most_copies > 0

        copied = [f for name, f in rows.fields.items() if name not in (*XYZ, *constants)]
        self.copies = [
            *_copies(layout, copied, scale, rows.packed),
            *(constant(rows.fields[name].columns[0], value) for name, value in constants.items()),
        ]
        self.vectors, self.warnings = vectors_of(copied, settings["fields.vectors"])
        self.changes_rows = bool(rows.packed or self.copies or self.vectors)
        if not rows.packed:
            self.copies.insert(0, Copy(Column(0, UINT8), Column(0, UINT8), layout.point_step))

    def prepare(self, given: StageInput) -> list[TimeCopy]:
        return self.times.copies(given)

    def run(self, points: InputPoints, time_copies: list[TimeCopy] | None) -> None:
        for stage, table in points.front.steps if points.uses_front else ():
            if stage.NAME == "deskew":
                points.counts["stray_times"] += table.strays(points.cloud.rows, points.index)
        if not (self.changes_rows or time_copies):
            return
        points.rows = np.zeros((len(points.cloud), self.row_size), np.uint8)
        if len(points.rows):
            for copy in self.copies:
                copy.run(points.cloud.rows, points.rows)
            for time_copy in time_copies or ():
                time_copy.run(points.cloud.rows, points.rows)
        for vector in self.vectors if points.turns else ():
            turn(points, vector)

    def bind(self, struct: Any, graph: Graph) -> Writer | None:
        address = graph.block.address
        struct.copies = address(graph.table("Copy", self.copies))
        struct.vectors = address(graph.table("Column", [c for v in self.vectors for c in v]))
        struct.copy_count, struct.vector_count = len(self.copies), len(self.vectors)
        struct.organized, struct.counts = self.organized, address(graph.branch.report.counts)
        if not self.varies:
            return None
        table = graph.table("TimeCopy", [()] * self.times.most_copies)
        struct.time_copies = address(table)

        def write(time_copies: list[TimeCopy]) -> None:
            struct.time_copy_count = len(time_copies)
            table[: len(time_copies)] = time_copies

        return write

    def review(self, outcome: Outcome) -> None:
        if strays := outcome.counts["stray_times"]:
            outcome.warnings.append(
                f"{strays} points have times far from the rest of their sweep, and are not deskewed"
            )


def _copies(layout: Layout, targets: list[Field], scale: float, packed: bool) -> Iterator[Copy]:
    intensity = find("intensity", layout.named)
    for target in targets:
        source = layout.named[target.name]
        factor = scale if target.name == intensity else 1.0
        same = source.datatype == target.datatype or (is_color(source) and is_color(target))
        if factor != 1.0 or not same:
            yield from (Copy(a, b, scale=factor) for a, b in zip(source.columns, target.columns))
        elif packed:
            yield Copy(source.columns[0], target.columns[0], target.size)
