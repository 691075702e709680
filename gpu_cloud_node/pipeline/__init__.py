"""What a frame needs (matrices, limits, field rules), the choice of backend, and statistics."""

from ..cloud.scan import Motion, Scan
from ..motion.imu import ImuTrack
from ..motion.tracks import ConstantTwist, PoseTrack, TwistTrack
from .pipeline import Pipeline
from .result import Result, Stats

__all__ = [
    "ConstantTwist",
    "ImuTrack",
    "Motion",
    "Pipeline",
    "PoseTrack",
    "Result",
    "Scan",
    "Stats",
    "TwistTrack",
]
