"""Each frame's deskewed points with their pose: from the odometry, TF, or a PCD's VIEWPOINT."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...errors import CloudError, ToolError
from ...geometry import IDENTITY, poses
from ...memory.frame import Frame
from ...memory.odometry import Odometry
from ...pipeline import Pipeline, Result
from ...settings import Settings
from ...stages.crop.shapes import is_world_frame
from ...stages.deskew.point_time import time_field
from ..process.frame import NamedScans, Tally

POINTS, FIXED = "points", "fixed"  # outputs: every point, and one that only asks TF for its frame


class PosedSweep(NamedTuple):
    stamp_ns: int
    pose: np.ndarray  # map_from_sensor, of the first sensor
    # By place in the merge: map_from_sensor, and (N, 3) float32 in that sensor's frame.
    sensors: Mapping[int, tuple[np.ndarray, np.ndarray]]
    is_skewed: bool  # the odometry knew no motion yet to deskew it by


class PoseSource:
    def __init__(self, settings: Settings, tally: Tally) -> None:
        self._settings, self._tally = settings, tally
        self._pipeline: Pipeline | None = None  # starts late, so that bad input is the only message
        self._last: Odometry | None = None
        self._good: Odometry | None = None  # the last one in the first frame

    def locate(self, scans: NamedScans) -> tuple[PosedSweep, np.ndarray]:
        """Also the pose for a trajectory. Raises `CloudError` for a frame to leave out."""
        pipeline = self._pipeline = self._pipeline or self._start(scans)
        if pipeline.settings["deskew.source"] == "none":
            scans = scans._replace(scans=[s and s._replace(motion=None) for s in scans.scans])
        wanted = ["output", POINTS] if "odometry" in pipeline.memories else [POINTS]
        result, frame = scans.steps(pipeline, False, wanted=wanted, indices=len(scans.scans) > 1)
        self._tally.add_counts(frame.counts)
        for error in result.errors.values():
            raise CloudError(f"{scans.name}: {error}", error.reason)
        made, mounts = result.outputs[POINTS], scans.mounts(self._settings)
        first = next(iter(frame.inputs.scans))
        map_from_output = self._pose(scans, frame, first) @ poses.inverse(mounts[first])
        self._tally.add(scans, Result(made.cloud, None, made.stats))

        xyz, sensors, start = made.cloud.xyz(), {}, 0
        for place, scan in frame.inputs.scans.items():
            mount, end = mounts[place].copy(), start + len(scan.cloud)
            mount[:3, 3] += mount[:3, :3] @ (
                scan.origin if scan.origin is not None else np.zeros(3)
            )
            local = (
                xyz if made.indices is None else xyz[(made.indices >= start) & (made.indices < end)]
            )
            local = ((local - mount[:3, 3]) @ mount[:3, :3]).astype(np.float32)
            sensors[place], start = (map_from_output @ mount, local), end
        reported = (value.pose for product, value in frame.products if product.kind == "odometry")
        sweep = PosedSweep(
            made.cloud.stamp_ns, sensors[first][0], sensors, bool(frame.not_deskewed)
        )
        return sweep, next(reported, map_from_output)

    def close(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()

    def _start(self, scans: NamedScans) -> Pipeline:
        settings, clouds = self._settings, [scan.cloud for scan in scans.present.values()]
        for scan in scans.present.values():
            if is_world_frame(scan.cloud.frame_id) and scan.origin is None:
                raise ToolError(
                    f"the clouds are in {scan.cloud.frame_id!r}, which hides where the sensor "
                    f"was; choose the driver's own topic"
                )
        frame = settings["odometry.base_frame"] or settings["transform.target_frame"]
        if "odometry" in settings.memories and "optical" in (frame or clouds[0].frame_id):
            raise ToolError("a map needs z up; set odometry.base_frame to a level frame")
        changes: dict[str, Any] = {}
        is_whole = len(clouds) == len(scans.scans)  # an input that starts later may have times
        if is_whole and not any(time_field(cloud.layout, settings) for cloud in clouds):
            changes["deskew.source"] = "none"
        values = {k: v for k, v in settings.changed().items() if f"outputs.{FIXED}." not in k}
        return Pipeline({**values, **changes, "outputs.names": [POINTS]})

    def _pose(self, scans: NamedScans, frame: Frame, place: int) -> np.ndarray:
        """map_from_sensor."""
        if FIXED in self._settings.outputs:
            found = (scans.present[place].own_frames or {})[FIXED]
            return found[self._settings.outputs[FIXED]["transform.target_frame"]]  # type: ignore[no-any-return]
        if scans.pose is not None:
            return scans.pose
        if frame.odometry is not None and not self._follows(frame.odometry):
            cause = "the odometry started again, so this no longer fits what came before"
        elif given := frame.poses.get(self._settings["odometry.frame"]):
            return given[place]
        else:
            cause = "the odometry has no pose for it, and the map may have a seam there"
        raise CloudError(f"{scans.name}: {cause}", "no pose")

    def _follows(self, odometry: Odometry) -> bool:
        """Whether its frame is still the first one. After one stray cloud it returns to that."""
        last, self._last = self._last, odometry
        if self._good and last and odometry.resets != self._good.resets:
            back, anew = (
                np.abs(odometry.pose - pose).sum() for pose in (self._good.pose, IDENTITY)
            )
            if last.inliers or not odometry.inliers or back > anew:
                return False
        self._good = odometry
        return True
