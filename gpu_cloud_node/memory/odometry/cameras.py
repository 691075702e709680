"""Which frames of a merge the odometry leaves out: those of only cameras, between LiDAR sweeps.

A camera may see nothing but floor, and would spoil the velocity that the sweeps have shown.
"""

from ...backends.job import Inputs

_PATIENCE_NS = 1_000_000_000  # without a sweep, after which the cameras are all that there is


class Cameras:
    def __init__(self) -> None:
        self._places: set[int] = set()  # in the merge, of the inputs that have been cameras
        self._awaited_ns: int | None = None  # the stamp from which a sweep has been awaited

    def are_between_sweeps(self, inputs: Inputs, stamp_ns: int) -> bool:
        """For each frame in turn. An input that has not been heard yet may be a LiDAR."""
        cameras = {place for place, scan in inputs.scans.items() if scan.cloud.of_camera}
        self._places = self._places - inputs.scans.keys() | cameras
        if not inputs.only_cameras or len(self._places) >= len(inputs.layouts):
            self._awaited_ns = None
            return False
        if self._awaited_ns is None or stamp_ns < self._awaited_ns - _PATIENCE_NS:
            self._awaited_ns = stamp_ns
        return stamp_ns - self._awaited_ns < _PATIENCE_NS
