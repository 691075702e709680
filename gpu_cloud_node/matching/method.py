"""What both backends have to agree on: the map, the cost, and the course of the iterations.

The map is a table of cubic cells in several sizes. A cell holds integer sums over its points, so
the order in which they arrive does not matter. A window is the eight cells around the grid corner
nearest to a point, and gives the plane that the point is matched to at that level.

Work on a point or a window is float32, in finest cells from an origin near the sensor, and in the
same order on both backends. What is summed is first rounded to integers. Only the pose and its
step are float64, which robots' GPUs run slowly.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

LEVELS = 4  # each doubles the cell's edge
QUANTUM_BITS = 10  # coordinates are summed in whole 1024ths of the finest cell
MOMENTS = 10  # the sums of 1, x, y, z, xx, xy, xz, yy, yz and zz
SLOT_BITS = 19  # the table has 524,288 slots of 96 bytes
KEY_BITS = 40  # of a slot's tag; the bits above hold the epoch in which the cell was last seen
MEMORY = 400  # epochs for which a cell that is not seen again still counts
# A cell's hash mixes level, x, y and z with the first four, and is stirred with the last.
MIXERS = (
    0x9E3779B97F4A7C15,
    0xD1B54A32D192ED03,
    0xABC98388FB8FAC03,
    0x8CB92BA72F3D8DD7,
    0xC2B2AE3D27D4EB4F,
)

LEAST_POINTS = 10  # in a window with a plane
# A narrower patch is a line. One beam's trace, widened by range noise, would pass for a plane that
# moves with the sensor. Both are standard deviations, and they add as such.
LEAST_WIDTH = 0.15  # in the level's cells
TRACE_WIDTH = 0.25  # in finest cells
FULL_WIDTH = 0.4  # in the level's cells; see `Caution`. A patch that fills its window has 0.58.
# A match's variance is NOISE**2 + THICKNESS_WEIGHT * the variance of the window across its plane.
NOISE = 0.04  # in finest cells
THICKNESS_WEIGHT = 16.0  # a thick plane is often a corner, whose errors do not average out
# Nearer points, which are dense, count for less in proportion. Else a lorry that keeps pace
# outweighs the street.
FULL_RANGE = 80.0  # in finest cells
KERNEL_WIDTH = 3.0  # of the Geman-McClure kernel, in standard deviations
INLIER_DISTANCE = 0.3  # from a plane, in finest cells
MOST_POINTS = 1 << 17  # that a matcher takes from the host; a larger cloud is sampled
# For judging a pose, a match weighs 1 / (EVEN_NOISE**2 + the window's variance). The weights above
# would let a smooth road hide every wall.
EVEN_NOISE = 0.05  # in finest cells
FAR = 1e9  # finest cells; points beyond are ignored

# The slack widens every standard deviation at first, and shrinks with the steps. In finest cells:
FIRST_SLACK = 4.0
LEAST_SLACK = 0.04  # less is none
KEEP_MATCHES = 0.02  # after a step this short with no slack; new matches could go round in circles
TOLERANCE = 0.0004  # a step this short with no slack is the last
MAX_ITERATIONS = 40
DAMPING = 1e-5  # of a block's trace; keeps the step finite along a direction that nothing fixes
LEAST_DAMPING = 1e-3  # for a cloud with no match at all
UNKNOWNS = 12  # the pose, and the twist during the sweep
MOST_GUESSES = 64  # that the GPU aligns in one graph; more take turns
KNOTS = 33  # poses in a path, evenly spaced over the sweep

# A match's numbers are rounded to this many parts of 1, so 2**17 products still fit in 64 bits.
WHOLE = 2.0**22
LONGEST_ARM = 2048.0  # finest cells; a point further out pulls no harder than one at this range

STILL = np.zeros(6)  # a twist
STILL.flags.writeable = False


class MovingPose(NamedTuple):
    """A point p, measured at time t, lies at `pose @ exp(twist * t) @ p`."""

    pose: np.ndarray
    twist: np.ndarray


class DevicePoints(NamedTuple):
    """Rows for `Matcher.load` that lie on the GPU. They have to stay until `Matcher.settle`."""

    address: int
    rows: int


class SweepTimes(NamedTuple):
    """When a cloud's points were measured, and how the sensor moved meanwhile."""

    half: float = 0.0  # their times lie within this many seconds of 0
    path: np.ndarray | None = None  # (KNOTS, 4, 4): moves each point by its time, before the pose


