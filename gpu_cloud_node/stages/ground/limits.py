"""The terrain's tolerances, worked out once from the settings for both backends."""

from typing import NamedTuple

import numpy as np

from .cells import UNITS


class TerrainLimits(NamedTuple):
    """Lengths are in the grid's units. All are rounded to float32."""

    band: float  # a point up to this high is ground
    foot: float  # the same, where something rises right above the point
    depth: float  # a point that lies deeper is in a hole, or is a reflection
    noise: float  # a point this near to the surface may be off it by range noise alone
    rise: float  # what is this much higher than a point rises above it
    step: float  # the ground may step this much beyond its slope
    ledge: float  # a level this far from the floor's, beyond an abrupt step, is no ground
    roughness: float  # a low this far above the surface has no weight, ...
    bend: float  # ... plus this part of a block's length
    slope: float

    @classmethod
    def of(cls, distance: float, slope: float) -> "TerrainLimits":
        # Under 5 cm these would be lost in range noise, and over 30 cm they would let cars through.
        scale = min(max(distance, 0.05), 0.3) * UNITS
        limits = cls(
            band=distance * UNITS,
            foot=max(distance / 3, min(distance, 0.025)) * UNITS,
            depth=2 * distance * UNITS,
            noise=min(1.2 * distance, 0.06) * UNITS,
            rise=float(round(scale * 4 / 3)),
            step=scale * 2 / 3,
            ledge=1.5 * scale - 0.025 * UNITS,  # 5 cm for a robot; 20 for a car, which takes kerbs
            roughness=scale / 2,
            bend=0.18 * slope,
            slope=slope,
        )
        return cls(*np.array(limits, np.float32).tolist())
