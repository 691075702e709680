"""One frame before and after the pipeline, in the output's frame, or its outputs side by side.

docs/before_after.png is `Lidar(path=Drive(), beams=128, columns=2048, noise=0.02).sweep(85)`, with
a leaf of 0.4, `ground.mode: plane`, and a crop box from (-25, -12, -2.4) to (25, 12, 5).
"""

from pathlib import Path

import numpy as np

from ...geometry import IDENTITY
from ...pipeline import Result
from ...settings import Settings
from ...stages.crop.outline import outline
from ..pictures import CropOutline, draw, draw_outputs
from ..process.frame import NamedScans
from ..process.streams import points_of


def draw_frame(
    path: Path, frame: NamedScans, result: Result, settings: Settings, optical: bool = False
) -> None:
    if result.outputs or result.grid:
        every = {**({} if "output" in result.errors else {"output": result}), **result.outputs}
        grids = [(f"{name}: unknown in grey", one.grid) for name, one in every.items() if one.grid]
        panels = [_panel(name, one) for name, one in every.items() if not one.grid]
        return draw_outputs(path, panels, grids)
    target, keep_zeros = result.cloud.frame_id, not settings["filter.drop_zeros"]
    before = []
    boxes: dict[str, CropOutline] = {}
    for index, scan in frame.present.items():
        matrix = frame.mounts(settings)[index]
        xyz = scan.cloud.xyz()
        xyz = xyz[np.isfinite(xyz).all(axis=1) & (xyz.any(axis=1) | keep_zeros)]
        before.append(xyz @ matrix[:3, :3].T + matrix[:3, 3])
        for name in settings["crop.boxes"]:
            box_frame, low, high, invert = (
                settings[f"crop.{name}.{key}"] for key in ("frame", "min", "max", "invert")
            )
            target_from_box = IDENTITY
            if box_frame not in ("", target):
                box_from_sensor = (scan.frames or {}).get(box_frame, IDENTITY)
                target_from_box = matrix @ np.linalg.inv(box_from_sensor)
            lines = None if settings[f"crop.{name}.shape"] == "box" else outline(settings, name)
            boxes.setdefault(name, CropOutline(name, low, high, invert, target_from_box, lines))
    ground = None if result.ground is None else result.ground.xyz()
    optical = optical or "optical" in target
    draw(path, np.concatenate(before), points_of(result), ground, list(boxes.values()), optical)


def _panel(name: str, result: Result) -> tuple[str, np.ndarray, np.ndarray]:
    """An output's title, points and ground."""
    points, scan = points_of(result), result.scan
    if scan is not None:
        return f"{name}: {len(points):,} of {len(scan.ranges):,} beams hit", points, points[:0]
    title = f"{name}: {result.stats.points_out:,} points"
    if result.ground is None:
        return title, points, points[:0]
    return f"{title}, ground in grey", points, result.ground.xyz()
