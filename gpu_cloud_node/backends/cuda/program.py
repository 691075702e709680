"""A frame's front and branches as launches and structs, made once for each set of branches."""

import ctypes
from typing import Any

import numpy as np

from ..job import Branch, Job
from ..stage import Writer
from ..twins import first_twins
from .depth import Unprojection
from .graph import Graph, Launch, StructBlock
from .workspace import Workspace

_ORIGIN = (0.0, 0.0, 0.0)


class Program:
    def __init__(self, job: Job, workspace: Workspace, counters: tuple[str, ...]) -> None:
        self._workspace, self._counters = workspace, counters
        self.row_size = max(branch_job.branch.context.rows.size for branch_job in job.branches)
        self.block = StructBlock(workspace.block_address)
        self._table = self.block.add(workspace.structs["Input"] * len(job.scans))
        self._inputs = list(self._table)
        self._front_writers = []
        for struct, scan in zip(self._inputs, job.scans):
            struct.step, struct.xyz = scan.cloud.layout.point_step, scan.cloud.layout.xyz
            writers = [(s.NAME, s.bind(getattr(struct.front, s.NAME))) for s in job.front]
            self._front_writers.append(writers)
        self._plain = [True] * len(job.scans)  # whether an input's front and origin are zeros

        launches = []
        self._unprojection = None
        if job.has_depth:
            self._unprojection = Unprojection(len(job.scans), self.block, workspace)
            launches.append(self._unprojection.launch)

        # With one branch, the front runs inside that branch's kernel.
        self._moved = np.uint64(0)
        if (
            any(job.front_values)
            and sum(branch_job.branch.uses_front for branch_job in job.branches) > 1
        ):
            self._moved = np.uint64(workspace.array("moved", 24 * workspace.capacity, 0))
            arguments = np.uint64(self.block.address(self._table)), self._moved
            launches.append(Launch("front", "shared_front", arguments, rows=len(job.scans)))
        shared: list[dict[Any, Any]] = [{} for _ in job.branches]
        self._branches = [
            self._add(branch_job.branch, number, shared[twin])
            for number, (branch_job, twin) in enumerate(zip(job.branches, first_twins(job)))
        ]
        self.launches = (*launches, *(x for graph, _ in self._branches for x in graph.launches))
        self.captured: Any = None  # the backend's CUDA graph of the launches

    def write(self, job: Job, addresses: list[int]) -> None:
        """Put the frame's structs where the graph uploads them from."""
        if self._unprojection:
            addresses = self._unprojection.write(job, addresses)
        first = 0
        for place, scan in enumerate(job.scans):
            struct, values, count = self._inputs[place], job.front_values[place], len(scan.cloud)
            struct.rows, struct.count, struct.first = addresses[place], count, first
            first += count
            plain = not values and scan.origin is None
            if not (plain and self._plain[place]):
                self._plain[place] = False
                struct.origin = scan.origin or _ORIGIN
                for name, write in self._front_writers[place]:
                    write(values.get(name))
                self._plain[place] = plain
        for (graph, writers), branch_job in zip(self._branches, job.branches):
            graph.branch.count = job.points
            for place, name, write in writers:
                write(branch_job.values[place][name])
            for hook in graph.before:
                hook(job, branch_job)
        ctypes.memmove(
            self._workspace.pinned_block.address, self.block.host_address, self.block.size
        )

    def read(self, job: Job) -> None:
        """Fill in each branch's outcome."""
        for (graph, _), branch_job in zip(self._branches, job.branches):
            branch_job.outcome.counts = dict(zip(self._counters, graph.returned.counts[:]))
            for hook in graph.after:
                hook(job, branch_job)

    def _add(
        self, branch: Branch, number: int, shared: dict[Any, Any]
    ) -> tuple[Graph, list[tuple[int, str, Writer]]]:
        graph = Graph(self._workspace, self.block, branch.name, number)
        graph.inputs, graph.shared, rows = self._table, shared, branch.context.rows
        graph.branch.row_size, graph.branch.xyz = rows.size, rows.layout.xyz
        graph.branch.uses_front = branch.uses_front
        chains = self.block.add(graph.structs["PointStages"] * len(self._inputs))
        writers = []
        for place, stages in enumerate(branch.point_stages):
            for stage in stages:
                if write := stage.bind(getattr(chains[place], stage.NAME), graph):
                    writers.append((place, stage.NAME, write))
        graph.stage = "filter"
        graph.launch(
            "point_stages", graph.points, self._table, chains, self._moved, rows=len(chains)
        )
        for cloud_stage in branch.cloud_stages:
            graph.stage = cloud_stage.NAME
            cloud_stage.launch_preview(graph)
        for cloud_stage in branch.cloud_stages:
            graph.stage = cloud_stage.NAME
            cloud_stage.launch(graph)
        return graph, writers
