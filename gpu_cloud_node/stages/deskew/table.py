"""Turns motion into the table of poses that a backend interpolates."""

from typing import NamedTuple

import numpy as np

from ...backends.stage import Values
from ...cloud import Cloud, Column
from ...cloud.scan import Scan
from ...errors import CloudError
from ...geometry import as_matrix
from .point_time import PointTime, find_point_time

POSE_STEPS = 32  # interpolating linearly then errs by 0.5 mm at 100 m, at 2 rad/s and 10 Hz
_PLACES = np.linspace(0.0, 1.0, POSE_STEPS + 1)


class PoseTable(NamedTuple):
    """A point lies at `(time - origin) * scale - start` in `poses`, which is interpolated.

    A time outside `low` to `high` is a stray. Its point is taken as measured at its cloud's stamp.
    """

    column: Column | None  # None: every point is at time `origin`
    origin: float
    scale: float
    start: float
    poses: np.ndarray  # (POSE_STEPS + 1, 3, 4): sensor_at_stamp_from_sensor
    low: float = 0.0
    high: float = 0.0

    def strays(self, rows: np.ndarray, index: np.ndarray) -> int:
        """How many of `rows[index]` have a stray time."""
        if self.column is None:
            return 0
        times = self.column.of(rows).astype(np.float64)
        usable = (times >= self.low) & (times <= self.high)
        return 0 if usable.all() else len(index) - int(np.count_nonzero(usable[index]))


def sweep_interval(cloud: Cloud, settings: Values, stamp_ns: int) -> tuple[int, int]:
    """The time that motion has to cover to bring `cloud` to `stamp_ns`.

    Raises `CloudError` where no motion would help, because the point times are unusable.
    """
    return _times_and_interval(cloud, settings, stamp_ns, bool(settings["merge.inputs"]))[1:]


def deskew_table(
    scan: Scan, settings: Values, stamp_ns: int, merged: bool
) -> tuple[PoseTable | None, CloudError | None]:
    """The table, and why the cloud stays uncorrected if it does. Under `drop`, that is raised."""
    try:
        time, start_ns, end_ns = _times_and_interval(scan.cloud, settings, stamp_ns, merged)
        fault = time if isinstance(time, CloudError) else None
        if start_ns == end_ns:
            return None, fault
        poses = _poses(scan, settings, start_ns, end_ns, stamp_ns)
    except CloudError as error:
        if settings["deskew.on_missing"] == "drop":
            raise
        return None, error
    per_ns = POSE_STEPS / (end_ns - start_ns)
    start = (start_ns - scan.cloud.stamp_ns) * per_ns
    if isinstance(time, PointTime):
        scale = time.unit * 1e9 * per_ns
        return PoseTable(time.column, time.origin, scale, start, poses, *time.window), None
    return PoseTable(None, 0.0, 0.0, start, poses), fault


def has_jump(scan: Scan, settings: Values, stamp_ns: int) -> bool:
    """Whether the scan's motion is a `PoseTrack` that was mended within the sweep."""
    jumps_ns = getattr(scan.motion, "jumps_ns", ())
    if not len(jumps_ns):
        return False
    start_ns, end_ns = _times_and_interval(scan.cloud, settings, stamp_ns, True)[1:]
    return any(first < end_ns and start_ns < last for first, last in jumps_ns)


def _poses(scan: Scan, settings: Values, start_ns: int, end_ns: int, stamp_ns: int) -> np.ndarray:
    """sensor_at_stamp_from_sensor at even steps from the start to the end."""
    if scan.motion is None or not scan.motion.covers(start_ns, end_ns, settings["deskew.max_gap"]):
        raise CloudError(
            "no motion covers the sweep; check that the source of deskew.source is publishing "
            "on the cloud's clock, or raise deskew.timeout",
            "deskew",
        )
    poses = scan.motion.poses(start_ns, _PLACES * ((end_ns - start_ns) * 1e-9))
    if scan.body_from_sensor is not None:
        body_from_sensor = as_matrix(scan.body_from_sensor, "body_from_sensor")
        poses = (poses.reshape(-1, 4) @ body_from_sensor).reshape(-1, 4, 4)

    place = POSE_STEPS * (stamp_ns - start_ns) / (end_ns - start_ns)
    before = min(int(place), POSE_STEPS - 1)
    at_stamp = poses[before] + (place - before) * (poses[before + 1] - poses[before])
    try:
        return np.linalg.inv(at_stamp)[:3] @ poses
    except np.linalg.LinAlgError:
        raise CloudError("the motion or body_from_sensor is not rigid", "deskew") from None


def _times_and_interval(
    cloud: Cloud, settings: Values, stamp_ns: int, merged: bool
) -> tuple[PointTime | CloudError | None, int, int]:
    """The point times, or what is wrong with them, and the time to cover."""
    if not len(cloud):
        return None, stamp_ns, stamp_ns
    if cloud.is_depth:  # an image is taken all at once, at its stamp
        return None, min(cloud.stamp_ns, stamp_ns), max(cloud.stamp_ns, stamp_ns)
    try:
        time = find_point_time(cloud, settings)
    except CloudError as error:
        if not merged or settings["deskew.on_missing"] == "drop":
            raise
        # It can still move as a whole, from its own stamp to the merged one.
        return error, min(cloud.stamp_ns, stamp_ns), max(cloud.stamp_ns, stamp_ns)
    start_ns = cloud.stamp_ns + round(time.start * 1e9)
    end_ns = cloud.stamp_ns + round(time.end * 1e9)
    return time, min(start_ns, stamp_ns), max(end_ns, stamp_ns)
