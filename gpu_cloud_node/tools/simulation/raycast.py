"""The first hit of every ray of a sweep. A column's rays form a fan from one origin."""

from collections.abc import Iterator

import numpy as np

from .scenes import Kind, Scene


def cast(
    scene: Scene, world_from_fan: np.ndarray, elevations: np.ndarray, max_range: float
) -> tuple[np.ndarray, np.ndarray]:
    """Range (inf for no return) and the solid (-1 for the terrain), each (columns, beams).

    A fan lies in its frame's x-z plane; `world_from_fan` is (columns, 4, 4). `elevations` ascend.
    """
    origins, forward, up = (world_from_fan[:, :3, i].T[:, :, None] for i in (3, 0, 2))
    rays = forward * np.cos(elevations) + up * np.sin(elevations)
    with np.errstate(divide="ignore", invalid="ignore"):
        below = scene.grade * origins[0] - scene.yard_depth - origins[2]
        ranges = below / (rays[2] - scene.grade * rays[0])
        ranges[~(ranges > 0) | (scene.relief is not None)] = np.inf
        solids = np.full(ranges.shape, -1, np.int32)
        for solid, columns, beams in _candidates(scene, world_from_fan, elevations, max_range):
            hit = _SHAPES.get(scene.kinds[solid], _hit_box)
            low, high = (
                corner[solid][:, None, None] - origins[:, columns]
                for corner in (scene.low, scene.high)
            )
            enter, leave = hit(low, high, rays[:, columns, beams])
            closer = (enter > 0) & (enter <= leave) & (enter < ranges[columns, beams])
            np.copyto(ranges[columns, beams], enter, where=closer)
            np.copyto(solids[columns, beams], solid, where=closer)
    if scene.relief is not None:
        ground = _hit_relief(scene, origins, rays, np.minimum(ranges, max_range))
        solids[ground < ranges] = -1
        ranges = np.minimum(ranges, ground)
    ranges[ranges > max_range] = np.inf
    return ranges, solids


def _hit_relief(
    scene: Scene, origins: np.ndarray, rays: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """Steps along each ray until it is under the ground, then halves that step down to 1 um.

    A step is 0.25 m plus 5% of the range, so a ray can pass through a shorter bump.
    """

    def is_under(lines: np.ndarray, distance: np.ndarray) -> np.ndarray:
        x, y, z = lines[:3] + lines[3:] * distance
        return z <= scene.terrain(x, y)

    lines = np.concatenate([np.broadcast_to(origins, rays.shape), rays]).reshape(6, -1)
    ends = limits.ravel()
    above, under = np.zeros(len(ends)), np.full(len(ends), np.inf)
    flying = np.arange(len(ends))
    while len(flying):
        reached = np.minimum(above[flying] * 1.05 + 0.25, ends[flying])
        landed = is_under(lines.take(flying, axis=1), reached)
        under[flying[landed]] = reached[landed]
        above[flying[~landed]] = reached[~landed]
        flying = flying[~landed & (reached < ends[flying])]

    hits = np.flatnonzero(np.isfinite(under))
    lines, near, step = lines.take(hits, axis=1), above[hits], (under - above)[hits]
    for _ in range(23):
        step /= 2
        near += step * ~is_under(lines, near + step)
    under[hits] = near
    return under.reshape(limits.shape)


def _candidates(
    scene: Scene, world_from_fan: np.ndarray, elevations: np.ndarray, max_range: float
) -> Iterator[tuple[int, slice, slice]]:
    """Each solid with the columns and beams that can reach its bounds."""
    origins = world_from_fan[:, :3, 3]
    gaps = np.maximum(scene.low - origins.max(0), origins.min(0) - scene.high).clip(0)
    near = np.flatnonzero(np.linalg.norm(gaps, axis=1) <= max_range)
    centres, halves = (scene.high + scene.low)[near] / 2, (scene.high - scene.low)[near] / 2

    # einsum, because BLAS would start its threads for these small products
    normals = np.ascontiguousarray(world_from_fan[:, :3, 1].T)
    aside = np.einsum("sk,kc->sc", centres, normals) - (origins.T * normals).sum(0)
    solids, columns = np.nonzero(np.abs(aside) <= np.einsum("sk,kc->sc", halves, np.abs(normals)))
    axes = world_from_fan[:, :3, 0:3:2][columns]
    middle = np.einsum("pk,pka->ap", centres[solids] - origins[columns], axes)
    reach = np.einsum("pk,pka->ap", halves[solids], np.abs(axes))
    ahead = middle[0] + reach[0] > 0
    solids, columns = solids[ahead], columns[ahead]
    (front, bottom), (back, top) = (middle - reach)[:, ahead], (middle + reach)[:, ahead]
    if not len(solids):
        return
    front = front.clip(0)
    lowest = np.arctan2(bottom, np.where(bottom < 0, front, back))
    highest = np.arctan2(top, np.where(top > 0, front, back))

    breaks = (np.diff(solids) != 0) | (np.diff(columns) != 1)
    starts = np.r_[0, np.flatnonzero(breaks) + 1]
    stops = columns[np.r_[starts[1:], len(columns)] - 1] + 1
    firsts = np.searchsorted(elevations, np.minimum.reduceat(lowest, starts))
    lasts = np.searchsorted(elevations, np.maximum.reduceat(highest, starts), side="right")
    runs = np.column_stack([near[solids[starts]], columns[starts], stops, firsts, lasts])
    for solid, start, stop, first, last in runs[firsts < lasts].tolist():
        yield solid, slice(start, stop), slice(first, last)


def _hit_box(low: np.ndarray, high: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave, with the corners given relative to the rays' origins."""
    a, b = low / rays, high / rays
    return np.minimum(a, b).max(0), np.maximum(a, b).min(0)


def _hit_cylinder(
    low: np.ndarray, high: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    centre, radius = (low[:2] + high[:2]) / 2, (high[0] - low[0]) / 2
    square = (rays[:2] ** 2).sum(0)
    closest = (rays[:2] * centre).sum(0) / square
    half = np.sqrt(closest**2 - ((centre**2).sum(0) - radius**2) / square)  # NaN on a miss
    enter, leave = _hit_box(low[2:], high[2:], rays[2:])
    return np.maximum(enter, closest - half), np.minimum(leave, closest + half)


def _hit_wedge(
    low: np.ndarray, high: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    enter, leave = _hit_box(low, high, rays)
    grade = (high[2] - low[2]) / (high[0] - low[0])
    rising = rays[2] - grade * rays[0]  # against the slope
    slope = (low[2] - grade * low[0]) / rising
    return (
        np.where(rising < 0, np.maximum(enter, slope), enter),
        np.where(rising < 0, leave, np.minimum(leave, slope)),
    )


_SHAPES = {Kind.POLE: _hit_cylinder, Kind.PERSON: _hit_cylinder, Kind.RAMP: _hit_wedge}
