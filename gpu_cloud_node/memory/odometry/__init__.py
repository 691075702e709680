"""The sensor's path, from its own sweeps. This is its part in a frame; `tracker.py` finds poses."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...backends.device import Device
from ...backends.job import DEFAULT_OUTPUT, Inputs
from ...backends.stage import Values
from ...errors import CloudError
from ...formats.products import Link, Product
from ...geometry import IDENTITY, as_matrix, poses
from ...matching.method import STILL, DevicePoints
from ...motion.tracks import ConstantTwist
from ...stages.sample import Samples
from ...stages.transform import fixed_transform, frame_from_sensor
from ..base import Call, Declaration, Memory
from ..frame import Frame
from .guide import Guide
from .odometry import Odometry
from .parameters import PARAMETERS
from .sweep import Sweep
from .tracker import Tracker

POSES = Product("lidar_odom", "odometry", "odometry")
LINKS = Product("/tf", "transform", "odometry")
# The clouds are deskewed again if the sweep's own twist moves a point at _RANGE by more than this.
_RANGE, _MOST_SKEW = 20.0, 0.05  # m
_NO_TWIST = "deskew.source is lidar, which knows no motion until two sweeps have matched"
_LOST = "has lost track: the clouds do not fit its map, so the pose is only a prediction"
_OPEN = "is degenerate: the scene leaves a direction open, as a corridor does; see the covariance"


class LidarOdometry(Memory):
    PARAMETERS = PARAMETERS
    COUNTS = {
        "odometry.frames": "poses",
        "odometry.degenerate": "poses with a direction left open",
        "odometry.lost": "poses guessed, as tracking was lost",
        "odometry.resets": "restarts of odometry at identity",
        "odometry.dropped": "poses left out, as TF lacks odometry.base_frame",
    }

    @classmethod
    def declare(cls, output: str, values: Values) -> Declaration | None:
        deskews, base = values["deskew.source"] == "lidar", values["odometry.base_frame"]
        if output != DEFAULT_OUTPUT or not (values["odometry.enabled"] or deskews):
            return None
        return Declaration(
            cls,
            "odometry",
            output,
            values,
            products=(POSES, LINKS) if values["odometry.publish_tf"] else (POSES,),
            samples=True,
            frames={base: False} if base else {},
            gives=values["odometry.frame"],
            moves_points=deskews,
            services=(Call("~/reset_odometry", "std_srvs/srv/Trigger", "reset"),),
        )

    def __init__(self, declared: Declaration, device: Device, live: bool) -> None:
        super().__init__(declared, device, live)
        self._tracker = Tracker(declared.settings["registration.cell_size"], device)
        self._applied = STILL  # the twist that this frame is deskewed by, for `lidar`
        self._counted_resets = 0

    def configure(self, declared: Declaration) -> None:
        self.declared = declared
        self._tracker.set_cell(declared.settings["registration.cell_size"])

    def predict(self, frame: Frame) -> None:
        clouds = [scan.cloud for scan in frame.inputs.scans.values()]
        if any(cloud.fields for cloud in clouds):
            stamp_ns = min(cloud.stamp_ns for cloud in clouds)
            self._tracker.expect(stamp_ns, self._frame_id(frame.inputs))
        self._tracker.max_gap = self.declared.settings["odometry.max_gap"]
        if self.declared.moves_points:
            self._deskew(frame)

    def update(self, frame: Frame) -> None:
        job, deskews = frame.jobs.get(self.declared.output), self.declared.moves_points
        if job is None:
            return
        samples: Samples = job.outcome.for_memory["samples"]
        sweep = Sweep(
            stamp_ns=job.stamp_ns,
            frame_id=job.frame_id,
            middle=(samples.start + samples.end) / 2,
            duration=samples.end - samples.start,
            points=samples.rows,
            on_device=DevicePoints(samples.address, len(samples.rows)) if samples.address else None,
        )
        if guide := self._guide(frame.inputs):
            if samples.deskewed:
                sweep = sweep._replace(applied=guide.applied(sweep))
            if not deskews:
                sweep = sweep._replace(aid=guide.aid(sweep, self._tracker.state))
        frame.odometry = replace(self._tracker.track(sweep), fixed_frame=self.declared.gives)
        if deskews and self._tracker.twist is not None:
            frame.not_deskewed = ""
            if samples.deskewed and self._skew(sweep) > _MOST_SKEW:
                self._deskew(frame)
                frame.results.clear()
        self._report(frame, frame.odometry)
        self._give_pose(frame, frame.odometry)

    def reset(self) -> str:
        self._tracker.reset()
        return "the next cloud is at the origin"

    def close(self) -> None:
        self._tracker.close()

    def _report(self, frame: Frame, odometry: Odometry) -> None:
        resets, self._counted_resets = odometry.resets - self._counted_resets, odometry.resets
        frame.counts["odometry.frames"], frame.counts["odometry.resets"] = 1, resets
        frame.counts["odometry.degenerate"] = odometry.degenerate
        frame.counts["odometry.lost"] = odometry.lost
        state = "lost" if odometry.lost else "degenerate" if odometry.degenerate else "tracking"
        frame.status["odometry.state"], frame.status["odometry.ms"] = state, odometry.total_ms
        frame.status["odometry.inliers"] = odometry.inliers
        if state != "tracking":
            frame.warnings["odometry"] = f"the odometry {_LOST if odometry.lost else _OPEN}"

    def _give_pose(self, frame: Frame, odometry: Odometry) -> None:
        """The base's pose goes out, and the sensors' poses serve the outputs in the fixed frame."""
        inputs, fixed_from_output = frame.inputs, odometry.pose
        base = self.declared.settings["odometry.base_frame"] or odometry.frame_id
        if base != odometry.frame_id:
            try:
                base_from_output = self._from_output(inputs, base)
            except CloudError as error:
                frame.counts["odometry.dropped"] = 1
                frame.warnings["odometry base"] = f"no pose for odometry.base_frame: {error}"
                return
            odometry = odometry.of_frame(base_from_output, base)
            fixed_from_output = base_from_output @ fixed_from_output
        frame.products.append((POSES, odometry))
        if LINKS in self.declared.products:
            link = Link(odometry.fixed_frame, base, odometry.stamp_ns, odometry.pose)
            frame.products.append((LINKS, link))
        if not odometry.lost:
            frame.poses[odometry.fixed_frame] = {
                place: fixed_from_output @ self._mount(inputs, place) for place in inputs.scans
            }

    def _deskew(self, frame: Frame) -> None:
        """Give the scans the latest twist as their motion."""
        twist, inputs = self._tracker.twist, frame.inputs
        self._applied, frame.not_deskewed = (STILL, _NO_TWIST) if twist is None else (twist, "")
        motion, scans = ConstantTwist(self._applied[3:].tolist(), self._applied[:3].tolist()), {}
        for place, scan in inputs.scans.items():
            scans[place] = scan._replace(motion=motion, body_from_sensor=self._mount(inputs, place))
        frame.inputs = inputs._replace(scans=scans)

    def _skew(self, sweep: Sweep) -> float:
        left = (self._tracker.twist - self._applied) * (abs(sweep.middle) + sweep.duration / 2)
        return float(_RANGE * (left[:3] @ left[:3]) ** 0.5 + (left[3:] @ left[3:]) ** 0.5)

    def _guide(self, inputs: Inputs) -> Guide | None:
        for place, scan in inputs.scans.items():
            if scan.motion is not None:
                with suppress(CloudError):  # the deskew stage has reported it
                    mount = self._mount(inputs, place)
                    return Guide(scan, mount, self.declared.settings)
        return None

    def _frame_id(self, inputs: Inputs) -> str:
        first = next(iter(inputs.scans.values())).cloud
        return self.declared.settings["transform.target_frame"] or first.frame_id.lstrip("/")

    def _from_output(self, inputs: Inputs, name: str) -> np.ndarray:
        """name_from_output, for a frame that the declaration names."""
        place, scan = next(iter(inputs.scans.items()))
        sensor_from_output = poses.inverse(self._mount(inputs, place))
        if name == scan.cloud.frame_id.lstrip("/"):
            return sensor_from_output
        return frame_from_sensor(scan, name, "give it in TF or `frames`") @ sensor_from_output

    def _mount(self, inputs: Inputs, place: int) -> np.ndarray:
        """output_from_sensor. Where that is not known, the transform stage refuses the frame."""
        scan, frame = inputs.scans[place], self._frame_id(inputs)
        with suppress(CloudError):
            if scan.transform is not None:
                return as_matrix(scan.transform, "the transform")
            if self.declared.settings["transform.source"] == "fixed":
                return fixed_transform(self.declared.settings, place)
            if frame != scan.cloud.frame_id.lstrip("/"):
                return frame_from_sensor(scan, frame, "")
        return IDENTITY
