"""Crop boxes, each in the output frame or in one of its own."""

import numpy as np

from ..job import Box
from .transform import transform


def crop(in_target: np.ndarray, in_sensor: np.ndarray, boxes: tuple[Box, ...]) -> np.ndarray:
    """Which points pass every box."""
    keep = np.ones(in_target.shape[1], bool)
    for box in boxes:
        xyz = in_target
        if box.box_from_sensor is not None:
            xyz = transform(in_sensor, box.box_from_sensor).astype(in_target.dtype)
        inside = np.ones_like(keep)
        for axis, low, high in zip(xyz.astype(np.float64, copy=False), box.low, box.high):
            inside &= (axis >= low) & (axis <= high)
        keep &= inside != box.invert
    return keep
