"""What a ray's neighbours say of the thing that it ended on. surfaces.cu is the same."""

import numpy as np

from ...backends.numpy.vectors import pick
from . import method as m
from .image import RangeImage, same_surface
from .method import ROWS, Geometry


def describe_surfaces(image: RangeImage, highest: float, geometry: Geometry) -> None:
    """For the rays that may mark a voxel: how far `up` and `down` their surface goes."""
    height, is_near = image.height, image.range < geometry.bins * geometry.resolution
    rays = np.flatnonzero((image.kind == m.SOLID) & is_near & (height <= highest + m.TRIM))
    is_solid, behind, above = image.kind == m.SOLID, np.diff(image.range), np.diff(image.z)
    on_top = (image.z[1:] < 0) & (behind > 0) & (behind <= m.TOP_DEPTH)
    on_top &= (above >= -m.SAME_LEVEL) & (above <= m.TOP_RISE)
    joined = is_solid[:-1] & is_solid[1:] & (on_top | (np.abs(behind) <= m.SAME_SURFACE))
    starts = np.flatnonzero(np.append(True, ~joined))
    lengths = np.diff(starts, append=len(is_solid))
    run = np.repeat(np.arange(len(starts)), lengths).take(rays)
    length, first = pick(lengths, run), pick(starts, run)
    ranges, z = pick(image.range, rays), pick(image.z, rays)

    # The surface ends at the run's farthest ray that does not lie behind this one.
    top = bottom = rays
    for distance in (1, 6, ROWS):
        higher = np.minimum(rays + distance, first + length - 1)
        lower = np.maximum(rays - distance, first)
        top = np.where(pick(image.range, higher) - ranges <= m.SAME_SURFACE, higher, top)
        bottom = np.where(pick(image.range, lower) - ranges <= m.SAME_SURFACE, lower, bottom)
    up, down = np.maximum(pick(image.z, top) - z, 0), np.maximum(z - pick(image.z, bottom), 0)
    stands = pick(height, bottom) < (up + down) * 0.5 + m.STANDS_BELOW
    stands &= pick(image.range, bottom - 1) - ranges <= m.SAME_SURFACE  # no ray passed under it
    down = np.maximum(down, pick(height, rays) * stands)
    down = np.maximum(down, (length > 1) * np.float32(m.LEAST_DOWN))
    up = np.maximum(up * 0.5, up - m.TRIM)
    image.up[rays] = np.minimum(up / m.REACH_UNIT, m.MOST_UP)
    image.down[rays] = np.minimum(down / m.REACH_UNIT, m.MOST_DOWN)
    _compare_fans(image, rays, length - 1)


def _compare_fans(image: RangeImage, rays: np.ndarray, links: np.ndarray) -> None:
    """Sets their `traits`. `links` counts the other rays of their surface in their own fan."""
    pixels, ranges, slopes, down = (
        pick(each, rays) for each in (image.pixel, image.range, image.slope, image.down)
    )
    is_wide, slack = np.zeros(len(rays), bool), same_surface(ranges)
    turn = ((m.WIDE / (ranges * m.FAN_WIDTH)).astype(np.int32) + 1) * ROWS
    for pixel in (pixels - turn, pixels + turn):
        beside = pick(image.nearest, pixel)
        level = np.abs(pick(image.slope, beside) - slopes) * ranges <= slack
        behind = pick(image.range, beside) - ranges
        is_wide |= level & (behind <= slack)  # or hidden, so that it may be
        linked = level & (np.abs(behind) <= slack) & (pick(image.kind, beside) == m.SOLID)
        # At an outline, the rays that miss break a surface up. The next fan has it whole.
        links, down = links + linked, np.maximum(down, pick(image.down, beside) * linked)
    image.down[rays] = down
    image.traits[rays] = m.HIT + (is_wide & (down > 0)) * m.BROAD + (links >= 2) * m.FIRM
