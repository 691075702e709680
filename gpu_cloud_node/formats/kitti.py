"""Files of float32 with no header: KITTI's `.bin`, and nuScenes' `.pcd.bin`, which adds a ring."""

import re
from pathlib import Path

import numpy as np

from ..cloud import MAX_POINTS, Cloud
from ..errors import ToolError
from .points import check_size

_FARTHEST = 1e8  # metres; other bytes read as floats soon exceed it
_SAMPLE = 4096  # values; fewer say too little about the layout
_CLEARLY_LESS = 0.7  # points whose four values are all equal give 0.75


def stored_fields(path: Path) -> tuple[str, ...]:
    return ("x", "y", "z", "intensity", *["ring"] * path.name.lower().endswith(".pcd.bin"))


def count_kitti(path: Path) -> int:
    return path.stat().st_size // (4 * len(stored_fields(path)))


def read_kitti(path: Path, most: int = MAX_POINTS) -> Cloud:
    """Reads the first `most` points."""
    names, size = stored_fields(path), path.stat().st_size
    kind, step = "nuScenes" if "ring" in names else "KITTI", 4 * len(names)
    if size % step:
        raise ToolError(
            f"{path}: truncated or not a {kind} file: {size} bytes are no whole number of "
            f"{step}-byte points ({', '.join(names)} as float32)"
        )
    check_size(path, size // step, step)
    points = np.fromfile(path, "<f4", min(size // step, most) * len(names)).reshape(-1, len(names))
    sizes = np.abs(points[:, :3])
    with np.errstate(invalid="ignore"):
        absurd = np.isfinite(sizes) & ((sizes > _FARTHEST) | ((sizes > 0) & (sizes < 1e-25)))
    text = size and re.fullmatch(rb"[\s -~]+", points[:64].tobytes())
    if text or np.count_nonzero(absurd) > 0.1 * absurd.size:
        raise ToolError(
            f"{path}: not a {kind} file: its bytes are no plausible float32 coordinates"
        )
    if (values := _values_per_point(points.ravel(), len(names), size // 4)) != len(names):
        cause = f"its values repeat by {values}, and not by {len(names)}"
        hint = "; a nuScenes file is named *.pcd.bin" * (values == 5)
        raise ToolError(f"{path}: not a {kind} file: {cause}{hint}")
    return Cloud.from_numpy(points.reshape(-1).view([(name, "<f4") for name in names]))


def _values_per_point(values: np.ndarray, expected: int, total: int) -> int:
    """A value resembles the same field of the next point more than it does another field."""
    sample = np.clip(np.nan_to_num(values[:_SAMPLE]), -_FARTHEST, _FARTHEST)
    others = [count for count in range(3, 8) if total % count == 0 and count != expected]
    if len(sample) < _SAMPLE or not others:
        return expected
    change = {n: np.abs(sample[n:] - sample[:-n]).mean() for n in (expected, *others)}
    best = min(others, key=lambda count: (change[count], count))
    return best if change[best] < _CLEARLY_LESS * change[expected] else expected


def write_kitti(path: Path, cloud: Cloud) -> None:
    """The format holds only its own fields. One that the cloud lacks is 0."""
    names = stored_fields(path)
    points = np.zeros((len(cloud), len(names)), "<f4")
    for place, name in enumerate(names):
        if name in cloud.layout.named:
            points[:, place] = cloud.layout.named[name].columns[0].of(cloud.rows)
    path.write_bytes(points.tobytes())
