"""One sensor's rays in fans, and what each ray's neighbours say of it. image.cu is the same."""

import numpy as np

from ...backends.numpy.vectors import pick
from ...stages.rays import IS_GROUND
from . import method as m
from .method import FANS, FAR, ROWS, Eye, Geometry, Heights, View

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


class Image:
    """The nearest point of each pixel is a ray. Each fan starts and ends with one of NO_RAY.

    Arrays with plural names go by point, and the others by ray.
    """

    def __init__(
        self, ends: np.ndarray, tags: np.ndarray, eye: Eye, view: View, geometry: Geometry
    ) -> None:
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
        height = _at(self.heights, point, is_end, 0)
        self.is_step = np.zeros(len(pixel), bool)
        if limits.doubts_ground:
            self._find_steps(height, eye, view)
        matters = (self.kind == m.SOLID) & (self.range < geometry.bins * geometry.resolution)
        self._describe(np.flatnonzero(matters & (height <= limits.highest + m.TRIM)), height)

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

    def _find_steps(self, height: np.ndarray, eye: Eye, view: View) -> None:
        """A pallet or a kerb may pass for ground. It is a steep rise, and the top behind that."""
        z, ranges, is_floor = self.z, self.range, self.kind == m.FLOOR
        step, level = np.float32(view.step), np.maximum(z, np.roll(z, 1))  # of two, for noise
        level[~is_floor] = FAR
        base, slope = np.full(len(z), FAR, np.float32), np.zeros(len(z), np.float32)
        for distance in m.PROBES:
            rays = np.flatnonzero((z[distance:] - level[:-distance] >= step) & is_floor[distance:])
            feet, rays = rays, rays + distance
            rise, run = pick(z, rays) - pick(level, feet), pick(ranges, rays) - pick(ranges, feet)
            counts = (rise > run * m.STEEPEST) & (run >= -m.SAME_SURFACE) & (run <= m.FLOOR_GAP)
            counts &= pick(self.fan, feet) == pick(self.fan, rays)
            rays, feet, steepness = rays[counts], feet[counts], (rise / np.maximum(run, 1))[counts]
            base[rays] = np.minimum(pick(base, rays), pick(level, feet))
            slope[rays] = np.maximum(pick(slope, rays), steepness)
        # A fan's first ray may land on a top whose rise lies in the blind zone.
        rays = np.flatnonzero(z == -FAR) + 1
        floor = pick(ranges, rays) * np.float32(view.grade) + np.float32(eye.foot)
        rise = pick(z, rays) - floor
        counts = pick(is_floor, rays) & (rise >= step)
        base[rays[counts]], slope[rays[counts]] = floor[counts], (rise / pick(ranges, rays))[counts]

        risers = np.flatnonzero(base < FAR)
        bank = np.minimum(self.ground_slope(risers, 1, m.TOP_DEPTH), m.STEEPEST_BANK)
        risers = risers[pick(slope, risers) * m.SAME_BANK > bank]
        if not len(risers):
            return
        rays = np.flatnonzero(is_floor[risers[0] :]) + risers[0]
        riser = pick(risers, np.searchsorted(risers, rays, "right") - 1)
        rise = pick(z, rays) - pick(base, riser)
        on_top = (rise >= step) & (pick(self.fan, riser) == pick(self.fan, rays))
        on_top &= pick(ranges, rays) - pick(ranges, riser) <= m.STEP_DEPTH
        on_top &= np.abs(pick(z, rays) - eye.foot) >= step  # not the floor beyond a pit
        rays, riser, rise = rays[on_top], riser[on_top], rise[on_top]
        # A top that ends in a fall is a thing's. Any other may be a ramp's, seen from the side.
        lasts = rays[np.diff(rays, append=-1) != 1]
        last = pick(lasts, np.searchsorted(lasts, rays))
        is_solid = (riser == rays) | (pick(z, last) - pick(z, last + 1) >= step)
        is_solid &= pick(z, riser - 1) > -FAR  # and its rise was seen
        kinds = np.where(rise < view.heights.lowest, m.LOW, np.where(is_solid, m.SOLID, m.APART))
        self.kind[rays], self.is_step[rays], height[rays] = kinds, kinds == m.SOLID, rise

    def _describe(self, rays: np.ndarray, height: np.ndarray) -> None:
        """Sets how far `up` and `down` their surface goes."""
        is_solid, behind, above = self.kind == m.SOLID, np.diff(self.range), np.diff(self.z)
        on_top = (self.z[1:] < 0) & (behind > 0) & (behind <= m.TOP_DEPTH)
        on_top &= (above >= -m.SAME_LEVEL) & (above <= m.TOP_RISE)
        joined = is_solid[:-1] & is_solid[1:] & (on_top | (np.abs(behind) <= m.SAME_SURFACE))
        starts = np.flatnonzero(np.append(True, ~joined))
        lengths = np.diff(starts, append=len(is_solid))
        run = np.repeat(np.arange(len(starts)), lengths).take(rays)
        length, first = pick(lengths, run), pick(starts, run)
        ranges, z = pick(self.range, rays), pick(self.z, rays)

        # The surface ends at the run's farthest ray that does not lie behind this one.
        top = bottom = rays
        for distance in (1, 6, ROWS):
            higher = np.minimum(rays + distance, first + length - 1)
            lower = np.maximum(rays - distance, first)
            top = np.where(pick(self.range, higher) - ranges <= m.SAME_SURFACE, higher, top)
            bottom = np.where(pick(self.range, lower) - ranges <= m.SAME_SURFACE, lower, bottom)
        up, down = np.maximum(pick(self.z, top) - z, 0), np.maximum(z - pick(self.z, bottom), 0)
        stands = pick(height, bottom) < (up + down) * 0.5 + m.STANDS_BELOW
        stands &= pick(self.range, bottom - 1) - ranges <= m.SAME_SURFACE  # no ray passed under it
        down = np.maximum(down, pick(height, rays) * stands)
        down = np.maximum(down, (length > 1) * np.float32(m.LEAST_DOWN))
        up = np.maximum(up * 0.5, up - m.TRIM)
        self.up[rays] = np.minimum(up / m.REACH_UNIT, m.MOST_UP)
        self.down[rays] = np.minimum(down / m.REACH_UNIT, m.MOST_DOWN)
        self._compare_fans(rays, length - 1)

    def _compare_fans(self, rays: np.ndarray, links: np.ndarray) -> None:
        """Sets their `traits`. `links` counts the other rays of their surface in their own fan."""
        pixels, ranges, slopes, down = (
            pick(each, rays) for each in (self.pixel, self.range, self.slope, self.down)
        )
        is_wide, slack = np.zeros(len(rays), bool), same_surface(ranges)
        turn = ((m.WIDE / (ranges * m.FAN_WIDTH)).astype(np.int32) + 1) * ROWS
        for pixel in (pixels - turn, pixels + turn):
            beside = pick(self.nearest, pixel)
            level = np.abs(pick(self.slope, beside) - slopes) * ranges <= slack
            behind = pick(self.range, beside) - ranges
            is_wide |= level & (behind <= slack)  # or hidden, so that it may be
            linked = level & (np.abs(behind) <= slack) & (pick(self.kind, beside) == m.SOLID)
            # At an outline, the rays that miss break a surface up. The next fan has it whole.
            links, down = links + linked, np.maximum(down, pick(self.down, beside) * linked)
        self.down[rays] = down
        self.traits[rays] = m.HIT + (is_wide & (down > 0)) * m.BROAD + (links >= 2) * m.FIRM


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
