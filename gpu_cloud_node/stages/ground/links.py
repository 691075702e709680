"""Which lows connect to the floor under the robot, by slopes and small steps.

Near lows on the base are floor. A low is linked to the one before it in its sector, and to those
beside it, if their heights differ by a small step plus what a slope that is *seen* there explains.
So a ramp carries on across the gap between two beams, and a level yard beyond a dock's edge does
not.

Heights and slopes are relative to the base, and slopes run away from the sensor. links.cu is the
same on CUDA.
"""

from typing import NamedTuple

import numpy as np

from ...backends.cuda.source import singles
from .cells import CELLS, RINGS, UNITS, Lows, heights
from .limits import TerrainLimits

SHORTEST_RUN = 0.15 * UNITS  # between two lows that show a slope; over less, noise does
CROOKED, CROOKED_GROWTH = 0.015 * UNITS, 0.03  # from a line, and more by this part of its length
EDGE_ON = 0.05 * UNITS  # a line that passes this near the sensor is one beam's trail along a face
ROUGH_SLOPE = 0.2  # the steepest that rough ground may be, which tells stairs from a bank
FLIGHT_LOWS = 3  # before a steep one, which may be the first steps of its stairs
SLACK = 1.2  # noise can make a slope look this many times as steep
UNSEEN = 0.05  # the part of the steepest slope that a gap may hide
LONG_GAP = 3 * UNITS  # a longer one before a hillside may hide a valley or a crest
LONGEST_GAP = 24 * UNITS  # a slope is carried no farther, or its noise would explain any drop
BASE_REACH = 32 * UNITS  # farther off, a slightly tilted base can meet another level
LEAST_SLOPE = 0.04  # less is level
ONTO_RAMP = 8 * UNITS  # how far up a ramp the robot may be, with the base on the floor beside it
OVER_CLUTTER = 0.2 * UNITS  # higher than a pallet, whose face and top can look like a short ramp
NEAR = 6 * UNITS  # farther off, uneven ground strays as far from the base as a pallet does
CONSTANTS = {"FLIGHT_LOWS": FLIGHT_LOWS} | singles(
    SHORTEST_RUN=SHORTEST_RUN,
    CROOKED=CROOKED,
    CROOKED_GROWTH=CROOKED_GROWTH,
    EDGE_ON=EDGE_ON,
    ROUGH_SLOPE=ROUGH_SLOPE,
    SLOPE_SLACK=SLACK,
    UNSEEN=UNSEEN,
    LONG_GAP=LONG_GAP,
    BASE_REACH=BASE_REACH,
    LONGEST_GAP=LONGEST_GAP,
    LEAST_SLOPE=LEAST_SLOPE,
    ONTO_RAMP=ONTO_RAMP,
    OVER_CLUTTER=OVER_CLUTTER,
    NEAR_ROBOT=NEAR,
)


class Links(NamedTuple):
    steep: np.ndarray  # higher than the ground could climb, so nothing in its cell is ground
    usable: np.ndarray  # connected to the floor
    sure: np.ndarray  # and on an even slope or a landing, which the surface follows however narrow


