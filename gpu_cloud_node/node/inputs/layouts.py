"""Tries new settings on the fields that the inputs are known to have."""

from collections.abc import Sequence

import numpy as np

from ...backends.job import DEFAULT_OUTPUT, Inputs, Request
from ...cloud import Cloud, Layout
from ...errors import SettingsError
from ...memory.frame import Frame
from ...pipeline import Scan
from ...pipeline.jobs import Planner
from ...settings import Settings


def check_layouts(new: Settings, old: Settings, layouts: Sequence[Layout | None]) -> None:
    """Refuses a change that would drop every such cloud. A fault that was there already may stay,
    so that several can be mended one by one."""
    if new["merge.inputs"] == old["merge.inputs"] and any(layouts):
        before = _faults(old, layouts)
        for name, fault in _faults(new, layouts).items():
            if name not in before:
                lead = "" if name == DEFAULT_OUTPUT else f"outputs.{name}: "
                raise SettingsError(f"{lead}{fault}")


def _faults(settings: Settings, layouts: Sequence[Layout | None]) -> dict[str, str]:
    """By output, for clouds with no points."""
    nothing, planner = np.empty(0, np.uint8), Planner(settings)
    scans = {i: Scan(Cloud(nothing, layout, 0, 1)) for i, layout in enumerate(layouts) if layout}
    frame = Frame(Inputs(scans, tuple(layouts), len(layouts) > 1), None)
    planner.job(frame, planner.tasks(None, Request()))
    return {name: str(error) for name, error in frame.errors.items() if error.reason == "settings"}
