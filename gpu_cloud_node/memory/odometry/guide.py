"""A twist, an IMU or poses from another sensor, as the odometry's guess."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...cloud.scan import Motion, Scan
from ...geometry import as_matrix, poses
from .sweep import Sweep

_STEPS = np.linspace(0.0, 1.0, 9)


class Guide:
    """A scan's motion as twists of the output frame. `mount` is output_from_sensor."""

    def __init__(
        self, scan: Scan, mount: np.ndarray, settings: Mapping[str, Any], has_deskewed: bool
    ) -> None:
        assert scan.motion is not None
        self._motion: Motion = scan.motion
        self._is_imu = settings["deskew.source"] == "imu"
        self._max_gap, self._has_deskewed = settings["deskew.max_gap"], has_deskewed
        if scan.body_from_sensor is not None:
            mount = mount @ poses.inverse(as_matrix(scan.body_from_sensor, "body_from_sensor"))
        self._output_from_body = poses.adjoint(mount)

    def add_to(self, sweep: Sweep, last: Sweep | None) -> Sweep:
        half = round(sweep.duration * 5e8)
        # No travel is a stop if the source has measured travel before. Else it may be a gyroscope.
        known = None if last is None or self._is_imu else last.measured
        travels = known is not None and bool(np.isfinite(known).all())
        applied, measured = self._twist(sweep.middle_ns - half, sweep.middle_ns + half, travels)
        approach = None
        if last is not None:
            approach = self._twist(last.middle_ns, sweep.middle_ns, travels)[1]
        if self._has_deskewed and applied is not None:
            sweep = sweep._replace(applied=applied)
        return sweep._replace(
            measured=approach if measured is None else measured, approach=approach
        )

    def _twist(
        self, start_ns: int, end_ns: int, travels: bool
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The mean twist, and the same with NaN for what a gyroscope does not measure."""
        if end_ns <= start_ns or not self._motion.covers(start_ns, end_ns, self._max_gap):
            return None, None
        seconds = (end_ns - start_ns) * 1e-9
        path = self._motion.poses(start_ns, _STEPS * seconds)
        of_body = poses.log(poses.inverse(path[0]) @ path[-1]) / seconds
        twist = self._output_from_body @ of_body
        return twist, twist if travels or of_body[3:].any() else np.append(twist[:3], [np.nan] * 3)
