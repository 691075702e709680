"""The node: clouds in, the pipeline, clouds out."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from time import monotonic
from typing import Any, Protocol

from rclpy.clock import Clock, ClockType

from ..backends.job import DEFAULT_OUTPUT
from ..errors import BackendError, SettingsError
from ..pipeline import Pipeline, Result
from ..settings import Settings
from ..sync import CloudSet
from .arguments import file_warnings
from .inputs.intake import Intake, check_topics
from .inputs.layouts import check_layouts
from .log import forward_log, log
from .odometry import OdometryPublisher
from .outputs import Outputs, output_topics
from .parameters import Parameters
from .supervision.diagnostics import Diagnostics, full_name
from .supervision.health import Health, Timing
from .supervision.lifecycle import ManageableNode
from .transport.wire import Wire


class _Part(Protocol):
    def configure(self, settings: Settings) -> None: ...

    def close(self) -> None: ...


class CloudNode(ManageableNode):
    """For a single-threaded executor. No callback waits.

    `args` is the command line, in which it looks for parameter files that do not apply.
    Raises `SettingsError` and `BackendError`; the latter also out of the executor.
    """

    def __init__(self, args: Sequence[str] = (), **options: Any) -> None:
        super().__init__("gpu_cloud", allow_undeclared_parameters=True, **options)
        forward_log(self.get_logger())
        for warning in file_warnings(args, full_name(self)):
            log.warning(warning)
        self._pipeline: Pipeline | None = None  # while configured
        self._wire: Wire | None = None  # the same
        self._outputs: Outputs | None = None  # the same
        self._odometry: OdometryPublisher | None = None  # the same
        self._intake: Intake | None = None  # while active
        self._ros_parameters = Parameters(self, self._reconfigure)
        self._health = Health()
        self._diagnostics = Diagnostics(self, self._health)
        self.create_timer(1.0, self.report, clock=Clock(clock_type=ClockType.STEADY_TIME))
        if self._ros_parameters.settings["lifecycle.managed"]:
            self.manage()
        else:
            self.configure()
            self.activate()

    def _step(self) -> None:
        """Runs when a message or a deadline calls for it."""
        intake, outputs = self._intake, self._outputs
        if intake and outputs:
            frame = intake.next_frame(outputs.wanted())
            if frame is not None:
                self._serve(frame)
            intake.rest()

    def _serve(self, frame: CloudSet) -> None:
        """A frame's way from the pipeline to the topics. The clouds go out first."""
        assert self._intake and self._pipeline and self._outputs and self._odometry
        backlog, started, owed = self._intake.backlog, monotonic(), len(frame)
        try:
            result = _process(self._pipeline, frame)
            made = _made(result, frame)
            self._outputs.publish(made, frame.wanted or ())
            self._count(frame, made, result)
            owed = 0
            self._outputs.note_frame(frame.frame_id)
            if result.odometry is not None:
                self._odometry.publish(result.odometry, backlog.transforms)
        except BackendError as error:
            self._health.drop("backend", str(error), owed)
            raise
        except Exception as error:
            self._health.drop_for(error, owed)
            if not owed:
                self._health.warn("afterwards", f"after the clouds went out: {error!r}")
        backlog.costs.append(monotonic() - started)

    def configure(self) -> None:
        """Compile, allocate and advertise. If it raises, it has acquired nothing."""
        settings = self._ros_parameters.settings
        check_topics(self, settings, output_topics(settings))
        with ExitStack() as undo, self._ros_parameters.declaring():
            pipeline = undo.enter_context(Pipeline(settings))
            wire = undo.enter_context(closing(Wire(self, pipeline)))
            wire.configure(settings)
            outputs = undo.enter_context(closing(Outputs(self, self._health, wire)))
            outputs.configure(settings)
            odometry = undo.enter_context(closing(OdometryPublisher(self, self._health, pipeline)))
            odometry.configure(settings)
            undo.pop_all()
        self._pipeline, self._wire, self._outputs = pipeline, wire, outputs
        self._odometry = odometry

    def activate(self) -> None:
        """Subscribe, and so start publishing. If it raises, it has acquired nothing."""
        pipeline, wire, outputs = self._pipeline, self._wire, self._outputs
        assert pipeline and wire and outputs, "configure comes first"
        with ExitStack() as undo, self._ros_parameters.declaring():
            intake = Intake(self, self._health, pipeline, wire, self._step)
            undo.callback(intake.close)
            intake.configure(pipeline.settings)
            undo.pop_all()
        self._intake, self._health.starting = intake, True
        self._ros_parameters.check_qos_overrides()
        log.info(
            f"serving {', '.join(source.name for source in intake.inputs)} -> "
            f"{', '.join(outputs.names)} on {pipeline.backend} ({pipeline.backend_reason})"
        )

    def deactivate(self) -> None:
        """Unsubscribe. Waiting clouds are counted drops."""
        if self._intake:
            self._intake.backlog.clear("deactivated", "the node was deactivated while it waited")
            self._intake.close()
        self._intake = None

    def cleanup(self) -> None:
        """Release what `configure` acquired, the GPU's memory included."""
        self.deactivate()
        for part in self._parts():
            part.close()
        self._pipeline = self._wire = self._outputs = self._odometry = None

    def close(self) -> None:
        """Log the totals, release everything, and destroy the node."""
        counts, drops = self._health.counts, self._health.drops
        reasons = "".join(f", {count} as {reason}" for reason, count in drops.items())
        intake, self._intake = self._intake, None
        log.info(
            f"stopping: received {counts['received']} clouds, published {counts['published']}, "
            f"dropped {drops.total()}{reasons}; {len(intake.backlog) if intake else 0} still waited"
        )
        if intake:
            intake.close()
        self.cleanup()
        self.destroy_node()

    def report(self, fatal: str = "") -> None:
        """Publish the diagnostics; `fatal` is why the process is about to exit."""
        intake = self._intake
        inputs, pending = (intake.inputs, len(intake.backlog)) if intake else ([], 0)
        self._diagnostics.publish(
            self.state, self._pipeline, inputs, pending, fatal or self.failure
        )

    def _parts(self) -> list[_Part]:
        """What is acquired now. The others build on the pipeline, which comes last."""
        every = self._odometry, self._outputs, self._wire, self._intake, self._pipeline
        return [part for part in every if part is not None]

    def _count(self, frame: CloudSet, made: dict[str, Result], result: Result) -> None:
        first = next(iter(made.values()))
        age_ms = (self.get_clock().now().nanoseconds - first.cloud.stamp_ns) * 1e-6
        timing = Timing(first.stats.total_ms, (monotonic() - frame.arrived) * 1e3, age_ms)
        corrected = all(one.stats.deskew != "uncorrected" for one in made.values())
        if frame.whole and corrected and not result.errors:
            self._health.note_poses_served()
        self._health.published(len(frame), {name: one.stats for name, one in made.items()}, timing)
        for name, error in result.errors.items():
            self._health.drop_output(name, frame.errors.get(name, error))

    def _reconfigure(self, settings: Settings) -> None:
        """Apply a live change to what is acquired: all of it, or none."""
        if settings["lifecycle.managed"] != self._ros_parameters.settings["lifecycle.managed"]:
            raise SettingsError("lifecycle.managed can be set only at start-up")
        check_topics(self, settings, output_topics(settings))
        if self._intake:
            check_layouts(settings, self._ros_parameters.settings, self._intake.layouts)
        parts = self._parts()
        try:
            for part in parts:
                part.configure(settings)
        except (SettingsError, BackendError):
            for part in parts[:-1]:  # the pipeline has kept its settings
                part.configure(self._ros_parameters.settings)
            raise


def _process(pipeline: Pipeline, frame: CloudSet) -> Result:
    first = frame.scans[0]
    if len(frame.scans) == 1 and first is not None:
        return pipeline.process(**first._asdict(), wanted=frame.wanted)
    return pipeline.merge(frame.scans, wanted=frame.wanted)


def _made(result: Result, frame: CloudSet) -> dict[str, Result]:
    """The results that are to go out, by output."""
    if frame.wants(DEFAULT_OUTPUT) and DEFAULT_OUTPUT not in result.errors:
        return {DEFAULT_OUTPUT: result, **result.outputs}
    return result.outputs
