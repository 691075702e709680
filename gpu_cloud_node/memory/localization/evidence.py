"""What a sweep's votes say for a pose, and for one pose against another.

A floor fits anywhere, so a pose is judged by what stands upright. A street's facades fit anywhere
along it, so it is judged in its worst direction. Goods, cars and people move, so the walls count
again by themselves, and one that the map or the sweep lacks weighs heavily.
"""

from typing import NamedTuple

import numpy as np

from .method import MAPPED, ON, THROUGH, THROUGH_WALL, UPRIGHT
from .plan import is_upright
from .view import SensorView, levelling

_ANGLES = np.arange(8) * (np.pi / 8)
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32).T
_FEW = 3.0  # points. A direction that has hardly more neither confirms nor refutes
# Of all upright points, those beyond the map's bounds included. From outside, the back of the map's
# last wall would pass for its front, so more are needed there.
_LEAST_ON, _LEAST_SHARE = 60, {True: 0.3, False: 0.65}
# What the fit loses for the share of rays through walls, beyond those that graze an edge, and for
# the share of upright points on walls that the map lacks.
_THROUGH_COST, _GRAZING, _MISSING_COST = 25.0, 0.002, 2.0
_LEAST_FLOOR = 20  # points
_NO_FLOOR = 0.35  # of the floor. So much may lie at the feet of the walls
_MISSING = 0.2  # a wall is missing if less of it is on the map
# A rival is refuted by this many times the misfits, and this share of the sweep's points more.
_RATIO, _MARGIN = 2.0, 0.008

# A wall is a run of flat points that face one way, in a strip of this length. Their standard
# deviation along it, or upwards, is _LONG for 2.2 m. In metres:
_STRIP, _LONG, _THIN = 4.0, 0.65, 0.08
_LEAST_POINTS = 5


class Judgement(NamedTuple):
    agreement: float  # from 0 to 1: the share of upright surfaces that lie on the map
    fit: float  # the same, less what speaks against the pose
    hold: float  # points on the map that face the worst horizontal direction
    footing: float | None  # the share of the floor that is on the map, if the sweep sees one
    votes: np.ndarray

    @property
    def lacks_floor(self) -> bool:
        """The floor's points must then stay out of the alignment, or it lifts them onto a shelf."""
        return self.footing is not None and self.footing < _NO_FLOOR


