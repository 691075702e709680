"""A simulated LiDAR: a ray-cast scene, a moving sensor with a known path, any driver's layout.

lidar = Lidar(street(), Drive(), driver="velodyne", beams=32, columns=1024)
sweep = lidar.sweep(0)  # .cloud, and the truth: .deskewed, .ground, .world_from_sensor
hilly = street().on(Hills())  # or a Ramp, a Crest, or any function of x and y
indoors = Lidar(warehouse(), warehouse_drive(), body=robot_body(), body_from_sensor=...)
"""

from .drivers import DRIVERS, Driver
from .indoors import pallet, robot_body, stairs, warehouse, warehouse_drive
from .lidar import EPOCH_NS, Lidar, Sweep
from .paths import Arc, Drive, Path, Placed, rigid
from .relief import Crest, Hills, Ramp, Relief
from .robot import Robot, warehouse_robot
from .scenes import Kind, Scene, Walker, room, street
from .sway import Sway, hand_held, trot

__all__ = [
    "DRIVERS",
    "EPOCH_NS",
    "Arc",
    "Crest",
    "Drive",
    "Driver",
    "Hills",
    "Kind",
    "Lidar",
    "Path",
    "Placed",
    "Ramp",
    "Relief",
    "Robot",
    "Scene",
    "Sway",
    "Sweep",
    "Walker",
    "hand_held",
    "pallet",
    "rigid",
    "robot_body",
    "room",
    "stairs",
    "street",
    "trot",
    "warehouse",
    "warehouse_drive",
    "warehouse_robot",
]
