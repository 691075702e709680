"""Turns motion into the table of poses that a backend interpolates."""

import numpy as np

from ..backends.arithmetic import POSE_STEPS
from ..backends.job import Deskew
from ..cloud import Cloud
from ..errors import CloudError
from ..settings import Settings
from .geometry import as_matrix
from .point_time import PointTime, find_point_time, time_field
from .scan import Scan

_PLACES = np.linspace(0.0, 1.0, POSE_STEPS + 1)


def sweep_interval(cloud: Cloud, settings: Settings, stamp_ns: int) -> tuple[int, int]:
    """The time that motion has to cover to bring `cloud` to `stamp_ns`.

    Raises `CloudError` where no motion would help, because the point times are unusable.
    """
    return _sweep(cloud, settings, stamp_ns, bool(settings["merge.inputs"]))[1:]


def deskew_table(scan: Scan, settings: Settings, stamp_ns: int, merged: bool) -> Deskew | None:
    """Raises `CloudError` with the cause where the cloud cannot be deskewed."""
    time, start_ns, end_ns = _sweep(scan.cloud, settings, stamp_ns, merged)
    if start_ns == end_ns:
        return None
    if scan.motion is None or not scan.motion.covers(start_ns, end_ns, settings["deskew.max_gap"]):
        raise CloudError(
            "no motion covers the sweep; check that the source of deskew.source is publishing "
            "on the cloud's clock, or raise deskew.timeout",
            "deskew",
        )
    span = (end_ns - start_ns) * 1e-9
    poses = scan.motion.poses(start_ns, _PLACES * span)
    if scan.body_from_sensor is not None:
        body_from_sensor = as_matrix(scan.body_from_sensor, "body_from_sensor")
        poses = (poses.reshape(-1, 4) @ body_from_sensor).reshape(-1, 4, 4)

    per_second = POSE_STEPS / span
    place = (stamp_ns - start_ns) * 1e-9 * per_second
    before = min(int(place), POSE_STEPS - 1)
    at_stamp = poses[before] + (place - before) * (poses[before + 1] - poses[before])
    try:
        poses = np.linalg.inv(at_stamp)[:3] @ poses
    except np.linalg.LinAlgError:
        raise CloudError("the motion or body_from_sensor is not rigid", "deskew") from None
    start = (start_ns - scan.cloud.stamp_ns) * 1e-9 * per_second
    if time is None:
        return Deskew(None, 0.0, 0.0, start, poses)
    return Deskew(time.column, time.origin, time.unit * per_second, start, poses)


def _sweep(
    cloud: Cloud, settings: Settings, stamp_ns: int, merged: bool
) -> tuple[PointTime | None, int, int]:
    if not len(cloud):
        return None, stamp_ns, stamp_ns
    if merged and time_field(cloud.layout, settings) is None:
        # A camera among the merged sensors: its points share its stamp, and move as one.
        return None, min(cloud.stamp_ns, stamp_ns), max(cloud.stamp_ns, stamp_ns)
    time = find_point_time(cloud, settings)
    start_ns = cloud.stamp_ns + round(time.start * 1e9)
    end_ns = cloud.stamp_ns + round(time.end * 1e9)
    return time, min(start_ns, stamp_ns), max(end_ns, stamp_ns)
