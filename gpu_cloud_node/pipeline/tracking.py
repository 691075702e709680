"""Odometry's part in a frame: the guess, the deskew by its own motion, and when it is computed."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ..backends.job import DEFAULT_OUTPUT
from ..errors import BackendError, CloudError
from ..geometry import IDENTITY, as_matrix
from ..matching.method import STILL, DevicePoints
from ..memory.odometry.guide import Guide
from ..memory.odometry.sweep import Sweep
from ..memory.odometry.tracker import Tracker
from ..motion.tracks import ConstantTwist
from ..registration import Odometry
from ..settings import Settings
from ..stages.transform import fixed_transform, frame_from_sensor
from .dispatch import Dispatcher
from .jobs import Inputs
from .result import Later, Result

_log = logging.getLogger("gpu_cloud_node")

# The clouds are deskewed again if the sweep's own twist moves a point at _RANGE by more than this.
_RANGE, _MOST_SKEW = 20.0, 0.05  # m
_NO_TWIST = "deskew.source is lidar, which knows no motion until two sweeps have matched"


class Tracking:
    def __init__(self, settings: Settings, dispatcher: Dispatcher) -> None:
        self._settings, self._dispatcher = settings, dispatcher
        self._tracker = Tracker(settings["registration.cell_size"], dispatcher.device)
        self._later: Later | None = None
        self._applied = STILL  # the twist that this frame is deskewed by, for `lidar`

    def configure(self, settings: Settings) -> None:
        """The pose goes on from where it is."""
        self._settings = settings
        self._tracker.set_cell(settings["registration.cell_size"])

    def reset(self) -> None:
        self.settle()
        self._tracker.reset()

    def settle(self) -> None:
        """Finish with the last frame's samples, before the GPU overwrites or frees them."""
        later, self._later = self._later, None
        if later is not None:
            later.get()

    def close(self) -> None:
        with suppress(BackendError):
            self.settle()
        self._tracker.close()

    def run(
        self,
        inputs: Inputs,
        make: Callable[[Inputs], dict[str, Result]],
        errors: dict[str, CloudError],
    ) -> dict[str, Result]:
        """Make the outputs, and give the default one its odometry."""
        self.settle()
        self._check_continuity(inputs)
        deskews = self._settings["deskew.source"] == "lidar"
        made = make(self._with_own_motion(inputs) if deskews else inputs)
        result = made.get(DEFAULT_OUTPUT)
        if result is None or result.samples is None:
            return made
        samples, result.samples = result.samples, None
        sweep = Sweep(
            stamp_ns=result.cloud.stamp_ns,
            frame_id=result.cloud.frame_id,
            middle=(samples.start + samples.end) / 2,
            duration=samples.end - samples.start,
            points=samples.rows,
            on_device=DevicePoints(samples.address, len(samples.rows)) if samples.address else None,
            applied=self._applied if deskews and samples.deskewed else STILL,
        )
        guide = self._guide(inputs, samples.deskewed and not deskews)
        later = self._later = Later(partial(_track, self._tracker, self._dispatcher, sweep, guide))
        if deskews:
            self.settle()
            if samples.deskewed and self._skew(sweep) > _MOST_SKEW:
                made = make(self._with_own_motion(inputs))
        if result := made.get(DEFAULT_OUTPUT):
            result.samples, result.later = None, later
        if deskews and self._tracker.twist is None:
            self._flag_uncorrected(made, errors)
        return made

    def _flag_uncorrected(self, made: dict[str, Result], errors: dict[str, CloudError]) -> None:
        """Until the twist is known, `lidar` has corrected nothing."""
        for name, result in list(made.items()):
            if result.stats.deskew == "corrected":
                result.stats.deskew = "uncorrected"
                result.stats.warnings += (f"not deskewed: {_NO_TWIST}",)
                if self._settings["deskew.on_missing"] == "drop":
                    errors[name] = CloudError(_NO_TWIST, "deskew")
                    del made[name]

    def _check_continuity(self, inputs: Inputs) -> None:
        """A jump in the stamps or a new frame resets, unless the next cloud shows it a stray."""
        last, earlier = self._tracker.last, self._tracker.before_last
        if last is None or not any(scan.cloud.fields for scan in inputs.scans.values()):
            return
        stamp_ns = min([scan.cloud.stamp_ns for scan in inputs.scans.values()])
        frame = self._frame(inputs)
        if not (cause := self._break(last, stamp_ns, frame)):
            return
        if earlier and earlier.stamp_ns != stamp_ns and not self._break(earlier, stamp_ns, frame):
            _log.warning("odometry goes on from before the last cloud, which was a stray")
            self._tracker.forget_last()
        else:
            _log.warning("odometry starts again: %s", cause)
            self._tracker.reset(undoable=True)

    def _break(self, sweep: Sweep, stamp_ns: int, frame: str) -> str:
        """Why a cloud cannot follow this sweep, or "" if it can."""
        gap = (stamp_ns - sweep.stamp_ns) * 1e-9
        if not 0 <= gap <= self._settings["odometry.max_gap"]:
            return f"the clouds' stamps jump by {gap:+.3f} s"
        return "" if frame == sweep.frame_id else f"the frame is {frame!r}, not {sweep.frame_id!r}"

    def _with_own_motion(self, inputs: Inputs) -> Inputs:
        twist = self._tracker.twist
        self._applied = STILL if twist is None else twist
        motion, scans = ConstantTwist(self._applied[3:].tolist(), self._applied[:3].tolist()), {}
        for place, scan in inputs.scans.items():
            scans[place] = scan._replace(motion=motion, body_from_sensor=self._mount(inputs, place))
        return inputs._replace(scans=scans)

    def _skew(self, sweep: Sweep) -> float:
        twist = self._tracker.twist
        if twist is None:
            return 0.0
        left = (twist - sweep.applied) * (abs(sweep.middle) + sweep.duration / 2)
        return float(_RANGE * (left[:3] @ left[:3]) ** 0.5 + (left[3:] @ left[3:]) ** 0.5)

    def _guide(self, inputs: Inputs, has_deskewed: bool) -> Guide | None:
        for place, scan in inputs.scans.items():
            if scan.motion is not None:
                with suppress(CloudError):  # the deskew stage has reported it
                    return Guide(scan, self._mount(inputs, place), self._settings, has_deskewed)
        return None

    def _frame(self, inputs: Inputs) -> str:
        first = next(iter(inputs.scans.values())).cloud
        return self._settings["transform.target_frame"] or first.frame_id.lstrip("/")

    def _mount(self, inputs: Inputs, place: int) -> np.ndarray:
        """output_from_sensor. Where that is not known, the transform stage refuses the frame."""
        scan, frame = inputs.scans[place], self._frame(inputs)
        with suppress(CloudError):
            if scan.transform is not None:
                return as_matrix(scan.transform, "the transform")
            if self._settings["transform.source"] == "fixed":
                return fixed_transform(self._settings, place)
            if frame != scan.cloud.frame_id.lstrip("/"):
                return frame_from_sensor(scan, frame, "")
        return IDENTITY


def _track(tracker: Tracker, dispatcher: Dispatcher, sweep: Sweep, guide: Guide | None) -> Odometry:
    return tracker.track(sweep if guide is None else guide.add_to(sweep, tracker.last))
