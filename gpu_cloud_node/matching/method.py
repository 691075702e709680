"""What both backends have to agree on: the map, the cost, and the course of the iterations.

The map is a table of cubic cells in several sizes. A cell holds integer sums over its points, so
the order in which they arrive does not matter. A window is the eight cells around the grid corner
nearest to a point, and gives the plane that the point is matched to at that level.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

LEVELS = 4  # each doubles the cell's edge
QUANTUM_BITS = 10  # coordinates are summed in whole 1024ths of the finest cell
MOMENTS = 10  # the sums of 1, x, y, z, xx, xy, xz, yy, yz and zz
SLOT_BITS = 19  # the table has 524,288 slots of 88 bytes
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

STILL = np.zeros(6)  # a twist
STILL.flags.writeable = False


class Motion(NamedTuple):
    """A point p, measured at time t, lies at `pose @ exp(twist * t) @ p`."""

    pose: np.ndarray
    twist: np.ndarray


class DevicePoints(NamedTuple):
    """Rows for `Matcher.load` that lie on the GPU. They have to stay until `Matcher.settle`."""

    address: int
    rows: int


class Fit(NamedTuple):
    """Where the iterations ended. The sums are from just before the last step."""

    motion: Motion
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

    def load(self, points: Any) -> None:
        """Take (N, 4) float32 x, y, z and time as the cloud. Rows with NaN are ignored."""

    def clear(self) -> None:
        """Empty the map."""

    def insert(self, motion: Motion, epoch: int, most: int, reach: float) -> None:
        """Add `most` samples of the cloud. Level l takes those within `reach` * 2**l metres."""

    def align(self, guess: Motion, prior: np.ndarray, most: int, slack: float, steps: int) -> Fit:
        """Match `most` samples, in up to `steps` iterations. `prior` is the guess's information."""

    def settle(self) -> None:
        """Wait for the last `insert`."""

    def close(self) -> None: ...
