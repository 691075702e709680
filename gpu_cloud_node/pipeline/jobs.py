"""From a call's clouds to a backend's job: the shared front, then a branch for each output."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..backends.job import Inputs, Job, Outcome, Request, StageInput, ground_topic
from ..backends.stage import FrontStage
from ..cloud import Cloud
from ..cloud.layout import XYZ
from ..cloud.scan import Scan
from ..errors import CloudError
from ..geometry import IDENTITY
from ..memory.frame import Frame
from ..settings import Settings
from ..stages import STAGES
from ..stages.deskew.point_time import filled_time_field
from .output import Output

_LATEST = 1 << 96  # after any stamp


class Task(NamedTuple):
    """An output to make, and what of it."""

    output: Output
    request: Request


Tasks = Sequence[Task]


class Planner:
    def __init__(self, settings: Settings, before: "Planner | None" = None) -> None:
        self.front = [stage(settings) for stage in STAGES if issubclass(stage, FrontStage)]
        self.outputs: dict[str, Output] = {
            name: Output(name, settings, before.outputs.get(name) if before else None)
            for name in settings.every_output
        }
        self._memories = settings.memories.values()
        self._topics = {p.topic: p.owner for p in settings.products if p.topic != "/tf"}
        self._topics.update((ground_topic(name), name) for name in self.outputs)
        self._expects_motion = settings["deskew.source"] != "none"
        self._edge_angle = settings["depth.edge_angle"]
        self.tasks = lru_cache(maxsize=32)(self._tasks)

    def job(self, frame: Frame, tasks: Tasks) -> Job:
        """An output that cannot be made goes into the frame's errors, and costs no other."""
        inputs, scans, merged = frame.inputs, frame.inputs.scans, frame.inputs.merged
        stamp_ns, points, moving, has_depth = _LATEST, 0, self._expects_motion, False
        front_values: list[dict[str, object]] = []
        for scan in scans.values():
            cloud = scan.cloud
            stamp_ns, points = min(stamp_ns, cloud.stamp_ns), points + cloud.width * cloud.height
            moving = moving or scan.motion is not None
            has_depth = has_depth or cloud.is_depth
            front_values.append({})
        front, front_error = None, None
        try:
            front = self._prepare_front(inputs, stamp_ns, front_values) if moving else None
        except CloudError as error:
            front_error = error

        branches, places = [], tuple(scans)
        for output, request in tasks:
            try:
                filled = ""
                if output.uses_point_time and not merged:
                    filled = filled_time_field(scans[0].cloud, output.settings)
                branch = output.branch(inputs.layouts, places, merged, request, filled)
                if front_error and output.uses_front:
                    raise front_error
                branches.append(output.prepare(branch, frame, stamp_ns, front))
            except CloudError as error:
                frame.errors[output.name] = error.with_traceback(None)  # it holds the clouds
        cameras = has_depth, self._edge_angle, merged and inputs.only_cameras
        return Job(list(scans.values()), points, self.front, front_values, branches, *cameras)

    def trial_job(self) -> Job:
        """One point through the stages that a driver's cloud will take, to warm a backend up."""
        settings = [output.settings for output in self.outputs.values()]
        limited = [name for each in settings for name in each["filter.fields"] if name != "_"]
        names = dict.fromkeys((*XYZ, "intensity", "time", *limited))
        masked = [n for n in limited for each in settings if each.get(f"filter.{n}.mask")]
        kinds = [(n, "<u8" if n in masked and n not in XYZ else "<f4") for n in list(names)[:64]]
        cloud = Cloud.from_numpy(np.ones(1, kinds))
        frames = {v: IDENTITY for each in settings for k, v in each.items() if k.endswith("frame")}
        scan, branches = Scan(cloud, frames=frames), []
        frame = Frame(Inputs({0: scan}, (cloud.layout,), False), None)
        for output, request in self.tasks(None, Request()):
            # One that needs more than this cloud has is warmed up by its first frame.
            with suppress(CloudError):
                branch = output.branch((cloud.layout,), (0,), False, request, "")
                branches.append(output.prepare(branch, frame, 0, None))
        return Job([scan], 1, self.front, [{}], branches)

    def _prepare_front(
        self, inputs: Inputs, stamp_ns: int, front_values: list[dict[str, object]]
    ) -> Outcome:
        """Fills in each input's values, and returns what the stages have to say."""
        outcome = Outcome([], {})
        for values, (place, scan) in zip(front_values, inputs.scans.items()):
            given = StageInput(scan, place, inputs.merged, stamp_ns, "", outcome)
            for stage in self.front:
                if (value := stage.prepare(given)) is not None:
                    values[stage.NAME] = value
        return outcome

    def _tasks(self, wanted: Collection[str] | None, request: Request) -> Tasks:
        """`wanted` holds topic names. An output that a memory needs is always made."""
        wanted = self._topics if wanted is None else wanted
        if unknown := set(wanted).difference(self._topics):
            known = list(self._topics)
            raise ValueError(f"wanted names {sorted(unknown)}, but there are only {known}")
        owners, tasks = {self._topics[topic] for topic in wanted}, []
        for name, output in self.outputs.items():
            readers = [memory for memory in self._memories if memory.output == name]
            if name in owners or readers:
                ground = request.ground and ground_topic(name) in wanted and bool(output.products)
                samples = any(memory.samples for memory in readers)
                tasks.append(Task(output, request._replace(ground=ground, samples=samples)))
        return tasks
