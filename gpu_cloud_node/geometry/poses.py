"""One rigid transform at a time, in plain floats, which is ten times faster than arrays.

A twist is (wx, wy, wz, vx, vy, vz): rotation first, as in every 6-vector of this package.
"""

import math

import numpy as np

ROS_ORDER = np.array([3, 4, 5, 0, 1, 2])  # takes a 6-vector to ROS's translation first, and back


def exp(twist: np.ndarray) -> np.ndarray:
    """The 4x4 pose reached by following `twist` for unit time."""
    x, y, z, u, v, w = twist.tolist()
    squared = x * x + y * y + z * z
    angle = math.sqrt(squared)
    if angle < 1e-3:
        a, b, c = 1 - squared / 6, 1 / 2 - squared / 24, 1 / 6
    else:
        a, b = math.sin(angle) / angle, (1 - math.cos(angle)) / squared
        c = (1 - a) / squared
    d, along = 1 - b * squared, c * (x * u + y * v + z * w)
    tx = a * u + b * (y * w - z * v) + along * x
    ty = a * v + b * (z * u - x * w) + along * y
    tz = a * w + b * (x * v - y * u) + along * z
    first = d + b * x * x, b * x * y - a * z, b * x * z + a * y, tx
    second = b * x * y + a * z, d + b * y * y, b * y * z - a * x, ty
    third = b * x * z - a * y, b * y * z + a * x, d + b * z * z, tz
    return np.array((*first, *second, *third, 0.0, 0.0, 0.0, 1.0)).reshape(4, 4)


def log(pose: np.ndarray) -> np.ndarray:
    """The twist that reaches `pose` in unit time, for turns below 180 degrees."""
    (xx, xy, xz, u), (yx, yy, yz, v), (zx, zy, zz, w), _ = pose.tolist()
    x, y, z = (zy - yz) / 2, (xz - zx) / 2, (yx - xy) / 2
    sine = math.hypot(x, y, z)
    angle = math.atan2(sine, (xx + yy + zz - 1) / 2)
    if sine:
        x, y, z = x * angle / sine, y * angle / sine, z * angle / sine
    c = 1 / 12 if angle < 1e-3 else (1 - angle / 2 / math.tan(angle / 2)) / angle**2
    a, along = 1 - c * angle**2, c * (x * u + y * v + z * w)
    vx = a * u - (y * w - z * v) / 2 + along * x
    vy = a * v - (z * u - x * w) / 2 + along * y
    vz = a * w - (x * v - y * u) / 2 + along * z
    return np.array((x, y, z, vx, vy, vz))


def inverse(pose: np.ndarray) -> np.ndarray:
    (xx, xy, xz, u), (yx, yy, yz, v), (zx, zy, zz, w), _ = pose.tolist()
    first = xx, yx, zx, -(xx * u + yx * v + zx * w)
    second = xy, yy, zy, -(xy * u + yy * v + zy * w)
    third = xz, yz, zz, -(xz * u + yz * v + zz * w)
    return np.array((*first, *second, *third, 0.0, 0.0, 0.0, 1.0)).reshape(4, 4)


def shift(translation: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, 3] = translation
    return pose


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The 6x6 matrix that takes a twist from frame b to frame a."""
    rotation, (x, y, z) = a_from_b[:3, :3], a_from_b[:3, 3].tolist()
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = rotation
    matrix[3:, :3] = np.array(((0, -z, y), (z, 0, -x), (-y, x, 0))) @ rotation
    return matrix


def tidy(pose: np.ndarray) -> np.ndarray:
    """Removes the rounding errors that would grow in a long product of poses."""
    pose, rotation = pose.copy(), pose[:3, :3]
    pose[:3, :3] = 1.5 * rotation - 0.5 * (rotation @ rotation.T @ rotation)
    return pose
