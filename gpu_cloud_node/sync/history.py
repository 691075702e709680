"""The recent motion of a body, kept as it arrives, from which each sweep takes its part."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..geometry import from_quaternion
from ..pipeline import ImuTrack, Motion, PoseTrack, TwistTrack
from .timeline import MOST_SAMPLES, Timeline

_WIDTHS = {"twist": 6, "imu": 6, "pose": 7}  # numbers in a sample
_USUAL_NS = 500_000_000  # of poses before a jump, which show whether it is one
_LEAST_SAMPLES = 8192
_MAX_VALUE = 1e12  # beyond any speed or place, and safe to square and cube


class MotionHistory:
    """Velocities, poses or an IMU's samples in order of time, at most `capacity` of them.

    Each `add` returns whether its sample was usable. A change to another kind of sample starts
    afresh.
    """

    def __init__(self, capacity: int = MOST_SAMPLES) -> None:
        self._capacity, self._kind = capacity, "twist"
        self._force: Sequence[float] = (0.0, 0.0, 0.0)  # the last usable acceleration
        self.clear()

    def __len__(self) -> int:
        return len(self._samples)

    def add_twist(self, stamp_ns: int, linear: Sequence[float], angular: Sequence[float]) -> bool:
        """m/s and rad/s in the body's frame."""
        return self._add(stamp_ns, (*linear, *angular), "twist")

    def add_imu(
        self, stamp_ns: int, angular: Sequence[float], acceleration: Sequence[float] = (0, 0, 0)
    ) -> bool:
        """An acceleration that is not finite does not cost the gyroscope its sample."""
        if _is_usable(acceleration):
            self._force = acceleration
        return self._add(stamp_ns, (*self._force, *angular), "imu")

    def add_pose(self, stamp_ns: int, translation: Sequence[float], xyzw: Sequence[float]) -> bool:
        """world_from_body, as a position and a quaternion."""
        if not math.hypot(*xyzw) > 1e-6:
            return False
        return self._add(stamp_ns, (*translation, *xyzw), "pose")

    @property
    def latest_ns(self) -> int | None:
        return self._samples.latest_ns

    def reaches(self, stamp_ns: int) -> bool:
        """Whether there is a sample at or after this time."""
        return bool(self._samples) and self._samples.times[-1] >= stamp_ns

    def starts_after(self, stamp_ns: int) -> bool:
        return bool(self._samples) and self._samples.times[0] > stamp_ns

    def motion(self, start_ns: int, end_ns: int, max_gap: float = math.inf) -> Motion | None:
        """None unless samples cover this time, with no gap above `max_gap` seconds."""
        times = self._samples.around(start_ns, max(end_ns, start_ns + 1))
        if not times or any(b - a > max_gap * 1e9 for a, b in pairwise(times)):
            return None
        track = self._track(times)
        if isinstance(track, PoseTrack) and len(track.jumps_ns):
            earlier_ns = max(start_ns - _USUAL_NS, self._samples.times[0])
            return self._track(self._samples.around(earlier_ns, times[-1]) or times)
        return track

    def within(self, start_ns: int, end_ns: int) -> Motion | None:
        """The motion over as much of this time as the samples reach."""
        if not (times := self._samples.times):
            return None
        start_ns, end_ns = max(start_ns, times[0]), min(end_ns, times[-1])
        return self.motion(min(start_ns, end_ns - 1), end_ns) if start_ns <= end_ns else None

    def trim(self, needed_ns: Sequence[int]) -> None:
        self._samples.trim(needed_ns)

    def clear(self) -> None:
        self._samples: Timeline[tuple[float, ...]] = Timeline(_LEAST_SAMPLES, self._capacity)

    def _track(self, times: list[int]) -> Motion:
        values = np.array([self._samples[time] for time in times])
        if self._kind == "pose":
            return PoseTrack(times, from_quaternion(values[:, :3], values[:, 3:]))
        if self._kind == "imu":
            return ImuTrack(times, values[:, 3:], values[:, :3])
        return TwistTrack(times, values[:, :3], values[:, 3:])

    def _add(self, stamp_ns: int, values: tuple[float, ...], kind: str) -> bool:
        if len(values) != _WIDTHS[kind]:
            raise ValueError(f"a motion sample has {_WIDTHS[kind]} numbers, not {len(values)}")
        if not _is_usable(values):
            return False
        if kind != self._kind:
            self.clear()
            self._kind = kind
        self._samples.add(stamp_ns, values)
        return True


def _is_usable(values: Sequence[float]) -> bool:
    return all(abs(value) <= _MAX_VALUE for value in values)  # NaN fails too
