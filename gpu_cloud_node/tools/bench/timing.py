"""Wall-clock timing of calls, back to back or at a sensor's rate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter, sleep
from typing import Any, TypeVar

import numpy as np

Call = Callable[[], Any]
T = TypeVar("T")
R = TypeVar("R")

ROUNDS = 3


@dataclass(frozen=True)
class Timing:
    """In milliseconds. With 100 samples or fewer, `p99` is the slowest one."""

    p50: float
    p99: float
    samples: int

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Timing":
        ms = np.sort(seconds) * 1e3
        return cls(float(np.median(ms)), float(ms[len(ms) * 99 // 100]), len(ms))


def rotating(call: Callable[[T], R], inputs: Sequence[T]) -> Callable[[], R]:
    """`call` on each of `inputs` in turn, for ever."""
    turn = cycle(inputs)
    return lambda: call(next(turn))


def once(call: Callable[[], R]) -> tuple[R, float]:
    """The result, and the milliseconds that it took."""
    start = perf_counter()
    return call(), (perf_counter() - start) * 1e3


def back_to_back(calls: Mapping[str, Call], seconds: float) -> dict[str, Timing]:
    """About `seconds` of each call, in alternating rounds so that drift hits all of them alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for lap in range(ROUNDS):
        for name, call in calls.items():
            if lap == 0 or samples[name][-1] < seconds:  # warmth is nothing to a call this slow
                _repeat(call, seconds / ROUNDS / 10)
            samples[name] += _repeat(call, seconds / ROUNDS)
    return {name: Timing.of(times) for name, times in samples.items()}


def paced(call: Call, frames: int, rate: float = 10.0) -> Timing:
    """Asleep between calls, so that clocks drop and caches cool as they do between sweeps."""
    samples = [0.0]
    for _ in range(frames):
        sleep(max(0.0, 1 / rate - samples[-1]))
        samples += _repeat(call, 0.0)
    return Timing.of(samples[1:])


def _repeat(call: Call, seconds: float) -> list[float]:
    """At least once."""
    samples, deadline = [], perf_counter() + seconds
    while True:
        start = perf_counter()
        call()
        end = perf_counter()
        samples.append(end - start)
        if end >= deadline:
            return samples
