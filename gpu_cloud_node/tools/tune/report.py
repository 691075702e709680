"""The text of the report."""

import math
from collections.abc import Sequence
from statistics import mean

import numpy as np

from ...cloud import Cloud
from ...errors import CloudError
from ...pipeline import Result, Stats
from ...settings import Settings
from ...stages import DROP_LABELS
from ...stages.deskew.point_time import find_point_time, time_field
from ..process.streams import made_outputs, points_of
from ..text import printable
from .ground import RANGES, GroundRow
from .leaf import Row


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The first column to the left, the others to the right."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells)
    return "\n".join(f"  {line}".rstrip() for line in lines)


def describe_layout(cloud: Cloud, settings: Settings) -> str:
    shape = f"{cloud.width:,} x {cloud.height:,}, organised" if cloud.height > 1 else "unorganised"
    frame = f", in frame {printable(cloud.frame_id)}" if cloud.frame_id else ""
    rows = []
    for field in cloud.layout.named.values():
        values = field.columns[0].of(cloud.rows)
        values = values[abs(values.astype(float)) < math.inf]
        packed = field.name in ("rgb", "rgba") or not len(values)
        ends = ["", ""] if packed else [_number(end) for end in (values.min(), values.max())]
        count = f" x {field.elements}" if field.elements > 1 else ""
        rows.append([field.name, field.dtype.name + count, field.offset, *ends])
    return (
        f"{len(cloud):,} points ({shape}) of {cloud.point_step} bytes{frame}\n"
        f"{table(['field', 'type', 'offset', 'min', 'max'], rows)}\n"
        f"Time field: {printable(_describe_time(cloud, settings))}"
    )


def _number(value: float) -> str:
    if isinstance(value, np.integer | np.bool_):
        return str(int(value))
    return f"{value:.13g}" if abs(value) >= 1e5 else f"{value:.6g}"  # absolute times need more


def _describe_time(cloud: Cloud, settings: Settings) -> str:
    field = time_field(cloud.layout, settings)
    if field is None:
        return "none, so the cloud cannot be deskewed or put in time order"
    try:
        time = find_point_time(cloud, settings)
    except CloudError as error:
        if not cloud.stamp_ns and "disagrees" in str(error):
            return f"{field.name}, absolute; the cloud has no stamp to compare it with"
        return f"unusable, as {error}"
    return (
        f"{field.name}, {'absolute' if time.absolute else 'relative'}, in {time.unit_name}; "
        f"the sweep spans about {time.start * 1e3:.1f} to {time.end * 1e3:.1f} ms from the stamp"
    )


def describe_output(name: str, results: Sequence[Result]) -> str:
    made = [made_outputs(result)[name] for result in results if name not in result.errors]
    lines = [describe_stages([one.stats for one in made])] if made else []
    if made and (scan := made[0].scan) is not None:
        hits = mean(len(points_of(one)) for one in made)
        lines.append(f"Scan: {hits:,.0f} of {len(scan.ranges):,} beams have a return")
    if errors := [result.errors[name] for result in results if name in result.errors]:
        lines.append(f"Dropped in {len(errors)} of {len(results)} frames: {printable(errors[0])}")
    return "\n".join(lines)


def describe_stages(stats: Sequence[Stats]) -> str:
    stages = {}
    for reason, label in DROP_LABELS.items():
        if reason == "min_points" and reason in stats[0].dropped:  # voxels are merged first
            stages["voxel: merged"] = mean(one.points_merged for one in stats)
        if reason in stats[0].dropped:
            stages[label] = mean(one.dropped[reason] for one in stats)
    stages["ground"] = mean(one.points_ground for one in stats)
    left = total = mean(one.points_in for one in stats)
    rows = [["input", "", f"{total:,.0f}", _share(total, total)]]
    for stage, removed in stages.items():
        left = abs(left - removed)
        rows.append([stage, f"{removed:,.0f}", f"{left:,.0f}", _share(left, total)])
    lines = [table(["stage", "removed", "left", "of input"], rows)]
    if stats[0].deskew != "off":
        done = sum(one.deskew == "corrected" for one in stats)
        lines.append(f"Deskewed: {done} of {len(stats)} frames")
    if (plane := stats[0].plane) is not None:
        normal = ", ".join(f"{round(part, 3) + 0.0:.3f}" for part in plane.normal)
        lines.append(f"Ground plane: normal ({normal}), RMS residual {plane.rms * 1e3:.0f} mm")
    heights = [one.sensor_height for one in stats if one.sensor_height is not None]
    if heights:
        lines.append(f"Ground height: {mean(heights):.3f} m below the sensor")
    return "\n".join(lines)


def describe_ground(rows: Sequence[GroundRow], settings: Settings) -> str:
    def box(height: float | None) -> str:
        return "-" if height is None else "none" if math.isinf(height) else f"{height * 100:.0f} cm"

    now = settings["ground.distance"], settings["ground.max_slope"]
    header = ["distance", "max_slope", "ground", *(f"box at {at} m" for at in RANGES), "ramp", ""]
    cells = [
        [
            *(f"{value:g}" for value in row[:2]),
            f"{row.share:.1%}",
            *map(box, row.lowest),
            "-" if row.steepest is None else f"{row.steepest:.0%}",
            "<- now" * (row[:2] == now),
        ]
        for row in rows
    ]
    return (
        f"{table(header, cells)}\n"
        "Box: the lowest that stays an obstacle when put into the last frame, of 5 to 50 cm.\n"
        "Ramp: the steepest that is ground. A dash: no open floor is in view there."
    )


def describe_sweep(rows: Sequence[Row], points_in: float, marks: dict[float, str]) -> str:
    header = ["leaf (m)", "points", "of input", "RMS error (mm)", "p99 error (mm)", "time (ms)", ""]
    cells = [
        [
            f"{row.leaf:g}",
            f"{row.points:,.0f}",
            _share(row.points, points_in),
            *("-" if math.isnan(e) else f"{e * 1e3:.1f}" for e in (row.rms_error, row.p99_error)),
            f"{row.milliseconds:.2f}",
            marks.get(row.leaf, "").ljust(max(map(len, marks.values()), default=0)),
        ]
        for row in rows
    ]
    return table(header, cells)


def _share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"
