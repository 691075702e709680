"""What `Pipeline.process` returns."""

from dataclasses import dataclass, field
from typing import Any

from ..cloud import Cloud
from ..errors import CloudError
from ..memory.grid import OccupancyGrid
from ..memory.localization import Localization
from ..memory.odometry import Odometry
from ..stages.ground.plane import Plane
from ..stages.scan.beams import LaserScan


@dataclass(slots=True)
class Stats:
    """`points_in` equals `points_out + points_ground + points_merged + sum(dropped.values())`."""

    backend: str  # "cuda" or "numpy": the one that ran this frame
    fallback: str  # why not CUDA: "unavailable", "fault", "overflow", "min_points", or ""
    points_in: int
    points_out: int  # without the holes of an organised cloud
    points_ground: int
    points_merged: int  # taken into a voxel that another point stands for
    dropped: dict[str, int]  # points, by the stage that removed them
    leaf_size: tuple[float, ...]
    deskew: str = "off"  # or "corrected", or "uncorrected"
    plane: Plane | None = None
    warnings: tuple[str, ...] = ()
    upload_ms: float = 0.0  # the host's part of the transfer
    prepare_ms: float = 0.0  # matrices and tables, while the transfer finishes
    total_ms: float = 0.0  # the whole call, with all its outputs
    sensor_height: float | None = None  # m, of the first sensor above the ground, if any was found


@dataclass(slots=True)
class Result:
    """The arrays own their memory: they stay valid after later calls and after `close`."""

    cloud: Cloud  # empty for a scan, and where the output failed or was not wanted
    ground: Cloud | None  # None where the ground stage is off or its cloud was not asked for
    stats: Stats
    outputs: dict[str, "Result"] = field(default_factory=dict)  # the named ones that were made
    errors: dict[str, CloudError] = field(default_factory=dict)  # why others, or "output", were not
    indices: Any = None  # with `indices=True`: each output point's input row
    inverse: Any = None  # and each input point's output row, or -1
    scan: LaserScan | None = None  # for `output.type: scan`
    odometry: Odometry | None = None  # None where it is off or has failed, and between sweeps
    localization: Localization | None = None  # likewise
    grid: OccupancyGrid | None = None  # for `output.type: grid`; `cloud` has its obstacles