class _Profile:
    """The lows in order along their sectors. One more, the last, is the base under the sensor."""

    def __init__(self, lows: Lows, base: np.ndarray) -> None:
        self.origin = origin = len(lows.cell)
        self.x, self.y, self.z, self.range = (
            np.append(values, np.float32(last))
            for values, last in zip(lows[1:5], (0, 0, base[2], 0))
        )
        self.height = np.rint(heights(base, self.x, self.y, self.z))
        numbers, starts = (
            np.arange(origin + 1),
            np.diff(lows.cell // RINGS, prepend=-1, append=-1) != 0,
        )
        self.before = before = np.where(starts, origin, numbers - 1)
        after = np.where(np.append(starts[1:], True), numbers, numbers + 1)
        self.inner = np.where(
            self.range - self.range[before] < SHORTEST_RUN, before[before], before
        )
        self.outer = np.where(self.range[after] - self.range < SHORTEST_RUN, after[after], after)

    def around(self, values: np.ndarray) -> np.ndarray:
        """(3, N): the values of the inner low, of each itself and of the outer."""
        return np.array([values[self.inner], values, values[self.outer]])


def link(lows: Lows, base: np.ndarray, limits: TerrainLimits) -> Links:
    """`lows` are those that are not overhead."""
    profile, tilt = _Profile(lows, base), np.sqrt(base[:1] * base[:1] + base[1:2] * base[1:2])
    slope, rough = _slopes(profile, np.append(lows.stepped, False))
    rough = rough[:-1]
    near_rough = rough | (lows.least_beside(-rough.astype(np.float32)) < 0)
    steep = _steep(lows, profile, near_rough, tilt, limits)
    steep |= _on_flight(profile, steep, lows.standing, tilt, limits)
    possible = np.append(~(lows.standing | steep), True)
    slope *= profile.around(possible).all(axis=0) & (np.abs(slope) / SLACK <= tilt + limits.slope)
    slopes = profile.around(slope)
    least, greatest = slopes.min(axis=0, initial=0), slopes.max(axis=0, initial=0)

    on_slope = ~rough & ((np.abs(slopes[:, :-1]) > LEAST_SLOPE).sum(axis=0) > 1)
    cut_off = _cut_off(lows, profile, least, greatest, on_slope, limits)
    possible[:-1] &= ~cut_off
    steep |= cut_off & (profile.height[:-1] > 0)  # a lower one may be a reflection amid dry road

    usable = possible & _is_floor(profile, slope, least, greatest, limits)
    a, b = _neighbours(lows, profile)
    # The floor behind a raised thing, such as a car with a sloping bonnet, is no way onto it.
    raised, level = profile.height > OVER_CLUTTER, np.abs(profile.height) <= limits.step
    behind = (profile.before[b] == a) & raised[a] & level[b]
    undecided = possible[a] & possible[b] & ~(usable[a] & usable[b] | behind)
    a, b = a[undecided], b[undecided]
    linked = _is_linked(profile, a, b, least, greatest, limits)
    _spread(usable, a[linked], b[linked])

    on_landing = ~near_rough & (np.abs(profile.height[:-1]) > OVER_CLUTTER)
    # With the robot on a narrow ramp, that is the base, and the floor beside it is the slope.
    underfoot = level[:-1] & (lows.range < NEAR)
    return Links(steep, usable[:-1], usable[:-1] & (on_slope | on_landing | underfoot))


def _slopes(profile: _Profile, stepped: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope that each low shows with its neighbours, or 0; and whether the ground is rough."""
    (r0, r, r1), (h0, h, h1), (z0, z, z1) = map(
        profile.around, (profile.range, profile.height, profile.z)
    )
    off_line = np.abs(h - h0 - (h1 - h0) * (r - r0) / np.maximum(r1 - r0, 1))
    rough = stepped | (off_line > CROOKED + CROOKED_GROWTH * (r1 - r0))
    inward = (h - h0) / np.maximum(r - r0, SHORTEST_RUN)
    outward = (h1 - h) / np.maximum(r1 - r, SHORTEST_RUN)
    slope = inward.clip(np.minimum(outward, 0), np.maximum(outward, 0))  # what both bear out
    edge_on = (z0 * r - z * r0 > -EDGE_ON * (r - r0)) | (z * r1 - z1 * r > -EDGE_ON * (r1 - r))
    slope[rough | (profile.inner == profile.origin) | edge_on & (z < 0) & (slope < 0)] = 0
    return slope, rough


def _steep(
    lows: Lows, profile: _Profile, rough: np.ndarray, tilt: np.ndarray, limits: TerrainLimits
) -> np.ndarray:
    """Higher than the ground could climb from a nearer low in the sector, however many steps."""
    slope = np.where(rough, tilt + min(limits.slope, ROUGH_SLOPE), tilt + limits.slope)
    before = profile.before[:-1]
    climb = np.rint((lows.range - profile.range[before]) * slope).cumsum(dtype=float)
    # A puddle's reflection or a stray return lies too low. So a low counts against others only
    # down to the base and to a cell beside it, and a rough one only on the base or if first.
    height = profile.height[:-1]
    agreed = np.maximum(np.maximum(height, 0), lows.least_beside(height))
    agreed[rough & (np.abs(height) > limits.step) & (before != profile.origin)] = np.inf
    return height - climb - lows.least_inward(agreed - climb) > limits.step


def _on_flight(
    profile: _Profile,
    steep: np.ndarray,
    standing: np.ndarray,
    tilt: np.ndarray,
    limits: TerrainLimits,
) -> np.ndarray:
    """A step up, next to steep lows. Alone it might be a kerb, but it belongs to their stairs."""
    steep, inner = np.append(steep & ~standing, False), profile.inner
    near, ahead = steep[inner], profile.outer
    for _ in range(FLIGHT_LOWS):
        near |= steep[ahead]
        ahead = profile.outer[ahead]
    rise, run = profile.height - profile.height[inner], profile.range - profile.range[inner]
    abrupt = (rise > (tilt + ROUGH_SLOPE) * run) | (inner == profile.origin)
    # The road behind a puddle's reflection steps up too, but only from that image to the base.
    is_step = (np.minimum(rise, profile.height) > limits.step) & ~np.append(standing, False)[inner]
    return (near & abrupt & is_step)[:-1]


def _cut_off(
    lows: Lows,
    profile: _Profile,
    least: np.ndarray,
    greatest: np.ndarray,
    on_slope: np.ndarray,
    limits: TerrainLimits,
) -> np.ndarray:
    """On a pallet's top or beyond a drop. Links alone would lead there from the side, since one
    beam's trail along an upright face rises or falls gently.

    Abrupt steps divide a sector into stretches. One is cut off if its step is near and leads away
    from the base, unless it holds a slope, meets the base again, or is too high for clutter.
    """
    height, before = profile.height[:-1], profile.before[:-1]
    size, first = np.abs(height), before == profile.origin
    rise, run = height - profile.height[before], lows.range - profile.range[before]
    seen = np.minimum(least[:-1], least[before]), np.maximum(greatest[:-1], greatest[before])
    abrupt = np.abs(rise - rise.clip(seen[0] * run, seen[1] * run)) > limits.step
    # On rolling ground, what lies too near to be seen may explain the step to a first low.
    on_base = size <= limits.step
    is_flat = np.where(on_base, 1, -2)[first & ~lows.standing].sum() > 0
    leads_away = (size > np.abs(profile.height[before])) & (profile.range[before] < NEAR)

    stretch = np.cumsum(abrupt | first)
    is_cut = np.zeros(len(stretch) + 1, bool)
    is_cut[stretch[abrupt & leads_away & (is_flat | ~first)]] = True
    is_cut[stretch[on_slope | on_base | (height > OVER_CLUTTER)]] = False
    return is_cut[stretch] & (size > limits.ledge) & ((height < 0) | (lows.range < NEAR))


def _is_floor(
    profile: _Profile,
    slope: np.ndarray,
    least: np.ndarray,
    greatest: np.ndarray,
    limits: TerrainLimits,
) -> np.ndarray:
    """On the base and along it, or on a ramp that rises from under the sensor."""
    on_base = (np.abs(profile.height) <= limits.step) & (greatest - least < LEAST_SLOPE)
    on_base &= profile.range < BASE_REACH
    rises = np.minimum(slope, slope[profile.outer])[profile.outer] > LEAST_SLOPE
    within = (profile.height > 0) & (profile.height < greatest * ONTO_RAMP)
    return on_base | (profile.before == profile.origin) & rises & within


def _neighbours(lows: Lows, profile: _Profile) -> np.ndarray:
    """Pairs, (2, N): each low with the one before it, and with three cells of the next sector."""
    numbers, places = np.arange(len(lows.cell)), np.full(CELLS, -1)
    places[lows.cell] = numbers
    pairs = [np.array([profile.before[:-1], numbers])]
    for step in (-1, 0, 1):
        other, ring = places.take(lows.cell + RINGS + step, mode="wrap"), lows.ring + step
        found = np.flatnonzero((other >= 0) & (ring >= 0) & (ring < RINGS))
        pairs.append(np.array([found, other[found]]))
    return np.hstack(pairs)


def _is_linked(
    profile: _Profile,
    a: np.ndarray,
    b: np.ndarray,
    least: np.ndarray,
    greatest: np.ndarray,
    limits: TerrainLimits,
) -> np.ndarray:
    x, y, distance = profile.x, profile.y, profile.range
    along = np.minimum(distance[b] - distance[a], LONGEST_GAP)
    across = np.abs(x[a] * y[b] - y[a] * x[b]) / np.maximum(distance[b], 1)
    unseen = np.minimum(limits.slope * (across + UNSEEN * np.abs(along)), 2 * limits.step)
    unseen += (greatest[b] - least[b]) * np.maximum(along - LONG_GAP, 0)
    seen = np.array([np.minimum(least[a], least[b]), np.maximum(greatest[a], greatest[b])]) * along
    rise = profile.height[b] - profile.height[a]
    return np.abs(rise - rise.clip(seen.min(axis=0), seen.max(axis=0))) <= unseen + limits.step


def _spread(reached: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    """Adds all that the links from a to b lead to."""
    while (crossing := np.flatnonzero(reached[a] != reached[b])).size:
        reached[a[crossing]] = reached[b[crossing]] = True
