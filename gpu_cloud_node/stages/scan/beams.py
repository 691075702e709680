"""Where a scan's beams point, and the scan itself.

On a full circle, a last beam that would repeat the first is left out. A point on the edge between
two beams counts for both, across ±π too.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...backends.stage import Values
from ...formats.products import to_msg
from ..crop.bearing import rising_bearings

_TOLERANCE = 1e-3  # of an increment, for angles that were typed with a few digits
# The `range_max` of a scan with no limit. Nav2's `inf_is_valid` clears a beam by putting a point
# 0.1 mm short of `range_max`, and beyond 2,048 m float32 cannot tell the two apart.
DEFAULT_RANGE_MAX, CLEARING_RANGE_MAX = 1000.0, 2048.0


@dataclass(frozen=True, eq=False)
class LaserScan:
    """As sensor_msgs/LaserScan. Beam i points at `angle_min + i * angle_increment`, in radians."""

    # float32 metres: +inf is clear, -inf too close and NaN unknown. CuPy's with `on_device`.
    ranges: np.ndarray
    angle_min: float
    angle_max: float  # of the last beam
    angle_increment: float
    range_min: float
    range_max: float
    frame_id: str
    stamp_ns: int

    def to_msg(self, scan_time: float = 0.0) -> Any:
        """A sensor_msgs/LaserScan. `scan_time` is the seconds between scans; 0 is unknown."""
        return to_msg("scan", self, scan_time)


class Beams:
    def __init__(self, settings: Values) -> None:
        self.first: float = settings["scan.angle_min"]
        self.increment: float = settings["scan.angle_increment"]
        steps = math.floor((settings["scan.angle_max"] - self.first) / self.increment + _TOLERANCE)
        repeats_first = abs(steps - math.tau / self.increment) <= _TOLERANCE
        self.count: int = steps if repeats_first else steps + 1
        self.range_min: float = settings["scan.range_min"]
        self.limit: float = settings["scan.range_max"]  # on the points that count
        self.range_max = self.limit  # what the message says
        if self.limit > 3e38:  # beyond float32, which the message holds
            self.limit = math.inf
            reach = min(settings["filter.max_range"], DEFAULT_RANGE_MAX)
            self.range_max = max(reach, self.range_min)
        beyond = math.inf if settings["scan.use_inf"] else settings["scan.inf_epsilon"]
        self.no_return = np.float32(self.limit + beyond)
        self.too_close = np.float32(self.range_min - beyond)
        self.unknown = np.float32(math.nan) if settings["scan.use_inf"] else self.too_close

    def edges(self) -> np.ndarray:
        """Bearings: beam i lies between edges i and i + 1."""
        return rising_bearings(self.first + (np.arange(self.count + 1) - 0.5) * self.increment)

    def blank(self) -> np.ndarray:
        """The ranges where no beam has hit anything."""
        return np.full(self.count, self.no_return, np.float32)

    def scan(self, ranges: np.ndarray, stamp_ns: int, frame_id: str) -> LaserScan:
        angles = self.first, self.first + (self.count - 1) * self.increment, self.increment
        return LaserScan(ranges, *angles, self.range_min, self.range_max, frame_id, stamp_ns)
