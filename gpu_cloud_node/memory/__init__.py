"""What remembers earlier frames, in the order that it runs. Each folder holds all of one memory."""

from .base import Memory
from .grid import Grid
from .localization import MapLocalization
from .odometry import LidarOdometry

MEMORIES: tuple[type[Memory], ...] = (LidarOdometry, MapLocalization, Grid)
