"""The sensor's path, from its own sweeps. This is its part in a frame; `tracker.py` finds poses."""

from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends.device import Device
from ...backends.job import DEFAULT_OUTPUT, Inputs
from ...backends.stage import Values
from ...cloud.scan import Motion
from ...formats.products import Link, Product
from ...matching.method import DevicePoints
from ...motion.imu import ImuTrack
from ...motion.tracks import Trace
from ...stages.sample import Samples, point_clocks
from ..base import Call, Declaration, Memory
from ..frame import Frame
from . import deskew, parameters
from .aids import Forecast, GivenFeeds
from .cameras import Cameras
from .journey import Journey
from .mounts import Mounts
from .odometry import Odometry
from .sweep import SampledSweep, State
from .tracker import Tracker

POSES = Product("lidar_odom", "odometry", "odometry")
LINKS = Product("/tf", "transform", "odometry")
_LAG_NS = 50_000_000  # poses between sweeps do not wait for an aid that is this far behind another
_NO_POINTS = np.empty((0, 4), np.float32)
_NO_TWIST = "deskew.source is lidar, which knows no motion until two sweeps have matched"
_RUNS_ON = "its point times run away from its stamp; check deskew.time_reference"
_LOST = "has lost track: the clouds do not fit its map, so the pose is only a prediction"
_OPEN = "is degenerate: the scene leaves a direction open, as a corridor does; see the covariance"


