"""Scenes made of the ground, axis-aligned boxes, wedges and upright cylinders. Metres."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import product

import numpy as np

from .relief import Relief


class Kind(IntEnum):
    """What a ray can hit. A robot drives on `GROUND` and `RAMP`, and on nothing else."""

    GROUND = 0
    WALL = 1
    CAR = 2
    POLE = 3  # the upright cylinder that fills its bounds
    FURNITURE = 4
    RAMP = 5  # the wedge that fills its bounds and rises along x
    YARD = 6  # a level below the floor
    STAIRS = 7
    PALLET = 8
    RACK = 9
    GOODS = 10
    OVERHANG = 11
    PERSON = 12  # a cylinder too
    ROBOT = 13
    NOTHING = 14  # no return


GROUND, WALL, CAR, POLE, FURNITURE = list(Kind)[:5]

Solid = tuple[int, float, float, float, float, float, float]  # kind, low corner, high corner


@dataclass(frozen=True)
class Walker:
    """A person who walks from `start` to `end` and back, for ever."""

    start: tuple[float, float]
    end: tuple[float, float]
    speed: float = 1.2
    radius: float = 0.22
    height: float = 1.75

    def place(self, seconds: float) -> np.ndarray:
        """x and y of the person's centre."""
        way = np.subtract(self.end, self.start)
        legs = self.speed * seconds / (np.hypot(*way) or 1.0)
        return self.start + way * (1 - abs(legs % 2 - 1))


