"""The remembered obstacles: points mark voxels, and rays that pass clear them. See voxels.cu."""

import numpy as np

from ...backends.numpy.vectors import pick
from . import method as m
from .image import RangeImage, azimuth, fan_of, range_of, row_of, same_surface
from .method import FANS, PASSED, PLACE_BITS, RESOLVED, ROWS, Z_MASK, Z_ZERO, Eye, Geometry, View

_PLACES = 1 << PLACE_BITS
_SHAPE = (1 << m.STATUS_AT) - 1


def hits(
    ends: np.ndarray, image: RangeImage, eye: Eye, highest: float, geometry: Geometry
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cell, the layer and the voxel of each point that counts."""
    counts = image.kinds == m.SOLID
    if image.is_step.any():
        floor = np.flatnonzero(image.kinds == m.FLOOR)
        floor = floor[pick(image.is_step, pick(image.nearest, pick(image.pixels, floor)))]
        ray = pick(image.nearest, pick(image.pixels, floor))
        counts[floor] = pick(ends[2], floor) >= pick(image.z, ray) - m.SAME_LEVEL
    points = np.flatnonzero(counts & (image.heights <= highest) & (image.ranges > m.NEAREST))
    per_mm, side = np.float32(_PLACES / geometry.resolution), _PLACES * geometry.side
    x = pick(ends[0], points) * per_mm + np.float32(_PLACES * eye.x)
    y = pick(ends[1], points) * per_mm + np.float32(_PLACES * eye.y)
    inside = np.flatnonzero((x >= 0) & (x < side) & (y >= 0) & (y < side))
    points, x, y = pick(points, inside), *(pick(each, inside).astype(np.int32) for each in (x, y))

    # A point that lies behind its pixel's ray is on another surface, of which nothing is known.
    ray, ranges = pick(image.nearest, pick(image.pixels, points)), pick(image.ranges, points)
    ray *= np.abs(ranges - pick(image.range, ray)) <= same_surface(ranges)
    told = (image.traits | m.HIT) << m.STATUS_AT - m.UP_AT | image.down << m.DOWN_AT - m.UP_AT
    depth = (Z_ZERO - 1 - eye.z) - pick(ends[2], points).astype(np.int64)
    voxels = (told | image.up).take(ray).astype(np.int64) << m.UP_AT | depth << m.DEPTH_AT
    voxels |= (y & _PLACES - 1) << PLACE_BITS | x & _PLACES - 1
    layers = (pick(image.heights, points).astype(np.int32) + Z_ZERO) // geometry.thickness
    layers -= layers // geometry.layers * geometry.layers
    return (y >> PLACE_BITS) * geometry.side + (x >> PLACE_BITS), layers, voxels


def positions(cells: np.ndarray, voxels: np.ndarray, side: int) -> np.ndarray:
    """Each voxel's point, (3, N): x and y in cells from the corner, and z in mm."""
    row, low, xyz = cells // side, voxels.astype(np.int32), np.empty((3, len(cells)), np.float32)
    xyz[0] = (cells - row * side << PLACE_BITS) + (low & _PLACES - 1)
    xyz[1] = (row << PLACE_BITS) + (low >> PLACE_BITS & _PLACES - 1)
    xyz[:2] += 0.5
    xyz[:2] *= 1 / _PLACES
    xyz[2] = Z_ZERO - 1 - ((voxels >> m.DEPTH_AT).astype(np.int32) & Z_MASK)
    return xyz


def renewed(old: np.ndarray, hit: np.ndarray, is_still: bool) -> np.ndarray:
    """The old status with the hit's shape, unless that is a glimpse of a much taller surface."""
    reach = sum(_reaches(hit))
    if not is_still:
        # A moving beam last meets a bar at its rim, and then passes just clear of that point.
        flat = np.flatnonzero((reach == 0) & (old > 0))
        was, now = (pick(each, flat) >> m.DEPTH_AT & Z_MASK for each in (old, hit))
        hit[flat] += (was - now).clip(-m.INSET, m.INSET) << m.DEPTH_AT
    return np.where(sum(_reaches(old)) > 2 * reach, old, old & ~_SHAPE | hit & _SHAPE)


def look(
    xyz: np.ndarray, voxels: np.ndarray, image: RangeImage, eye: Eye, geometry: Geometry
) -> np.ndarray:
    """For each voxel: the traits of a ray that ended on it, or PASSED and RESOLVED."""
    x = (xyz[0] - np.float32(eye.x)) * np.float32(geometry.resolution)
    y = (xyz[1] - np.float32(eye.y)) * np.float32(geometry.resolution)
    z, ranges, angle = xyz[2] - np.float32(eye.z), range_of(x, y), azimuth(x, y)
    fan, row = fan_of(angle), row_of(ranges, z)
    below = _ray_below(image, fan * ROWS + row, ranges, z)
    sight, passed = _in_fan(image, below, ranges, z, voxels)

    # The nearer of the fans beside it has to agree: its own may be cut by an edge or by the robot.
    fan, row, below, ranges, z, voxels = (
        pick(each, passed) for each in (fan, row, below, ranges, z, voxels)
    )
    fan = (fan + np.where(pick(angle, passed) - fan.astype(np.float32) < 0.5, -1, 1)) % FANS
    beside = _ray_below(image, fan * ROWS + row, ranges, z)
    agreed = _in_fan(image, beside, ranges, z, voxels)[1]
    # A pole slips between the columns, and a bar between the beams.
    slips = (pick(image.slope, below + 1) - pick(image.slope, below)) * ranges > m.THINNEST
    is_resolved = (ranges < image.resolved) & ~(slips & (sum(_reaches(voxels)) == 0))
    sight[pick(passed, agreed)] = PASSED + RESOLVED * pick(is_resolved, agreed)
    return sight


def _ray_below(
    image: RangeImage, pixels: np.ndarray, ranges: np.ndarray, z: np.ndarray
) -> np.ndarray:
    nearest = pick(image.nearest, pixels)
    return nearest - (pick(image.slope, nearest) * ranges > z)  # type: ignore[no-any-return]


def _in_fan(
    image: RangeImage, below: np.ndarray, ranges: np.ndarray, z: np.ndarray, voxels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each voxel's sight, and which ones rays passed, by the ray below it and the one above."""
    sights = np.zeros(len(below), np.int32)
    reached = np.maximum(image.range[:-1], image.range[1:]).take(below) - ranges >= -m.SAME_SURFACE
    chosen = np.flatnonzero(reached)  # most are hidden behind something
    below, ranges, z, voxels = (pick(each, chosen) for each in (below, ranges, z, voxels))
    up, down = _reaches(voxels)
    is_top, settled = up == 0, _sights(_status(voxels)) == m.SETTLED
    up -= np.maximum(up - m.SETTLED_UP, 0) * settled
    up, down = (np.maximum((n * m.REACH_UNIT).astype("f4"), m.LEAST_REACH) for n in (up, down))

    sight, (passed, skimmed) = np.zeros(len(chosen), np.int32), np.zeros((2, len(chosen)), bool)
    traits, may_be_top = image.traits & ~m.FIRM, (image.up == 0) & (image.z < 0)
    # A better view of the ground may show that it is floor, or an overhang that does not count.
    is_floor, is_high = np.ones(len(chosen), bool), np.zeros(len(chosen), bool)
    too_high = (image.kind == m.SOLID) & (image.traits == 0)
    for ray in (below, below + 1):
        above, behind = pick(image.slope, ray) * ranges - z, pick(image.range, ray) - ranges
        meets = (above <= up) & (above >= -down)
        sight |= pick(traits, ray) * (meets & (np.abs(behind) <= m.SAME_SURFACE))
        passed |= meets & (behind > m.SAME_SURFACE)
        # It landed on the same top, a little further on.
        off_level, away = np.abs(pick(image.z, ray) - z) - m.SAME_LEVEL, np.abs(behind)
        skimmed |= (off_level <= 0) & pick(may_be_top, ray) & (behind > 0) & (away <= m.TOP_DEPTH)
        is_floor &= (pick(image.kind, ray) == m.FLOOR) & (away <= m.FLOOR_GAP)
        is_floor &= off_level <= away * m.FLOOR_SLOPE
        is_high |= pick(too_high, ray) & (off_level <= 0) & (away <= m.SAME_SURFACE)
    sights[chosen] = sight
    return sights, chosen[(sight == 0) & (is_floor | is_high | passed & ~(skimmed & is_top))]


def aged(voxels: np.ndarray, sight: np.ndarray, view: View) -> np.ndarray:
    """Each voxel after a frame. 0 is forgotten."""
    status, hit, passed = _status(voxels), sight & m.HIT, (sight & PASSED) // PASSED
    lives, sights = status & (1 << m.SIGHTS_AT) - 1, _sights(status)
    age = ((status >> m.AGE_AT) + view.ticks) * (1 - hit)
    gained = lives * (sights >= m.SURE) + m.GAIN - (sight & m.BROAD) // m.BROAD * 3 * m.GAIN
    sights = np.clip(sights + hit, (sight & m.FIRM) // m.FIRM * m.SURE, m.SETTLED)

    is_sure = sights >= m.SURE
    most = m.RESOLVED_LIVES if view.is_still else m.MOST_LIVES
    if_hit = np.where(is_sure, np.clip(gained, m.LIVES, most), m.TRIAL)
    cut = np.maximum(lives - m.RESOLVED_LIVES, 0) * (sight >= RESOLVED)
    if_missed = np.where(is_sure, lives - cut - passed, (lives - 1) * (1 - passed))
    lives = if_missed + (if_hit - if_missed) * hit
    status = (age << m.AGE_AT | sights << m.SIGHTS_AT | lives).astype(np.int64)
    return (status << m.STATUS_AT | voxels & _SHAPE) * ((lives > 0) & (age <= m.LIFETIME))  # type: ignore[no-any-return]


def is_obstacle(voxels: np.ndarray) -> np.ndarray:
    return _sights(_status(voxels)) >= m.SURE


def _status(voxels: np.ndarray) -> np.ndarray:
    return (voxels >> m.STATUS_AT).astype(np.int32)


def _sights(status: np.ndarray) -> np.ndarray:
    return status >> m.SIGHTS_AT & m.SETTLED


def _reaches(voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    both = (voxels >> m.UP_AT).astype(np.int32)
    return both & m.MOST_UP, both >> m.DOWN_AT - m.UP_AT & m.MOST_DOWN
