"""What `Result.odometry` holds."""

from dataclasses import dataclass, replace

import numpy as np

from ...geometry import poses

_SWAP = np.roll(np.eye(6), 3, axis=0)  # between rotation first and ROS's order


@dataclass(frozen=True, eq=False)
class Odometry:
    """Vectors and covariances are in ROS's order: x, y, z, then the rotations about them."""

    stamp_ns: int
    frame_id: str  # the frame that moves
    pose: np.ndarray  # 4x4, at the stamp; the first one is identity, or `first`
    covariance: np.ndarray  # in the fixed frame's axes; against the local map, so without drift
    twist: np.ndarray  # m/s and rad/s during the sweep, in the frame that moves
    twist_covariance: np.ndarray
    degenerate: bool  # the scene leaves a direction open, along which the pose is the guess
    lost: bool  # the cloud did not fit the map, and the whole pose is the guess
    inliers: int
    iterations: int
    resets: int  # so far, as time went back or on request
    backend: str
    total_ms: float
    fixed_frame: str = "odom"  # that the pose is given in
    guesses: int = 1  # poses that were tried; more than one is a search
    first: np.ndarray | None = None  # the first pose, where the fixed frame's z is up

    def of_frame(self, other_from_frame: np.ndarray, frame_id: str) -> "Odometry":
        """The odometry of another frame on the same body. It starts at the origin too."""
        origin = other_from_frame
        if self.first is not None:
            origin = poses.inverse(footing(self.first @ poses.inverse(other_from_frame)))
        return self.moved(origin, other_from_frame, frame_id)

    def moved(
        self, new_from_fixed: np.ndarray, other_from_frame: np.ndarray, frame_id: str
    ) -> "Odometry":
        """The odometry of another frame on the same body, in another fixed frame."""
        back = poses.inverse(other_from_frame)
        pose = new_from_fixed @ self.pose @ back
        twists = _SWAP @ poses.adjoint(other_from_frame) @ _SWAP
        errors = axes(pose) @ twists @ axes(self.pose).T
        return replace(
            self,
            frame_id=frame_id,
            pose=pose,
            covariance=errors @ self.covariance @ errors.T,
            twist=twists @ self.twist,
            twist_covariance=twists @ self.twist_covariance @ twists.T,
            first=None if self.first is None else new_from_fixed @ self.first @ back,
        )


def forward_axis(up: np.ndarray) -> int:
    """The axis that gives a frame its heading: x, or z where x stands upright."""
    return 0 if abs(up[0]) < 0.95 else 2


def upright(up: np.ndarray, forward: int) -> np.ndarray:
    """The pose with no heading of a frame in which the unit vector `up` is up."""
    pose, x = np.eye(4), np.eye(3)[forward] - up[forward] * up
    x /= np.linalg.norm(x)
    pose[0, :3], pose[2, :3] = x, up
    pose[1, :3] = up[[1, 2, 0]] * x[[2, 0, 1]] - up[[2, 0, 1]] * x[[1, 2, 0]]
    return pose


def footing(pose: np.ndarray) -> np.ndarray:
    """The pose without its tilt."""
    up = pose[2, :3]
    return pose @ upright(up, forward_axis(up)).T


def axes(pose: np.ndarray) -> np.ndarray:
    """Turns both halves of a 6-vector from the moving frame's axes to the fixed frame's."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose[:3, :3]
    return matrix
