"""One frame on its way through the pipeline. Each step reads what the steps before it left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backends.job import BranchJob, Inputs
from ..errors import CloudError
from ..formats.products import Product

if TYPE_CHECKING:
    from ..pipeline import Result
    from .localization.localization import Localization
    from .odometry.odometry import Odometry


class Frame:
    odometry: Odometry | None = None  # of the default output's frame
    base_odometry: Odometry | None = None  # of odometry.base_frame, as the node gives it
    localization: Localization | None = None  # of the default output's frame
    base_localization: Localization | None = None  # of the base, and only while it is tracked
    not_deskewed = ""  # why the motion that the scans were given is no real one

    def __init__(self, inputs: Inputs, wanted: frozenset[str] | None) -> None:
        self.inputs, self.wanted = inputs, wanted
        # By output. One that is taken out of `results` is made again.
        self.results: dict[str, Result] = {}
        self.jobs: dict[str, BranchJob] = {}
        self.errors: dict[str, CloudError] = {}  # by the output or the memory that failed
        # For each fixed frame that a memory gives: frame_from_sensor, by place in the merge.
        self.poses: dict[str, Mapping[int, np.ndarray]] = {}
        self.products: list[tuple[Product, Any]] = []  # what is ready to go out, in order
        # From the memories, for the diagnostics and the log. A key starts with the memory's name.
        self.counts: dict[str, int] = {}  # what this frame adds to each total
        self.status: dict[str, Any] = {}
        self.warnings: dict[str, str] = {}  # a sentence for each kind of problem

    @property
    def made(self) -> dict[str, Result]:
        """The results that may go out."""
        made = self.results.copy()
        for name in self.errors:
            made.pop(name, None)
        return made
