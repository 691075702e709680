"""What both backends have to agree on: a point's surface, its vote on a pose, and the search.

Coordinates are float32 metres from the map's centre, which is exact to 0.1 mm.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ...matching.method import LEVELS, Matcher

if TYPE_CHECKING:
    from .plan import Plan

CELL = 0.25  # m, the finest edge of the matcher's cells
BRICK_BITS = 2  # a brick is 4 x 4 x 4 cells, with a bit for each that holds a point
# A window is flat if its points spread less than this across its plane, in metres.
FLAT_SPREAD, FLAT_SPREAD_PER_EDGE = 0.03, 0.04

# The bits of a point's vote.
ON = 1  # it lies on a surface of the map
MAPPED = 2  # it lies within the map's bounds, so the map should have had it
THROUGH = 4  # its ray passes through a flat surface of the map
THROUGH_WALL = 8  # and through a broad upright one
ON_DISTANCE, ON_ANGLE = 0.1, 0.002  # m from a plane, plus this share of the range
ON_REACH, ON_REACH_PER_EDGE = 0.2, 0.6  # m from a plane's mean, so that it ends near its points
# A ray passes through a plane within half its cells' edge of its mean, if each end of the ray is
# SOLID_DEPTH from it.
SOLID_DEPTH, RAY_STEP = 0.4, 0.5  # m
UPRIGHT = 0.6  # the greatest z of an upright surface's normal
LEAST_FOOTING = 0.5  # of the floor that a sweep sees, that a map with a floor has

MOST_POINTS = 2048  # of a sweep
MOST_POSES = 64  # that are voted on together

PIXEL = 2 * CELL  # of the plan
FACINGS = 6  # layers of the plan, for normals over half a turn. The next holds the map's outline
# The search tries TURNS headings in each sector, and keeps each pixel's best of a sector.
SECTORS, TURNS, TURN_BITS = 12, 12, 4
MOST_PROBES = 384  # pixels that are looked up for one pose
MOST_PLACES = 1 << 18  # pixels that are scored together; more would leave a CPU's cache
TOP_VALUE = 4  # of a pixel. Times MOST_PROBES, it has to fit 16 bits beside the turn
ADDS_PER_BYTE = 255 // TOP_VALUE

Planes = Callable[[np.ndarray, np.ndarray], np.ndarray]  # as `Cells.planes`


class Engine(Protocol):
    """A map on one backend, for one thread. Points are (N, 4) float32; the last is unused."""

    plan: "Plan"

    @property
    def matcher(self) -> Matcher:
        """It aligns to the map."""

    def survey(self, points: np.ndarray) -> np.ndarray:
        """`surfaces` at the points, of what has been inserted into the matcher."""

    def vote(self, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(H, N) uint8 for (H, 4, 4) poses. The points' origin is the sensor."""

    def correlate(self, probes: np.ndarray, start: int, count: int) -> np.ndarray:
        """Score `count` pixels of the plan from `start` on, as (SECTORS, count) uint16.

        `probes` is (SECTORS * TURNS, N) int32 offsets from a pixel. A score is the greatest sum
        over the probes of a turn, followed by TURN_BITS that name the turn.
        """

    def close(self) -> None: ...


def window_at(planes: Planes, level: int, xyz: np.ndarray) -> tuple[np.ndarray, ...]:
    """For (3, N) points: their windows' normals and means, which are flat, and which have any."""
    edge = np.float32(CELL * 2**level)
    corners = np.rint(xyz / edge)
    found = planes(np.full(xyz.shape[1], level), corners.astype(np.int64))
    most = np.float32(((FLAT_SPREAD + FLAT_SPREAD_PER_EDGE * CELL * 2**level) / CELL) ** 2)
    means = found[3:6] * np.float32(CELL) + corners * edge
    return found[:3], means, found[6] < most, found[6] < np.inf


def surfaces(planes: Planes, xyz: np.ndarray) -> np.ndarray:
    """(4, N): the normal of each point's finest flat window, and 1.

    Failing that it is the finest window's that has a plane at all, and 0, or else all zeros.
    """
    found, left = np.zeros((4, xyz.shape[1]), np.float32), np.arange(xyz.shape[1])
    is_blank = np.ones(len(left), bool)
    for level in range(LEVELS):
        normals, _, is_flat, has_plane = window_at(planes, level, xyz.take(left, axis=1))
        taken = is_flat | has_plane & is_blank
        found[:, left[taken]] = np.vstack([normals, is_flat])[:, taken]
        left, is_blank = left[~is_flat], (is_blank & ~has_plane)[~is_flat]
    return found
