"""Where the aids' samples come from, when the caller hands over tracks."""

from collections.abc import Mapping
from typing import Any

from ....backends.stage import Values
from ....cloud.scan import Feed, Motion
from ....geometry import poses
from ....motion.imu import ImuTrack

_KEPT_NS = 2 * 10**9  # of an IMU's samples, for a caller who gives only the newest each time


class Given:
    """A `Feed` of one track."""

    latest_ns = None

    def __init__(self, argument: str) -> None:
        self.name = f"`{argument}=`"
        self.track: Any = None
        self.body_from_sensor: Any = None

    def during(self, start_ns: int, end_ns: int) -> Motion | None:
        is_imu = isinstance(self.track, ImuTrack)
        return self.track.during(start_ns, end_ns) if is_imu else self.track

    def why_not(self, start_ns: int, end_ns: int) -> str:
        if self.track is None:
            return f"there are no samples; give them as {self.name}"
        return f"{self.name} does not cover the time from the last sweep to this one's end"


class GivenFeeds:
    def __init__(self) -> None:
        self._imu, self._wheels = Given("imu"), Given("motion")

    def named(self, settings: Values) -> Mapping[str, Feed]:
        """A feed for each aid. The one `motion` stands for both kinds of wheels."""
        names, source = settings["odometry.aids"], settings["deskew.source"]
        if not names:
            guides = source != "lidar" and self._wheels.track is not None
            return {"motion" if source == "none" else source: self._wheels} if guides else {}
        wheels = [name for name in names if name != "imu"][:1]
        feeds: dict[str, Feed] = dict.fromkeys(wheels, self._wheels)
        return {**feeds, "imu": self._imu} if "imu" in names else feeds

    def take(
        self, imu: ImuTrack | None, motion: Motion | None, body_from_sensor: Any, stamp_ns: int
    ) -> None:
        self._wheels.track, self._wheels.body_from_sensor = motion, body_from_sensor
        if imu is None or not len(imu.times_ns):
            return
        if imu.times_ns[0] > stamp_ns - _KEPT_NS:
            imu = imu.during(stamp_ns - _KEPT_NS, int(imu.times_ns[-1]), self._imu.track)
        mount = imu.sensor_from_imu
        self._imu.track = imu
        self._imu.body_from_sensor = None if mount is None else poses.inverse(mount)