class Evidence:
    """One sweep's. `up` is in its axes."""

    def __init__(self, view: SensorView, up: np.ndarray) -> None:
        turn = levelling(up).astype(np.float32)
        xyz, normals = turn @ view.points.T[:3], turn @ view.surfaces[:3]
        self._upright, is_flat = is_upright(normals), view.surfaces[3] > 0
        self._level = is_flat & (np.abs(normals[2]) >= UPRIGHT)
        self._floor = self._level & (xyz[2] < 0)
        self.off_floor = self._upright | (xyz[2] > 0)
        flat = self._upright & is_flat
        self._walls, self._pieces = np.zeros_like(flat), np.zeros(len(flat), np.intp)
        if len(places := np.flatnonzero(flat)):
            found = _find_walls(xyz.take(places, axis=1), normals.take(places, axis=1))
            self._walls[places], self._pieces[places] = found
        facing = np.square(np.square(_DIRECTIONS @ normals[:2]))
        self._facing = np.vstack([facing * self._upright, facing * self._walls, facing * flat])

    def judge(self, votes: np.ndarray, is_inside: bool) -> Judgement:
        """`is_inside` says whether the sensor lies within the map's outline."""
        on, mapped = votes & ON != 0, votes & MAPPED != 0
        agreed, offered = (self._facing @ each.astype(np.float32) for each in (on, mapped))
        agreed, offered = agreed.reshape(3, -1), offered.reshape(3, -1)
        agreement = float(((agreed[:2] + _FEW) / (offered[:2] + _FEW)).min(axis=1).sum()) / 2
        upright = np.count_nonzero(self._upright)
        if np.count_nonzero(on & self._upright) < max(_LEAST_ON, _LEAST_SHARE[is_inside] * upright):
            return Judgement(0.0, 0.0, 0.0, None, votes)
        through = max(np.count_nonzero(votes & THROUGH_WALL) / len(votes) - _GRAZING, 0)
        found, due = (np.bincount(self._pieces, each)[1:] for each in (on, mapped))
        missing = due[(found < _MISSING * due) & (due >= _LEAST_POINTS)].sum() / upright
        fit = float(agreement - _THROUGH_COST * through - _MISSING_COST * missing)
        floor = np.count_nonzero(self._floor)
        footing = np.count_nonzero(on & self._floor) / floor if floor >= _LEAST_FLOOR else None
        return Judgement(agreement, max(fit, 0.0), float(agreed[2].min()), footing, votes)

    def refutes(self, one: Judgement, rival: Judgement) -> bool:
        """Whether the rival has far more misfits, of the walls or of all, and never far fewer.

        Moved goods add as many to each, so they make the test harder and do not decide it.
        """
        both = one.votes & rival.votes & MAPPED != 0
        ours, theirs = self._misfits(one.votes, both), self._misfits(rival.votes, both)
        margin = _MARGIN * len(both) + _FEW
        is_worse, is_better = theirs > _RATIO * ours + margin, ours > theirs + margin
        return bool(is_worse.any() and not is_better.any())

    def shares(self, votes: np.ndarray) -> np.ndarray:
        """For (H, N) votes of the first N points: the upright ones' share that is on the map."""
        votes = votes[:, self._upright[: votes.shape[1]]]
        return (votes & ON != 0).sum(axis=1) / ((votes & MAPPED != 0).sum(axis=1) + _FEW)

    def height_scores(self, votes: np.ndarray) -> np.ndarray:
        """For (H, N) votes: walls have to stay on the map, and a floor must not hang within it."""
        on, mapped = votes & ON != 0, votes & MAPPED != 0
        return (on & self._upright).sum(axis=1) - (mapped & ~on & self._level).sum(axis=1)

    def _misfits(self, votes: np.ndarray, judged: np.ndarray) -> np.ndarray:
        off = judged & (votes & ON == 0)
        of_walls = off & self._walls | (votes & THROUGH_WALL != 0)
        return np.array([of_walls.sum(), (off | (votes & THROUGH != 0)).sum()])


def _find_walls(xyz: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which points lie on long walls, and for each that is also tall a number from 1, or 0."""
    # Facings count from the commonest one, so that a building's walls lie amid their bins.
    angles = np.arctan2(normals[1], normals[0])
    main = np.arctan2(np.sin(4 * angles).sum(), np.cos(4 * angles).sum()) / 4
    facings = np.rint((angles - main) * np.float32(4 / np.pi)).astype(np.int32) & 3
    turns = main + np.arange(4) * (np.pi / 4)
    cos, sin, (x, y, z) = np.cos(turns).take(facings), np.sin(turns).take(facings), xyz
    across, along = cos * x + sin * y, cos * y - sin * x
    terms = across, along, z, across * across, across * along, along * along, z * z
    is_long, pieces = np.zeros(len(z), bool), np.zeros(len(z), np.intp)
    for shift in (0.0, 0.5):  # what a strip's edge cuts in two, the other set of strips holds
        keys = (np.floor(across + shift) * 64 + np.floor(along / _STRIP + shift)) * 4 + facings
        keys = (keys - keys.min()).astype(np.intp)
        counts = np.bincount(keys)
        used = np.flatnonzero(counts)
        count, counts[used] = counts.take(used), np.arange(len(used))
        strips = counts.take(keys)
        a, b, c, aa, ab, bb, cc = (np.bincount(strips, term) / count for term in terms)
        aa, ab, bb, cc = aa - a * a, ab - a * b, bb - b * b, cc - c * c
        is_wall = (count >= _LEAST_POINTS) & (bb > _LONG**2) & (aa * bb - ab * ab < bb * _THIN**2)
        is_long |= is_wall.take(strips)
        is_new = (is_wall & (cc > _LONG**2)).take(strips) & (pieces == 0)
        pieces += is_new * (strips + 1 + pieces.max())
    return is_long, pieces
