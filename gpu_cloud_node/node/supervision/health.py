"""What the node has done and what is wrong now. The log and the diagnostics both draw on it."""

import re
from collections import Counter, deque
from collections.abc import Collection, Mapping
from time import monotonic
from typing import Any, NamedTuple

from ...backends.job import DEFAULT_OUTPUT
from ...errors import CloudError
from ...memory.frame import Frame
from ...pipeline import Stats
from ...pipeline.notices import kind_of
from ...pipeline.steps import as_cloud_error
from ..log import log

_GROUPS: tuple[str, ...] = ("missing.", "outputs.", "on_result.")
HOLD = 5.0  # seconds that a problem stays in the diagnostics, and between its lines in the log
# The kinds of problem that missing TF or motion causes.
_POSE_KINDS = re.compile(r"not deskewed|\b(deskew|transform)$")


class FrameTimes(NamedTuple):
    processing_ms: float  # in the pipeline
    latency_ms: float  # from taking the frame's last cloud to the end of publishing
    age_ms: float  # from the stamp to the end of publishing, on the node's clock


class Health:
    """Clouds are counted as they came in, so a merged frame counts once for each of its sensors."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.drops: Counter[str] = Counter()
        self.timings: deque[FrameTimes] = deque(maxlen=200)
        self.last: Stats | None = None  # of the first output that the last frame made
        self.outputs: dict[str, Stats] = {}  # of each output's last frame
        self.status: dict[str, Any] = {}  # the memories' latest values
        self.groups = _GROUPS  # of the counts that show once they exist
        self._problems: dict[str, tuple[str, float]] = {}  # the sentence, and when it lapses
        self._logged: dict[str, float] = {}
        self.starting = True  # since subscribing, no frame has had all its TF and motion

    def drop(self, reason: str, cause: str, clouds: int = 1) -> None:
        if clouds:
            self.drops[reason] += clouds
            total = self.drops[reason]
            self.warn(f"drop {reason}", f"dropped a cloud ({reason}, {total} so far): {cause}")

    def drop_for(self, error: Exception, clouds: int = 1, where: str = "") -> None:
        fault = as_cloud_error(error)
        self.drop(fault.reason, f"{where}{fault}", clouds)

    def drop_output(self, output: str, error: CloudError) -> None:
        """For a frame that went out on other outputs."""
        key = f"outputs.{output}.dropped.{error.reason}"
        self.counts[key] += 1
        self.warn(
            key, f"{output} lost a frame ({error.reason}, {self.counts[key]} so far): {error}"
        )

    def published(self, clouds: int, made: Mapping[str, Stats], timing: FrameTimes) -> None:
        """`made` goes by output, and has at least one."""
        self.counts["published"] += clouds
        self.counts["frames"] += 1
        for deskew in {stats.deskew for stats in made.values()} - {"off"}:
            self.counts[f"deskew_{deskew}"] += 1
        self.timings.append(timing)
        self.last = next(iter(made.values()))
        self.outputs.update(made)
        for output, stats in made.items():
            self.counts[f"outputs.{output}.frames"] += 1
            for warning in stats.warnings:  # the pipeline has logged them
                sentence = warning if output == DEFAULT_OUTPUT else f"{output}: {warning}"
                self._problems[kind_of(warning)] = sentence, monotonic() + HOLD

    def note_memories(self, frame: Frame) -> None:
        self.counts.update(frame.counts)
        self.status.update(frame.status)
        for kind, sentence in frame.warnings.items():
            self.warn(kind, sentence)

    def note_poses_served(self) -> None:
        """The first sweep often predates the first TF or motion. That is over once these serve."""
        if self.starting:
            self.starting = False
            for kind in list(filter(_POSE_KINDS.search, self._problems)):
                self.retract(kind)

    def keep(self, outputs: Collection[str], memories: Collection[str]) -> None:
        """Show these from now on, and no others. A memory's counts stay."""
        memories = {name.partition(".")[0] for name in memories}  # `grid.near` is under `grid`
        self.groups = tuple({*self.groups, *(f"{name}." for name in memories)})
        self.status = {k: v for k, v in self.status.items() if k.partition(".")[0] in memories}
        self.outputs = {name: stats for name, stats in self.outputs.items() if name in outputs}
        for key in list(self.counts):
            if key.startswith("outputs.") and key.split(".")[1] not in outputs:
                del self.counts[key]
        for name in outputs:
            self.counts[f"outputs.{name}.frames"] += 0

    def warn(self, kind: str, sentence: str, hold: float = HOLD) -> None:
        """Note a problem. Only the latest of each kind is shown."""
        now = monotonic()
        self._problems[kind] = sentence, now + hold
        if kind not in self._logged or now - self._logged[kind] >= HOLD:
            self._logged[kind] = now
            log.warning(sentence)

    def shows(self, kind: str) -> bool:
        return kind in self._problems and self._problems[kind][1] > monotonic()

    def retract(self, kind: str) -> None:
        self._problems.pop(kind, None)

    def problems(self) -> list[str]:
        now = monotonic()
        self._problems = {kind: p for kind, p in self._problems.items() if p[1] > now}
        return [sentence for sentence, _ in self._problems.values()]
