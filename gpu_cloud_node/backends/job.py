"""What a backend is given for one frame, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..cloud import Cloud, Column, Layout
from ..settings import Settings

MAX_RULES = 64
DROP_REASONS = ("invalid", "range", "field", "crop", "out_of_grid", "min_points", "outliers")
# `coarse` counts points whose float32 step is an eighth of the leaf or more.
COUNTERS = (*DROP_REASONS, "merged", "voxels", "coarse", "ground", "kept")


class Limit(NamedTuple):
    column: Column
    low: float
    high: float
    invert: bool


class Box(NamedTuple):
    low: tuple[float, ...]
    high: tuple[float, ...]
    invert: bool
    box_from_sensor: np.ndarray | None = None  # None: the box is in the output frame


class Copy(NamedTuple):
    """Moves `size` bytes as they are, or, with size 0, stores `(value - origin) * scale`."""

    source: Column
    target: Column
    size: int = 0
    origin: float = 0.0
    scale: float = 1.0


class Rule(NamedTuple):
    """How the values of one voxel become one: `mean`, `min` or `max`."""

    column: Column
    operation: str


class Deskew(NamedTuple):
    """A point lies at `(time - origin) * scale - start` in `poses`, which is interpolated."""

    column: Column | None  # None: every point is at time `origin`
    origin: float
    scale: float
    start: float
    poses: np.ndarray  # (POSE_STEPS + 1, 3, 4): sensor_at_stamp_from_sensor


@dataclass(frozen=True, eq=False)
class SourcePlan:
    """What depends only on the settings and on one input's layout."""

    layout: Layout
    range_squared: tuple[float, float]
    limits: tuple[Limit, ...]
    copies: tuple[Copy, ...]  # from the input's points into working rows
    normals: tuple[Column, ...]  # in the working rows: three columns or none
    index: int  # the input's place in `merge.inputs`


@dataclass(frozen=True, eq=False)
class Plan:
    """What depends only on the settings and the layouts.

    Stages after the crop read and write working rows of `row_size` bytes. A row starts with the
    output point; the time field follows where the order needs it and the output lacks it.
    """

    settings: Settings
    sources: tuple[SourcePlan | None, ...]
    layout: Layout
    row_size: int
    repack: bool  # False: the single input's points serve as the working rows
    rules: tuple[Rule, ...]
    order: str
    time: Column | None  # in the working rows
    source_index: Column | None  # likewise
    warnings: tuple[str, ...]


class Source(NamedTuple):
    cloud: Cloud
    plan: SourcePlan
    deskew: Deskew | None
    target_from_sensor: np.ndarray | None
    boxes: tuple[Box, ...]
    time_copy: Copy | None  # rebases point times to a merged frame's stamp


class Job(NamedTuple):
    plan: Plan
    sources: tuple[Source, ...]
    points: int
    leaf: tuple[float, ...]
    pack_ground: bool


class Plane(NamedTuple):
    """`normal . p + offset = 0` in the output frame; `normal` has unit length and points up."""

    normal: tuple[float, float, float]
    offset: float
    rms: float
    inliers: int


class Output(NamedTuple):
    data: np.ndarray
    ground: np.ndarray | None
    counts: dict[str, int]  # by the names in COUNTERS
    plane: Plane | None
