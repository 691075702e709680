"""The node: clouds in, the pipeline, clouds out."""

import traceback
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing
from time import monotonic
from typing import Any, Protocol

from ..errors import BackendError, SettingsError
from ..formats.products import Product
from ..memory.frame import Frame
from ..pipeline import Pipeline, Result
from ..pipeline.steps import as_cloud_error
from ..settings import Settings
from ..sync import CloudSet
from .arguments import file_warnings
from .inputs.calls import Calls
from .inputs.intake import Intake, check_topics
from .inputs.layouts import check_layouts
from .log import forward_log, log
from .outputs import Outputs
from .parameters import Parameters
from .supervision.diagnostics import Diagnostics, full_name
from .supervision.health import FrameTimes, Health
from .supervision.lifecycle import ManageableNode
from .topics import steady_timer
from .transport.wire import Wire


class _Part(Protocol):
    def configure(self, settings: Settings) -> None: ...

    def close(self) -> None: ...


class CloudNode(ManageableNode):
    """For a single-threaded executor. No callback waits.

    `args` is the command line, in which it looks for parameter files that do not apply.
    Raises `SettingsError` and `BackendError`; the latter also out of the executor.

    A subclass may override `on_result` and the two attributes below. Its own parameters' names
    start with `user.`.
    """

    wanted: Collection[str] | None = None  # topics that `on_result` needs made; None is all
    on_device = False  # leave the results on the GPU, where there is one

    def __init__(self, args: Sequence[str] = (), **options: Any) -> None:
        super().__init__("gpu_cloud", allow_undeclared_parameters=True, **options)
        forward_log(self.get_logger())
        for warning in file_warnings(args, full_name(self)):
            log.warning(warning)
        self._pipeline: Pipeline | None = None  # while configured
        self._wire: Wire | None = None  # the same
        self._outputs: Outputs | None = None  # the same
        self._calls: Calls | None = None  # the same
        self._intake: Intake | None = None  # while active
        self._takes_results = type(self).on_result is not CloudNode.on_result
        self._ros_parameters = Parameters(self, self._reconfigure)
        self._health = Health()
        self._diagnostics = Diagnostics(self, self._health)
        steady_timer(self, 1.0, self.report)
        if self._ros_parameters.settings["lifecycle.managed"]:
            self.manage()
        else:
            self.configure()
            self.activate()

    def on_result(self, result: Result) -> None:
        """Gets each frame's result, once the node's own topics have it.

        The next cloud waits for it. An exception is counted and logged, and costs nothing else.
        """

    def _step(self) -> None:
        """Runs when a message or a deadline calls for it."""
        intake, outputs = self._intake, self._outputs
        if intake and outputs:
            subscribed = outputs.wanted()
            clouds = intake.next_frame(self._wanted(subscribed))
            if clouds is not None:
                self._serve(clouds, subscribed)
            intake.rest()

    def _serve(self, clouds: CloudSet, subscribed: Collection[str]) -> None:
        """A frame's way from the pipeline to the topics. Each product goes out when it is ready."""
        assert self._intake and self._pipeline and self._outputs
        backlog, started, sent = self._intake.backlog, monotonic(), 0.0
        try:
            first, *others = clouds.scans
            scans = first if first and not others else [first, *others]
            for frame in self._pipeline.steps(scans, clouds.wanted, on_device=self.on_device):
                if self._takes_results:
                    frame.products[:] = _for_topics(frame.products, subscribed)
                self._outputs.publish(frame.products, backlog.transforms)
                sent = sent or monotonic()
            self._health.note_memories(frame)
            self._outputs.note_frame(clouds.frame_id)
            self._count(clouds, frame, sent)
        except BackendError as error:
            self._health.drop("backend", str(error), len(clouds))
            raise
        except Exception as error:
            self._health.drop_for(error, len(clouds))
        else:
            if self._takes_results and frame.made:
                self._hand_over(self._pipeline.result(frame))
        backlog.costs.append(monotonic() - started)

    def _carry(self) -> None:
        """Between frames: the poses that the aids have reached."""
        if self._intake and self._pipeline and self._outputs:
            self._intake.read_feeds()
            try:
                self._outputs.publish(self._pipeline.carry(), self._intake.backlog.transforms)
            except Exception as error:
                self._health.counts["odometry.errors"] += 1
                self._health.warn("carry", f"no pose between sweeps: {as_cloud_error(error)}")

    def configure(self) -> None:
        """Compile, allocate and advertise. If it raises, it has acquired nothing."""
        settings = self._ros_parameters.settings
        check_topics(self, settings)
        with ExitStack() as undo, self._ros_parameters.declaring():
            pipeline = undo.enter_context(Pipeline(settings, live=True))
            wire = undo.enter_context(closing(Wire(self, pipeline)))
            wire.configure(settings)
            outputs = undo.enter_context(closing(Outputs(self, self._health, wire)))
            outputs.configure(settings)
            calls = undo.enter_context(closing(Calls(self, self._health, pipeline)))
            calls.configure(settings)
            undo.pop_all()
        self._pipeline, self._wire, self._outputs, self._calls = pipeline, wire, outputs, calls

    def activate(self) -> None:
        """Subscribe, and so start publishing. If it raises, it has acquired nothing."""
        pipeline, wire, outputs = self._pipeline, self._wire, self._outputs
        assert pipeline and wire and outputs, "configure comes first"
        with ExitStack() as undo, self._ros_parameters.declaring():
            intake = Intake(self, self._health, pipeline, wire, self._step, self._carry)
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
        self._health.status.clear()
        self._pipeline = self._wire = self._outputs = self._calls = None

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
        every = self._calls, self._outputs, self._wire, self._intake, self._pipeline
        return [part for part in every if part is not None]

    def _wanted(self, subscribed: frozenset[str]) -> frozenset[str]:
        assert self._pipeline
        if not self._takes_results:
            return subscribed
        every = {p.topic for p in self._pipeline.settings.products if p.kind != "transform"}
        wanted = every if self.wanted is None else set(self.wanted)
        if unknown := ", ".join(sorted(wanted - every)):
            self._health.warn("wanted", f"on_result wants {unknown}, which the node does not make")
        return subscribed | (wanted & every)

    def _hand_over(self, result: Result) -> None:
        try:
            self.on_result(result)
        except Exception as error:
            self._health.counts["on_result.errors"] += 1
            trace = "".join(traceback.format_exception(error)[-2:])
            self._health.warn("on_result", f"on_result failed: {' '.join(trace.split())}")

    def _count(self, clouds: CloudSet, frame: Frame, sent: float) -> None:
        """`sent` is when the first products had gone out."""
        assert self._pipeline
        outputs, made = self._pipeline.settings.every_output, frame.made
        errors = {n: clouds.errors.get(n, frame.errors[n]) for n in outputs if n in frame.errors}
        if not made:
            raise next(iter(errors.values()))
        first = next(iter(made.values()))
        age_ms = (self.get_clock().now().nanoseconds - first.cloud.stamp_ns) * 1e-6
        timing = FrameTimes(first.stats.total_ms, (sent - clouds.arrived) * 1e3, age_ms)
        stats = {name: one.stats for name, one in made.items()}
        if clouds.whole and not errors and all(s.deskew != "uncorrected" for s in stats.values()):
            self._health.note_poses_served()
        self._health.published(len(clouds), stats, timing)
        for name, error in errors.items():
            self._health.drop_output(name, error)

    def _reconfigure(self, settings: Settings) -> None:
        """Apply a live change to what is acquired: all of it, or none."""
        if settings["lifecycle.managed"] != self._ros_parameters.settings["lifecycle.managed"]:
            raise SettingsError("lifecycle.managed can be set only at start-up")
        check_topics(self, settings)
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


def _for_topics(
    products: list[tuple[Product, Any]], subscribed: Collection[str]
) -> list[tuple[Product, Any]]:
    """Without the clouds that only `on_result` wants, and with the others on the host."""
    return [
        (product, value.to_host() if product.kind == "cloud" else value)
        for product, value in products
        if product.kind != "cloud" or product.topic in subscribed
    ]
