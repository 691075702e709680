"""Runs each frame through the pipeline, and keeps the count and the trajectory."""

from typing import Any

from ...errors import CloudError
from ...formats.products import Product
from ...memory.frame import Frame
from ...pipeline import Pipeline, Result
from ...settings import Settings
from .frame import NamedScans, Tally
from .trajectory import Trajectory


class Runner:
    def __init__(self, settings: Settings, trajectory: Trajectory) -> None:
        self.settings, self.trajectory, self.tally = settings, trajectory, Tally()
        self._pipeline: Pipeline | None = None  # starts late, so that bad input is the only message

    def run(self, scans: NamedScans, whole: bool = False) -> tuple[Result, Frame]:
        """With `whole`, one output's error is the frame's."""
        self._pipeline = self._pipeline or Pipeline(self.settings)
        result, frame = scans.steps(self._pipeline)
        if whole and result.errors:
            name, error = next(iter(result.errors.items()))
            raise CloudError(f"{scans.name}: {name}: {error}", error.reason)
        self.tally.add(scans, result)
        self.tally.add_counts(frame.counts)
        of_output, base = frame.odometry, frame.base_odometry
        if "localization" not in self._pipeline.memories and of_output and base:
            self.trajectory.add(result, of_output, base)
        elif frame.localization and frame.base_localization:
            self.trajectory.add(result, frame.localization, frame.base_localization)
        return result, frame

    def carry(self) -> list[tuple[Product, Any]]:
        """The poses between sweeps that the recording's aids have reached."""
        return self._pipeline.carry() if self._pipeline else []

    def close(self) -> None:
        if self._pipeline is not None:
            self._pipeline.close()
