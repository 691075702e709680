"""The types of kernels/frame.cuh, and the constants that the host and the kernels share."""

from ctypes import Structure, c_double, c_int, c_uint64
from typing import Any

from ...settings.definitions import MAX_BOXES, MAX_INPUTS, MAX_LIMITS
from ..arithmetic import POSE_STEPS
from ..job import COUNTERS, MAX_RULES

BLOCK_BITS = 8
BLOCK = 1 << BLOCK_BITS
ALIGNMENT = 256
MAX_COPIES = 160
MAX_SUMS = 16
RULES_PER_PASS = 2
LEAF_POINTS = 8
ALL_POINTS = NO_LIST = -1

VOXEL_MODES = ("centroid", "nearest", "first", "none")
RULE_OPERATIONS = ("mean", "min", "max")
SORT_KEYS = ("time", "morton", "neighbors")

ALL: list[Any] = []


def _struct(name: str, *groups: tuple[Any, str]) -> Any:
    """Each group is a type and the names of the members that have it."""
    members = [(member, kind) for kind, names in groups for member in names.split()]
    ALL.append(type(name, (Structure,), {"_fields_": members}))
    return ALL[-1]


_pointer = c_uint64
_matrix = c_double * 12

Vector = _struct("Vector", (c_double, "x y z"))
Column = _struct("Column", (c_int, "offset datatype"))
Limit = _struct("Limit", (Column, "column"), (c_double, "low high"), (c_int, "invert"))
Copy = _struct("Copy", (Column, "source target"), (c_int, "size"), (c_double, "origin scale"))
Rule = _struct("Rule", (Column, "column"), (c_int, "operation"))
Box = _struct(
    "Box", (Vector, "low high"), (c_int, "invert own_frame"), (_matrix, "box_from_sensor")
)
Plane = _struct("Plane", (Vector, "anchor"), (c_double, "a b c"))
Source = _struct(
    "Source",
    (_pointer, "points"),
    (c_int, "count first step index has_transform has_deskew limit_count box_count copy_count"),
    (Column * 3, "xyz normals"),
    (Column, "time"),
    (c_double, "min_range_squared max_range_squared time_origin time_scale time_start"),
    (_matrix, "target_from_sensor"),
    (Copy, "time_copy"),
    (Limit * MAX_LIMITS, "limits"),
    (Box * MAX_BOXES, "boxes"),
    (Copy * MAX_COPIES, "copies"),
    (c_double * ((POSE_STEPS + 1) * 12), "poses"),
)
Report = _struct(
    "Report",
    (c_int * len(COUNTERS), "counts"),
    (c_int * 3, "list_size"),
    (c_int, "best_guess plane_found"),
    (c_double, "plane_inliers plane_squares"),
    (Plane, "plane"),
)
Frame = _struct(
    "Frame",
    (Report, "report"),
    (_pointer, "rows output"),
    (c_int, "count slot_mask pack_ground"),
    (c_int, "row_size step repack drop_zeros voxel_mode min_points rule_count"),
    (c_int, "min_neighbors mean_k organized"),
    (Column * 3, "xyz"),
    (Column, "time source_index"),
    (Vector, "inverse_leaf units"),
    (c_double, "radius_squared stddev max_z ground_distance steepest"),
    (Rule * MAX_RULES, "rules"),
    (Source * MAX_INPUTS, "sources"),
)
Cell = _struct("Cell", (c_int, "x y z"))
Bounds = _struct("Bounds", (Vector, "low high"))
Item = _struct("Item", (c_uint64, "high low"), (c_int, "place point"))
Workspace = _struct(
    "Workspace",
    (_pointer, "frame host_report xyz spare_xyz cell state table slot leader size chosen"),
    (_pointer, "totals distance"),
    (_pointer * 3, "lists"),
    (_pointer, "block_counts"),
    (_pointer * 2, "items"),
    (_pointer, "bounds partial_sums guesses"),
)
