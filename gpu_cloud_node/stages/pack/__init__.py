"""The end of a branch: its rows, its ground's, and the indices, as memory that the caller owns."""

from typing import Any

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.cuda.source import aligned
from ...backends.job import BranchJob, Context, Job
from ...backends.numpy.points import Points, take_rows
from ...backends.stage import CloudStage, Values
from ...cloud.margins import MARGIN_AFTER, MARGIN_BEFORE, empty_with_margins
from ...errors import SettingsError
from ...parameter import Parameter as P
from ...parameter import choice

_GAP = aligned(MARGIN_AFTER + MARGIN_BEFORE)  # between the rows and the ground's


class Pack(CloudStage):
    NAME = "pack"
    COUNTERS = ("kept", "ground")
    CONSTANTS = {"GROUND_GAP": _GAP}
    # fmt: off
    PARAMETERS = (
        P("output.organized", "bool", False,
          "With `voxel.mode: none`, keep the input's rows and columns, with NaN for removed "
          "points."),
        choice("output.on_empty", "publish drop",
               "A result with no points goes out, or is a counted drop. Some SLAM programs crash "
               "on an empty cloud."),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        if not values["output.organized"]:
            return
        for key, needed in (("voxel.mode", "none"), ("output.order", "input")):
            if values[key] != needed:
                raise SettingsError(f"output.organized needs {key}: {needed}, not {values[key]}")
        if values["merge.inputs"]:
            raise SettingsError("output.organized cannot be used with merge.inputs")

    def __init__(self, context: Context) -> None:
        self.layout, self.request = context.rows.layout, context.request
        self.is_cloud = context.output_type == "cloud"  # a scan's own points are only counted
        self.organized: bool = self.is_cloud and context.settings["output.organized"]
        added = [context.rows.fields[name].columns[0] for name in context.rows.added]
        self.blanks = [*self.layout.xyz, *added]  # NaN in a hole; a ground point's row has normals

    def run(self, points: Points) -> None:
        outcome = points.branch_job.outcome
        on_ground = 0 if points.is_ground is None else int(np.count_nonzero(points.is_ground))
        outcome.counts.update(kept=len(points) - on_ground, ground=on_ground)
        if not (self.is_cloud or self.request.ground):
            return
        kept, ground = points.parts
        if ground is not None and self.request.ground:
            outcome.ground = self._bytes(self._placed(ground.rows, ground.xyz))
        if not self.is_cloud:
            return
        rows = self._placed(kept.rows, kept.xyz)
        indices, places = kept.index, np.arange(len(kept) if self.request.indices else 0)
        if self.organized:
            indices, places = np.arange(len(points.all_rows)), kept.index
            holes = self._placed(take_rows(points.all_rows, indices), np.full((3, 1), np.nan))
            holes[places] = rows
            rows = holes
        outcome.data = self._bytes(rows)
        if self.request.indices:
            inverse = np.full(len(points.all_rows) + 1, -1, np.int64)  # the last is for row -1
            inverse[kept.index] = places
            inverse = inverse[:-1] if points.stand_in is None else inverse[points.stand_in]
            outcome.extras.update(indices=indices.astype(np.int64), inverse=inverse)

    def launch(self, graph: Graph) -> None:
        kept, ground = graph.parts()
        if self.request.indices and self.is_cloud:
            self._launch_indices(graph, kept)
        has_ground = ground is not None and self.request.ground
        step, memory = self.layout.point_step, graph.results("rows")
        pack = graph.struct("Pack", step=step, organized=self.organized)
        pack.writes_rows, pack.writes_ground = self.is_cloud, has_ground
        if self.organized:
            blanks = graph.table("Column", self.blanks)
            pack.blanks, pack.blank_count = graph.block.address(blanks), len(blanks)
        graph.launch("pack", kept, ground or graph.structs["Points"](), pack)
        # An organised cloud has a row for every point, so the ground's come on top of those.
        most_per_point = (
            step * (self.is_cloud or has_ground) * (1 + (self.organized and has_ground))
        )

        def take_memory(job: Job, branch_job: BranchJob) -> None:
            size = job.points * most_per_point + 3 * _GAP
            pack.output = memory.take(size, self.request.on_device) + MARGIN_BEFORE

        def hand_over(job: Job, branch_job: BranchJob) -> None:
            outcome = branch_job.outcome
            rows = job.points if self.organized else outcome.counts["kept"] * self.is_cloud
            start = end = MARGIN_BEFORE + step * rows
            if has_ground:
                start = aligned(end) + _GAP
                end = start + step * outcome.counts["ground"]
            data = memory.hand_over(end + MARGIN_AFTER)
            outcome.data = data[MARGIN_BEFORE : MARGIN_BEFORE + step * rows]
            outcome.ground = data[start:end] if has_ground else None

        graph.before.append(take_memory)
        graph.after.append(hand_over)

    def _launch_indices(self, graph: Graph, kept: Any) -> None:
        memory = graph.results("indices")
        struct = graph.struct("Indices", organized=self.organized, leader=graph.leaders)
        struct.place = graph.array("output place", 4)
        for kernel in ("indices_clear", "indices_write", "indices_invert"):
            graph.launch(kernel, kept, struct)

        def take_memory(job: Job, branch_job: BranchJob) -> None:
            struct.inverse = memory.take(16 * job.points + 8, self.request.on_device)

        def hand_over(job: Job, branch_job: BranchJob) -> None:
            count = job.points + (
                job.points if self.organized else branch_job.outcome.counts["kept"]
            )
            both = memory.hand_over(8 * count)[: 8 * count].view(np.int64)
            branch_job.outcome.extras.update(inverse=both[: job.points], indices=both[job.points :])

        graph.before.append(take_memory)
        graph.after.append(hand_over)

    def _placed(self, rows: np.ndarray, xyz: np.ndarray) -> np.ndarray:
        for column, axis in zip(self.layout.xyz, xyz):
            column.of(rows)[:] = axis
        return rows

    def _bytes(self, rows: np.ndarray) -> np.ndarray:
        step = self.layout.point_step
        if rows.shape[1] == step:
            return rows.reshape(-1)
        data = empty_with_margins(len(rows) * step)
        data.reshape(-1, step)[:] = rows[:, :step]
        return data