UNTIMED = SweepTimes()


class Caution(NamedTuple):
    """For a map that grows by the poses that it gives, where a small bias adds up.

    Range noise tilts the narrow patches at the edge of what has been seen. Each sweep would
    continue their slope, most of all from far away, until a flat floor bends upwards.
    """

    narrow: float = 0.0  # times the square of what a patch lacks of FULL_WIDTH counts as thickness
    grazing: float = 0.0  # a grazing beam's error across its plane, as a share of its range
    # A window as large as the room holds its corners, and would drag a narrow view along a wall.
    nearest: float = 0.0  # level l matches only points beyond this times 2**l - 1 finest cells


NO_CAUTION = Caution()


class Schedule(NamedTuple):
    most: int  # samples to match
    slack: float = FIRST_SLACK
    steps: int = MAX_ITERATIONS


class Prior(NamedTuple):
    """What is known before the cloud is seen. It pulls towards the guess, less `offset`."""

    information: np.ndarray  # 12x12: of the pose in its own frame, then of the twist
    offset: np.ndarray = np.zeros(UNKNOWNS)


NO_PRIOR = Prior(np.zeros((UNKNOWNS, UNKNOWNS)))
RIGID = Prior(np.diag(np.repeat([0.0, 1e15], 6)))  # holds the twist


class Fit(NamedTuple):
    """Where the iterations ended. The sums are from just before the last step."""

    motion: MovingPose
    converged: bool
    iterations: int
    hessian: np.ndarray  # 12x12: by the pose, then by the twist
    gradient: np.ndarray
    offered: np.ndarray  # 3x3: the Hessian by translation of all matches, with even weights
    agreed: np.ndarray  # 6x6: the Hessian by the pose of the inliers, likewise
    cost: float
    inliers: int  # samples within INLIER_DISTANCE of a plane
    samples: int


class Matcher(Protocol):
    """A map and a cloud on one backend."""

    def load(self, points: Any, timing: SweepTimes = UNTIMED) -> None:
        """Take (N, 4) float32 x, y, z and time as the cloud. Rows with NaN are ignored."""

    def clear(self, cell: float | None = None) -> None:
        """Empty the map. It may then have another finest cell."""

    def insert(self, motion: MovingPose, epoch: int, most: int, reach: float) -> None:
        """Add `most` samples of the cloud. Level l takes those within `reach` * 2**l metres."""

    def align(self, guesses: Sequence[MovingPose], prior: Prior, schedule: Schedule) -> list[Fit]:
        """Iterate from each guess by itself. The GPU runs them side by side, in one graph."""

    def settle(self) -> None:
        """Wait for the last `insert`."""

    def close(self) -> None: ...


def origin_of(positions: np.ndarray, cell: float) -> np.ndarray:
    """The nearest corner that all levels share, in finest cells."""
    edge = 1 << LEVELS - 1
    return np.rint(positions / (cell * edge)).astype(np.int64) * edge


def units(cell: float, half: float) -> np.ndarray:
    """What 1 stands for in a match's rounded row: by the 12 unknowns, then the residual."""
    of_pose = [LONGEST_ARM] * 3 + [1 / cell] * 3
    return np.array([*of_pose, *(each * half for each in of_pose), 1.0]) / WHOLE


def fits_of(
    motions: Iterable[MovingPose],
    converged: np.ndarray,
    iterations: np.ndarray,
    system: np.ndarray,
    offered: np.ndarray,
    agreed: np.ndarray,
    counts: np.ndarray,
    cell: float,
) -> list[Fit]:
    """Arrays have a row for each guess. `system` is in metres; other sums are of rounded rows."""
    scale = np.array([LONGEST_ARM * cell] * 3 + [1.0] * 3) / (WHOLE * EVEN_NOISE)
    offered, agreed = offered * scale[3] ** 2, agreed * (scale * scale[:, None])
    costs = (counts[:, 0] * (KERNEL_WIDTH**2 / 2 / WHOLE)).tolist()
    ends = motions, converged.astype(bool).tolist(), iterations.tolist()
    sums = system[:, :-1, :-1], system[:, :-1, -1], offered, agreed, costs
    return list(map(Fit, *ends, *sums, *counts[:, 1:].T.astype(int).tolist()))
