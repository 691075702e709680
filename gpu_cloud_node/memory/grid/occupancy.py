"""The grid as its readers get it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...formats.products import to_msg


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """As nav_msgs/OccupancyGrid."""

    data: np.ndarray  # int8 [row, column], rows along y: 100 occupied, 0 free, -1 unknown
    origin: tuple[float, float]  # x and y of the first cell's corner
    resolution: float  # m
    frame_id: str
    stamp_ns: int

    def at(self, x: Any, y: Any) -> Any:
        """The values of the cells that hold these points; -1 outside the grid."""
        place = np.stack(np.broadcast_arrays(y, x), axis=-1) - self.origin[::-1]
        cells = np.floor(place / self.resolution)
        inside = ((cells >= 0) & (cells < self.data.shape)).all(axis=-1)
        cells = np.where(inside[..., None], cells, 0).astype(np.intp)
        return np.where(inside, self.data[cells[..., 0], cells[..., 1]], np.int8(-1))[()]

    def to_msg(self) -> Any:
        """A nav_msgs/OccupancyGrid. This imports ROS."""
        return to_msg("grid", self)
