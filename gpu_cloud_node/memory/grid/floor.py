"""What one sensor's fans say of the floor: where it is, and where it drops. floor.cu is the same.

Only ground frees a cell. A ray that merely passes over it might be passing over a hole.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...backends.numpy.vectors import pick
from . import method as m
from .image import RangeImage, azimuth
from .method import FANS, FAR, Z_BITS, Z_MASK, Z_ZERO, Eye, Geometry, View


class Drops(NamedTuple):
    """Each fan's first drop. Its edge lies between `last` and `sinks`."""

    last: np.ndarray  # the range of the last return on the floor; FAR where there is no drop
    sinks: np.ndarray  # where the next ray passes under the floor's level; FAR if in doubt
    lands: np.ndarray  # where it ends
    slope: np.ndarray  # of that ray
    level: np.ndarray  # the floor's z, from the sensor


def update_floor(
    cells: np.ndarray, image: RangeImage, eye: Eye, view: View, geometry: Geometry
) -> None:
    side = geometry.side
    if not (0 <= eye.x < side and 0 <= eye.y < side):
        return
    drops, is_lower = _find_drops(image, eye, view)
    is_floor = ((image.kind == m.FLOOR) | (image.kind == m.LOW)) & ~is_lower
    polar = _paint(image, is_floor, eye, view, geometry)
    # A cell lies between the middles of two fans, and both have to see its floor.
    polar = np.minimum(polar, np.roll(polar, -1, axis=0))
    column, row = int(eye.x), int(eye.y)
    half = max(side * 5 // 8, -(-max(column, row, side - column, side - row) // 32) * 32)
    places = _places(half, geometry.bins)[half - row :, half - column :][:side, :side]
    cells, places = cells.reshape(-1), places.astype(np.intp).ravel()
    now = pick(polar, places)
    shown = np.flatnonzero(now > 0)
    old, new = pick(cells, shown), pick(now, shown)
    new[new == m.DOUBTED] = m.VOID
    # BRIDGED replaces no SEEN or VOID, and an EDGE only if the ground goes on lower: a ramp.
    was_ramp = (old >= m.EDGE << Z_BITS) & ((old & Z_MASK) - (new & Z_MASK) > int(view.step))
    replaces = (new >= m.SEEN << Z_BITS) | (old != m.VOID) & (old < m.SEEN << Z_BITS) | was_ramp
    cells[shown] = np.where(replaces, new, old)
    _mark_drops(cells, now, places, _confirmed(drops), eye, view, geometry)


def _find_drops(image: RangeImage, eye: Eye, view: View) -> tuple[Drops, np.ndarray]:
    """Also the rays that end on a lower level beyond a drop."""
    ranges, is_floor, is_start = image.range, image.kind == m.FLOOR, image.z == -FAR
    z = np.where(is_start, np.float32(eye.foot), image.z)  # a fan starts under the sensor
    latest = np.maximum.accumulate(np.arange(len(z)) * (is_floor | is_start))
    far = np.flatnonzero((pick(z, latest[:-1]) - z[1:] > view.step) & ~is_start[1:]) + 1
    near = latest[far - 1]
    blind = is_start[near]

    # One raised return is no floor. A ramp explains a fall if it slopes enough around it.
    has_before, last = is_floor[near - 1], ranges[near]
    level = np.where(has_before, np.minimum(z[near], z[near - 1]), z[near])
    gap, fall = ranges[far] - last, level - z[far] - view.step
    before = np.where(has_before, -image.ground_slope(near, -1, gap), (eye.foot - level) / last)
    before = np.where(blind, np.float32(view.grade), np.maximum(before, 0) + m.TILT)
    behind = np.where(is_floor[far + 1], -image.ground_slope(far, 1, gap * 0.5), m.LAST_SLOPE)
    ramp = np.minimum(before + np.clip(behind, 0, m.HIDDEN_SLOPE) * is_floor[far], m.STEEPEST)
    excess = fall - ramp * gap  # over the highest step that is no drop
    is_ramp = excess <= blind * np.float32(-m.SAME_LEVEL)
    may_be_stairs = (behind > m.HIDDEN_SLOPE) & (before < m.HIDDEN_SLOPE / 2)  # seen from the side
    may_be_kerb = excess > np.float32(-view.step / 2)  # which noise makes look like a slope
    falls = (~is_ramp | may_be_stairs | may_be_kerb) & (gap > 0) & (level < 0)
    # Behind a pallet, the floor only comes back to the robot's own level.
    falls &= (np.abs(z[far] - eye.foot) > view.step) | (level - eye.foot > m.TOP_RISE)

    # A ramp may hide in the blind zone, behind a crest or between two beams. In such doubt,
    # nothing is marked and nothing freed.
    sinks = np.maximum(level / np.minimum(image.slope[far], -1e-6), last)
    in_doubt = blind | (before + image.slope[far] > -m.GRAZING) | (sinks - last > m.WIDEST_EDGE)
    sinks[is_ramp | in_doubt & (fall <= gap * m.HIDDEN_SLOPE)] = FAR

    fans, first = np.unique(image.fan[far[falls]], return_index=True)
    found = last, sinks, ranges[far], image.slope[far], level
    drops = Drops(*np.full((5, FANS), FAR, np.float32))
    if not len(fans):
        return drops, np.zeros(len(z), bool)
    for by_fan, each in zip(drops, found):
        by_fan[fans] = each[falls][first]
    beyond = ranges > pick(drops.last, image.fan)
    is_under = z < pick(drops.level, image.fan) - np.float32(view.step / 2)
    # A ray that seems to have run under floor which others see was mirrored by a puddle.
    covers = is_floor & ~is_under & (image.slope > pick(drops.slope, image.fan))
    covers &= beyond & (ranges + m.SEEN_GAP < pick(drops.lands, image.fan))
    drops.sinks[image.fan[covers]] = FAR
    return drops, beyond & is_under


def _confirmed(drops: Drops) -> Drops:
    """For each two fans, the nearer drop that both its neighbours bear out: a stray has none."""
    agreed = np.ones(FANS, bool)
    for turn in (-1, 1):
        agreed &= np.abs(np.roll(drops.sinks, turn) - drops.sinks) <= drops.sinks * 0.5
    sinks, fans = np.where(agreed, drops.sinks, np.float32(FAR)), np.arange(FANS)
    chosen = (fans + (np.roll(sinks, -1) < sinks)) % FANS
    return Drops(*(each[chosen] for each in drops._replace(sinks=sinks)))


def _paint(
    image: RangeImage, is_floor: np.ndarray, eye: Eye, view: View, geometry: Geometry
) -> np.ndarray:
    """The floor as cells [fan, range]."""
    bins, per_mm = geometry.bins, np.float32(1 / geometry.resolution)
    near = np.flatnonzero(is_floor & (image.range * per_mm < bins - 1))
    far = near + 1
    ranges, z, far_z = pick(image.range, near), pick(image.z, near), pick(image.z, far)
    gap = pick(image.range, far) - ranges
    steps = np.append(np.diff(image.slope), np.zeros(2, np.float32))
    steps[np.abs(steps) > FAR / 2] = 0  # to a fan's end
    usual = np.max([pick(steps, near + rays) for rays in (-2, -1, 1, 2)], axis=0)
    is_regular = pick(steps, near) <= usual * m.MISSING_BEAM
    to_floor = pick(is_floor, far)
    to_solid = (pick(image.kind, far) == m.SOLID) & (far_z > z - np.float32(view.step))
    seen = to_floor & (gap <= m.SEEN_GAP)
    bridged = (to_floor | to_solid) & ((gap <= m.SEEN_GAP) | is_regular & (gap <= m.BRIDGED_GAP))
    # A fall that the slope around it does not explain may hide a kerb or a pit. Where the ground
    # goes on falling as it did, it is a ramp, which may have been marked as a drop from afar.
    fall = z - far_z
    falls = np.flatnonzero(bridged & (fall > np.where(seen, view.step, m.SAME_LEVEL)))
    fall, run = fall[falls] - m.SAME_LEVEL, gap[falls]
    before = -image.ground_slope(near[falls], -1, run)
    behind = -image.ground_slope(far[falls], 1, run)
    is_explained = fall <= np.maximum(before, behind) * run
    is_ramp = (fall <= behind * run) & (behind >= m.GENTLEST) & (behind <= m.HIDDEN_SLOPE)
    seen[falls] = to_floor[falls] & (is_ramp | seen[falls] & is_explained)

    scaled = (ranges * per_mm).astype(np.int32)
    last = np.minimum(((ranges + gap * bridged) * per_mm).astype(np.int32), bins - 2)
    value = np.where(seen, np.minimum(z, far_z), z).astype(np.int32) + np.int32(eye.z + Z_ZERO)
    polar, start = np.zeros(FANS * bins, np.int32), pick(image.fan, near) * bins
    for place in (scaled, np.maximum(scaled - 1, 0)):
        np.maximum.at(polar, start + place, value + np.int32(m.SEEN << Z_BITS))
    value += (m.BRIDGED + seen.astype(np.int32)) << Z_BITS
    value[falls[~is_explained]] = m.DOUBTED
    counts = np.maximum(last - scaled, 0)
    places = np.repeat(start + scaled + 1 - (np.cumsum(counts) - counts), counts)
    np.maximum.at(polar, places + np.arange(len(places)), np.repeat(value, counts))
    return polar.reshape(FANS, bins)


def _mark_drops(
    cells: np.ndarray,
    now: np.ndarray,
    places: np.ndarray,
    drops: Drops,
    eye: Eye,
    view: View,
    geometry: Geometry,
) -> None:
    """A band around each edge becomes EDGE, and what lies in its shadow VOID."""
    radii = np.arange(geometry.bins, dtype=np.float32) * np.float32(geometry.resolution)
    starts = np.maximum(drops.last, drops.sinks - m.BEFORE_EDGE)
    if starts.min() > radii[-1]:
        return
    ends = drops.sinks + np.float32(max(m.BEYOND_EDGE, 2 * geometry.resolution))
    shadow = (radii >= starts[:, None]) & (radii <= np.maximum(ends, drops.lands)[:, None])
    shadow[:, -1] = False
    chosen = np.flatnonzero(pick(shadow, places))
    chosen = chosen[pick(now, chosen) < m.SEEN << Z_BITS]
    fan, radius = np.divmod(pick(places, chosen), geometry.bins)
    last, sinks, _, slope, level = (pick(each, fan) for each in drops)
    radius, old = pick(radii, radius), pick(cells, chosen)
    state, z = old >> Z_BITS, ((old & Z_MASK) - (eye.z + Z_ZERO)).astype(np.float32)

    # From afar, a ramp can look like a drop. So ground that was seen stays, unless the ray runs
    # under it, or it is the lower level right behind a well-placed edge.
    is_band = radius <= pick(ends, fan)
    is_lower = is_band & (sinks - last <= m.SEEN_GAP) & (z < level - np.float32(view.step))
    gone = (state != m.SEEN) | (radius >= sinks) & (is_lower | (slope * radius < z - m.UNDERCUT))
    edge = level.astype(np.int32) + (eye.z + Z_ZERO + (m.EDGE << Z_BITS))
    changes = gone & (is_band | (state != m.EDGE))
    cells[chosen[changes]] = np.where(is_band, edge, m.VOID)[changes]


@lru_cache(maxsize=4)
def _places(half: int, bins: int) -> np.ndarray:
    """For the cells around a sensor's, [row, column]: their places in a polar array."""
    x = np.arange(-half, half, dtype=np.float32)
    y = x[:, None]
    fan = (azimuth(x, y) + (FANS - 0.5)).astype(np.int32) % FANS
    radius = np.minimum(np.rint(np.sqrt(x * x + y * y)), bins - 1)
    return fan * bins + radius.astype(np.int32)  # type: ignore[no-any-return]
