"""The node: clouds in, the pipeline, clouds out."""

from collections.abc import Sequence
from functools import partial
from time import monotonic
from typing import Any

from rclpy.clock import Clock, ClockType, JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import PointCloud2

from ..cloud import Cloud
from ..errors import BackendError, SettingsError
from ..pipeline import Pipeline, Scan
from ..settings import Settings
from .arguments import file_warnings
from .backlog import Backlog
from .diagnostics import Diagnostics, full_name
from .feeds import Feeds
from .health import Health, Timing
from .inputs import Input
from .log import forward_log, log
from .markers import BoxMarkers
from .messages import to_msg
from .motion_topic import MotionTopic
from .motions import Motions
from .parameters import Parameters
from .scans import Frame, ScanMaker
from .topics import CLOUD_DEPTH, publisher
from .transforms import Transforms


class CloudNode(Node):
    """For a single-threaded executor. No callback waits, and nothing polls.

    `args` is the command line, in which it looks for parameter files that do not apply.
    Raises `SettingsError` and `BackendError`; the latter also out of the executor.
    """

    def __init__(self, args: Sequence[str] = (), **options: Any) -> None:
        super().__init__("gpu_cloud", allow_undeclared_parameters=True, **options)
        forward_log(self.get_logger())
        for warning in file_warnings(args, full_name(self)):
            log.warning(warning)
        self._ros_parameters = Parameters(self, self._reconfigure)
        self._pipeline = Pipeline(self._ros_parameters.settings)
        health = self._health = Health()
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # runs while simulated time is paused
        self._feeds = Feeds(self, health, steady, self._advance)
        self._transforms = Transforms(self.get_clock(), self._feeds)
        self._motions = Motions(self._transforms)
        self._motion_topic = MotionTopic(health, self._feeds, self._motions)
        maker = ScanMaker(health, self._transforms, self._motions)
        self._backlog = Backlog(health, maker, lambda index: self._inputs[index].fetch())
        self._markers = BoxMarkers(self, health)
        self._diagnostics = Diagnostics(self, health, self._pipeline)
        self._inputs: list[Input] = []
        self._output = self._cloud_publisher("output")
        self._ground: Any = None
        self._output_frame = ""

        self.create_timer(1.0, self.report, clock=steady)
        self._alarm = self.create_timer(1.0, self._advance, clock=steady)
        self._alarm.cancel()
        back = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-(10**6)))
        self._jumps = self.get_clock().create_jump_callback(back, post_callback=self._on_jump)

        self._connect(self._pipeline.settings)
        self._ros_parameters.listen()
        log.info(
            f"serving {', '.join(source.name for source in self._inputs)} -> "
            f"{self._output.topic_name} on {self._pipeline.backend} "
            f"({self._pipeline.backend_reason})"
        )

    def close(self) -> None:
        """Log the totals, free the workspace, and destroy the node."""
        counts, drops = self._health.counts, self._health.drops
        reasons = "".join(f", {count} as {reason}" for reason, count in drops.items())
        log.info(
            f"stopping: received {counts['received']} clouds, published {counts['published']}, "
            f"dropped {drops.total()}{reasons}; {len(self._backlog)} still waited"
        )
        self._jumps.unregister()
        self._pipeline.close()
        self.destroy_node()

    def _reconfigure(self, settings: Settings) -> None:
        old = self._pipeline.settings
        try:
            self._connect(settings)
            self._pipeline.configure(settings)
        except (SettingsError, BackendError):
            self._connect(old)
            raise
        finally:
            self._wake_at(0.0)  # what waits may now be served

    def _connect(self, settings: Settings) -> None:
        """Make the topics fit the settings."""
        topics = settings["merge.inputs"] or ("input",)
        outputs = ("output",) if settings["ground.mode"] == "none" else ("output", "ground")
        names = self._input_names(topics, outputs)
        if "ground" in outputs and self._ground is None:
            self._ground = self._cloud_publisher("ground")
        self._transforms.configure(settings)
        self._motion_topic.configure(settings)
        self._markers.show(settings, settings["transform.target_frame"] or self._output_frame)
        if names != [source.name for source in self._inputs]:
            while self._inputs:
                self._inputs.pop().inbox.close()
            for index, topic in enumerate(topics):
                accept = partial(self._accept, index)
                self._inputs.append(Input(self, self._health, topic, accept, self._advance))
        self._backlog.configure(settings, names)
        self._backlog.keeps_all = any(source.inbox.keeps_all for source in self._inputs)

    def _input_names(self, topics: Sequence[str], outputs: Sequence[str]) -> list[str]:
        try:
            names = [self.resolve_topic_name(topic) for topic in topics]
        except (RuntimeError, ValueError):
            raise SettingsError(f"merge.inputs {list(topics)} has an invalid topic name") from None
        if len(set(names)) < len(names):
            raise SettingsError(f"merge.inputs names a topic twice: {', '.join(names)}")
        for output in map(self.resolve_topic_name, outputs):
            if output in names:
                raise SettingsError(
                    f"{output} is both an input and the output; "
                    f"change the remapping or merge.inputs"
                )
        return names

    def _cloud_publisher(self, topic: str) -> Any:
        return publisher(self, self._health, PointCloud2, topic, QoSProfile(depth=CLOUD_DEPTH))

    def _accept(self, index: int, cloud: Cloud) -> None:
        if self._backlog.add(index, cloud, monotonic()) and len(self._inputs) > 1:
            self._pipeline.prefetch(cloud)

    def _advance(self) -> None:
        """Serve one frame if one is ready, and set the alarm for what remains."""
        backlog = self._backlog
        now = monotonic()  # before reading, so that nothing times out on an unread message
        self._feeds.poll()
        ready = backlog.pop(now)
        if ready is not None:
            started = monotonic()
            self._serve(*ready)
            backlog.costs.append(monotonic() - started)
        self._feeds.set_awaited(backlog.awaits_poses)
        self._wake_at(0.0 if backlog.has_ready else backlog.deadline)

    def _wake_at(self, deadline: float | None) -> None:
        if deadline is None:
            self._alarm.cancel()
        else:
            self._alarm.timer_period_ns = max(int((deadline - monotonic()) * 1e9), 1)
            self._alarm.reset()

    def _serve(self, frame: Frame, scans: list[Scan | None]) -> None:
        ground = self._ground is not None and self._ground.get_subscription_count() > 0
        try:
            if len(scans) == 1 and scans[0] is not None:
                result = self._pipeline.process(**scans[0]._asdict(), ground=ground)
            else:
                result = self._pipeline.merge(scans, ground=ground)
            self._output.publish(to_msg(result.cloud))
            if ground and result.ground is not None:
                self._ground.publish(to_msg(result.ground))
        except BackendError as error:
            self._health.drop("backend", str(error), len(frame))
            raise
        except Exception as error:
            self._health.drop_for(error, len(frame))
            return
        age_ms = (self.get_clock().now().nanoseconds - result.cloud.stamp_ns) * 1e-6
        timing = Timing(result.stats.total_ms, (monotonic() - frame.arrived) * 1e3, age_ms)
        self._health.published(len(frame), result.stats, timing)
        if result.cloud.frame_id != self._output_frame:
            self._output_frame = result.cloud.frame_id
            self._markers.show(self._pipeline.settings, self._output_frame)

    def report(self, fatal: str = "") -> None:
        """Publish the diagnostics; `fatal` is why the process is about to exit."""
        self._diagnostics.publish(self._inputs, len(self._backlog), fatal)

    def _on_jump(self, _: Any) -> None:
        log.info("time jumped; forgetting waiting clouds, motion and dynamic transforms")
        self._backlog.clear("time_jump", "time jumped while it waited")
        self._transforms.time_jumped()
        self._motions.clear()
