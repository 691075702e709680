"""The poses of odometry or localisation as a TUM file, and as a path over the map of the clouds."""

from pathlib import Path
from typing import TextIO

import numpy as np

from ...geometry import to_quaternion
from ...memory.localization import Localization
from ...pipeline import Result
from ...registration import Odometry
from ..pictures import draw_path
from .streams import points_of

_Posed = Odometry | Localization

_MAP_POINTS = 400_000  # a picture shows no more, and memory stays bounded on a long drive


def tum_line(stamp_ns: int, pose: np.ndarray) -> str:
    numbers = " ".join(f"{number:.9f}" for number in (*pose[:3, 3], *to_quaternion(pose)))
    return f"{stamp_ns // 10**9}.{stamp_ns % 10**9:09d} {numbers}\n"


class Trajectory:
    def __init__(self, file: TextIO | None, drawn: bool) -> None:
        self._file, self._drawn = file, drawn
        self._positions: list[np.ndarray] = []
        self._map: list[np.ndarray] = []
        self._share, self._held = 1.0, 0  # of each cloud's points that the map takes, and their sum
        self._random = np.random.default_rng(0)
        self._optical, self.poses = False, 0

    def add(self, result: Result, of_output: _Posed, base: _Posed) -> None:
        """`of_output` places the result's points, and `base` is the pose to write."""
        self.poses += 1
        if self._file is not None:
            self._file.write(tum_line(base.stamp_ns, base.pose))
        if not self._drawn:
            return
        pose, self._optical = of_output.pose, "optical" in of_output.frame_id
        self._positions.append(pose[:3, 3].copy())
        self._map.append(
            self._sample(points_of(result), self._share) @ pose[:3, :3].T + pose[:3, 3]
        )
        self._held += len(self._map[-1])
        if self._held > _MAP_POINTS:
            self._map, self._share = [self._sample(np.concatenate(self._map), 0.5)], self._share / 2
            self._held = len(self._map[0])

    def draw(self, path: Path) -> None:
        draw_path(path, np.concatenate(self._map), np.array(self._positions), self._optical)

    def _sample(self, points: np.ndarray, share: float) -> np.ndarray:
        return points[self._random.random(len(points)) < share]
