"""Ground that follows the terrain. terrain.cu is the same on CUDA.

It takes the lowest point in each cell of a polar grid, and finds the floor's plane among them. It
links neighbours that differ by a small step, or by a slope that is seen at either end. Rough ground
may climb only 20%, which tells stairs from a bank. A bending surface is fitted to all that links to
the floor.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.cuda.source import BLOCK
from ...backends.job import Context
from .base import CLEARANCE, UNDER, find_base, overhead, votes
from .cells import CELLS, COLUMNS, UNITS, Lows, find_lows, heights, locate
from .limits import TerrainLimits
from .links import link
from .surface import PASSES, TERMS, fit_surface
from .upright import Found, Reader, Upright

ON_SURFACE = 48  # a low this close to the finished surface lies on it
LIFT_DAMPING = 8  # in points: a cell with fewer than this is hardly lifted
CONSTANTS = {"ON_SURFACE": ON_SURFACE, "LIFT_DAMPING": LIFT_DAMPING}


class TerrainMode:
    def __init__(self, context: Context) -> None:
        settings = context.settings
        self.limits = TerrainLimits.of(settings["ground.distance"], settings["ground.max_slope"])

    def find(self, xyz: np.ndarray, upright: Upright) -> Found | None:
        limits, points = self.limits, locate(xyz, upright.sensor)
        lows, below_top = find_lows(points, limits.rise)
        listed = ~overhead(lows)
        possible = listed & ~lows.standing
        base = find_base(lows, possible, limits, upright)
        if base is None:
            return None
        steep, usable, sure = links = np.zeros((3, len(listed)), bool)
        links[:, listed] = link(lows.where(listed), base, limits)
        planes, borne_out = fit_surface(lows, usable, sure, base, limits)
        if not _is_convincing(lows, usable, possible & ~steep, planes):
            return None

        by_cell = np.zeros((CELLS, 4), np.float32)
        by_cell[lows.cell] = np.vstack([planes, borne_out & ~steep]).T
        own = by_cell.take(points.cell, axis=0).T
        height, is_foot = heights(own, *points[:3]), below_top > limits.rise
        height -= _lifts(points.cell, height, limits).take(points.cell)
        is_ground = (height <= limits.foot) | (~is_foot & (height <= limits.band))
        is_ground &= (height >= -limits.depth) & (own[3] > 0)
        return Found(is_ground, height * (1 / UNITS), _details(upright, float(base[2])))

    def launch(self, graph: Graph, upright: Any) -> Reader:
        return self.launch_surface(graph, upright)(graph)

    def launch_surface(self, graph: Graph, upright: Any) -> Callable[[Graph], Reader]:
        """Returns what labels an output's points by that surface, later in the frame."""
        points, limits = graph.points, graph.struct("TerrainLimits", **self.limits._asdict())
        report, returned = graph.report("TerrainReport")
        low_size, by_cell = ctypes.sizeof(graph.structs["Low"]), CELLS // BLOCK
        grid = graph.structs["PolarGrid"](
            keys=graph.array("terrain keys", size=8 * CELLS),
            tops=graph.array(f"terrain tops {graph.number}", size=4 * COLUMNS),
            lows=graph.array(f"terrain lows {graph.number}", size=low_size * (CELLS + 1)),
            parents=graph.array("terrain parents", size=4 * (CELLS + 1)),
            sums=graph.array("terrain sums", size=3 * 8 * TERMS * CELLS),
        )
        graph.launch("cells_clear", grid)
        graph.launch("cells_lowest", points, upright, grid)
        graph.launch("cells_tops", points, upright, grid, limits)
        graph.launch("cells_risers", points, upright, grid)
        graph.launch("terrain_sift", points, upright, grid, limits, blocks=by_cell)
        graph.launch("terrain_base", upright, grid, limits, report, blocks=1)
        for kernel in ("links_order", "links_slopes", "links_floor", "links_join", "terrain_start"):
            graph.launch(kernel, grid, limits, report, blocks=by_cell)
        for step in range(PASSES):
            graph.launch("terrain_pass", grid, limits, report, step, blocks=by_cell)
        graph.launch("terrain_lift", points, upright, grid, limits, report)

        def launch_labels(own: Graph) -> Reader:
            own.launch("terrain_label", own.points, upright, grid, limits, report, own.heights)
            return lambda upright: _details(upright, returned.base.c) if returned.found else {}

        return launch_labels


def _lifts(cell: np.ndarray, height: np.ndarray, limits: TerrainLimits) -> np.ndarray:
    """For each cell, the mean height of its ground. Range noise puts the lows too low by this."""
    near = np.flatnonzero(np.abs(height) <= limits.noise)
    cell = cell.take(near)
    total = np.bincount(cell, np.rint(height.take(near)), CELLS).astype(np.float32)
    return np.maximum(total, 0) / (np.bincount(cell, minlength=CELLS) + LIFT_DAMPING).astype(
        np.float32
    )


def _details(upright: Upright, base_z: float) -> dict[str, Any]:
    return {"sensor_height": -base_z / UNITS - upright.lift}


def _is_convincing(
    lows: Lows, usable: np.ndarray, possible: np.ndarray, planes: np.ndarray
) -> bool:
    """Some surface fits any clutter. Ground has little under it, and is either a good part of
    the view or nearly all of its open cells."""
    height = heights(planes, lows.x, lows.y, lows.z)
    is_open = lows.bare & (usable | possible & (height < CLEARANCE))
    is_under = height < -UNDER
    weight = votes(lows) * ~(is_open & is_under)  # a lower level, such as a yard, has no say
    # A surface whose plane passes over the sensor is seen from below.
    is_on = lows.bare & (np.abs(height) < ON_SURFACE) & (planes[2] < CLEARANCE + 0.02 * lows.range)
    on, under, in_the_open = (weight[each].sum() for each in (is_on, is_under, is_open))
    plenty = 20 * on > 7 * weight.sum() or 20 * on > 17 * in_the_open
    return bool(np.count_nonzero(is_on) >= 12 and 10 * under < 3 * on and plenty)
