"""Filter, transform and downsample point clouds, with the same bytes on CUDA and NumPy."""

from .cloud import Cloud, Field, Layout
from .errors import BackendError, CloudError, SettingsError
from .memory.grid import OccupancyGrid
from .pipeline import ConstantTwist, ImuTrack, Pipeline, PoseTrack, Result, Scan, Stats, TwistTrack
from .registration import Registration
from .settings import Settings
from .stages.scan.beams import LaserScan

__version__ = "0.3.0"

__all__ = [
    "BackendError",
    "Cloud",
    "CloudError",
    "ConstantTwist",
    "Field",
    "ImuTrack",
    "LaserScan",
    "Layout",
    "OccupancyGrid",
    "Pipeline",
    "PoseTrack",
    "Registration",
    "Result",
    "Scan",
    "Settings",
    "SettingsError",
    "Stats",
    "TwistTrack",
]
