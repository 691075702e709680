"""The clouds that go through the pipeline together, and the count of what became of them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...backends.job import DEFAULT_OUTPUT
from ...errors import CloudError, ToolError
from ...geometry import IDENTITY
from ...memory import MEMORIES
from ...memory.frame import Frame
from ...pipeline import Pipeline, Result, Scan
from ...settings import Settings
from ...stages.transform import fixed_transform
from .streams import made_outputs

_log = logging.getLogger("gpu_cloud_node")

_LABELS = {key: label for kind in MEMORIES for key, label in kind.COUNTS.items()}


class NamedScans(NamedTuple):
    """One scan, or in a merge one for each input, with None for those that are missing."""

    name: str  # the file, or the topic and the time of recording
    scans: Sequence[Scan | None]
    time_ns: int = 0  # of recording
    errors: Mapping[str, CloudError] | None = None  # why outputs lack their TF or motion
    pose: np.ndarray | None = None  # map_from_sensor, where a file has one

    @property
    def present(self) -> dict[int, Scan]:
        return {index: scan for index, scan in enumerate(self.scans) if scan is not None}

    def mounts(self, settings: Settings, output: str = DEFAULT_OUTPUT) -> dict[int, np.ndarray]:
        """output_from_sensor for each scan that is present. It is identity where TF has none."""
        values, mounts = settings.every_output[output], {}
        for place, scan in self.present.items():
            found = (scan.own_frames or {}).get(output, {}).get(values["transform.target_frame"])
            found = scan.transform if output == DEFAULT_OUTPUT else found
            fixed = values["transform.source"] == "fixed"
            plain = fixed_transform(values, place) if fixed else IDENTITY
            mounts[place] = plain if found is None else found
        return mounts

    def run(self, pipeline: Pipeline, ground: bool = True) -> Result:
        return self.steps(pipeline, ground)[0]

    def steps(self, pipeline: Pipeline, ground: bool = True, **more: Any) -> tuple[Result, Frame]:
        """A `CloudError` names this frame."""
        try:
            scans = list(self.scans) if len(self.scans) > 1 else self.present[0]
            *_, frame = pipeline.steps(scans, ground=ground, **more)
            frame.errors.update(self.errors or {})
            return pipeline.result(frame), frame
        except CloudError as error:
            raise CloudError(f"{self.name}: {error}", error.reason) from None


class Tally:
    """Every input cloud is either in `clouds` or in `dropped`."""

    def __init__(self) -> None:
        self.clouds = self.frames = self.points_in = 0
        self.dropped: Counter[str] = Counter()
        self.backends: Counter[str] = Counter()
        self.notes: Counter[str] = Counter()
        # By output: its frames and points, and the frames that it alone lost, by reason.
        self._made: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._missed: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def drop(self, error: CloudError, clouds: int = 1) -> None:
        self.dropped[error.reason] += clouds
        _log.warning(f"dropped {error}")

    def add(self, frame: NamedScans, result: Result) -> None:
        stats = {name: one.stats for name, one in made_outputs(result).items()}
        first = next(iter(stats.values()), result.stats)
        self.frames += 1
        self.clouds += len(frame.present)
        self.points_in += first.points_in
        self.backends[first.backend] += 1
        self.notes["frames not deskewed"] += any(s.deskew == "uncorrected" for s in stats.values())
        for name, one in stats.items():
            self._made[name].update(frames=1, out=one.points_out, ground=one.points_ground)
        for name, error in result.errors.items():
            self._missed[name][error.reason] += 1
            _log.warning(f"dropped {frame.name} from {name}: {error}")

    def add_counts(self, counts: Mapping[str, int]) -> None:
        """The memories'. One with no label has been logged as an error."""
        for key, count in counts.items():
            if key in _LABELS:
                self.notes[_LABELS[key]] += count

    def check(self, strict: bool) -> None:
        """Raises `ToolError` where the run must write nothing."""
        dropped = sum(self.dropped.values())
        if dropped and (strict or not self.frames):
            cause = f"{dropped} of {dropped + self.clouds} clouds were dropped"
        elif not self.frames:
            cause = "the topic has no messages"
        elif strict and self._missed:
            cause = f"frames were dropped from {', '.join(self._missed)}"
        else:
            return
        raise ToolError(f"nothing written: {cause}")

    def lines(self) -> list[str]:
        dropped = sum(self.dropped.values())
        clouds = f"clouds: {self.clouds + dropped:,} in, {self.frames:,} out, {dropped:,} dropped"
        named = [name for name in {**self._made, **self._missed} if name != DEFAULT_OUTPUT]
        return [
            clouds + (f" ({_listed(self.dropped)})" if dropped else ""),
            f"points: {self.points_in:,} in, {self._points(DEFAULT_OUTPUT)}",
            *(f"{n}: {self._made[n]['frames']:,} frames, points: {self._points(n)}" for n in named),
            *(f"frames dropped from {n}: {_listed(why)}" for n, why in self._missed.items()),
            f"backend: {_listed(self.backends) if len(self.backends) > 1 else min(self.backends)}",
            *(f"{note}: {count:,}" for note, count in self.notes.items() if count),
        ]

    def _points(self, output: str) -> str:
        made = self._made[output]
        return f"{made['out']:,} out" + (f", {made['ground']:,} ground" if made["ground"] else "")


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())
