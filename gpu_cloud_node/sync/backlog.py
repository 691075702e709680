"""The clouds between arrival and processing: in order, bounded, and each one accounted for."""

from collections import deque
from collections.abc import Collection, Sequence
from itertools import islice
from statistics import median_low

from ..cloud import Cloud
from ..settings import Settings
from .cloud_set import Arrival, CloudSet, Ledger
from .grouping import Merged, Single
from .motions import Motions
from .poses import needs_samples
from .scans import ScanMaker, Wait
from .timeline import JUMP_NS
from .transforms import TransformTree
from .window import MAX_FRAMES

_MAX_LAG = 0.1  # seconds of work that may stand before the newest frame
_JUMP_HOLD = 0.1  # seconds for TF and motion to follow a cloud back in time
_IDLE = 2.0  # seconds without a cloud, after which none is taken to be queued elsewhere


class Backlog:
    """A cloud is `add`ed, joins the other sensors' in `group`, gets its TF and motion in
    `resolve`, and leaves by `pop`. Each `now` is in seconds on the clock of the arrivals.

    Feed `transforms` and `motions` as their messages come. Unless it is `live`, nothing is
    dropped to keep up.
    """

    def __init__(self, ledger: Ledger, live: bool = True) -> None:
        self.transforms = TransformTree()
        self.motions = Motions(self.transforms)
        self.keeps_all = False  # serve every frame, however far behind
        self.costs: deque[float] = deque([0.0], maxlen=5)  # seconds that the last frames took
        self._ledger, self._live = ledger, live
        self._maker = ScanMaker(ledger, self.transforms, self.motions, live)
        self._topics: list[str] = []
        self._inputs: Single | Merged = Single()
        self._waiting: deque[CloudSet] = deque()
        self._wait_until: float | None = None
        self._ready: deque[CloudSet] = deque()
        self._recent_ns: deque[int] = deque(maxlen=3)  # the last stamps; one may be wrong
        self._idle_since: float | None = None

    def __len__(self) -> int:
        """The clouds in all three stages."""
        return len(self._inputs) + sum(map(len, (*self._waiting, *self._ready)))

    @property
    def deadline(self) -> float | None:
        """When there is something to do even if nothing more arrives."""
        if self._ready:
            return float("-inf")
        deadlines = (self._wait_until, self._inputs.deadline)
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    @property
    def awaits_poses(self) -> bool:
        return self._wait_until is not None

    def configure(self, settings: Settings, topics: Sequence[str]) -> None:
        self._maker.configure(settings)
        self.motions.configure(settings)
        if list(topics) != self._topics:
            self.clear("reconfigured", "merge.inputs changed while it waited")
            self._topics = list(topics)
            self._inputs = Merged(self._ledger, topics) if len(topics) > 1 else Single()
        self._inputs.configure(settings)
        while self._ready:  # the new settings may need other transforms
            self._waiting.appendleft(self._ready.pop())

    def add(self, index: int, arrival: Arrival) -> Cloud | None:
        """The cloud as it waits, with its stamp corrected. None if it came too late."""
        return self._inputs.add(index, arrival)

    def overdue(self, now: float) -> list[int]:
        """The inputs that the next `group` would give up on."""
        return self._inputs.overdue(now)

    def group(self, now: float) -> CloudSet | None:
        """Close the next frame, if it has its clouds or has waited long enough for them."""
        frame = self._inputs.pop(now)
        if frame is None:
            return None
        stamp_ns = frame.stamp_ns
        # If the clock has begun again, as in a looping recording, the known poses are stale.
        if self._recent_ns and stamp_ns < self._recent_ns[-1] - JUMP_NS and self._uses_history:
            frame.not_before = frame.arrived + _JUMP_HOLD
        self._recent_ns.append(stamp_ns)
        self._idle_since = None
        self._waiting.append(frame)
        return frame

    def resolve(self, now: float, wanted: Collection[str] | None = None) -> None:
        """Give frames their transforms and motion, in order, until one has to wait.

        `wanted` names the topics to wait for; None is all.
        """
        self._wait_until = None
        while self._waiting:
            frame = self._waiting[0]
            try:
                if now < frame.not_before:
                    raise Wait(frame.not_before)
                frame.wanted = wanted
                self._maker.fill(frame, now)
                if len(frame):
                    self._ready.append(frame)
            except Wait as wait:
                if not self._live or len(self._waiting) <= MAX_FRAMES:
                    self._wait_until = wait.until
                    return
                cause = f"{MAX_FRAMES} newer frames wait for TF or motion too"
                advice = "check that they arrive, or lower transform.timeout and deskew.timeout"
                self._ledger.drop("queue_full", f"{cause}; {advice}", len(frame))
            self._waiting.popleft()

    def pop(self) -> CloudSet | None:
        """The next frame to process, if one is ready."""
        if self._live and len(self._ready) > 1:
            self._shed()
        return self._ready.popleft() if self._ready else None

    def trim(self, now: float) -> None:
        """Forget old TF and motion, but not what clouds that are behind will need."""
        needed_ns = list(self._recent_ns)
        if frames := self._ready or self._waiting:
            needed_ns += [frame.stamp_ns for frame in islice(frames, 2)]
        elif self._idle_since is None:
            self._idle_since = now
        elif now - self._idle_since > _IDLE:
            needed_ns = []
        self.transforms.trim(needed_ns)
        self.motions.trim(needed_ns)

    def clear(self, reason: str, cause: str) -> None:
        """Drop every cloud."""
        self._ledger.drop(reason, cause, len(self))
        self._inputs.clear()
        self._waiting.clear()
        self._ready.clear()
        self._recent_ns.clear()
        self._wait_until = None

    def forget_poses(self) -> None:
        """After time has gone back. Static transforms stay."""
        self.transforms.clear_dynamic()
        self.motions.clear()

    @property
    def _uses_history(self) -> bool:
        return self.transforms.has_dynamic or needs_samples(self._maker.settings)

    def _shed(self) -> None:
        """Drop the oldest ready frames, until the newest will not have long to wait."""
        cost = median_low(self.costs)
        most = MAX_FRAMES if self.keeps_all else min(1 + _MAX_LAG / max(cost, 1e-6), MAX_FRAMES)
        while len(self._ready) > most:
            cause = f"a frame takes {cost * 1e3:.0f} ms and newer ones wait"
            advice = "lower the input's rate, or use the GPU, fewer stages or a larger leaf"
            self._ledger.drop("overload", f"{cause}; {advice}", len(self._ready.popleft()))
