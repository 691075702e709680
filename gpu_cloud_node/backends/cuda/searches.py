"""The launches of the sort, the neighbour tree and the sums, which several stages use."""

from ctypes import sizeof
from typing import Any

import numpy as np

from ..arithmetic import SUM_GROUPS
from .graph import Graph
from .source import BLOCK_BITS, LEAF_POINTS, MAX_SUMS


def sort(graph: Graph, points: Any, key_kernel: str, *arguments: Any) -> Any:
    """Sort the listed points into a `Sort`. `key_kernel` calls sort.cu's `sort_tiles`."""
    size = sizeof(graph.structs["Item"])
    items = graph.structs["Sort"]((graph.array("items 0", size), graph.array("items 1", size)))
    graph.launch(key_kernel, points, items, *arguments)
    for step in range((graph.capacity - 1).bit_length() - BLOCK_BITS):
        graph.launch("sort_merge", points, items, step)
    return items


def neighbor_tree(graph: Graph, points: Any) -> Any:
    """A `Tree` over the listed points, for neighbors.cu's `search`."""
    levels = ((graph.capacity - 1) // LEAF_POINTS).bit_length()
    tree = graph.structs["Tree"](
        sort=sort(graph, points, "neighbor_sort"),
        xyz=graph.array("spare xyz", 24),
        bounds=graph.array("bounds", size=(2 << levels) * sizeof(graph.structs["Bounds"])),
        rough_xyz=graph.array("rough xyz", 16),
        rough_bounds=graph.array("rough bounds", size=(2 << levels) * 32),
    )
    for step in range(max(1, -(-levels // BLOCK_BITS))):
        graph.launch("neighbor_tree", points, tree, step)
    return tree


def partial_sums(graph: Graph) -> np.uint64:
    """Room for sums.cuh's `store_partial_sum`."""
    return graph.array("partial sums", size=8 * MAX_SUMS * SUM_GROUPS)
