"""The picture of time against cloud size and against leaf size."""

import sys
from pathlib import Path

from .report import Table
from .sections.scaling import LEAF_COLUMN, POINTS_COLUMN

_COLOURS = {"CUDA": "#2a7d2e", "NumPy": "#1f5fa8", "PCL": "#b3402a", "Thrust": "#8a5fb0"}


def plot(tables: list[Table], path: Path) -> None:
    tables = [table for table in tables if table.header[0] in (POINTS_COLUMN, LEAF_COLUMN)]
    if not tables:
        return
    try:
        from matplotlib.figure import Figure
    except ImportError:
        print("No plot: pip install matplotlib", file=sys.stderr)
        return
    figure = Figure(figsize=(4.6 * len(tables), 4.2), layout="constrained")
    for axes, table in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables):
        for column, name in enumerate(table.header):
            series = [(row[0], row[column]) for row in table.rows if row[column] is not None]
            if name.endswith(" p50") and series:
                style = "o--" if "Hz" in name else "o-"
                colour = _COLOURS[name.split()[0]]
                axes.loglog(*zip(*series), style, color=colour, ms=4, label=name[: -len(" p50")])
        axes.set(xlabel=table.header[0], ylabel="Median time, host to host (ms)")
        axes.set_title(table.title.partition(":")[0], fontsize=10)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, high / 12), high)  # at least a decade, so that flat looks flat
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    figure.savefig(path, dpi=110)
