"""Bearings: directions about z with no trigonometry, whose last bit differs on a GPU.

A bearing rises with the angle, by 1 for each quarter turn, though not evenly. crop.cu has the same.
"""

import math

import numpy as np

TURN = 4.0
SLACK = 1e-12  # widens a limit, so that rounding in its sine leaves out no point that lies on it


def bearing(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From -2 to 2, as atan2 goes from -pi to pi. That of (0, 0) is 0."""
    size = np.abs(x) + np.abs(y)
    rise = y / np.where(size == 0, 1.0, size)
    return np.where(x >= 0, rise, np.where(y < 0, -2.0, 2.0) - rise)


def rising_bearings(angles: np.ndarray) -> np.ndarray:
    """The bearings of rising angles, which go on past a full turn.

    The first is from -1 to 3, so a point's bearing only ever needs turns added to lie among them.
    """
    angles = angles - math.tau * math.floor(angles[0] / math.tau + 0.25)
    within_turn = bearing(np.cos(angles), np.sin(angles))
    return within_turn + TURN * np.rint(angles / math.tau - within_turn / TURN)
