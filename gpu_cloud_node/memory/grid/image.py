"""One sensor's rays in fans. image.cu is the same."""

import numpy as np

from ...backends.numpy.vectors import pick
from ...stages.rays import IS_GROUND
from . import method as m
from .method import FANS, FAR, ROWS, Eye, Heights, View

_EMPTY = np.iinfo(np.int64).max


def azimuth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """In fans, from 0 to FANS. A parabola stands for the arctangent, whose last bit varies."""
    along, across = np.abs(x), np.abs(y)
    u = (across - along) / np.maximum(across + along, 1e-3)
    quarter = u * (1.35 - 0.35 * np.abs(u)) * (FANS / 8) - FANS / 8
    half = np.copysign(quarter, -x) - FANS / 4  # from -FANS / 2 along -x, to 0 along x
    return np.copysign(half, y) + FANS / 2  # type: ignore[no-any-return]


def fan_of(angle: np.ndarray) -> np.ndarray:
    return np.minimum(angle.astype(np.int32), FANS - 1)


def row_of(ranges: np.ndarray, z: np.ndarray) -> np.ndarray:
    rows = z / (np.abs(z) + ranges) * (ROWS / 2 - 2) + ROWS / 2
    return rows.astype(np.int32)  # type: ignore[no-any-return]


def range_of(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.maximum(np.sqrt(x * x + y * y), m.NEAREST)  # type: ignore[no-any-return]


def same_surface(ranges: np.ndarray) -> np.ndarray:
    """How far one surface's range may change across a fan."""
    return ranges * m.OBLIQUE + m.SAME_SURFACE


class RangeImage:
    """The nearest point of each pixel is a ray. Each fan starts and ends with one of NO_RAY.

    Arrays with plural names go by point, and the others by ray. `steps.py` sets `is_step`, and
    `surfaces.py` sets `traits`, `up` and `down`.
    """

    def __init__(self, ends: np.ndarray, tags: np.ndarray, eye: Eye, view: View) -> None:
        (x, y, z, heights), limits = ends, view.heights
        self.heights = z - np.float32(eye.foot) if limits.from_foot else heights
        self.ranges = range_of(x, y)
        self.pixels = fan_of(azimuth(x, y)) * ROWS + row_of(self.ranges, z)
        is_ground = tags >= IS_GROUND
        if limits.doubts_ground:  # on a narrow ramp or dock, it may have chosen the level below
            slack = self.ranges * np.float32(view.grade) + limits.floor_top
            is_own_level = (np.abs(z - eye.foot) < slack) & (self.ranges < m.OWN_LEVEL)
            is_ground |= is_own_level & (self.heights > 0)
        self.kinds = _kinds(self.heights, is_ground, limits)

        pixel, point, filled = self._nearest_points()
        # Up to this range the columns are too close together to miss the thinnest pole.
        self.resolved = np.float32(len(z)) / np.float32(max(filled, 1))
        self.resolved *= np.float32(m.THINNEST) / np.float32(m.FAN_WIDTH)
        is_end = point < 0
        ranges, z = _at(self.ranges, point, is_end, 1), _at(z, point, is_end, -FAR)
        z[(pixel & ROWS - 1) == ROWS - 1] = FAR
        kept = _one_for_each_beam(pixel, ranges, z / ranges)
        pixel, point, is_end = pick(pixel, kept), pick(point, kept), pick(is_end, kept)
        self.pixel, self.fan = pixel, pixel // ROWS
        self.range, self.z = pick(ranges, kept), pick(z, kept)
        self.slope, self.kind = self.z / self.range, _at(self.kinds, point, is_end, m.NO_RAY)

        # For each pixel, the nearest ray of its fan; of two, the lower.
        bounds = np.append((pixel[:-1] + pixel[1:] >> 1) + 1, FANS * ROWS)
        self.nearest = np.repeat(np.arange(len(bounds)), np.diff(bounds, prepend=0))
        self.traits, self.up, self.down = np.zeros((3, len(pixel)), np.int32)
        self.height, self.is_step = _at(self.heights, point, is_end, 0), np.zeros(len(pixel), bool)

    def _nearest_points(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The pixels that hold a ray, each one's point or -1, and how many were filled."""
        keys = self.ranges.view(np.int32).astype(np.int64) << 32
        keys += np.arange(len(keys))
        keys[self.ranges == m.NEAREST] = _EMPTY
        image = np.full((FANS, ROWS), _EMPTY)
        np.minimum.at(image.reshape(-1), self.pixels, keys)
        filled = image != _EMPTY
        count, used = np.count_nonzero(filled), filled.any(axis=1)
        # A sensor with fewer columns than there are fans leaves single ones empty.
        gaps = np.flatnonzero(~used & np.roll(used, 1) & np.roll(used, -1))
        image[gaps], filled[gaps] = image[gaps - 1], filled[gaps - 1]
        filled[:, 0] = filled[:, -1] = True
        pixels = np.flatnonzero(filled)
        return pixels, pick(image, pixels).astype(np.int32).astype(np.intp), count

    def ground_slope(self, rays: np.ndarray, way: int, reach: np.ndarray | float) -> np.ndarray:
        """The floor's rise over run, from these rays onwards (`way` is 1) or up to them (-1).

        It is the gentlest to the next ray or a probe within `reach`, so stairs read as level.
        """
        slope, is_sound = np.zeros(len(rays), np.float32), np.zeros(len(rays), bool)
        z, ranges, fan = pick(self.z, rays), pick(self.range, rays), pick(self.fan, rays)
        for distance in m.PROBES:
            other = (rays + way * distance).clip(0, len(self.z) - 1)
            rise, run = (pick(self.z, other) - z) * way, (pick(self.range, other) - ranges) * way
            counts = (pick(self.kind, other) == m.FLOOR) & (pick(self.fan, other) == fan)
            counts &= (run <= reach) | (distance == 1)
            found = rise / np.maximum(run, m.BASELINE)
            slope = np.where(counts & ~(is_sound & (np.abs(slope) < np.abs(found))), found, slope)
            is_sound |= counts & (run >= m.BASELINE)
        return slope


def _kinds(heights: np.ndarray, is_ground: np.ndarray, limits: Heights) -> np.ndarray:
    is_under, kinds = heights < limits.floor_top, np.full(len(heights), m.SOLID, np.int8)
    kinds -= (heights < limits.lowest) * np.int8(m.SOLID - m.LOW)
    is_floor = is_ground | is_under & (heights >= limits.floor_from)
    kinds += (m.APART - kinds) * is_under
    kinds += (m.FLOOR - kinds) * is_floor
    return kinds


def _one_for_each_beam(pixels: np.ndarray, ranges: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    twins = (np.diff(pixels) == 1) & (np.abs(np.diff(slopes)) < m.SAME_BEAM)
    upper_is_nearer = ranges[1:] < ranges[:-1]
    kept = np.ones(len(pixels), bool)
    kept[:-1] &= ~(twins & upper_is_nearer)
    kept[1:] &= ~(twins & ~upper_is_nearer)
    return np.flatnonzero(kept)


def _at(values: np.ndarray, points: np.ndarray, is_end: np.ndarray, fill: float) -> np.ndarray:
    taken = pick(values, points) if len(values) else np.empty(len(points), values.dtype)
    taken[is_end] = fill
    return taken
