"""Draws a cloud before and after the pipeline, from above and from the side."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .optional import require

FORMATS = (".png", ".jpg", ".jpeg", ".svg", ".pdf")

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = [(a, b) for a in range(8) for b in range(a) if (a ^ b).bit_count() == 1]
_MOST_POINTS = 400_000  # in one panel; more only take longer
_KEEPS, _REMOVES, _GROUND = "#e8710a", "#d01c3c", "#b9b2a6"


class Outline(NamedTuple):
    """A crop box."""

    name: str
    low: Sequence[float]
    high: Sequence[float]
    invert: bool
    picture_from_box: np.ndarray


class _Axes(NamedTuple):
    """Which coordinate runs across, into the distance and upwards, and which way is up."""

    across: int
    depth: int
    height: int
    up: int


def draw(
    path: Path,
    before: np.ndarray,
    after: np.ndarray,
    ground: np.ndarray | None = None,
    boxes: Sequence[Outline] = (),
    optical: bool = False,
) -> None:
    """Points are (N, 3), all in one frame. In an `optical` frame z looks ahead and y down."""
    figure = comparison(before, after, ground, boxes, optical)
    if path.suffix.lower() != ".png":
        figure.savefig(path)
        return
    # A palette makes the file a third of the size. Pillow comes with matplotlib.
    canvas = require("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    canvas.draw()
    image = require("PIL.Image").fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(128, method=1, dither=0).save(path, optimize=True)


def comparison(
    before: np.ndarray,
    after: np.ndarray,
    ground: np.ndarray | None = None,
    boxes: Sequence[Outline] = (),
    optical: bool = False,
) -> Any:
    """The matplotlib figure. Its four panels share their limits and their colours for height."""
    axes = _Axes(2, 0, 1, -1) if optical else _Axes(0, 1, 2, 1)
    before, after = _finite(before), _finite(after)
    low, high = _extent(before, after)
    width, depth, height = (high - low)[list(axes[:3])]
    shapes = np.clip(depth / width, 0.35, 1.1), np.clip(height / width, 0.16, 0.8)
    size = 13.0, 6.0 * sum(shapes) + 1.3
    figure = require("matplotlib.figure").Figure(size, dpi=110, layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=shapes)
    colours = {"vmin": low[axes.height], "vmax": high[axes.height]}
    colours["cmap"] = "viridis" if axes.up > 0 else "viridis_r"
    split = "" if ground is None else f", and {len(ground):,} of ground in grey"
    titles = f"Before: {len(before):,} points", f"After: {len(after):,} points{split}"

    for (row, vertical), column in product(enumerate((axes.depth, axes.height)), (0, 1)):
        panel, view = grid[row, column], [axes.across, vertical]
        if column and ground is not None:
            _scatter(panel, ground, view, color=_GROUND)
        points = (before, after)[column]
        points = points[:: len(points) // _MOST_POINTS + 1]
        points = points[np.argsort(axes.up * points[:, axes.height])]  # the highest on top
        _scatter(panel, points, view, c=points[:, axes.height], **colours)
        for box in boxes:
            _outline(panel, box, view, low, high)
        # Both axes at one scale, in a panel of a given shape.
        middle, half = (low[vertical] + high[vertical]) / 2, shapes[row] * width / 2
        half = max(half, (high[vertical] - low[vertical]) / 2)
        sign = axes.up if row else (-1 if optical else 1)
        panel.set_xlim(low[axes.across], high[axes.across])
        panel.set_ylim(middle - sign * half, middle + sign * half)
        panel.set_aspect("equal")
        if not column:
            panel.set_ylabel(f"{('from above', 'from the side')[row]}, {'xyz'[vertical]} (m)")
        if row:
            panel.set_xlabel(f"{'xyz'[axes.across]} (m)")
        else:
            panel.set_title(titles[column])
    if boxes:
        grid[0, 1].legend(loc="upper right", fontsize="small", framealpha=0.9)
    return figure


def _finite(points: np.ndarray) -> np.ndarray:
    return points[np.isfinite(points).all(axis=1)]


def _extent(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Around nearly all of the output and most of the input, whose few far returns would rule."""
    spans = [
        np.percentile(points, [share, 100 - share], axis=0)
        for points, share in ((before, 1.0), (after, 0.2))
        if len(points)
    ]
    corners = np.concatenate(spans or [np.zeros((1, 3))])
    low, high = corners.min(axis=0), corners.max(axis=0)
    margin = 0.06 * (high - low) + 0.02 * ((high - low).max() or 10.0)
    return low - margin, high + margin


def _scatter(panel: Any, points: np.ndarray, view: list[int], **style: Any) -> None:
    panel.scatter(*points[:, view].T, s=1.2, linewidths=0, rasterized=True, **style)


def _outline(panel: Any, box: Outline, view: list[int], low: np.ndarray, high: np.ndarray) -> None:
    # An open side ends well outside the picture.
    matrix = box.picture_from_box
    centre, reach = np.linalg.solve(matrix, [*(low + high) / 2, 1])[:3], 10 * (high - low).max()
    ends = np.clip([box.low, box.high], centre - reach, centre + reach)
    corners = ends[_CORNERS, range(3)] @ matrix[:3, :3].T + matrix[:3, 3]
    lines = np.full((len(_EDGES), 3, 2), np.nan)  # NaN lifts the pen
    lines[:, :2] = corners[np.array(_EDGES)][..., view]
    panel.plot(
        *lines.reshape(-1, 2).T,
        color=_REMOVES if box.invert else _KEEPS,
        linewidth=1.1,
        label=f"{box.name}: inside {'removed' if box.invert else 'kept'}",
    )
