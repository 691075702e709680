"""A simulated LiDAR: a ray-cast scene, a moving sensor with a known path, any driver's layout.

lidar = Lidar(street(), Drive(), driver="velodyne", beams=32, columns=1024)
sweep = lidar.sweep(0)  # .cloud, and the truth: .deskewed, .ground, .world_from_sensor
"""

from .drivers import DRIVERS, Driver
from .lidar import EPOCH_NS, Lidar, Sweep
from .paths import Arc, Drive, Path, rigid
from .scenes import Scene, room, street

__all__ = [
    "DRIVERS",
    "EPOCH_NS",
    "Arc",
    "Drive",
    "Driver",
    "Lidar",
    "Path",
    "Scene",
    "Sweep",
    "rigid",
    "room",
    "street",
]
