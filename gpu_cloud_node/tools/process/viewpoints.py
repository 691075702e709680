"""A PCD file's VIEWPOINT, which programs use in two ways.

`sensor`: the sensor stood there, in the frame of the points. Ranges count from it, and it moves
with the points. `pose`: the points are in the sensor's frame, and it places that frame in a map.
"""

import logging
from pathlib import Path

import numpy as np

from ...formats.points import ORIGIN, Style
from ...geometry import from_quaternion, to_quaternion
from ...settings import Settings
from ...stages.transform import fixed_transform

_log = logging.getLogger("gpu_cloud_node")


class Viewpoints:
    def __init__(self, settings: Settings, meaning: str | None) -> None:
        self._is_pose = meaning == "pose"
        depends = ("filter.min_range", "filter.max_range", "transform.source")
        self._doubtful = meaning is None and any(k.endswith(depends) for k in settings.changed())

    def origin(self, path: Path, style: Style) -> tuple[float, ...] | None:
        """Where the sensor stood among the points; None for (0, 0, 0)."""
        if self._is_pose or style.viewpoint == ORIGIN:
            return None
        if self._doubtful:
            self._doubtful = False
            _log.warning(
                f"{path}: its VIEWPOINT is taken for the sensor's place among the points, so "
                f"ranges count from it and it moves with them; if the points are in the sensor's "
                f"frame, give --viewpoint pose"
            )
        return style.viewpoint[:3] if any(style.viewpoint[:3]) else None

    def pose(self, style: Style) -> np.ndarray | None:
        """map_from_sensor, where that is what it means."""
        return _matrix(style.viewpoint) if self._is_pose else None

    def moved(self, style: Style, settings: Settings) -> Style:
        """The style of an output with these settings."""
        if settings["transform.source"] != "fixed":
            return style
        # Moved points have left a LAS file's coordinate system.
        viewpoint = self._transformed(style.viewpoint, fixed_transform(settings))
        return style._replace(viewpoint=viewpoint, las_header=None)

    def _transformed(self, viewpoint: tuple[float, ...], matrix: np.ndarray) -> tuple[float, ...]:
        if viewpoint == ORIGIN:  # what programs write that know no viewpoint
            return ORIGIN
        old = _matrix(viewpoint)
        new = old @ np.linalg.inv(matrix) if self._is_pose else matrix @ old
        *axis, w = to_quaternion(new)
        return tuple(map(float, (*new[:3, 3], w, *axis)))


def _matrix(viewpoint: tuple[float, ...]) -> np.ndarray:
    x, y, z, w, *axis = viewpoint
    return from_quaternion((x, y, z), (*axis, w) if w or any(axis) else (0, 0, 0, 1))
