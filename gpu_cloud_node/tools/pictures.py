"""Draws a cloud before and after the pipeline, and a path over its map."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import ToolError
from ..memory.grid import OccupancyGrid
from ..optional import require
from .text import printable

FORMATS = (".png", ".jpg", ".jpeg", ".svg", ".pdf")

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_EDGES = [(a, b) for a in range(8) for b in range(a) if (a ^ b).bit_count() == 1]
_MOST_POINTS = 400_000  # in one panel; more only take longer
_WIDTH, _DPI = 13, 110  # inches, and pixels in one
_KEEPS, _REMOVES, _GROUND = "#e8710a", "#d01c3c", "#9d978c"


class CropOutline(NamedTuple):
    """A crop shape."""

    name: str
    low: Sequence[float]
    high: Sequence[float]
    invert: bool
    picture_from_box: np.ndarray
    lines: np.ndarray | None = None  # (N, 2, 3), for another shape than a box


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
    boxes: Sequence[CropOutline] = (),
    optical: bool = False,
) -> None:
    """Points are (N, 3), all in one frame. In an `optical` frame z looks ahead and y down."""
    _save(comparison(before, after, ground, boxes, optical), path)


def draw_path(path: Path, points: np.ndarray, positions: np.ndarray, optical: bool = False) -> None:
    """A map from above, coloured by height, and the positions along the way in it."""
    axes = _Axes(2, 0, 1, -1) if optical else _Axes(0, 1, 2, 1)
    points, view = _finite(points), [axes.across, axes.depth]
    points = points[np.argsort(axes.up * points[:, axes.height])]
    low, high = _extent(points, points[:0])
    low, high = np.minimum(low, positions.min(axis=0)), np.maximum(high, positions.max(axis=0))
    figure = require("matplotlib.figure").Figure((12, 9), dpi=_DPI, layout="constrained")
    panel = figure.subplots()
    colours = {"vmin": low[axes.height], "vmax": high[axes.height]}
    colours["cmap"] = "viridis" if axes.up > 0 else "viridis_r"
    _scatter(panel, points, view, c=points[:, axes.height], **colours)
    panel.plot(*positions[:, view].T, "-o", color=_REMOVES, markevery=[0], linewidth=1.6)
    length = np.linalg.norm(np.diff(positions, axis=0), axis=1).sum()
    panel.set_title(f"{len(positions):,} poses along {length:,.1f} m, starting at the dot")
    panel.set(xlabel=f"{'xyz'[axes.across]} (m)", ylabel=f"{'xyz'[axes.depth]} (m)", aspect="equal")
    panel.set_xlim(low[axes.across], high[axes.across])
    panel.set_ylim((low[axes.depth], high[axes.depth])[:: axes.up])
    _save(figure, path)


def is_comparison(path: Path) -> bool:
    """Whether this file is an earlier picture of `draw`'s, by its maker's name or its width."""
    if path.suffix.lower() in (".svg", ".pdf"):
        return b"Matplotlib" in path.read_bytes()
    try:
        with require("PIL.Image").open(path) as image:
            return bool(image.width == _WIDTH * _DPI)
    except OSError:
        return False


def draw_outputs(
    path: Path,
    outputs: Sequence[tuple[str, np.ndarray, np.ndarray]],
    grids: Sequence[tuple[str, OccupancyGrid]] = (),
) -> None:
    """A panel from above for each title: points and their ground, all to one scale, or a grid."""
    every = _finite(np.concatenate([points for _, points, _ in outputs] + [np.zeros((1, 3))]))
    reach = 1.1 * np.percentile(np.abs(every[:, :2]).max(axis=1), 90) or 1.0
    columns = min(len(outputs) + len(grids), 3)
    rows = -(-(len(outputs) + len(grids)) // columns)
    size = _WIDTH, _WIDTH / columns * rows + 0.3
    figure = require("matplotlib.figure").Figure(size, dpi=_DPI, layout="constrained")
    for number, (title, points, ground) in enumerate(outputs, 1):
        panel, points = figure.add_subplot(rows, columns, number), _finite(points)
        _scatter(panel, ground, [0, 1], color=_GROUND, alpha=0.35)
        points = points[np.argsort(points[:, 2])]
        _scatter(panel, points, [0, 1], c=points[:, 2], cmap="viridis")
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="x (m)")
        panel.set(ylabel="y (m)", title=_plain(title))
    for number, (title, grid) in enumerate(grids, len(outputs) + 1):
        (x, y), side = grid.origin, len(grid.data) * grid.resolution
        shades = np.array([0.7, 1.0, 0.0])[np.sign(grid.data) + 1]
        panel = figure.add_subplot(rows, columns, number)
        panel.imshow(
            shades, "gray", vmin=0, vmax=1, origin="lower", extent=(x, x + side, y, y + side)
        )
        panel.set(xlabel="x (m)", ylabel="y (m)", title=_plain(title))
    _save(figure, path)


def check_picture(path: Path) -> None:
    """Before the work that it shows."""
    if path.suffix.lower() not in FORMATS:
        raise ToolError(f"{path} has to end in one of {', '.join(FORMATS)}")
    require("matplotlib")


def _save(figure: Any, path: Path) -> None:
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
    boxes: Sequence[CropOutline] = (),
    optical: bool = False,
) -> Any:
    """The matplotlib figure. Its four panels share their limits and their colours for height."""
    axes = _Axes(2, 0, 1, -1) if optical else _Axes(0, 1, 2, 1)
    before, after = _finite(before), _finite(after)
    low, high = _extent(before, after if ground is None else np.concatenate([after, ground]))
    middle, (width, depth, height) = (low + high) / 2, (high - low)[list(axes[:3])]
    width = max(width, depth, height / 0.8)
    shapes = max(depth / width, 0.35), max(height / width, 0.2)  # each row's height to its width
    size = _WIDTH, 6.1 * sum(shapes) + 1.0
    figure = require("matplotlib.figure").Figure(size, dpi=_DPI, layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="row", height_ratios=shapes)
    colours = {"vmin": low[axes.height], "vmax": high[axes.height]}
    colours["cmap"] = "viridis" if axes.up > 0 else "viridis_r"
    split = "" if ground is None else f", and {len(ground):,} of ground in grey"
    titles = f"Before: {len(before):,} valid points", f"After: {len(after):,} points{split}"

    for (row, vertical), column in product(enumerate((axes.depth, axes.height)), (0, 1)):
        panel, view = grid[row, column], [axes.across, vertical]
        if column and ground is not None:
            _scatter(panel, ground, view, color=_GROUND)
        points = (before, after)[column]
        points = points[:: len(points) // _MOST_POINTS + 1]
        points = points[np.argsort(axes.up * points[:, axes.height])]  # the highest on top
        _scatter(panel, points, view, c=points[:, axes.height], **colours)
        outlines = [_outline(panel, box, view, low, high) for box in boxes]
        half = np.array([-width, width]) / 2
        sign = axes.up if row else (-1 if optical else 1)
        panel.set_xlim(middle[axes.across] + half)
        panel.set_ylim(middle[vertical] + sign * shapes[row] * half)
        panel.set_aspect("equal")
        if not column:
            panel.set_ylabel(f"{('from above', 'from the side')[row]}\n{'xyz'[vertical]} (m)")
        if row:
            panel.set_xlabel(f"{'xyz'[axes.across]} (m)")
        else:
            panel.set_title(titles[column])
    if boxes:
        # Given outright, because matplotlib leaves out a line's own label that starts with _.
        labels = [f"{_plain(b.name)}: inside {'removed' if b.invert else 'kept'}" for b in boxes]
        grid[0, 1].legend(outlines, labels, loc="upper right", fontsize="small", framealpha=0.9)
    return figure


def _plain(text: str) -> str:
    """matplotlib takes what lies between two $ for a formula."""
    return printable(text).replace("$", r"\$")


def _finite(points: np.ndarray) -> np.ndarray:
    return points[np.isfinite(points).all(axis=1)]


def _extent(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Around the output and the input next to it. A few far returns would shrink all the rest."""
    before = before if len(before) else np.zeros((1, 3))
    low, high = np.percentile(before, [0.2, 99.8], axis=0)
    if len(after) > 1:
        near, far = np.percentile(after, [0.2, 99.8], axis=0)
        reach = 0.12 * (far - near).max()
        low, high = np.clip(low, near - reach, near), np.clip(high, far, far + reach)
    margin = 0.02 * ((high - low).max() or 50.0)
    return low - margin, high + margin


def _scatter(panel: Any, points: np.ndarray, view: list[int], **style: Any) -> None:
    panel.scatter(*points[:, view].T, s=1.8, linewidths=0, rasterized=True, **style)


def _outline(
    panel: Any, box: CropOutline, view: list[int], low: np.ndarray, high: np.ndarray
) -> Any:
    # An open side ends well outside the picture.
    matrix = box.picture_from_box
    centre, reach = np.linalg.solve(matrix, [*(low + high) / 2, 1])[:3], 10 * (high - low).max()
    ends = np.clip([box.low, box.high], centre - reach, centre + reach)
    edges = ends[_CORNERS, range(3)][np.array(_EDGES)] if box.lines is None else box.lines
    lines = np.full((len(edges), 3, 2), np.nan)  # NaN lifts the pen
    lines[:, :2] = (edges @ matrix[:3, :3].T + matrix[:3, 3])[..., view]
    colour = _REMOVES if box.invert else _KEEPS
    return panel.plot(*lines.reshape(-1, 2).T, color=colour, linewidth=1.1)[0]
