"""KITTI's velodyne files: x, y, z and reflectance as float32, with no header."""

import re
from pathlib import Path

import numpy as np

from ...cloud import MAX_POINTS, Cloud
from ..errors import ToolError

_STEP = 16
_FARTHEST = 1e8  # metres; other bytes read as floats soon exceed it
_SAMPLE = 4096  # values; fewer say too little about the layout
_CLEARLY_LESS = 0.7  # points whose four values are all equal give 0.75


def read_kitti(path: Path) -> Cloud:
    size = path.stat().st_size
    if size % _STEP:
        raise ToolError(
            f"{path}: truncated or not a KITTI file: {size} bytes are no whole number of "
            f"{_STEP}-byte points (x, y, z, reflectance as float32)"
        )
    if size > MAX_POINTS * _STEP:
        raise ToolError(f"{path}: {size // _STEP} points exceed the limit of {MAX_POINTS}")
    if path.name.lower().endswith(".pcd.bin"):
        raise ToolError(
            f"{path}: named as a nuScenes file, with five values a point; KITTI has four"
        )
    points = np.fromfile(path, "<f4").reshape(-1, 4)
    sizes = np.abs(points[:, :3])
    with np.errstate(invalid="ignore"):
        absurd = np.isfinite(sizes) & ((sizes > _FARTHEST) | ((sizes > 0) & (sizes < 1e-25)))
    text = size and re.fullmatch(rb"[\s -~]+", points[:64].tobytes())
    if text or np.count_nonzero(absurd) > 0.1 * absurd.size:
        raise ToolError(f"{path}: not a KITTI file: its bytes are no plausible float32 coordinates")
    if (values := _values_per_point(points.ravel())) != 4:
        raise ToolError(f"{path}: not a KITTI file: its values repeat by {values}, and not by 4")
    return Cloud.from_numpy(points)


def _values_per_point(values: np.ndarray) -> int:
    """A value resembles the same field of the next point more than it does another field."""
    sample = np.clip(np.nan_to_num(values[:_SAMPLE]), -_FARTHEST, _FARTHEST)
    others = [count for count in (3, 5, 6, 7) if len(values) % count == 0]
    if len(sample) < _SAMPLE or not others:
        return 4
    change = {count: np.abs(sample[count:] - sample[:-count]).mean() for count in (4, *others)}
    best = min(others, key=lambda count: (change[count], count))
    return best if change[best] < _CLEARLY_LESS * change[4] else 4


def write_kitti(path: Path, cloud: Cloud) -> None:
    """The format holds only x, y, z and `intensity`, which is 0 where the cloud has none."""
    points = np.zeros((len(cloud), 4), "<f4")
    points[:, :3] = cloud.xyz()
    if "intensity" in cloud.layout.named:
        points[:, 3] = cloud.layout.named["intensity"].columns[0].of(cloud.rows)
    path.write_bytes(points.tobytes())
