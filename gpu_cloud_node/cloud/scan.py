"""One sensor's cloud with what the caller knows about its pose."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from .cloud import Cloud

if TYPE_CHECKING:
    from ..motion.imu import ImuTrack


class Motion(Protocol):
    """How the body that carries a sensor moves."""

    def covers(self, start_ns: int, end_ns: int, max_gap: float) -> bool:
        """Whether the motion is known over this time, with no gap above `max_gap` seconds."""

    def poses(self, stamp_ns: int, offsets: np.ndarray) -> np.ndarray:
        """(N, 4, 4) poses of the body in any one fixed frame, at rising seconds from the stamp."""


class Feed(Protocol):
    """The samples of one of the odometry's aids. They may go on coming after a scan was made."""

    @property
    def name(self) -> str: ...

    @property
    def body_from_sensor(self) -> Any:
        """None where the samples describe the sensor itself."""

    @property
    def latest_ns(self) -> int | None: ...

    def during(self, start_ns: int, end_ns: int) -> Motion | None:
        """What there is for this time. It need not cover all of it."""

    def why_not(self, start_ns: int, end_ns: int) -> str:
        """The likely reason that this time is not covered, and what to do."""


class Scan(NamedTuple):
    """Matrices are 4x4. See `Pipeline.process` for the meaning of each member."""

    cloud: Cloud
    transform: Any = None
    motion: Motion | None = None
    body_from_sensor: Any = None
    frames: Mapping[str, Any] | None = None
    origin: Sequence[float] | None = None
    own_frames: Mapping[str, Mapping[str, Any]] | None = None
    imu: "ImuTrack | None" = None
    feeds: Mapping[str, Feed] | None = None  # by aid; they take the place of `imu` and `motion`
