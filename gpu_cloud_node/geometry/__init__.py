"""Rigid transforms as 4x4 float64 matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import CloudError

# Multiplying (wx, wy, wz, vx, vy, vz) by this gives the flattened matrix of that twist.
_TWIST_BASIS = np.zeros((6, 16))
_TWIST_BASIS[[0, 1, 2, 3, 4, 5], [9, 2, 4, 3, 7, 11]] = 1.0
_TWIST_BASIS[[0, 1, 2], [6, 8, 1]] = -1.0
IDENTITY = np.eye(4)
IDENTITY.flags.writeable = False


def as_matrix(value: Any, what: str) -> np.ndarray:
    """`value` as a checked matrix. `what` names it in the error."""
    try:
        matrix = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise CloudError(f"{what} is not a matrix of numbers", "transform") from None
    if matrix.shape != (4, 4):
        raise CloudError(f"{what} must be 4x4, not of shape {matrix.shape}", "transform")
    x, y, z, last = matrix.tolist()
    if sum(x + y + z) * 0.0 != 0.0:
        raise CloudError(f"{what} holds NaN or infinity", "transform")
    if not abs(last[0]) + abs(last[1]) + abs(last[2]) + abs(last[3] - 1.0) < 1e-6:
        raise CloudError(f"{what} must end in the row 0 0 0 1; is it transposed?", "transform")
    return matrix


def as_point(value: Any, what: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, value)
    except (TypeError, ValueError):
        raise CloudError(f"{what} must be three numbers, not {value!r}", "transform") from None
    if not np.isfinite(x + y + z):
        raise CloudError(f"{what} holds NaN or infinity", "transform")
    return x, y, z


def from_rpy(translation: Sequence[float], rpy: Sequence[float]) -> np.ndarray:
    """Roll, pitch and yaw about the fixed x, y and z axes, as in URDF."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(rpy), np.sin(rpy)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr, translation[0]],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr, translation[1]],
            [-sp, cp * sr, cp * cr, translation[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def from_quaternion(translation: Any, xyzw: Any) -> np.ndarray:
    """One matrix, or one for each row of the arguments. The quaternion is normalised."""
    q = np.asarray(xyzw, np.float64)
    with np.errstate(all="ignore"):  # a zero quaternion gives NaN, which `as_matrix` refuses
        q = q / np.linalg.norm(q, axis=-1, keepdims=True)
    cross = (q[..., :3] @ _TWIST_BASIS[:3]).reshape(*q.shape[:-1], 4, 4)
    matrix = IDENTITY + 2.0 * (q[..., 3, None, None] * cross + cross @ cross)
    matrix[..., :3, 3] = translation
    return matrix


def to_quaternion(matrix: np.ndarray) -> np.ndarray:
    """The x, y, z, w of a matrix's rotation, with w >= 0."""
    turn, trace = matrix[:3, :3], np.trace(matrix[:3, :3])
    products = np.empty((4, 4))  # four times the product of each two parts of the quaternion
    products[:3, :3] = turn + turn.T + (1.0 - trace) * np.eye(3)
    products[3] = products[:, 3] = *(turn - turn.T)[(2, 0, 1), (1, 2, 0)], 1.0 + trace
    row = products[np.argmax(products.diagonal())]  # the one that rounding hurts least
    return row / np.linalg.norm(row) * (-1.0 if row[3] < 0 else 1.0)


def twist_matrix(twist: np.ndarray) -> np.ndarray:
    """(..., 6) angular then linear velocities as (..., 4, 4) matrices."""
    return (twist @ _TWIST_BASIS).reshape(*twist.shape[:-1], 4, 4)


def exp_twist(twists: np.ndarray) -> np.ndarray:
    """The poses reached by following (N, 6) twists for unit time."""
    angle = np.sqrt((twists[:, :3] ** 2).sum(axis=1))[:, None, None]
    second, third = exp_factors(angle)
    matrix = twist_matrix(twists)
    squared = matrix @ matrix
    return IDENTITY + matrix + second * squared + third * (squared @ matrix)


def exp_factors(angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors of A^2 and A^3 in exp(A), for a twist that turns by `angle` >= 0."""
    angle = np.maximum(angle, 1e-4)  # below this both are constant to nine digits
    squared = angle * angle
    return (1.0 - np.cos(angle)) / squared, (angle - np.sin(angle)) / (squared * angle)


def log_pose(poses: np.ndarray) -> np.ndarray:
    """The (N, 6) twists that reach `poses` in unit time, for turns below 180 degrees."""
    axis = 0.5 * (poses.reshape(-1, 16) @ _TWIST_BASIS[:3].T)
    cosine = 0.5 * (np.trace(poses, axis1=1, axis2=2) - 2.0)
    angle = np.arctan2(np.linalg.norm(axis, axis=1), cosine)
    angular = axis / np.maximum(np.sinc(angle / np.pi), 1e-9)[:, None]
    second, third = exp_factors(angle[:, None, None])
    cross = (angular @ _TWIST_BASIS[:3]).reshape(-1, 4, 4)
    sweep = IDENTITY + second * cross + third * (cross @ cross)
    return np.hstack([angular, np.linalg.solve(sweep[:, :3, :3], poses[:, :3, 3:])[..., 0]])
