"""One sensor's cloud with what the caller knows about its pose."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..cloud import Cloud
from .motion import Motion


class Scan(NamedTuple):
    """Matrices are 4x4. See `Pipeline.process` for the meaning of each member."""

    cloud: Cloud
    transform: Any = None
    motion: Motion | None = None
    body_from_sensor: Any = None
    frames: Mapping[str, Any] | None = None
