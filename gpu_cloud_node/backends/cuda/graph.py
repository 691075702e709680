"""Collects what a frame's stages launch, and the structs that their kernels read.

The structs lie in one block, which goes to the device at the start of each frame. Counts and
limits are read from there, so one captured graph serves every size and layout.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..job import BranchJob, Job
from .source import aligned

if TYPE_CHECKING:
    from .results import ResultMemory
    from .workspace import Workspace

BLOCK_BYTES = 4 << 20
KEPT, GROUND = 1, 2  # points.cuh's State

Hook = Callable[[Job, BranchJob], None]


class Launch(NamedTuple):
    stage: str  # its name in a profile
    kernel: str
    arguments: tuple[Any, ...] = ()  # int, float, np.uint64 for a pointer, or a struct by value
    blocks: int = 0  # 0 is enough to fill the device
    rows: int = 1


class StructBlock:
    """Structs on the host, at the places that they will have on the device."""

    def __init__(self, device_address: int) -> None:
        self.size = 0
        self._bytes = np.zeros(BLOCK_BYTES, np.uint8)  # pages cost nothing until they are touched
        self.host_address = self._bytes.ctypes.data
        self._shift = device_address - self.host_address

    def add(self, kind: Any) -> Any:
        """A zeroed ctypes value. Places are coarse, so that a longer table seldom moves them."""
        start, self.size = self.size, self.size + aligned(ctypes.sizeof(kind) or 1)
        if self.size > BLOCK_BYTES:
            raise MemoryError("the settings for this many fields, inputs and outputs do not fit")
        return kind.from_buffer(self._bytes, start)

    def holds(self, value: Any) -> bool:
        return 0 <= ctypes.addressof(value) - self.host_address < BLOCK_BYTES

    def address(self, value: Any) -> int:
        """On the device."""
        return ctypes.addressof(value) + self._shift


class Graph:
    """One output's part of the frame's graph, as a stage's `launch` and `bind` see it."""

    def __init__(self, workspace: Workspace, block: StructBlock, name: str, number: int) -> None:
        self.workspace, self.block, self.name = workspace, block, name
        self.capacity = workspace.capacity
        self.number = number  # among the frame's outputs
        self.structs = workspace.structs
        self.stage = ""  # the name under which launches are profiled
        self.launches: list[Launch] = []
        self.before: list[Hook] = []  # called before each frame, to fill in what changes
        self.after: list[Hook] = []  # called when it is done, to fill in the outcome
        self.branch = self.struct("Branch")
        self.returned = workspace.reports[number]  # the branch's report, once the frame is done
        self.branch.host_report = workspace.report_address(number)
        self._report_used = 0
        # The first argument of most kernels. `select` replaces it.
        self.points = self.structs["Points"](
            branch=block.address(self.branch),
            rows=workspace.rows,
            xyz=self.array("xyz", 24),
            state=self.array("state", 1),
            chosen=self.array("chosen", 4),
        )
        self.inputs: Any = None  # the table of point_stages.cu's Input
        self.leaders = np.uint64(0)  # after the voxel stage: each point's voxel, or -1
        self.heights = np.uint64(0)  # after the ground stage: each point's height, as floats
        self.shared: dict[Any, Any] = {}  # see `CloudStage.preview`
        self._lists = 0
        self._parts: tuple[Any, Any] | None = None

    def launch(self, kernel: str, *arguments: Any, blocks: int = 0, rows: int = 1) -> None:
        """Structs from `struct` and `report` are passed as pointers, and any other by value."""
        passed = tuple(map(self._passed, arguments))
        self.launches.append(Launch(self.stage, kernel, passed, blocks, rows))

    def struct(self, name: str, /, **members: Any) -> Any:
        """A struct that is uploaded for each frame, so what kernels write to it does not last."""
        struct = self.block.add(self.structs[name])
        for member, value in members.items():
            setattr(struct, member, value)
        return struct

    def table(self, kind: Any, items: Sequence[Any]) -> Any:
        """An array that is uploaded like a struct. `kind` is a struct's name or a ctypes type."""
        table = self.block.add(self.structs.get(kind, kind) * len(items))
        table[:] = items
        return table

    def report(self, name: str) -> tuple[Any, Any]:
        """A struct that starts as zeros on the device, and the copy that comes back of it."""
        kind, start = self.structs[name], self._report_used
        self._report_used += -(-ctypes.sizeof(kind) // 8) * 8
        here, back = (report.room for report in (self.branch.report, self.returned))
        return kind.from_buffer(here, start), kind.from_buffer(back, start)

    def array(self, name: str, per_point: int = 0, size: int = 0, fill: int = 0) -> np.uint64:
        """Device memory of `per_point` bytes a point plus `size`, shared by all outputs.

        Its bytes are `fill` at first, and from then on what the last kernel left there.
        """
        return np.uint64(self.workspace.array(name, per_point * self.capacity + size, fill))

    def results(self, name: str) -> ResultMemory:
        """Memory that kernels write and the caller then owns."""
        return self.workspace.results(f"{self.name}/{name}")

    def select(self) -> None:
        """Make `points` list those that are still KEPT, in their order."""
        self.points = self._selected(KEPT, self._lists % 2)
        self._lists += 1

    def parts(self) -> tuple[Any, Any]:
        """The output's own points and the ground's, or None. Later stages work on these."""
        if self._parts is None and self.heights:
            self._parts = self._selected(KEPT, self._lists % 2), self._selected(GROUND, 2)
        return self._parts or (self.points, None)

    def _selected(self, state: int, number: int) -> Any:
        selected = self.structs["Points"].from_buffer_copy(self.points)
        selected.list = self.array(f"list {number}", 4)
        selected.length = self.block.address(self.branch.lengths) + 4 * number
        counts = self.array("block counts", size=4 * self.workspace.blocks)
        self.launch("select_count", self.points, state, counts)
        self.launch("select_write", self.points, state, counts, selected)
        return selected

    def _passed(self, value: Any) -> Any:
        if not isinstance(value, ctypes.Structure | ctypes.Array):
            return value
        return np.uint64(self.block.address(value)) if self.block.holds(value) else bytes(value)
