"""The clouds between arrival and processing: in order, bounded, and each one accounted for."""

from collections import deque
from collections.abc import Callable
from statistics import median_low

from ..cloud import Cloud
from ..pipeline import Scan
from ..pipeline.window import MergeWindow
from ..settings import Settings
from .health import Health
from .scans import Frame, ScanMaker, Wait

_MAX_FRAMES = 64  # waiting, and ready, whatever the timeouts and the QoS are
_MAX_LAG = 0.1  # seconds of work that may stand before the newest frame


class Backlog:
    """A cloud passes the merge window, then waits for TF and motion, then is ready.

    `fetch` has an input `add` what it holds unread, before a frame closes without it.
    """

    def __init__(self, health: Health, maker: ScanMaker, fetch: Callable[[int], None]) -> None:
        self.keeps_all = False  # serve every frame, however far behind
        self.costs: deque[float] = deque([0.0], maxlen=5)  # seconds that the last frames took
        self._health, self._maker, self._fetch = health, maker, fetch
        self._topics: list[str] = []
        self._window: MergeWindow[tuple[Cloud, float]] | None = None
        self._waiting: deque[Frame] = deque()
        self._wait_until: float | None = None
        self._ready: deque[tuple[Frame, list[Scan | None]]] = deque()

    def __len__(self) -> int:
        """The clouds in all three stages."""
        frames = (*self._waiting, *(frame for frame, _ in self._ready))
        return sum(map(len, frames)) + len(self._window or ())

    @property
    def deadline(self) -> float | None:
        """When a wait ends, on the steady clock."""
        deadlines = (self._wait_until, self._window.deadline if self._window else None)
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    @property
    def awaits_poses(self) -> bool:
        return self._wait_until is not None

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def configure(self, settings: Settings, topics: list[str]) -> None:
        self._maker.settings = settings
        if topics != self._topics:
            self.clear("reconfigured", "merge.inputs changed while it waited")
            self._topics = topics
            self._window = MergeWindow(len(topics), 0.0) if len(topics) > 1 else None
        if self._window is not None:
            self._window.window = settings["merge.window"]
        while self._ready:  # the new settings may need other transforms
            self._waiting.appendleft(self._ready.pop()[0])

    def add(self, index: int, cloud: Cloud, now: float) -> bool:
        """Whether the cloud was kept."""
        if self._window is None:
            self._waiting.append(Frame([cloud], now))
        elif not self._window.add(index, cloud.stamp_ns, (cloud, now), now):
            cause = f"{self._topics[index]} came after its frame had gone"
            self._health.drop("late", f"{cause}; raise merge.window, or check the sensor's clock")
            return False
        return True

    def pop(self, now: float) -> tuple[Frame, list[Scan | None]] | None:
        """The next frame to process, if one is ready."""
        self._close_windows(now)
        self._resolve(now)
        cost = median_low(self.costs)
        most = _MAX_FRAMES if self.keeps_all else min(1 + _MAX_LAG / max(cost, 1e-6), _MAX_FRAMES)
        while len(self._ready) > most:
            cause = f"a frame takes {cost * 1e3:.0f} ms and newer ones wait"
            advice = "lower the input's rate, or use the GPU, fewer stages or a larger leaf"
            self._health.drop("overload", f"{cause}; {advice}", len(self._ready.popleft()[0]))
        return self._ready.popleft() if self._ready else None

    def clear(self, reason: str, cause: str) -> None:
        self._health.drop(reason, cause, len(self))
        self._waiting.clear()
        self._ready.clear()
        self._wait_until = None
        if self._window is not None:
            self._window.clear()

    def _close_windows(self, now: float) -> None:
        while (window := self._window) and (deadline := window.deadline) is not None:
            for index in window.absent if deadline <= now else ():
                self._fetch(index)  # it may have come while the node was busy
            items = window.pop(now)
            if items is None:
                return
            arrived = max(item[1] for item in items if item)
            self._waiting.append(Frame([item[0] if item else None for item in items], arrived))
            for topic, item in zip(self._topics, items):
                if item is None:
                    self._health.counts[f"missing.{topic}"] += 1
                    self._health.warn(
                        f"missing {topic}",
                        f"frames go out without {topic}; check its driver and that its stamps "
                        f"match the others', or raise merge.window",
                    )

    def _resolve(self, now: float) -> None:
        self._wait_until = None
        while self._waiting:
            frame = self._waiting[0]
            try:
                scans = self._maker.scans(frame, now)
                if len(frame):
                    self._ready.append((frame, scans))
            except Wait as wait:
                if len(self._waiting) <= _MAX_FRAMES:
                    self._wait_until = wait.until
                    return
                cause = f"{_MAX_FRAMES} newer frames wait for TF or motion too"
                advice = "check that they arrive, or lower transform.timeout and deskew.timeout"
                self._health.drop("queue_full", f"{cause}; {advice}", len(frame))
            self._waiting.popleft()
