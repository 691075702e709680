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
    pose: np.ndarray  # 4x4, at the stamp; the first one is identity
    covariance: np.ndarray  # in the fixed frame's axes; against the local map, so without drift
    twist: np.ndarray  # m/s and rad/s during the sweep, in the frame that moves
    twist_covariance: np.ndarray
    degenerate: bool  # the scene leaves a direction open, along which the pose is the guess
    lost: bool  # the cloud did not fit the map, and the whole pose is the guess
    inliers: int
    iterations: int
    resets: int  # so far, by a time jump or on request
    backend: str
    total_ms: float
    fixed_frame: str = "odom"  # that the pose is given in

    def of_frame(self, other_from_frame: np.ndarray, frame_id: str) -> "Odometry":
        """The odometry of another frame on the same body. It starts at identity too."""
        pose = other_from_frame @ self.pose @ poses.inverse(other_from_frame)
        twists = _SWAP @ poses.adjoint(other_from_frame) @ _SWAP
        errors = axes(pose) @ twists @ axes(self.pose).T
        return replace(
            self,
            frame_id=frame_id,
            pose=pose,
            covariance=errors @ self.covariance @ errors.T,
            twist=twists @ self.twist,
            twist_covariance=twists @ self.twist_covariance @ twists.T,
        )


def axes(pose: np.ndarray) -> np.ndarray:
    """Turns both halves of a 6-vector from the moving frame's axes to the fixed frame's."""
    matrix = np.zeros((6, 6))
    matrix[:3, :3] = matrix[3:, 3:] = pose[:3, :3]
    return matrix
