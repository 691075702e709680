"""What a frame needs (matrices, limits, field rules), the choice of backend, and statistics."""

from .motion import ConstantTwist, Motion, PoseTrack, TwistTrack
from .pipeline import Pipeline
from .result import Result, Stats
from .scan import Scan

__all__ = [
    "ConstantTwist",
    "Motion",
    "Pipeline",
    "PoseTrack",
    "Result",
    "Scan",
    "Stats",
    "TwistTrack",
]
