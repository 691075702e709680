"""From arriving clouds to frames: each by itself, or those of several sensors together."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..cloud import Cloud
from ..errors import CloudError
from ..settings import Settings
from ..stages.deskew.point_time import find_point_time
from .cloud_set import Arrival, CloudSet, Ledger
from .window import Interval, MergeWindow


class Single:
    """One input. It does as little as it can, as every call adds to each cloud's latency."""

    deadline = None

    def __init__(self) -> None:
        self._frames: deque[CloudSet] = deque()

    def __len__(self) -> int:
        return len(self._frames)

    def configure(self, settings: Settings) -> None:
        pass

    def add(self, index: int, arrival: Arrival) -> Cloud | None:
        self._frames.append(CloudSet([arrival.cloud], arrival.time, arrival.name))
        return arrival.cloud

    def overdue(self, now: float) -> list[int]:
        return []

    def pop(self, now: float) -> CloudSet | None:
        return self._frames.popleft() if self._frames else None

    def clear(self) -> None:
        self._frames.clear()


class Merged:
    """Several inputs, matched by when their points were taken."""

    def __init__(self, ledger: Ledger, topics: Sequence[str]) -> None:
        self._ledger, self._topics, self._settings = ledger, topics, Settings()
        self._window: MergeWindow[Arrival] = MergeWindow(len(topics), 0.0)
        self._leads_ns = [0] * len(topics)  # from each input's stamp to its first point

    def __len__(self) -> int:
        return len(self._window)

    @property
    def deadline(self) -> float | None:
        return self._window.deadline

    def configure(self, settings: Settings) -> None:
        self._settings, self._window.window = settings, settings["merge.window"]

    def add(self, index: int, arrival: Arrival) -> Cloud | None:
        cloud, offsets = arrival.cloud, self._settings["merge.stamp_offsets"]
        if offsets and offsets[index]:
            cloud = replace(cloud, stamp_ns=max(cloud.stamp_ns + round(offsets[index] * 1e9), 0))
        sweep = self._sweep(index, cloud, arrival.time)
        if self._window.add(index, sweep, arrival._replace(cloud=cloud)):
            return cloud
        cause = f"{arrival.name or self._topics[index]} came after its frame had gone"
        self._ledger.drop("late", f"{cause}; raise merge.window, or check the sensor's clock")
        return None

    def overdue(self, now: float) -> list[int]:
        absent = self._window.absent
        deadline = self._window.deadline if absent else None
        return absent if deadline is not None and deadline <= now else []

    def pop(self, now: float) -> CloudSet | None:
        group = self._window.pop(now)
        if group is None:
            return None
        present = [arrival for arrival in group.items if arrival]
        frame = CloudSet(
            clouds=[arrival.cloud if arrival else None for arrival in group.items],
            arrived=max(arrival.time for arrival in present),
            name=" and ".join(arrival.name for arrival in present if arrival.name),
            whole=not group.missing,
        )
        for topic in (self._topics[index] for index in group.missing):
            self._ledger.counts[f"missing.{topic}"] += 1
            self._ledger.warn(
                f"missing {topic}",
                f"{frame.where}frames go out without {topic}; check its driver and that its "
                f"stamps match the others', or raise merge.window",
            )
        return frame

    def clear(self) -> None:
        self._window.clear()

    def _sweep(self, index: int, cloud: Cloud, arrived: float) -> Interval:
        """Drivers stamp a sweep's start or its end, so its point times say when it began.

        A cloud without usable times is taken to be stamped as the one before it was.
        """
        length_ns = 0
        if len(cloud):
            with suppress(CloudError):
                time = find_point_time(cloud, self._settings)
                self._leads_ns[index] = round(time.start * 1e9)
                length_ns = round((time.end - time.start) * 1e9)
        return Interval(cloud.stamp_ns + self._leads_ns[index], arrived, length_ns)