@dataclass(frozen=True, eq=False)
class Scene:
    """Solids by their bounds, (N, 3) each, and by their `Kind`."""

    low: np.ndarray
    high: np.ndarray
    kinds: np.ndarray
    grade: float = 0.0  # the ground is z = grade * x, plus the relief
    relief: Relief | None = None
    yard_depth: float = (
        0.0  # above 0, that ground is a `YARD` so far down, and solids are the floor
    )
    walkers: tuple[Walker, ...] = ()

    @classmethod
    def of(cls, solids: Iterable[Solid]) -> "Scene":
        """From rows of kind, low corner and high corner."""
        rows = np.array(list(solids), float).reshape(-1, 7)
        return cls(rows[:, 1:4], rows[:, 4:7], rows[:, 0].astype(np.uint8))

    def plus(self, solids: Iterable[Solid]) -> "Scene":
        """The same scene with more solids, which come last."""
        more = Scene.of(solids)
        low, high = np.vstack([self.low, more.low]), np.vstack([self.high, more.high])
        return replace(self, low=low, high=high, kinds=np.append(self.kinds, more.kinds))

    def at(self, seconds: float) -> "Scene":
        """The scene at one moment: the walkers have become its last solids."""
        people: list[Solid] = []
        for walker in self.walkers:
            (x, y), r = walker.place(seconds), walker.radius
            z = float(self.height(x, y))
            people.append((Kind.PERSON, x - r, y - r, z, x + r, y + r, z + walker.height))
        return replace(self.plus(people), walkers=()) if people else self

    def terrain(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The z of the endless surface that lies under all solids."""
        plane = self.grade * x - self.yard_depth
        return plane if self.relief is None else plane + self.relief(x, y)

    def height(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The ground's z: the terrain, or the top of a floor or ramp that lies on it."""
        z = self.terrain(x, y)
        for solid in np.flatnonzero((self.kinds == GROUND) | (self.kinds == Kind.RAMP)):
            (x0, y0, z0), (x1, y1, z1) = self.low[solid], self.high[solid]
            top = z1 if self.kinds[solid] == GROUND else z0 + (z1 - z0) * (x - x0) / (x1 - x0)
            z = np.where((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1), np.maximum(z, top), z)
        return z

    def on(self, relief: Relief) -> "Scene":
        """The same scene on uneven ground. Solids stay upright, and move with their centres."""
        if self.relief is not None:
            raise ValueError("the scene has a relief already; pass one function that adds the two")
        (x0, y0, _), (x1, y1, _) = self.low.T, self.high.T
        rise = relief((x0 + x1) / 2, (y0 + y1) / 2)
        low, high = self.low.copy(), self.high.copy()
        # What stands on the ground reaches far enough down to leave no gap on a slope.
        standing = (self.kinds != CAR) & (low[:, 2] <= self.terrain(x0, y0))
        low[:, 2] += rise - standing * np.hypot(x1 - x0, y1 - y0)
        high[:, 2] += rise
        return replace(self, low=low, high=high, relief=relief)


_BLOCK = 50.0  # between the centre lines of streets, which lie at x = 25 + 50 i and y = 50 j
_KERB, _FRONT = 6.0, 9.0  # from a centre line to the poles and to the nearest facade
_SQUARE_CENTRE, _SQUARE_RADIUS = np.array([0.0, 12.5]), 14.5  # kept clear for `Arc(15, 1.2)`


def street(slope_deg: float = 0.0, seed: int = 0) -> Scene:
    """A town of 6 x 6 blocks whose ground rises along x. The origin is on a street along x."""
    if not abs(slope_deg) < 45:
        raise ValueError(f"slope_deg must be between -45 and 45, not {slope_deg}")
    rng = np.random.default_rng(seed)
    corners = product(25 + _BLOCK * np.arange(-4, 2), _BLOCK * np.arange(-2, 4))
    solids = np.array([solid for x, y in corners for solid in _block(x, y, rng)])
    nearest = np.clip(_SQUARE_CENTRE, solids[:, 1:3], solids[:, 4:6])
    solids = solids[np.linalg.norm(nearest - _SQUARE_CENTRE, axis=1) > _SQUARE_RADIUS]
    kinds, low, high = solids[:, 0].astype(np.uint8), solids[:, 1:4], solids[:, 4:7]
    grade = float(np.tan(np.radians(slope_deg)))
    rise = grade * (low[:, 0] + high[:, 0]) / 2
    low[:, 2] += rise - np.where(kinds == CAR, 0, abs(grade) * _BLOCK)  # no gap under a wall
    high[:, 2] += rise
    return Scene(low, high, kinds, grade)


def _block(x: float, y: float, rng: np.random.Generator) -> Iterator[Solid]:
    """Four buildings with alleys between them, and cars and poles along the four kerbs."""
    for spans in product(_plots(rng), _plots(rng)):
        (x0, x1), (y0, y1) = (np.add(span, rng.uniform(0, 2, 2) * (1, -1)) for span in spans)
        yield WALL, x + x0, y + y0, 0, x + x1, y + y1, rng.uniform(5, 16)
    for along_x, far in product((True, False), repeat=2):
        for kind, u0, v0, z0, u1, v1, z1 in _kerb(rng):
            if far:
                v0, v1 = _BLOCK - v1, _BLOCK - v0
            x0, y0, x1, y1 = (u0, v0, u1, v1) if along_x else (v0, u0, v1, u1)
            yield kind, x + x0, y + y0, z0, x + x1, y + y1, z1


def _plots(rng: np.random.Generator) -> list[tuple[float, float]]:
    alley = rng.uniform(20, 30)
    return [(_FRONT, alley - 1), (alley + 1, _BLOCK - _FRONT)]


def _kerb(rng: np.random.Generator) -> Iterator[Solid]:
    """As (along the street, from its centre line, up)."""
    for u in np.array([12.0, 19.0, 26.0, 33.0]) + rng.uniform(-1, 1, 4):
        if rng.random() < 0.4:
            yield CAR, u, 3.6, 0.25, u + 4.4, 5.4, 0.95
            yield CAR, u + 1.0, 3.7, 0.95, u + 3.5, 5.3, 1.5
    for u in np.array([14.0, 36.0]) + rng.uniform(-4, 4, 2):
        width = rng.uniform(0.2, 0.5)
        yield POLE, u, _KERB, 0, u + width, _KERB + width, rng.uniform(4, 7)


def room() -> Scene:
    """A closed, furnished room of 10 x 8 x 3 m around the origin."""
    return Scene.of(
        [
            (WALL, -5.2, -4.2, -1, -5, 4.2, 3.2),
            (WALL, 5, -4.2, -1, 5.2, 4.2, 3.2),
            (WALL, -5.2, -4.2, -1, 5.2, -4, 3.2),
            (WALL, -5.2, 4, -1, 5.2, 4.2, 3.2),
            (WALL, -5.2, -4.2, 3, 5.2, 4.2, 3.2),
            (FURNITURE, 2, 1.5, 0.7, 3.8, 2.5, 0.78),
            (FURNITURE, -5, -3, 0, -4.4, -0.5, 2),
            (FURNITURE, -2, 3.1, 0, 0.4, 4, 0.85),
            (FURNITURE, 3.5, -3.5, 0, 4.3, -2.7, 1.2),
            (POLE, 1.5, -2.4, 0, 1.9, -2, 3),
        ]
    )
