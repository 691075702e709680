"""The map of the latest sweeps, on whichever device there is."""

import math

from ...backends.device import Device, Resident
from ...matching import make_matcher
from ...matching.method import RIGID, Caution, Matcher, Schedule
from ...matching.verdict import score
from ...stages.sample import MOST_SAMPLES
from .sweep import State

# Samples of a sweep that go in: as many as there are at first, and later enough to keep it filled.
FIRST_MAPPED, LATER_MAPPED = MOST_SAMPLES, 8192
_CAUTION = Caution(narrow=4.0, grazing=0.005, nearest=4.0)
PROBE = Schedule(1024, 0.0, 1)
_COARSENESS = 1, 2, 4  # of the cells
GOOD = 0.35  # a lower score is always in doubt
_REACH = 160  # in a level's cells; further out, a sweep is too sparse to fill them
_LAST_EPOCH = 1 << 22  # the map starts again before its tags overflow: 1,000 km by default
_FOLLOWS = 0.3  # how much of the usual score each new one makes up


class LocalMap:
    """Its methods belong within `Device.run`. It takes no memory until it is first used."""

    def __init__(self, cell: float, device: Device) -> None:
        self.cell = self.least_cell = cell
        self._device = device
        self._matcher = Resident(device, lambda on: make_matcher(cell, on, _CAUTION), self._refill)
        self._travelled = 0.0
        self.last: State | None = None  # the latest sweep in it
        self.sweeps = 0
        self.usual = 0.0  # the score of the sweeps that matched it lately

    @property
    def matcher(self) -> Matcher:
        return self._matcher.state

    def load(self, state: State) -> Matcher:
        """The matcher, with this sweep as its cloud."""
        matcher, sweep = self.matcher, state.sweep
        is_there = sweep.on_device is not None and self._device.backend == "cuda"
        matcher.load(sweep.on_device if is_there else sweep.points, state.course.timing)
        return matcher

    def start(self, state: State) -> None:
        self.last, self.sweeps, self.usual = state, 1, 0.0
        self._refill()

    def add(self, state: State, scored: float) -> None:
        assert self.last is not None
        travelled = self._travelled + math.dist(
            *(s.pose[:3, 3].tolist() for s in (self.last, state))
        )
        if travelled < _LAST_EPOCH * self.cell:
            self._insert(self.load(state), state, travelled, LATER_MAPPED)
            self.last = state
        else:
            self.last = state
            self._refill()
        self.usual += (scored - self.usual) * (_FOLLOWS if self.usual else 1.0)
        self.sweeps += 1

    def forget(self) -> None:
        self.last, self.sweeps = None, 0

    def close(self) -> None:
        """Free its memory. If it is used again, it holds the last sweep alone."""
        self._matcher.close()

    def _refill(self) -> None:
        """With the finest cells in which the last sweep is dense enough to fit itself."""
        matcher, last = self.matcher, self.last
        if last is None:
            return
        matcher.load(last.sweep.points, last.course.timing)  # the device has a later cloud by now
        for coarseness in _COARSENESS:
            self.cell = self.least_cell * coarseness
            matcher.clear(self.cell)
            self._insert(matcher, last, 0.0, FIRST_MAPPED)
            if score(matcher.align([last.motion], RIGID, PROBE)[0]) >= GOOD:
                break

    def _insert(self, matcher: Matcher, state: State, travelled: float, most: int) -> None:
        """An epoch is a cell of travel, so a robot that stands forgets nothing."""
        matcher.insert(state.motion, int(travelled / self.cell), most, _REACH * self.cell)
        self._travelled = travelled
