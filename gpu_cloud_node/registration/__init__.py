"""Registration of one cloud to another, for the library."""

from ..memory.odometry.odometry import Odometry
from .pair import Linearization
from .registration import Alignment, Registration

__all__ = ["Alignment", "Linearization", "Odometry", "Registration"]
