"""Which points a crop shape contains. Its border belongs to it."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ...backends.arithmetic import rounded
from ...backends.numpy.vectors import squared_length
from ...backends.stage import Values
from .bearing import SLACK, TURN, bearing, rising_bearings

# The settings that each shape reads, besides `min`, `max`, `invert`, `frame` and `points`.
SHAPE_KEYS = {
    "box": (),
    "sphere": ("center", "radius"),
    "cylinder": ("center", "radius"),
    "polygon": ("polygon",),
    "sector": ("center", "radius", "angles"),
}
# REP 105's frames, and those of common SLAM programs, as in `robot1/odom` or `map_2d`.
_WORLD_FRAME = re.compile(r"(^|[/_])(map|odom|world|earth|utm|camera_init)($|[_\d])(?!.*/)", re.I)


def is_world_frame(name: str) -> bool:
    return bool(_WORLD_FRAME.search(name))


class Shape:
    def __init__(self, settings: Values, name: str, datatype: int) -> None:
        def numbers(key: str) -> tuple[float, ...]:
            return tuple(rounded(value, datatype) for value in settings[f"crop.{name}.{key}"])

        self.kind: str = settings[f"crop.{name}.shape"]
        self.invert: bool = settings[f"crop.{name}.invert"]
        self.low, self.high, self.center = numbers("min"), numbers("max"), numbers("center")
        radius = rounded(settings[f"crop.{name}.radius"], datatype)
        self.radius_squared = radius * radius
        self.corners = numbers("polygon") if self.kind == "polygon" else ()
        if self.corners:  # most points then fail the cheap test of the bounds
            x, y = self.corners[::2], self.corners[1::2]
            self.low = tuple(map(max, self.low, (min(x), min(y), -math.inf)))
            self.high = tuple(map(min, self.high, (max(x), max(y), math.inf)))
        self.bearings = (0.0, 0.0)
        if self.kind == "sector":
            first, last = rising_bearings(np.array(sector(settings[f"crop.{name}.angles"])))
            self.bearings = first - SLACK, last + SLACK

    def contains(self, xyz: np.ndarray) -> np.ndarray:
        inside = np.ones(xyz.shape[1], bool)
        for axis, low, high in zip(xyz, self.low, self.high):
            inside &= (axis >= low) & (axis <= high)
        if self.kind == "polygon":
            inside[inside] = self._in_polygon(xyz[0][inside], xyz[1][inside])
        elif self.kind != "box":
            inside &= self._in_round_shape(xyz - np.array(self.center)[:, None])
        return inside

    def _in_round_shape(self, offsets: np.ndarray) -> np.ndarray:
        x, y, _ = offsets
        squared = squared_length(offsets) if self.kind == "sphere" else x * x + y * y
        inside = squared <= self.radius_squared
        if self.kind == "sector":
            (first, last), direction = self.bearings, bearing(x, y)
            while (behind := direction < first).any():
                direction = np.where(behind, direction + TURN, direction)
            inside &= (direction <= last) | (squared == 0)
        return inside

    def _in_polygon(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A point is inside if a ray from it along +x crosses an odd number of edges."""
        odd, on_edge = np.zeros((2, len(x)), bool)
        corners = list(zip(self.corners[::2], self.corners[1::2]))
        for (ax, ay), (bx, by) in zip([corners[-1], *corners], corners):
            side = (bx - ax) * (y - ay) - (by - ay) * (x - ax)  # positive on the edge's left
            odd ^= ((y < ay) != (y < by)) & ((side > 0) == (by > ay))
            on_edge |= (side == 0) & ((x - ax) * (x - bx) + (y - ay) * (y - by) <= 0)
        return odd | on_edge


def rides_on_robot(settings: Values, name: str, frame: str) -> bool:
    """Whether the shape, which lies in `frame`, tests points where they were measured.

    Deskew takes every point for part of a still world, so it smears the robot's own body. A shape
    that keeps its inside bounds the output instead, unless it is a sector: a field of view.
    """
    key = f"crop.{name}"
    if settings[f"{key}.points"] != "auto":
        return bool(settings[f"{key}.points"] == "measured")
    named = settings["deskew.fixed_frame"], settings["odometry.frame"]
    if (frame and frame in named) or is_world_frame(frame):
        return False
    return bool(settings[f"{key}.invert"] or settings[f"{key}.shape"] == "sector")


def sector(angles: Sequence[float]) -> tuple[float, float]:
    """The first angle, and the second as it is reached anticlockwise, a full turn on at most."""
    first, last = angles
    return first, first + (math.tau if last - first >= math.tau else (last - first) % math.tau)
