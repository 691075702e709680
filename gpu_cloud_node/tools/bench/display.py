"""Markdown tables, and the name of the machine that a figure came from."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

Cell = str | int | float | None


def markdown(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Padded, so that it reads in a terminal too."""
    cells = [[text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def text(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 999.5 else f"{cell:#.3g}".rstrip(".")
    if isinstance(cell, int):
        return f"{cell:,}"
    return "-" if cell is None else " ".join(cell.replace("|", "/").split())


def hardware(device: int = 0) -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "CPU": f"{model[1] if model else platform.machine()}, {cores} cores",
        "GPU": _gpu(device),
        "Software": f"Python {platform.python_version()}, NumPy {np.__version__}, "
        f"{platform.system()} {platform.release()}",
    }


def _gpu(device: int) -> str:
    try:
        import cupy

        name = cupy.cuda.runtime.getDeviceProperties(device)["name"].decode()
        major, minor = divmod(cupy.cuda.runtime.driverGetVersion() // 10, 100)
    except Exception:  # a broken CUDA install can raise anything; the backend reports the cause
        return "none usable"
    return f"{name}, driver for CUDA {major}.{minor}, CuPy {cupy.__version__}"
