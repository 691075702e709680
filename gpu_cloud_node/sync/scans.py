"""Gives each cloud of a frame its transforms and its motion, or says how long to wait for them."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..backends.job import DEFAULT_OUTPUT
from ..cloud import Cloud
from ..errors import CloudError
from ..pipeline import Motion, Scan
from ..settings import Settings
from ..stages.deskew.table import sweep_interval
from .aids import Aids, TopicFeed
from .cloud_set import CloudSet, Ledger, NotYet
from .motions import Motions
from .poses import Frames, OutputPoses, tf_topics
from .transforms import TransformTree


class Wait(Exception):
    def __init__(self, until: float) -> None:
        self.until = until


class ScanMaker:
    """If it is `live`, an output whose transform has stopped coming does not hold up the rest."""

    def __init__(
        self, ledger: Ledger, transforms: TransformTree, motions: Motions, live: bool
    ) -> None:
        self._ledger, self._transforms, self._motions = ledger, transforms, motions
        self._live = live
        self.configure(Settings())

    def configure(self, settings: Settings) -> None:
        self.settings = settings
        self._outputs = {
            n: OutputPoses(n, settings, self._transforms) for n in settings.every_output
        }
        self._aids = Aids(self._live)
        self._aid_names = [aid for memory in settings.memories.values() for aid in memory.aids]
        self._needs_poses = bool(tf_topics(settings))
        self._missed_ns: dict[tuple[str, int], int] = {}  # by output and input: the last failure

    def fill(self, frame: CloudSet, now: float) -> None:
        """Set the frame's `scans` and `errors` for the outputs that it wants, or raise `Wait`.

        A cloud that can serve none of them leaves the frame as a counted drop.
        """
        frame.scans, frame.errors = [], {}
        if not self._needs_poses:
            frame.scans = [None if cloud is None else Scan(cloud) for cloud in frame.clouds]
            return None
        names = list(filter(frame.wants, self._outputs))
        for index, cloud in enumerate(frame.clouds):
            try:
                scan = None if cloud is None else self._scan(frame, index, cloud, names, now)
                frame.scans.append(scan)
            except Wait:
                raise
            except Exception as error:
                self._ledger.drop_for(error, where=frame.where)
                frame.clouds[index], frame.whole = None, False
                return self.fill(frame, now)  # the frame's stamp may have been this cloud's

    def _scan(
        self, frame: CloudSet, index: int, cloud: Cloud, names: list[str], now: float
    ) -> Scan:
        # As in `Pipeline.merge`, empty clouds are ignored when the stamp and the frame are chosen.
        present = [other for other in frame.clouds if other is not None and other.fields]
        present = [other for other in present if len(other)] or present
        if cloud not in present:
            return Scan(cloud)
        frame_ns, first_frame = min(other.stamp_ns for other in present), present[0].frame_id
        errors: dict[str, CloudError] = {}
        motion = body_from_sensor = None
        if deskewing := [name for name in names if self._outputs[name].deskews]:
            try:
                motion, body_from_sensor = self._motion(index, cloud, frame_ns)
            except CloudError as error:
                if refusal := self._without_motion(frame, error, now):
                    errors = dict.fromkeys(deskewing, refusal)

        # Deskew moves the points to where the sensor was at the frame's stamp.
        stamps = {
            name: frame_ns if motion is not None and name in deskewing else cloud.stamp_ns
            for name in names
            if name not in errors
        }
        found = self._frames(frame, index, cloud, stamps, first_frame, errors, now)
        if not found:
            raise CloudError(str(errors[names[0]]), errors[names[0]].reason)
        frame.errors.update(errors)
        for name, frames in found.items():
            frames.update(self._for_memories(frame, index, cloud, name, stamps[name], now))
        frames = found.pop(DEFAULT_OUTPUT, {})
        transform = frames.pop(self._outputs[DEFAULT_OUTPUT].target or first_frame, None)
        # An output whose TF is late gets None, and so fails. Left out, it would take the
        # odometry's pose in place of the TF.
        own_frames: dict[str, Any] = {
            name: found.get(name, {self._outputs[name].target: None})
            for name in self.settings.outputs
        }
        scan = Scan(cloud, transform, motion, body_from_sensor, frames, None, own_frames or None)
        if self._aid_names and cloud is present[0]:
            return scan._replace(feeds=self._feeds(frame, index, present, now))
        return scan

    def _feeds(
        self, frame: CloudSet, index: int, clouds: list[Cloud], now: float
    ) -> dict[str, TopicFeed]:
        """The odometry's aids, with the mounts of the first cloud. Raises `Wait`."""
        first, end_ns = clouds[0], max(cloud.stamp_ns for cloud in clouds)
        for cloud in clouds:
            with suppress(CloudError):
                end_ns = max(end_ns, sweep_interval(cloud, self.settings, cloud.stamp_ns)[1])

        def mount_of(body: str, stamp_ns: int) -> np.ndarray | None:
            if body in ("", first.frame_id):
                return None
            return self._outputs[DEFAULT_OUTPUT].from_sensor(body, index, first, stamp_ns)

        until, topics = frame.arrived + self.settings["deskew.timeout"], self._motions.topics
        try:
            return {
                name: self._aids.feed(topics[name], first.stamp_ns, end_ns, mount_of, now < until)
                for name in self._aid_names
            }
        except NotYet:
            raise Wait(until) from None

    def _frames(
        self,
        frame: CloudSet,
        index: int,
        cloud: Cloud,
        stamps: dict[str, int],
        first_frame: str,
        errors: dict[str, CloudError],
        now: float,
    ) -> dict[str, Frames]:
        """Of each output in `stamps` that has its transforms. The others go into `errors`."""
        found, waits = {}, {}
        for name, stamp_ns in stamps.items():
            output = self._outputs[name]
            try:
                found[name] = output.frames(index, cloud, stamp_ns, first_frame)
                self._missed_ns.pop((name, index), None)
            except NotYet as error:
                advice = "publish it on the cloud's clock, or raise transform.timeout"
                errors[name] = CloudError(f"{error}; {advice}", "transform")
                if now < frame.arrived + output.timeout:
                    waits[name] = frame.arrived + output.timeout
            except CloudError as error:
                errors[name] = CloudError(str(error), error.reason)
        for name, until in sorted(waits.items(), key=lambda wait: wait[1]):
            if not (self._live and found) or self._may_come(name, index, cloud, first_frame):
                raise Wait(until)
        for name in stamps.keys() - found.keys():
            self._missed_ns[name, index] = stamps[name]
        return found

    def _for_memories(
        self, frame: CloudSet, index: int, cloud: Cloud, output: str, stamp_ns: int, now: float
    ) -> Frames:
        """Those that TF has. One that moves is waited for, if it has been heard of."""
        found, poses = {}, self._outputs[output]
        until = frame.arrived + poses.timeout
        for name, moves in poses.memory_frames.items():
            try:
                found[name] = poses.from_sensor(name, index, cloud, stamp_ns)
            except CloudError:
                if moves and now < until and self._transforms.is_parent(name):
                    raise Wait(until) from None
        return found

    def _may_come(self, name: str, index: int, cloud: Cloud, first_frame: str) -> bool:
        """False while even the transform that the output missed last time has not come."""
        if (name, index) not in self._missed_ns:
            return True
        with suppress(CloudError):
            self._outputs[name].frames(index, cloud, self._missed_ns[name, index], first_frame)
            return True
        return False

    def _motion(
        self, index: int, cloud: Cloud, stamp_ns: int
    ) -> tuple[Motion | None, np.ndarray | None]:
        """The motion of the body, and body_from_sensor."""
        settings, shared = self.settings, self._outputs[DEFAULT_OUTPUT]
        try:
            start_ns, end_ns = sweep_interval(cloud, settings, stamp_ns)
        except CloudError:
            if settings["deskew.on_missing"] == "drop":
                raise
            return None, None  # the pipeline names the fault in the point times
        if start_ns == end_ns:
            return None, None
        body = settings["deskew.frame"] or self._motions.frame
        if not body and settings["deskew.source"] == "tf":
            body = shared.fixed_target or cloud.frame_id
        motion = self._motions.between(start_ns, end_ns, body)
        if body in ("", cloud.frame_id):
            return motion, None
        return motion, shared.from_sensor(body, index, cloud, cloud.stamp_ns)

    def _without_motion(self, frame: CloudSet, error: CloudError, now: float) -> CloudError | None:
        """Raises `Wait` while it may come. Then the error, if the settings drop such a cloud."""
        until = frame.arrived + self.settings["deskew.timeout"]
        if isinstance(error, NotYet) and now < until:
            raise Wait(until)
        if self.settings["deskew.on_missing"] == "drop":
            return CloudError(f"it cannot be deskewed: {error}", "deskew")
        self._ledger.warn("deskew", f"{frame.where}a cloud goes out uncorrected: {error}")
        return None
