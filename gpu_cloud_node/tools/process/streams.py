"""The series of clouds or laser scans that the settings give: one for each of the node's topics."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...backends.job import DEFAULT_OUTPUT
from ...pipeline import Result
from ...settings import Settings


class Stream(NamedTuple):
    output: str  # its name; `output` for the default one
    is_ground: bool
    is_scan: bool

    @property
    def is_named(self) -> bool:
        return self.output != DEFAULT_OUTPUT

    @property
    def topic(self) -> str:
        """As the node calls it."""
        if self.is_ground:
            return f"{self.output}/ground" if self.is_named else "ground"
        return self.output

    def of(self, result: Result) -> Any:
        """This frame's cloud or scan; None where the output failed."""
        own = made_outputs(result).get(self.output)
        return own and (own.ground if self.is_ground else own.scan if self.is_scan else own.cloud)


def output_settings(settings: Settings) -> dict[str, Settings]:
    return {DEFAULT_OUTPUT: settings, **settings.outputs}


def made_outputs(result: Result) -> dict[str, Result]:
    every = {DEFAULT_OUTPUT: result, **result.outputs}
    return {name: own for name, own in every.items() if name not in result.errors}


def points_of(result: Result) -> np.ndarray:
    """The output's points, or its scan's returns, as (N, 3)."""
    if (scan := result.scan) is None:
        return result.cloud.xyz()
    hits = np.flatnonzero(np.isfinite(scan.ranges) & (scan.ranges <= scan.range_max))
    angles = scan.angle_min + scan.angle_increment * hits
    return scan.ranges[hits, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])


def streams_of(settings: Settings, ground_asked: bool) -> Iterator[Stream]:
    """A scan needs the ground only for its heights, so its ground is written only if asked for."""
    for name, own in output_settings(settings).items():
        is_scan = own["output.type"] == "scan"
        yield Stream(name, False, is_scan)
        if own["ground.mode"] != "none" and (ground_asked or not is_scan):
            yield Stream(name, True, False)
