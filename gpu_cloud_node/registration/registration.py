"""Registration of one cloud to another."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..backends.device import Device, Resident
from ..cloud import Cloud
from ..matching import make_matcher, method
from ..matching.method import MOST_POINTS, NO_PRIOR, STILL, MovingPose, Schedule
from ..matching.verdict import solve
from ..settings import Settings
from .pair import SAMPLES, Linearization, Pair

_LEAST_AGREEMENT, _LEAST_INLIER_SHARE = 0.55, 0.25
_WHOLE, _ONE_STEP = Schedule(SAMPLES), Schedule(SAMPLES, 0.0, 1)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Trust `transform` where `converged` is set and `degenerate` is not."""

    transform: np.ndarray  # target_from_source
    hessian: np.ndarray  # see `Linearization`
    gradient: np.ndarray
    cost: float
    converged: bool  # the steps came to rest, at a pose where the clouds agree
    degenerate: bool  # the scene leaves a direction open, along which the guess was kept
    inliers: int  # of `samples`
    samples: int  # points of the source that were used
    iterations: int


class Registration:
    """Point-to-plane registration with a robust kernel. One object serves one thread at a time.

    Of the settings it reads `backend`, `cuda.device` and `registration.cell_size`.
    """

    def __init__(self, settings: Mapping[str, Any] | None = None) -> None:
        if not isinstance(settings, Settings):
            settings = Settings.from_dict(settings or {})
        self.settings, self._cell = settings, settings["registration.cell_size"]
        self._device, self._closed = Device(), False
        self._device.open(settings)
        self._device.report_loss()
        self._matcher = Resident(self._device, partial(make_matcher, self._cell))
        self._device.run(lambda: self._matcher.state)

    @property
    def backend(self) -> str:
        return self._device.backend

    def align(self, source: Cloud, target: Cloud, guess: Any = None) -> Alignment:
        """Find target_from_source, starting from `guess` or else from identity."""
        pair = Pair.of(source, target)
        start = pair.centred(np.eye(4) if guess is None else guess, "guess")
        return self._device.run(lambda: self._align(pair, start))

    def linearize(self, source: Cloud, target: Cloud, transform: Any) -> Linearization:
        """The Hessian, gradient and cost at one target_from_source, for a solver of your own."""
        pair = Pair.of(source, target).for_cell(self._cell)
        at = pair.centred(transform, "transform")
        [fit] = self._device.run(lambda: self._loaded(pair).align([at], NO_PRIOR, _ONE_STEP))
        return pair.linearization(fit)

    def close(self) -> None:
        """Free the device's memory."""
        self._closed = True
        self._device.close()

    def __enter__(self) -> "Registration":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _align(self, pair: Pair, start: MovingPose) -> Alignment:
        matcher = self._loaded(pair)
        verdict = solve(matcher, start, NO_PRIOR, _WHOLE, self._cell)
        fit, fine = verdict.fit, pair.for_cell(self._cell)
        converged = fit.converged and verdict.is_credible(_LEAST_AGREEMENT, _LEAST_INLIER_SHARE)
        motion = fine.centred(pair.uncentred(fit.motion), "the pose")
        if fine is not pair:
            self._loaded(fine)
            if converged and not verdict.weak.size:
                motion = solve(matcher, motion, NO_PRIOR, _WHOLE, self._cell).fit.motion
        [last] = matcher.align([motion], NO_PRIOR, _ONE_STEP)
        return Alignment(
            fine.uncentred(motion),
            *fine.linearization(last),
            converged=converged,
            degenerate=bool(verdict.weak.size),
            inliers=fit.inliers,
            samples=fit.samples,
            iterations=fit.iterations,
        )

    def _loaded(self, pair: Pair) -> method.Matcher:
        if self._closed:
            raise RuntimeError("the registration is closed")
        matcher = self._matcher.state
        matcher.clear()
        matcher.load(pair.target)
        matcher.insert(MovingPose(np.eye(4), STILL), 0, MOST_POINTS, method.FAR)
        matcher.load(pair.source)
        return matcher
