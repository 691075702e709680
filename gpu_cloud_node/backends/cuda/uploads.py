"""Places input clouds in device memory, at the frame or ahead of it."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from cupy.cuda import Stream

from ...cloud import Cloud
from ...errors import CloudError
from ..job import MAX_INPUTS
from .memory import PinnedBuffer
from .source import aligned
from .staging import Stager
from .workspace import Workspace


class _Early(NamedTuple):
    cloud: weakref.ref[Cloud]  # a cloud that its owner has let go gives its room back
    data: np.ndarray  # held until the copy is done, so that its owner cannot reuse it sooner
    start: int
    end: int
    stream: Stream


class Uploads:
    def __init__(self, workspace: Workspace, mapped: bool, stager: Stager, gpu: int) -> None:
        self._memory, self._mapped, self._stager, self._gpu = workspace.device, mapped, stager, gpu
        self._device = 0
        self._allocate(workspace.row_bytes)
        self._idle_streams = [Stream(non_blocking=True) for _ in range(2 * MAX_INPUTS)]
        self._early: list[_Early] = []

    def prefetch(self, cloud: Cloud) -> None:
        """Upload on a stream of its own, if there is room. Otherwise `place` uploads."""
        for stale in [early for early in self._early if early.cloud() in (None, cloud)]:
            self._finish(stale)
        start = None if cloud.on_device else self._room(len(cloud.payload), [])
        if start is not None and self._idle_streams:
            stream = self._idle_streams.pop()
            self._copy(cloud, start, stream)
            self._stager.finish()
            end = start + len(cloud.payload)
            self._early.append(_Early(weakref.ref(cloud), cloud.payload, start, end, stream))

    def place(self, clouds: Sequence[Cloud], stream: Stream) -> list[int]:
        """Device addresses that hold the clouds for work queued on `stream`, until it is done."""
        first = clouds[0]
        if len(clouds) == 1 and not (
            self._early or first.on_device or len(first.payload) > self._size
        ):
            self._copy(first, 0, stream)
            return [self._base]
        spans = self._use_early(clouds)
        addresses = []
        for place, cloud in enumerate(clouds):
            if cloud.on_device:
                addresses.append(self._on_device(cloud, stream))
                continue
            if place in spans:
                addresses.append(self._base + spans[place][0])
                continue
            start = self._room(len(cloud.payload), list(spans.values()))
            if start is None:  # early uploads are in the way, or the points are very wide
                self._stager.finish()
                stream.synchronize()
                for early in list(self._early):
                    self._finish(early)
                size = sum(aligned(len(each.payload)) for each in clouds)
                if size > self._size:
                    self._allocate(size + size // 8)
                return self.place(clouds, stream)
            self._copy(cloud, start, stream)
            spans[place] = start, start + len(cloud.payload)
            addresses.append(self._base + start)
        return addresses

    def _on_device(self, cloud: Any, stream: Stream) -> int:
        if (gpu := cloud.data.device.id) != self._gpu:
            raise CloudError(
                f"the cloud is on GPU {gpu}, but cuda.device is {self._gpu}", "settings"
            )
        cloud.order_before(stream.ptr)
        return int(cloud.data.data.ptr)

    def _allocate(self, size: int) -> None:
        pinned = PinnedBuffer(size)
        old, self._device = self._device, 0 if self._mapped else self._memory.allocate(size)
        self._size, self._pinned = size, pinned
        self._base = self._device or pinned.device_address
        if old:
            self._memory.release(old)

    def _use_early(self, clouds: Sequence[Cloud]) -> dict[int, tuple[int, int]]:
        spans = {}
        for early in list(self._early):
            cloud = early.cloud()
            if cloud is None or cloud in clouds:
                self._finish(early)
                if cloud is not None:
                    spans[clouds.index(cloud)] = early.start, early.end
        return spans

    def _finish(self, early: _Early) -> None:
        early.stream.synchronize()
        self._early = [other for other in self._early if other is not early]
        self._idle_streams.append(early.stream)

    def _room(self, size: int, taken: list[tuple[int, int]]) -> int | None:
        """The first place for `size` bytes, clear of `taken` and of the early uploads."""
        start = 0
        for begin, end in sorted(taken + [(early.start, early.end) for early in self._early]):
            if start + size <= begin:
                break
            start = max(start, aligned(end))
        return start if start + size <= self._size else None

    def _copy(self, cloud: Cloud, start: int, stream: Stream) -> None:
        if len(cloud.payload):
            pinned, device = self._pinned.address + start, self._device and self._device + start
            self._stager.start(cloud.payload, pinned, device, stream.ptr)
