from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Peer:
    """A peer made ready for one cloud."""

    call: Callable[[], Any]  # what is timed
    xyz: Callable[[Any], np.ndarray]  # the points in what `call` returns
    expected: np.ndarray  # ours for the part of the job that the peer does
    version: str = ""
    least_agreement: float = 0.995  # rounding moves a few points into the next voxel
