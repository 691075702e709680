"""What `Pipeline.process` returns."""

from dataclasses import dataclass

from ..backends.job import Plane
from ..cloud import Cloud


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
    deskew: str  # "off", "corrected" or "uncorrected"
    plane: Plane | None
    warnings: tuple[str, ...]
    upload_ms: float = 0.0  # the host's part of the transfer
    prepare_ms: float = 0.0  # matrices and tables, while the transfer finishes
    total_ms: float = 0.0  # the whole call


@dataclass(slots=True)
class Result:
    """The clouds own their memory: they stay valid after later calls and after `close`."""

    cloud: Cloud
    ground: Cloud | None  # None where the ground stage is off or its cloud was not asked for
    stats: Stats