class LidarOdometry(Memory):
    PARAMETERS = parameters.PARAMETERS
    COUNTS = {
        "odometry.frames": "poses",
        "odometry.degenerate": "poses with a direction left open",
        "odometry.searches": "poses searched for, as the first guess was in doubt",
        "odometry.lost": "poses guessed, as tracking was lost",
        "odometry.resets": "restarts of odometry at identity",
        "odometry.between_sweeps": "frames of only cameras, which the odometry does not match",
        "odometry.dropped": "poses left out, as TF lacks odometry.base_frame",
        **{f"odometry.{aid}_unused": f"poses without the {aid} aid" for aid in parameters.AIDS},
    }
    check_top_level = staticmethod(parameters.check)

    @classmethod
    def declare(cls, output: str, values: Values) -> Declaration | None:
        if output != DEFAULT_OUTPUT or not parameters.is_on(values):
            return None
        base = values["odometry.base_frame"]
        return Declaration(
            cls,
            "odometry",
            output,
            values,
            products=(POSES, LINKS) if values["odometry.publish_tf"] else (POSES,),
            samples=True,
            frames={base: True} if base else {},  # there may be a joint on the way
            gives=values["odometry.frame"],
            moves_points=values["deskew.source"] == "lidar",
            services=(Call("~/reset_odometry", "std_srvs/srv/Trigger", "reset"),),
            aids=parameters.feeds_of(values),
            rate=values["odometry.rate"],
        )

    def __init__(self, declared: Declaration, device: Device, live: bool) -> None:
        super().__init__(declared, device, live)
        self._tracker = Tracker(declared.settings["registration.cell_size"], device)
        self._journey = Journey(declared.settings)
        self._former: deque[Journey] = deque(maxlen=2)  # the tracker takes back a stray's reset
        self._given, self._cameras = GivenFeeds(), Cameras()
        self._is_between = False  # whether this frame lies between sweeps, and is not matched
        self._forecast: Forecast | None = None  # where deskew has needed it before the stages
        self._carried_ns: int | None = None  # the stamp of the last pose between sweeps
        self._counted_resets = 0

    def configure(self, declared: Declaration) -> None:
        self.declared = declared
        self._tracker.set_cell(declared.settings["registration.cell_size"])
        self._journey.configure(declared.settings)

    def predict(self, frame: Frame) -> None:
        settings, scans = self.declared.settings, frame.inputs.scans
        self._mounts, self._forecast = Mounts(frame.inputs, settings), None
        if not any(scan.cloud.fields for scan in scans.values()):
            return
        stamp_ns = min(scan.cloud.stamp_ns for scan in scans.values())
        self._tracker.max_gap = settings["odometry.max_gap"]
        self._is_between = self._cameras.are_between_sweeps(frame.inputs, stamp_ns)
        if not self._is_between:
            self._tracker.expect(stamp_ns, self._mounts.frame_id)
        self._follow_resets()
        self._take_feeds(frame)
        if self.declared.moves_points:
            self._deskew(frame, *self._expected_motion(frame.inputs, stamp_ns))

    def update(self, frame: Frame) -> None:
        job, journey = frame.jobs.get(self.declared.output), self._journey
        if job is None:
            return
        if self._is_between:
            frame.counts["odometry.between_sweeps"] = 1
            if base := journey.coast(job.stamp_ns, job.frame_id):
                self._place_sensors(frame, base)
            return
        samples: Samples = job.outcome.for_memory["samples"]
        sweep = SampledSweep(
            stamp_ns=job.stamp_ns,
            frame_id=job.frame_id,
            middle=(samples.start + samples.end) / 2,
            duration=samples.end - samples.start,
            points=samples.rows,
            on_device=DevicePoints(samples.address, len(samples.rows)) if samples.address else None,
        )
        if samples.deskewed:
            sweep = sweep._replace(applied=deskew.applied(frame.inputs, self._mounts, sweep))
        forecast = self._forecast if self.declared.moves_points else journey.forecast(sweep)
        if forecast:
            sweep = sweep._replace(aid=forecast.as_aid())

        tracked = replace(self._tracker.track(sweep), fixed_frame=self.declared.gives)
        last, state = journey.state, self._tracker.state
        assert state is not None
        journey.advance(frame, state, tracked)
        journey.place(frame, self._mounts, state.time - last.time if last else 0.0)
        if self.declared.moves_points and sweep.applied is not None:
            believed, frame.not_deskewed = self._believed(state)
            if deskew.is_skewed(believed):
                self._deskew(frame, deskew.estimated(believed), frame.not_deskewed)
                frame.results.clear()
        self._report(frame, tracked)
        if frame.base_odometry is not None:
            self._give_pose(frame, frame.base_odometry)

    def carry(self) -> list[tuple[Product, Any]]:
        """A pose at each multiple of the period that the aids have reached since the last call."""
        journey, state = self._journey, self._tracker.state
        reached = {name: feed.latest_ns or 0 for name, feed in journey.feeds.items()}
        if state is None or not self.declared.rate or not journey.has_base:
            return []
        period_ns, middle_ns = round(1e9 / self.declared.rate), state.sweep.middle_ns
        last_ns = middle_ns + round(min(self.declared.settings["odometry.max_gap"], 60.0) * 1e9)
        # A feed beyond that may be on another clock.
        newest_ns = max((ns for ns in reached.values() if ns <= last_ns), default=0)
        live = {name: ns for name, ns in reached.items() if 0 <= newest_ns - ns <= _LAG_NS}
        after_ns = max(self._carried_ns or 0, state.sweep.stamp_ns)
        first_ns, until_ns = (after_ns // period_ns + 1) * period_ns, min(live.values(), default=0)
        if not (stamps_ns := list(range(first_ns, until_ns + 1, period_ns))):
            return []
        found = journey.carry({name: journey.feeds[name] for name in live}, stamps_ns)
        self._carried_ns = stamps_ns[-1] if found else self._carried_ns
        return [product for _, base in found for product in self._products(base)]

    def at(
        self, stamp_ns: int, imu: ImuTrack | None, motion: Motion | None, body_from_sensor: Any
    ) -> Odometry | None:
        """For `Pipeline.odometry_at`."""
        if self._tracker.state is None:
            return None
        self._given.take(imu, motion, body_from_sensor, stamp_ns)
        found = self._journey.carry(self._given.named(self.declared.settings), [stamp_ns])
        return found[0][0] if found else None

    def reset(self) -> str:
        self._tracker.reset()
        return "the next cloud is at the origin"

    def close(self) -> None:
        self._tracker.close()

    def _follow_resets(self) -> None:
        state = self._tracker.state
        if state is self._journey.state:
            return
        if state is None:
            self._former.append(self._journey)
            self._journey = Journey(self.declared.settings)
        else:
            self._journey = next((j for j in self._former if j.state is state), self._journey)
            self._journey.state = state
            self._journey.configure(self.declared.settings)
        self._carried_ns = None

    def _take_feeds(self, frame: Frame) -> None:
        """From the first scan that has any. The other sensors ride on the same body."""
        journey, settings, scans = self._journey, self.declared.settings, frame.inputs.scans
        fed = (at for at, s in scans.items() if s.feeds or s.imu or s.motion is not None)
        place = next(fed, next(iter(scans)))
        scan, journey.mount = scans[place], self._mounts.output_from_sensor[place]
        self._given.take(scan.imu, scan.motion, scan.body_from_sensor, scan.cloud.stamp_ns)
        journey.feeds = scan.feeds or self._given.named(settings)
        if scan.imu and "imu" not in journey.feeds:
            frame.warnings["odometry imu"] = (
                "the odometry ignores `imu=` until odometry.aids has imu"
            )

    def _expected_motion(self, inputs: Inputs, stamp_ns: int) -> tuple[Motion, str]:
        """To deskew by before the sweep has been matched, and why that is no real motion."""
        twist, motion = self._tracker.twist, None
        if self._journey.feeds:
            _, start, end = point_clocks(inputs.scans.values(), self.declared.settings, stamp_ns)
            sweep = SampledSweep(stamp_ns, "", (start + end) / 2, end - start, _NO_POINTS)
            self._forecast = self._journey.forecast(sweep)
            if self._forecast and sweep.half:
                motion = Trace(stamp_ns, sweep.knots, self._forecast.coasting(twist))
        is_known = twist is not None or (self._forecast and self._forecast.travels)
        return motion or deskew.steady(twist), "" if is_known else _NO_TWIST

    def _believed(self, state: State) -> tuple[State, str]:
        """With the twist to deskew by, and why that is no real motion."""
        if self._tracker.runs_on:
            return state._replace(twist=state.course.twist), _RUNS_ON
        if self._tracker.twist is None and np.isnan(state.course.measured).any():
            return state._replace(twist=state.course.twist), _NO_TWIST
        return state, ""

    def _deskew(self, frame: Frame, motion: Motion, fault: str) -> None:
        frame.inputs, frame.not_deskewed = (
            deskew.moved_by(motion, frame.inputs, self._mounts),
            fault,
        )

    def _report(self, frame: Frame, odometry: Odometry) -> None:
        resets, self._counted_resets = odometry.resets - self._counted_resets, odometry.resets
        frame.counts["odometry.frames"], frame.counts["odometry.resets"] = 1, resets
        frame.counts["odometry.degenerate"] = odometry.degenerate
        frame.counts["odometry.searches"] = odometry.guesses > 1
        frame.counts["odometry.lost"] = odometry.lost
        state = "lost" if odometry.lost else "degenerate" if odometry.degenerate else "tracking"
        frame.status["odometry.state"], frame.status["odometry.ms"] = state, odometry.total_ms
        frame.status["odometry.inliers"] = odometry.inliers
        if state != "tracking":
            frame.warnings["odometry"] = f"the odometry {_LOST if odometry.lost else _OPEN}"

    def _give_pose(self, frame: Frame, base: Odometry) -> None:
        if base.frame_id == base.fixed_frame and base.frame_id:
            frame.warnings["odometry frame"] = (
                f"the clouds are in odometry.frame {base.frame_id!r} already, so the odometry sees "
                f"no motion; give it the driver's own topic"
            )
        # Stamps never go back. Where later poses have gone out, the next of those carries it on.
        if self._carried_ns is None or not self.declared.rate or base.stamp_ns > self._carried_ns:
            frame.products += self._products(base)
        self._place_sensors(frame, base)

    def _place_sensors(self, frame: Frame, base: Odometry) -> None:
        """Their poses serve the outputs in the fixed frame."""
        if not base.lost:
            fixed_from_output = self._journey.fixed_from_output(base)
            mounts = self._mounts.output_from_sensor.items()
            frame.poses[base.fixed_frame] = {at: fixed_from_output @ mount for at, mount in mounts}

    def _products(self, base: Odometry) -> list[tuple[Product, Any]]:
        if LINKS not in self.declared.products:
            return [(POSES, base)]
        return [
            (POSES, base),
            (LINKS, Link(base.fixed_frame, base.frame_id, base.stamp_ns, base.pose)),
        ]
