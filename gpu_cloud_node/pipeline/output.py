"""One output: its stages for each layout, its job for each frame, and its result."""

from functools import lru_cache
from typing import Any

import numpy as np

from ..backends.job import Branch, BranchJob, Context, Job, Layouts, Outcome, Request, StageInput
from ..backends.stage import CloudStage, PointStage, Stage
from ..cloud import Cloud, Layout
from ..cloud.device import DeviceCloud
from ..cloud.scan import Scan
from ..errors import CloudError
from ..memory.frame import Frame
from ..settings import Settings
from ..stages import STAGES
from ..stages.fields.layout import plan_rows, uses_point_time
from ..stages.fields.times import output_stamp
from ..stages.scan.beams import Beams
from ..stages.voxel.adaptive_leaf import AdaptiveLeaf
from .result import Result, Stats

_LEAF_KEYS = [
    f"voxel.{k}" for k in ("leaf_size", "target_points", "min_leaf_size", "max_leaf_size")
]
_FIXED_KEYS = [f"transform.{k}" for k in ("source", "translation", "rotation_rpy")]


class Output:
    def __init__(self, name: str, shared: Settings, before: "Output | None") -> None:
        """`before` is this output under the last settings. An adapting leaf goes on from there."""
        settings = self.settings = shared.every_output[name]
        self.prefix = "" if settings is shared else f"{name}: "  # of its lines in the log
        memories = shared.memories.values()
        remembered = [product for memory in memories for product in memory.products]
        self.products = [p for p in shared.products if p.owner == name and p not in remembered]
        self.name, self.uses_front = name, f"outputs.{name}.deskew.source" not in shared
        self.leaf = AdaptiveLeaf(settings)
        if before and all(before.settings[key] == settings[key] for key in _LEAF_KEYS):
            self.leaf = before.leaf
        self._target: str = settings["transform.target_frame"]
        self._shared_target: str = shared["transform.target_frame"]
        fixed = settings["transform.source"] == "fixed"
        self._has_other_pose = self._target != self._shared_target or (
            fixed and any(settings[key] != shared[key] for key in _FIXED_KEYS)
        )
        # Its frame is one that a memory gives, such as the odometry's.
        given = any(memory.gives == self._target for memory in memories)
        self._may_wait = given and bool(self._target) and self._has_other_pose and not fixed
        self._is_cloud = settings["output.type"] == "cloud"
        self._organized = settings["output.organized"] and self._is_cloud
        self._drops_empty = settings["output.on_empty"] == "drop" and bool(self.products)
        kind = settings["output.type"]
        self._stages = [stage for stage in STAGES if kind in stage.OUTPUT_TYPES]
        self._drops = tuple(reason for stage in self._stages for reason in stage.DROPS)
        self.uses_point_time = uses_point_time(settings)
        self._converts_time = bool(settings["fields.time_field"])
        self.branch = lru_cache(maxsize=32)(self._branch)

    def is_due(self, frame: Frame) -> bool:
        """Whether it is still to be made, and waits for no memory's pose."""
        if self.name in frame.results or self.name in frame.errors:
            return False
        if not self._may_wait or self._target in frame.poses:
            return True
        return not any(self._lacks_pose(self._posed(scan)) for scan in frame.inputs.scans.values())

    def prepare(
        self, branch: Branch, frame: Frame, stamp_ns: int, front: Outcome | None
    ) -> BranchJob:
        """`front` is what the front stages had to say."""
        scans = frame.inputs.scans
        outcome = Outcome([*branch.warnings], {})
        if front and self.uses_front:
            outcome.warnings += front.warnings
            outcome.details.update(front.details)
        if self._converts_time:
            clouds = [scan.cloud for scan in scans.values()]
            stamp_ns = output_stamp(clouds, self.settings, stamp_ns, outcome.details)
        frame_id, merged, values = self._target, branch.context.merged, []
        for (place, scan), stages in zip(scans.items(), branch.point_stages):
            frame_id = frame_id or scan.cloud.frame_id.lstrip("/")
            outcome.warnings += scan.cloud.warnings
            scan = self._posed(scan)
            if self._may_wait and self._target in frame.poses and self._lacks_pose(scan):
                if place not in frame.poses[self._target]:
                    cause = f"the sensor's pose in {self._target!r} is lost, or not known yet"
                    raise CloudError(cause, "transform")
                scan = scan._replace(transform=frame.poses[self._target][place])
            given = StageInput(scan, place, merged, stamp_ns, frame_id, outcome)
            values.append({stage.NAME: stage.prepare(given) for stage in stages if stage.varies})
        return BranchJob(branch, values, self.leaf.leaf, stamp_ns, frame_id, outcome)

    def result(self, job: Job, branch_job: BranchJob, backend: str, fallback: str) -> Result:
        outcome, context = branch_job.outcome, branch_job.branch.context
        for stage in branch_job.branch.reviewers:
            stage.review(outcome)
        counts, layout = outcome.counts, context.rows.layout
        kept, ground = counts["kept"], counts["ground"]
        if self.leaf.target:
            before_voxels = self._drops[: self._drops.index("min_points")]
            self.leaf.update(counts, job.points - sum(counts[reason] for reason in before_voxels))

        width, height, first = kept * self._is_cloud, 1, job.scans[0].cloud
        if self._organized:
            width, height = (job.points, 1) if context.merged else (first.width, first.height)
        header = branch_job.stamp_ns, branch_job.frame_id
        dense = not self._organized or kept == job.points
        cloud = _cloud(outcome.data, layout, width, height, *header, dense)
        ground_cloud = None
        if outcome.ground is not None:
            ground_cloud = _cloud(outcome.ground, layout, ground, 1, *header, True)
        dropped = {reason: counts[reason] for reason in self._drops}
        stats = Stats(
            backend, fallback, job.points, kept, ground, counts["merged"], dropped, branch_job.leaf
        )
        stats.warnings = tuple(outcome.warnings)
        for name, value in outcome.details.items():
            setattr(stats, name, value)
        return Result(cloud, ground_cloud, stats, **outcome.extras)

    def nothing(self, like: Cloud, backend: str, indices: bool = False) -> Result:
        """A result with no points, for a cloud that was not run."""
        header = like.stamp_ns, self._target or like.frame_id
        empty = _cloud(None, like.layout, 0, 1, *header, True)
        stats = Stats(backend, "", 0, 0, 0, 0, dict.fromkeys(self._drops, 0), self.leaf.leaf)
        result = Result(empty, None if self.settings["ground.mode"] == "none" else empty, stats)
        if self.settings["output.type"] == "scan":
            beams = Beams(self.settings)
            result.scan = beams.scan(beams.blank(), *header)
        elif indices:
            result.indices = result.inverse = np.empty(0, np.int64)
        return result

    def release(self, result: Result, frame: Frame) -> None:
        """Put its products in the frame, or else the reason why they must not go out."""
        stats, errors = result.stats, frame.errors
        if frame.not_deskewed and stats.deskew == "corrected":
            stats.deskew = "uncorrected"
            stats.warnings += (f"not deskewed: {frame.not_deskewed}",)
            if self.settings["deskew.on_missing"] == "drop":
                errors[self.name] = CloudError(frame.not_deskewed, "deskew")
        if self._drops_empty and not stats.points_out:
            message = f"none of {stats.points_in} points is left, and output.on_empty is drop"
            errors.setdefault(self.name, CloudError(message, "empty"))
        for product in () if self.name in errors else self.products:
            value = getattr(result, product.member)
            if value is not None and (frame.wanted is None or product.topic in frame.wanted):
                frame.products.append((product, value))

    def _posed(self, scan: Scan) -> Scan:
        """The scan with this output's transforms in place of the default output's."""
        if scan.own_frames and self.name in scan.own_frames:
            return scan._replace(transform=None, frames=scan.own_frames[self.name])
        if self._has_other_pose and scan.transform is not None:  # that leads to the default's frame
            frames = {self._shared_target: scan.transform, **(scan.frames or {})}
            return scan._replace(transform=None, frames=frames)
        return scan

    def _lacks_pose(self, scan: Scan) -> bool:
        return self._target not in (*(scan.frames or ()), scan.cloud.frame_id.lstrip("/"))

    def _branch(
        self, layouts: Layouts, places: tuple[int, ...], merged: bool, request: Request, filled: str
    ) -> Branch:
        """The stages for frames with the inputs at `places`. `filled` is for `plan_rows`."""
        settings = self.settings
        added = [field for stage in self._stages for field in stage.added_fields(settings)]
        rows = plan_rows([layout for layout in layouts if layout], settings, merged, added, filled)
        context = Context(settings, layouts, merged, rows, request)
        for_points = [
            [stage(context, place) for stage in self._stages if issubclass(stage, PointStage)]
            for place in places
        ]
        for_cloud = [stage(context) for stage in self._stages if issubclass(stage, CloudStage)]
        every: list[Stage] = [*(stage for stages in for_points for stage in stages), *for_cloud]
        warnings = [warning for stage in every for warning in stage.warnings]
        return Branch(
            name=self.name,
            context=context,
            uses_front=self.uses_front,
            point_stages=tuple(tuple(s for s in stages if s.enabled) for stages in for_points),
            cloud_stages=tuple(stage for stage in for_cloud if stage.enabled),
            reviewers=tuple({s.NAME: s for s in every if s.enabled and _reviews(s)}.values()),
            counters=tuple(name for stage in STAGES for name in (*stage.DROPS, *stage.COUNTERS)),
            warnings=tuple(dict.fromkeys((*rows.warnings, *warnings))),
        )


def _reviews(stage: Stage) -> bool:
    return type(stage).review is not Stage.review


def _cloud(
    data: Any, layout: Layout, width: int, height: int, stamp_ns: int, frame_id: str, dense: bool
) -> Cloud:
    """A backend's rows need none of the constructor's checks, which are slow with cold caches."""
    data = np.empty(0, np.uint8) if data is None else data
    cloud = object.__new__(Cloud if isinstance(data, np.ndarray) else DeviceCloud)
    vars(cloud).update(data=data, layout=layout, width=width, height=height)
    vars(cloud).update(stamp_ns=stamp_ns, frame_id=frame_id, is_dense=dense)
    return cloud
