"""All the memory that frames use, allocated once."""

from ctypes import sizeof

import numpy as np
from cupy.cuda import Stream, runtime

from ..arithmetic import PLANE_GUESSES, SUM_GROUPS
from . import structs
from .describe import table_slots
from .memory import DeviceMemory, PinnedBuffer

BYTES_PER_POINT = 64  # of input, of working rows and of output; fewer points may be larger


class Workspace:
    def __init__(self, capacity: int, blocks: int, stream: Stream) -> None:
        self.byte_capacity = max(capacity * BYTES_PER_POINT, 1 << 20) + 16 * structs.ALIGNMENT
        self.device = DeviceMemory()
        self.frame = PinnedBuffer(sizeof(structs.Frame))
        self.report = PinnedBuffer(sizeof(structs.Report))
        # A result keeps the buffer that the device wrote. A loop holds one result while it asks
        # for the next, hence two. The reserve serves when both are held, and is copied out of.
        self.results = [PinnedBuffer(self.byte_capacity // 4) for _ in range(2)]
        self.reserve = PinnedBuffer(self.byte_capacity)

        allocate = self.device.allocate
        self.rows = allocate(self.byte_capacity)
        table_size, totals_size = 4 * table_slots(capacity), 32 * capacity
        leaves = 1 << ((capacity - 1) // structs.LEAF_POINTS).bit_length()
        self.pointers = structs.Workspace(
            frame=allocate(sizeof(structs.Frame)),
            host_report=self.report.device_address,
            xyz=allocate(capacity * sizeof(structs.Vector)),
            spare_xyz=allocate(capacity * sizeof(structs.Vector)),
            cell=allocate(capacity * sizeof(structs.Cell)),
            state=allocate(capacity),
            table=allocate(table_size),
            slot=allocate(4 * capacity),
            leader=allocate(4 * capacity),
            size=allocate(4 * capacity),
            chosen=allocate(4 * capacity),
            totals=allocate(totals_size),
            distance=allocate(8 * capacity),
            lists=tuple(allocate(4 * capacity) for _ in range(3)),
            block_counts=allocate(4 * blocks),
            items=tuple(allocate(capacity * sizeof(structs.Item)) for _ in range(2)),
            bounds=allocate(2 * leaves * sizeof(structs.Bounds)),
            partial_sums=allocate(8 * structs.MAX_SUMS * SUM_GROUPS),
            guesses=allocate(PLANE_GUESSES * sizeof(structs.Plane)),
        )
        runtime.memsetAsync(self.pointers.table, 0xFF, table_size, stream.ptr)
        runtime.memsetAsync(self.pointers.totals, 0, totals_size, stream.ptr)
        stream.synchronize()
        # CuPy passes an array of one element by value.
        words = sizeof(structs.Workspace) // 8
        self.argument = np.frombuffer(bytes(self.pointers), [("pointers", np.uint64, words)]).copy()

    def output_buffer(self, size: int) -> PinnedBuffer:
        for buffer in self.results:
            if size <= buffer.size and not buffer.in_use:
                return buffer
        return self.reserve
