"""The warnings that a frame's outcome calls for, and logging each kind once."""

import logging
import re
from collections.abc import Iterable, Iterator

from ..backends.job import Job, Output
from ..cloud.layout import FLOAT32

_log = logging.getLogger("gpu_cloud_node")
_MAX_KINDS = 256


def outcome_warnings(job: Job, output: Output, fallback: str) -> Iterator[str]:
    if fallback == "overflow":
        yield f"{job.points} points overflow the workspace and run on the CPU; raise max_points"
    if output.counts["coarse"] and job.plan.layout.xyz[0].datatype == FLOAT32:
        yield (
            "float32 coordinates this far from the origin are too coarse for the leaf; "
            "use a nearer transform.target_frame, float64 or a larger voxel.leaf_size"
        )
    if output.counts["out_of_grid"]:
        yield "points beyond 2^31 cells are dropped; set filter.max_range"
    if job.plan.settings["ground.mode"] == "plane" and output.plane is None:
        yield (
            "no ground plane found, so every point goes to the output; "
            "check ground.max_tilt, and that z points up in the output frame"
        )


class OnceLog:
    """Warnings that differ only in their numbers are one kind."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            kind = re.sub(r"[-+.\d]+", "", warning)
            if kind not in self._seen and len(self._seen) < _MAX_KINDS:
                self._seen.add(kind)
                _log.warning(warning)
