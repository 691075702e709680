"""A warehouse, a drive through it, and a robot that sees parts of itself. Metres.

The hall spans x from -8 to 46 and y from -8 to 18, with its floor at z = 0 and its roof at 7.
A clear lane runs along y = 0. Rows of racks, all alike, stand at x from 8 to 29.6, with aisles
along y = 4.5, 8.5 and 12.5. Along the lane's right side lie, in turn:

    x -6 to -2    y -4 to -3    a conveyor that hangs 1.0 m up
    x 3.4 to 4.6  y -2.4 to -1.6  an empty pallet
    x 8 to 10     from y = -3   twelve steps up
    x 13 to 15    from y = -3   steps down to the yard's level
    x 18 to 23    y -6 to -3    a 10% ramp along x, to a platform 0.5 m high that ends at x = 26
    x 29 to 37    from y = -4   a dock, with the yard 1.2 m below

A gantry crosses the lane 2.2 m up at x = 6. Poles 3 cm thick stand at `_POLES`.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from .paths import Drive
from .scenes import Kind, Scene, Solid, Walker

_YARD_DEPTH = 1.2
_POLES = ((2.0, 1.5), (12.0, -1.8), (33.0, 1.5))
_ROWS = (2.5, 6.5, 10.5, 14.5)  # y of each rack's middle
_BAYS = 8 + 2.7 * np.arange(9)  # x of the uprights
_SHELVES = (1.5, 3.0, 4.5)
_WALKERS = (
    Walker((2, -1), (20, -1)),  # beside the lane
    Walker((3.5, 7), (3.5, 2), speed=1.0),
    Walker((28, 4.5), (9, 4.5), speed=1.4),  # in the first aisle
)

_FLOOR: list[Solid] = [
    (Kind.GROUND, -8, -3, -2, 46, 18, 0),
    (Kind.GROUND, -8, -8, -2, 13, -3, 0),
    (Kind.GROUND, 15, -8, -2, 29, -3, 0),
    (Kind.GROUND, 29, -4, -2, 37, -3, 0),
    (Kind.GROUND, 37, -8, -2, 46, -3, 0),
    (Kind.RAMP, 18, -6, 0, 23, -3, 0.5),
    (Kind.GROUND, 23, -6, 0, 26, -3, 0.5),
]
_BUILDING: list[Solid] = [
    (Kind.WALL, -8.2, -8.2, -2, -8, 18.2, 7),
    (Kind.WALL, 46, -8.2, -2, 46.2, 18.2, 7),
    (Kind.WALL, -8, 18, -2, 46, 18.2, 7),
    (Kind.WALL, -8, -8.2, -2, 29, -8, 7),
    (Kind.WALL, 37, -8.2, -2, 46, -8, 7),
    (Kind.WALL, 29, -8.2, 4, 37, -8, 7),  # over the dock's door
    (Kind.WALL, -8.2, -8.2, 7, 46.2, 18.2, 7.2),
    (Kind.WALL, 0, -26, -2, 66, -25, 5),  # across the yard
    (Kind.WALL, -8, 12, 0, -2, 18, 3),  # an office
    *((Kind.WALL, x, y, 0, x + 0.4, y + 0.4, 7) for x, y in product((0, 36), (4, 13))),
    (Kind.OVERHANG, -6, -4, 1.0, -2, -3, 1.15),
    (Kind.OVERHANG, 5.5, -8, 2.2, 6.5, 18, 2.5),
]


def warehouse(seed: int = 0, people: bool = True) -> Scene:
    """Another seed has the same building, with the goods and the loose pallets elsewhere."""
    rng = np.random.default_rng(seed)
    solids = [
        *_FLOOR,
        *_BUILDING,
        *stairs((8, -3, 10, -8), "-y"),
        *stairs((13, -3, 15, -8), "-y", steps=7, rise=-0.15),
        *((Kind.POLE, x - 0.015, y - 0.015, 0, x + 0.015, y + 0.015, 1.8) for x, y in _POLES),
        *(solid for y in _ROWS for solid in _rack(y)),
        pallet(4, -2),
        *(solid for y in _ROWS for solid in _goods(y, rng)),
        *_loose_pallets(rng),
    ]
    return replace(Scene.of(solids), yard_depth=_YARD_DEPTH, walkers=_WALKERS if people else ())


def warehouse_drive(speed: float = 1.5) -> Drive:
    """From rest, laps of 106 m: 40 m along the lane, then left, and back through an aisle."""
    left = (np.pi, 0.5)
    return Drive(speed, lap=((40, 0), left, (4.5, 0), left, (42, 0), left, (4.5, 0), left, (2, 0)))


def robot_body() -> Scene:
    """For `Lidar(body=...)`: a chassis 0.3 m high, and a mast 0.35 m behind the body's origin."""
    return Scene.of(
        [
            (Kind.ROBOT, -0.45, -0.3, 0.05, 0.45, 0.3, 0.3),
            (Kind.ROBOT, -0.4, -0.03, 0.3, -0.34, 0.03, 1.6),
        ]
    )


