"""Everything that the node subscribes to, and the frames that come of it."""

from collections.abc import Callable, Collection, Sequence
from time import monotonic
from typing import Any

from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node

from ...cloud import Layout
from ...errors import SettingsError
from ...pipeline import Pipeline
from ...settings import Settings
from ...sync import Backlog, CloudSet
from ..log import log
from ..supervision.health import Health
from ..topics import steady_timer
from ..transport.wire import Wire
from .feeds import Feeds
from .input import Input
from .pose_topics import PoseTopics

_CARRY_PERIODS = 0.004, 0.1  # s, least and most; at a higher rate a turn gives several poses


class Intake:
    """Calls `wake` whenever `next_frame` may have something to give, and `carry` twice for each
    pose of `odometry.rate`."""

    def __init__(
        self,
        node: Node,
        health: Health,
        pipeline: Pipeline,
        wire: Wire,
        wake: Callable[[], None],
        carry: Callable[[], None],
    ) -> None:
        self.inputs: list[Input] = []
        self.layouts: list[Layout | None] = []  # of each input's last cloud
        self.backlog = Backlog(health)
        self._node, self._health, self._pipeline, self._wake = node, health, pipeline, wake
        self._wire = wire
        self._feeds = Feeds(node, health, wake)
        self._poses = PoseTopics(node, health, self._feeds, self.backlog)
        self._alarm = steady_timer(node, 1.0, wake)
        self._alarm.cancel()
        self._chores = steady_timer(node, 0.5, self._do_chores)
        self._carrier = steady_timer(node, 1.0, carry)
        back = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-(10**6)))
        self._jumps = node.get_clock().create_jump_callback(back, post_callback=self._on_jump)

    def configure(self, settings: Settings) -> None:
        """Make the subscriptions fit the settings."""
        topics = input_topics(settings)
        names = [self._node.resolve_topic_name(topic) for topic in topics]
        self._poses.configure(settings)
        if names != [source.name for source in self.inputs]:
            self._close_inputs()
            self.layouts = [None] * len(topics)
            for topic in topics:
                self.inputs.append(Input(self._node, self._health, self._wire, topic, self._wake))
        colors = iter(settings["depth.color_topics"])
        for source in self.inputs:
            source.set_color_topic(next(colors, ""))
        self.backlog.configure(settings, names)
        self.backlog.keeps_all = any(source.keeps_all for source in self.inputs)
        self._wake_at(0.0)  # what waits may now be served
        self._carrier.cancel()
        if rate := max((memory.rate for memory in settings.memories.values()), default=0.0):
            least, most = _CARRY_PERIODS
            self._carrier.timer_period_ns = round(min(max(0.5 / rate, least), most) * 1e9)
            self._carrier.reset()

    def next_frame(self, wanted: Collection[str]) -> CloudSet | None:
        """The oldest frame that has all that the wanted topics need, or has waited enough."""
        now = monotonic()  # before reading, so that nothing times out on an unread message
        self._collect()
        while True:
            for index in self.backlog.overdue(now):  # it may have come while the node was busy
                self.inputs[index].fetch()
                self._collect()
            if self.backlog.group(now) is None:
                break
        self._feeds.poll()
        self.backlog.resolve(now, wanted)
        return self.backlog.pop()

    def read_feeds(self) -> None:
        """Take the TF and motion that have come, without waiting for a cloud."""
        if self._feeds.poll() and self.backlog.awaits_poses:
            self._wake_at(0.0)  # what woke the node for them has been taken

    def rest(self) -> None:
        """Do what could wait until a frame was out, and arrange to be woken for what remains."""
        for source in self.inputs:
            source.review()
        self.backlog.trim(monotonic())
        self._feeds.set_awaited(self.backlog.awaits_poses)
        self._wake_at(self.backlog.deadline)

    def close(self) -> None:
        self._jumps.unregister()
        self._close_inputs()
        self._feeds.destroy()
        for timer in (self._alarm, self._chores, self._carrier):
            self._node.destroy_timer(timer)

    def _collect(self) -> None:
        for index, source in enumerate(self.inputs):
            for arrival in source.take():
                if len(arrival.cloud):
                    self.layouts[index] = arrival.cloud.layout
                cloud = self.backlog.add(index, arrival)
                if cloud is not None and len(self.inputs) > 1:
                    self._pipeline.prefetch(cloud)  # uploads while the others are awaited

    def _wake_at(self, deadline: float | None) -> None:
        if deadline is None:
            self._alarm.cancel()
        else:
            self._alarm.timer_period_ns = int(max((deadline - monotonic()) * 1e9, 1))
            self._alarm.reset()

    def _do_chores(self) -> None:
        self._poses.follow_publishers()
        self.backlog.trim(monotonic())

    def _close_inputs(self) -> None:
        while self.inputs:
            self.inputs.pop().close()

    def _on_jump(self, _: Any) -> None:
        log.info("time jumped; forgetting waiting clouds, motion and dynamic transforms")
        self.backlog.clear("time_jump", "time jumped while it waited")
        self.backlog.forget_poses()
        self._pipeline.reset()


def input_topics(settings: Settings) -> Sequence[str]:
    return settings["merge.inputs"] or ("input",)


def check_topics(node: Node, settings: Settings) -> None:
    """Refuses topics that ROS would, outputs that would mix, and a node that feeds itself."""
    topics = input_topics(settings)
    try:
        names = [node.resolve_topic_name(topic) for topic in topics]
    except (RuntimeError, ValueError):
        raise SettingsError(f"merge.inputs {list(topics)} has an invalid topic name") from None
    if len(set(names)) < len(names):
        raise SettingsError(f"merge.inputs names a topic twice: {', '.join(names)}")
    taken: dict[str, str] = {}
    for topic in (product.topic for product in settings.products):
        output = node.resolve_topic_name(topic)
        if taken.setdefault(output, topic) != topic and topic != "ground":
            raise SettingsError(f"{taken[output]} and {topic} are both remapped to {output}")
        if output in names:
            raise SettingsError(
                f"{output} is both an input and the output; change the remapping or merge.inputs"
            )
    for color in settings["depth.color_topics"]:
        try:
            name = node.resolve_topic_name(color)
        except (RuntimeError, ValueError):
            raise SettingsError(f"depth.color_topics has the invalid name {color!r}") from None
        if name in (*names, *taken):
            raise SettingsError(f"depth.color_topics names {name}, which is an input or an output")
