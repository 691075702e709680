"""Floating-point sums over a frame, in the order that the kernels use."""

import numpy as np

from ..arithmetic import SUM_GROUPS, SUM_LANES


def frame_sum(values: np.ndarray) -> np.float64:
    lanes = np.zeros(SUM_GROUPS * SUM_LANES)
    for start in range(0, len(values), len(lanes)):
        part = values[start : start + len(lanes)]
        lanes[: len(part)] += part
    groups = lanes.reshape(SUM_GROUPS, SUM_LANES)
    while (half := groups.shape[1] // 2) > 0:
        groups = groups[:, :half] + groups[:, half:]
    return np.cumsum(groups)[-1]  # unlike `sum`, strictly in order