def pallet(x: float, y: float, along_x: bool = True) -> Solid:
    """An empty EUR pallet, as one block with its middle at (x, y)."""
    dx, dy = (0.6, 0.4) if along_x else (0.4, 0.6)
    return Kind.PALLET, x - dx, y - dy, 0, x + dx, y + dy, 0.144


def stairs(
    corners: tuple[float, float, float, float],
    direction: str = "+x",
    steps: int = 12,
    rise: float = 0.15,
    tread: float = 0.3,
) -> Iterator[Solid]:
    """A flight from z = 0 between two corners (x, y, x, y). Its last step is the landing.

    It leads towards `+x`, `-x`, `+y` or `-y`. With a negative `rise` it needs a hole in the floor.
    """
    axis, forwards = "xy".index(direction[1]), direction[0] == "+"
    for step in range(steps):
        low, high = np.sort(np.reshape(corners, (2, 2)).astype(float), axis=0)
        length = high[axis] - low[axis]
        near, far = step * tread, length if step == steps - 1 else (step + 1) * tread
        span = (near, far) if forwards else (length - far, length - near)
        low[axis], high[axis] = low[axis] + span[0], low[axis] + span[1]
        bottom = min(0, rise * (steps + 1))
        yield Kind.STAIRS, low[0], low[1], bottom, high[0], high[1], rise * (step + 1)


def _rack(y: float) -> Iterator[Solid]:
    for x, side in product(_BAYS, (y - 0.55, y + 0.47)):
        yield Kind.RACK, x - 0.05, side, 0, x + 0.05, side + 0.08, 6
    for z in _SHELVES:
        yield Kind.RACK, _BAYS[0], y - 0.55, z - 0.12, _BAYS[-1], y + 0.55, z


def _goods(y: float, rng: np.random.Generator) -> Iterator[Solid]:
    """Two places to a bay and level, of which two in three are taken."""
    for bay, offset, z in product(_BAYS[:-1], (0.7, 2.0), (0, *_SHELVES)):
        taken, half, depth, height = rng.uniform((0, 0.35, 0.35, 0.5), (1, 0.55, 0.5, 1.25))
        if taken < 2 / 3:
            x = bay + offset
            yield Kind.GOODS, x - half, y - depth, z, x + half, y + depth, z + height


def _loose_pallets(rng: np.random.Generator) -> Iterator[Solid]:
    """Around the open floor, clear of the drive. Half of them are loaded."""
    for middle in (
        (0, -5),
        (4, -6),
        (2, 12),
        (4, 15.5),
        (33, 4.5),
        (39, 4.5),
        (33, 13),
        (41, 14),
        (42, -4),
    ):
        x, y = middle + rng.uniform(-0.8, 0.8, 2)
        _, x0, y0, _, x1, y1, top = empty = pallet(x, y, rng.random() < 0.5)
        yield empty
        if rng.random() < 0.5:
            yield Kind.GOODS, x0 + 0.05, y0 + 0.05, top, x1 - 0.05, y1 - 0.05, rng.uniform(0.6, 1.6)
