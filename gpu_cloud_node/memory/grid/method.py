"""The grid's constants, and what a frame tells either backend. Lengths are in millimetres.

A frame takes these steps, each a Python file with its kernels beside it:

1. image: each sensor's rays are sorted into fans by their azimuth, and within a fan by their slope.
2. steps: a steep rise in what was taken for ground becomes an obstacle.
3. surfaces: each ray learns how tall and wide the thing is that it ended on.
4. floor: along a fan, the ground frees cells, and a fall to a lower level marks a drop.
5. voxels: points mark voxels, and each remembered voxel is looked up in the fans.

No ray is marched, so the cost follows the obstacles and not the free space. The backends agree
because they use only integers and float32's exactly rounded operations, and combine by min and max.
A range is always measured level.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...stages.rays import Rays

# The image. A fan is wider than a LiDAR's columns, so that it has every beam.
FANS, ROWS = 384, 512
FAN_WIDTH = 0.0164  # radians
NEAREST = 50.0  # a shorter ray has no azimuth to speak of
FAR = 1e9  # stands for infinity, as the slope of a fan's two ends and the range of no drop
SAME_BEAM = 0.002  # rays whose slopes differ by less are one beam that fell into two rows
# What a ray ended on. LOW is raised, but under `grid.min_height`; APART is another level: under
# the ground, or on top of a step.
NO_RAY, FLOOR, LOW, APART, SOLID = range(5)
SAME_SURFACE = 100.0  # ranges that differ by less are one thing's, given noise and the pose's error
OBLIQUE = 0.03  # from fan to fan, a surface's range may also change by this share
SAME_LEVEL = 30.0  # likewise for z

# The steps
OWN_LEVEL = 8000.0  # within this range, what lies at the level of the robot's wheels is floor
PROBES = (1, 2, 4, 8, 16)  # rays away, where the floor before and behind a ray is sampled
STEP_DEPTH = 1500.0  # a step's top counts this far behind its rise
# A rise is a bank, and no step, if the ground behind it goes on at this share of its slope.
SAME_BANK, STEEPEST_BANK = 0.7, 0.45

# The surfaces
TOP_DEPTH, TOP_RISE = 1000.0, 250.0  # the next ray may land this far behind and above, on a top
WIDE = 80.0  # a narrower thing can slip between a sensor's columns
THINNEST = 30.0  # the pole or bar that must not be lost that way
# A voxel's place reaches as far up and down as the surface that it lay on.
TRIM = 60.0  # taken off the top, so that a ray which skims it clears nothing
LEAST_DOWN = 60.0  # for a surface that two rays of a fan met
STANDS_BELOW = 200.0  # a surface that begins lower, plus half its height, stands on the ground
REACH_UNIT, MOST_UP, MOST_DOWN = 20, 31, 127
HIT, BROAD, FIRM = 1, 2, 4  # a sight's traits: there is one, of no thin thing, and of no stray
PASSED, RESOLVED = 8, 16  # or rays went through; and they were too dense to miss a pole

# The floor. A cell is its state above Z_BITS bits for the ground's z.
UNKNOWN, BRIDGED, SEEN, EDGE = range(4)  # BRIDGED lies between two beams
VOID = -1  # a whole cell: unknown, in a drop's shadow, so that no two beams may bridge it
DOUBTED = 1  # what a fan says of a stretch that may hide a hole: it turns BRIDGED into VOID
Z_BITS = 23
Z_ZERO, Z_MASK = 1 << Z_BITS - 1, (1 << Z_BITS) - 1
SEEN_GAP, BRIDGED_GAP = 300.0, 1500.0  # the longest stretches between returns that count as such
MISSING_BEAM = 1.75  # a step in slope of this many times its neighbours' has lost a return
# The falls, as slopes, that are no drop: by a tilt of the pose, along a ramp that is seen, before
# the last return on the floor, and where it is hidden.
TILT, STEEPEST, LAST_SLOPE, HIDDEN_SLOPE = 0.015, 0.25, 0.1, 0.15
GENTLEST = 0.04  # a gentler fall is no sign of a ramp
GRAZING = 0.045  # a ray that dips less than this to the ground cannot tell an edge from a crest
WIDEST_EDGE = 2000.0  # nor can beams that place it no better than this
BASELINE = 200.0  # over a shorter run, a slope is mostly noise
BEFORE_EDGE, BEYOND_EDGE = 500.0, 200.0  # marked around the place where a ray sinks under the floor
UNDERCUT = 50.0  # a ray this far under remembered ground shows that it is gone
EDGE_HEIGHT = 250  # of a drop's points in the cloud, so that a costmap's least height admits them

# The voxels. Layers count from the ground, and wrap around.
MOST_LAYERS = 32
LEAST_REACH = 15.0  # a ray this close above or below a voxel's point passes through its place
INSET = 18  # a point that one beam meets follows the beam by this much, so that it lies inside
# Two rays that end on the floor this near a voxel, and with no more slope to it, show it is floor.
FLOOR_GAP, FLOOR_SLOPE = 600.0, 0.2
LIVES = 3  # frames that have to see through a voxel
# A thin thing gains lives with each sight. Rays too dense to miss it cut them to RESOLVED_LIVES.
# So does a sight from a sensor that stands, whose same rays will tell when it has gone.
GAIN, MOST_LIVES, RESOLVED_LIVES = 4, 100, 8
SURE, TRIAL = 3, 4  # a lone point is an obstacle after so many sights, at most TRIAL frames apart
# After so many sights it is no passer-by, and rays far above it say nothing of it: a load may be
# lifted off a pallet.
SETTLED, SETTLED_UP = 15, 5
LIFETIME = 126  # `grid.decay`, in the ticks of a voxel's age
# A voxel is 63 bits. From the lowest: x and y in its cell, its depth under the highest z, its
# reach, and its status. A frame's hits have their traits for a status, and the greatest one counts.
PLACE_BITS = 5
DEPTH_AT, UP_AT, DOWN_AT, STATUS_AT = 10, 33, 38, 45
SIGHTS_AT, AGE_AT = 7, 11  # within the status, above the lives
# A point of the cloud is x, y, z and a note: a byte that is 1 for a drop, the voxel's layer, and
# its reach and lives. From these the host can rebuild the grid when the GPU is lost.
NOTE_LAYER_AT, NOTE_REACH_AT = 8, 13


class Geometry(NamedTuple):
    """What the settings fix for the life of a grid."""

    side: int  # cells
    resolution: float
    layers: int
    thickness: int  # of a layer

    @property
    def bins(self) -> int:
        """Cells from a sensor to beyond the farthest corner."""
        return self.side * 9 // 10 + 3


class Eye(NamedTuple):
    """A sensor in the window."""

    x: float  # in cells from the corner
    y: float
    z: int  # from `View.corner`
    foot: float  # the z of the floor under it, from the sensor


class Heights(NamedTuple):
    """What a point's height makes of it."""

    floor_from: float  # between these it is floor, even if the ground stage left it
    floor_top: float
    lowest: float  # the heights that count
    highest: float
    from_foot: bool  # the frame has no ground, so they count from `Eye.foot`
    doubts_ground: bool  # it is an estimate, which may bend over a pallet or choose a wrong level


class View(NamedTuple):
    """A frame, as a store needs it."""

    eyes: list[Eye]
    first: tuple[int, int]  # the window's first column and row, counted from the frame's origin
    corner: tuple[float, float, float]  # in metres
    is_new: bool  # all is forgotten first
    heights: Heights
    step: float  # a greater fall is a drop
    grade: float  # of the robot's own way
    is_still: bool  # the sensors stand
    ticks: int  # by which voxels age


class Picture(NamedTuple):
    """What is remembered, on the host."""

    cells: np.ndarray  # int8 [row, column]: 100, 0 or -1
    rows: np.ndarray  # bytes, 16 to a point: x, y, z and its note
    underfoot: int  # the floor's cell under the first sensor


class Store(Protocol):
    """The remembered floor and voxels, on one backend."""

    def update(self, rays: Rays, view: View) -> Picture: ...

    def load(
        self, first: tuple[int, int], floor: np.ndarray, keys: np.ndarray, voxels: np.ndarray
    ) -> None:
        """Fill a new store with these cells [row, column] and voxels. Their keys ascend."""

    def close(self) -> None: ...
