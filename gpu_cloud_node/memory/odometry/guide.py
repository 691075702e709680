"""A twist, an IMU or poses from another sensor, as the odometry's aid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...cloud.scan import Motion, Scan
from ...geometry import as_matrix, poses
from ...matching.method import KNOTS
from .sweep import Aid, State, Sweep, between


class Guide:
    """A scan's motion, as that of the output frame. `mount` is output_from_sensor."""

    def __init__(self, scan: Scan, mount: np.ndarray, settings: Mapping[str, Any]) -> None:
        assert scan.motion is not None
        self._motion: Motion = scan.motion
        self._is_imu, self._max_gap = settings["deskew.source"] == "imu", settings["deskew.max_gap"]
        if scan.body_from_sensor is not None:
            mount = mount @ poses.inverse(as_matrix(scan.body_from_sensor, "body_from_sensor"))
        self._mount = mount

    def applied(self, sweep: Sweep) -> np.ndarray:
        """stamp_from_then at the sweep's knots."""
        place = int(sweep.knots.searchsorted(0.0))
        path = self._motion.poses(sweep.stamp_ns, np.insert(sweep.knots, place, 0.0))
        path = poses.inverse(path[place]) @ np.delete(path, place, axis=0)
        return self._mount @ path @ poses.inverse(self._mount)

    def aid(self, sweep: Sweep, last: State | None) -> Aid:
        # No travel is a stop if the source has measured travel before. Else it may be a gyroscope.
        travels = last is not None and bool(np.isfinite(last.sweep.aid.step).all())
        half, aid = round(sweep.half * 1e9), Aid()
        aid = aid._replace(path=self._path(sweep.middle_ns - half, sweep.middle_ns + half, travels))
        if last and (way := self._path(last.sweep.middle_ns, sweep.middle_ns, travels)) is not None:
            step = between(*np.nan_to_num(way[[0, -1]]))
            aid = aid._replace(step=np.append(step[:3], step[3:] + 0 * way[0, :3, 3]))
        return aid

    def _path(self, start_ns: int, end_ns: int, travels: bool) -> np.ndarray | None:
        """KNOTS poses, with NaN for what a gyroscope does not measure."""
        if end_ns <= start_ns or not self._motion.covers(start_ns, end_ns, self._max_gap):
            return None
        path = self._motion.poses(start_ns, np.linspace(0, (end_ns - start_ns) * 1e-9, KNOTS))
        moves = np.ptp(path[:, :3, 3], axis=0).any()
        path = self._mount @ path @ poses.inverse(self._mount)
        if self._is_imu or not (travels or moves):
            path[:, :3, 3] = np.nan
        return path
