"""What waits, and who is told of what is lost."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from ..backends.job import ground_topic
from ..cloud import Cloud
from ..errors import CloudError
from ..pipeline import Scan


class NotYet(CloudError):
    """Something that a cloud needs may still arrive."""


class Ledger(Protocol):
    """Counts and logs: the node's health, or a command's tally."""

    counts: Counter[str]

    def drop(self, reason: str, cause: str, clouds: int = 1) -> None: ...

    def drop_for(self, error: Exception, clouds: int = 1, where: str = "") -> None: ...

    def warn(self, kind: str, sentence: str) -> None: ...


class Arrival(NamedTuple):
    cloud: Cloud
    time: float  # seconds on the clock that timeouts run on
    name: str = ""  # for messages, where each cloud is named


@dataclass(eq=False)
class CloudSet:
    """The clouds of one frame: a place for each input, with None where it has no cloud."""

    clouds: list[Cloud | None]
    arrived: float  # when its last cloud did
    name: str = ""
    whole: bool = True  # False once it lacks a cloud that it should have had
    not_before: float = float("-inf")  # it is held until then, though nothing is missing
    # Filled in when the waiting is over:
    wanted: Collection[str] | None = None  # topics, as `Pipeline.process` takes them
    scans: list[Scan | None] = field(default_factory=list)
    errors: dict[str, CloudError] = field(default_factory=dict)  # by output that cannot be made

    def __len__(self) -> int:
        return sum(cloud is not None for cloud in self.clouds)

    @property
    def stamp_ns(self) -> int:
        return min(cloud.stamp_ns for cloud in self.clouds if cloud is not None)

    @property
    def frame_id(self) -> str:
        """Of its first cloud."""
        return next(cloud.frame_id for cloud in self.clouds if cloud is not None)

    def wants(self, output: str) -> bool:
        """Whether the output's own topic or its ground's is wanted."""
        return self.wanted is None or output in self.wanted or ground_topic(output) in self.wanted

    @property
    def where(self) -> str:
        """The start of a message about it."""
        return f"{self.name}: " if self.name else ""
