"""What a backend is given for one frame, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..cloud import Column, Field, Layout
from ..cloud.scan import Scan
from .stage import CloudStage, FrontStage, PointStage, Stage, Values

MAX_INPUTS = 8
DEFAULT_OUTPUT = "output"
PLACING_STAGES = ("filter", "transform", "crop")  # the point stages that drop or move points

Layouts = tuple[Layout | None, ...]  # by place in the merge; None for an input never seen


def ground_topic(output: str) -> str:
    return "ground" if output == DEFAULT_OUTPUT else f"{output}/ground"


class Inputs(NamedTuple):
    scans: Mapping[int, Scan]  # by place in the merge
    layouts: Layouts
    merged: bool

    @property
    def only_cameras(self) -> bool:
        """Whether an input is absent, and those that are here see too little to stand in for it."""
        scans = self.scans.values()
        return len(scans) < len(self.layouts) and all(scan.cloud.of_camera for scan in scans)


class Request(NamedTuple):
    """What the caller wants of an output, beyond its cloud."""

    ground: bool = True
    indices: bool = False
    on_device: bool = False
    samples: bool = False  # for odometry


class TimeForm(NamedTuple):
    """How point times are written into a field."""

    unit: str
    absolute: bool = False
    bounded: bool = False  # a stray time becomes the stamp's


class RowPlan(NamedTuple):
    """The working rows, which stages may write to, unlike the input.

    A row starts with the output point. The time field follows, where the order needs it and the
    output lacks it.
    """

    layout: Layout  # of the output
    size: int
    fields: dict[str, Field]  # all that a row holds
    packed: bool  # False: a row starts with a whole input point, padding included
    time: Field | None  # the point time, if the inputs have one; `fields` may lack it
    times: dict[str, TimeForm | None]  # each field with point times; None if it is only copied
    sources: dict[Layout, Layout]  # each input's layout, under the output's names
    added: tuple[str, ...]  # names of the fields that stages compute
    warnings: tuple[str, ...]

    @property
    def datatype(self) -> int:
        """That of the coordinates."""
        return self.layout.xyz[0].datatype

    @property
    def time_column(self) -> Column | None:
        held = self.time and self.fields.get(self.time.name)
        return held.columns[0] if held else None


class Context(NamedTuple):
    """All that the stages of one output are made from."""

    settings: Values
    layouts: Layouts
    merged: bool
    rows: RowPlan
    request: Request

    def layout(self, index: int) -> Layout:
        """That of an input which the frame has."""
        layout = self.layouts[index]
        assert layout is not None
        return layout

    @property
    def known_layouts(self) -> list[Layout]:
        return [layout for layout in self.layouts if layout is not None]

    @property
    def output_type(self) -> str:
        return str(self.settings["output.type"])

    @property
    def may_repeat_points(self) -> bool:
        """Whether points can still coincide after the voxel stage."""
        return self.settings["voxel.mode"] == "none" or self.output_type != "cloud"


@dataclass(frozen=True, eq=False)
class Branch:
    """The stages of one output, made once for each context."""

    name: str
    context: Context
    uses_front: bool
    point_stages: tuple[tuple[PointStage, ...], ...]  # for each input that the frame has
    cloud_stages: tuple[CloudStage, ...]
    reviewers: tuple[Stage, ...]  # the stages that have a `review`, once each
    counters: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def placing(self) -> tuple[Any, ...]:
        """All of it that decides which points the point stages leave, and where."""
        settings = {k: v for k, v in self.context.settings.items() if k.startswith(PLACING_STAGES)}
        return settings, self.uses_front, self.context.rows.datatype


@dataclass(slots=True)
class Outcome:
    """What the stages leave for one output of one frame."""

    warnings: list[str]
    details: dict[str, Any]  # members of `Stats`, by name
    counts: dict[str, int] = field(default_factory=dict)
    data: Any = None  # the rows, as bytes
    ground: Any = None
    extras: dict[str, Any] = field(default_factory=dict)  # members of `Result`, by name
    for_memory: dict[str, Any] = field(default_factory=dict)  # valid until the next frame


class StageInput(NamedTuple):
    """One input of one frame, as a stage's `prepare` sees it."""

    scan: Scan
    place: int  # in the merge
    merged: bool
    stamp_ns: int  # the output's
    frame_id: str  # likewise
    outcome: Outcome  # takes warnings and details


class BranchJob(NamedTuple):
    branch: Branch
    values: list[dict[str, Any]]  # for each input: what `prepare` gave, by the stage's name
    leaf: tuple[float, ...]
    stamp_ns: int
    frame_id: str
    outcome: Outcome


class Job(NamedTuple):
    scans: Sequence[Scan]
    points: int
    front: Sequence[FrontStage]
    front_values: list[dict[str, Any]]  # like `BranchJob.values`, without those that are None
    branches: list[BranchJob]
    has_depth: bool = False  # whether an input is a depth image
    edge_angle: float = 0.0  # `depth.edge_angle`
    only_cameras: bool = False  # as in `Inputs`


def sensor_positions(job: Job, branch_job: BranchJob) -> np.ndarray:
    """Where each input's sensor is in the output frame, (inputs, 3)."""
    positions = []
    for scan, values in zip(job.scans, branch_job.values):
        x, y, z = scan.origin or (0.0, 0.0, 0.0)
        if (matrix := values["transform"]) is not None:
            x, y, z = (a * x + b * y + c * z + d for a, b, c, d in matrix[:3].tolist())
        positions.append((x, y, z))
    return np.array(positions)
