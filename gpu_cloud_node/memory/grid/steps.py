"""A pallet or a kerb may pass for ground. It is a steep rise with a top behind it. See steps.cu."""

import numpy as np

from ...backends.numpy.vectors import pick
from . import method as m
from .image import RangeImage
from .method import FAR, Eye, View


def find_steps(image: RangeImage, eye: Eye, view: View) -> None:
    """Changes the `kind` of the floor's rays that ended on a step, and sets their `is_step`."""
    risers, base = _risers(image, eye, view)
    if not len(risers):
        return
    z, ranges, is_floor, step = image.z, image.range, image.kind == m.FLOOR, view.step
    rays = np.flatnonzero(is_floor[risers[0] :]) + risers[0]
    riser = pick(risers, np.searchsorted(risers, rays, "right") - 1)
    rise = pick(z, rays) - pick(base, riser)
    on_top = (rise >= step) & (pick(image.fan, riser) == pick(image.fan, rays))
    on_top &= pick(ranges, rays) - pick(ranges, riser) <= m.STEP_DEPTH
    on_top &= np.abs(pick(z, rays) - eye.foot) >= step  # not the floor beyond a pit
    rays, riser, rise = rays[on_top], riser[on_top], rise[on_top]
    # A top that ends in a fall is a thing's. Any other may be a ramp's, seen from the side.
    lasts = rays[np.diff(rays, append=-1) != 1]
    last = pick(lasts, np.searchsorted(lasts, rays))
    is_solid = (riser == rays) | (pick(z, last) - pick(z, last + 1) >= step)
    is_solid &= pick(z, riser - 1) > -FAR  # and its rise was seen
    kinds = np.where(rise < view.heights.lowest, m.LOW, np.where(is_solid, m.SOLID, m.APART))
    image.kind[rays], image.is_step[rays], image.height[rays] = kinds, kinds == m.SOLID, rise


def _risers(image: RangeImage, eye: Eye, view: View) -> tuple[np.ndarray, np.ndarray]:
    """The floor's rays that lie steeply above an earlier one; and by ray, that one's level."""
    z, ranges, is_floor = image.z, image.range, image.kind == m.FLOOR
    step, level = np.float32(view.step), np.maximum(z, np.roll(z, 1))  # of two, for noise
    level[~is_floor] = FAR
    base, slope = np.full(len(z), FAR, np.float32), np.zeros(len(z), np.float32)
    for distance in m.PROBES:
        rays = np.flatnonzero((z[distance:] - level[:-distance] >= step) & is_floor[distance:])
        feet, rays = rays, rays + distance
        rise, run = pick(z, rays) - pick(level, feet), pick(ranges, rays) - pick(ranges, feet)
        counts = (rise > run * m.STEEPEST) & (run >= -m.SAME_SURFACE) & (run <= m.FLOOR_GAP)
        counts &= pick(image.fan, feet) == pick(image.fan, rays)
        rays, feet, steepness = rays[counts], feet[counts], (rise / np.maximum(run, 1))[counts]
        base[rays] = np.minimum(pick(base, rays), pick(level, feet))
        slope[rays] = np.maximum(pick(slope, rays), steepness)
    # Between sparse beams the rise is gentle, but one ray stands out of a level floor.
    rays = np.flatnonzero((z[1:] - level[:-1] >= step) & is_floor[1:]) + 1
    for other in (-2, 1):
        rays = rays[np.abs(pick(z, rays + other) - pick(z, rays - 1)) <= m.SAME_LEVEL]
    base[rays] = np.minimum(pick(base, rays), pick(level, rays - 1))
    slope[rays] = np.maximum(pick(slope, rays), m.STEEPEST)
    # A fan's first ray may land on a top whose rise lies in the blind zone.
    rays = np.flatnonzero(z == -FAR) + 1
    floor = pick(ranges, rays) * np.float32(view.grade) + np.float32(eye.foot)
    rise = pick(z, rays) - floor
    counts = pick(is_floor, rays) & (rise >= step)
    base[rays[counts]], slope[rays[counts]] = floor[counts], (rise / pick(ranges, rays))[counts]

    risers = np.flatnonzero(base < FAR)
    bank = np.minimum(image.ground_slope(risers, 1, m.TOP_DEPTH), m.STEEPEST_BANK)
    return risers[pick(slope, risers) * m.SAME_BANK > bank], base
