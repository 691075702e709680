"""The clouds on some topics of a recording. A depth image is read with the topics beside it."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from ...cloud import Cloud
from ...errors import CloudError
from ...formats.messages import CAMERA_INFO, CLOUD, DECODERS, IMAGE
from ...sync.camera import Camera, camera_info_topic
from .recording import Message, Recording


@dataclass
class _Held:
    message: Message
    cloud: Cloud | CloudError | None = None
    waits: bool = False


class CloudTopics:
    """`inputs` are the topics' own connections, and `connections` all that `read` needs."""

    def __init__(
        self, recording: Recording, topics: Sequence[str], color_topics: Sequence[str] = ()
    ) -> None:
        self._ros1 = recording.ros1
        self.inputs: list[Any] = []
        self._cameras: dict[str, Camera[_Held]] = {}  # by the depth topic
        self._partners: list[tuple[Any, Camera[_Held]]] = []  # a connection, and whom it serves
        for topic, color in zip(topics, (*color_topics, *[""] * len(topics))):
            clouds = recording.on([topic], CLOUD)
            self.inputs += clouds or recording.on([topic], IMAGE)
            if not clouds:
                info = camera_info_topic(topic)
                color = color and recording.choose(color, IMAGE, "depth.color_topics")
                camera = self._cameras[topic] = Camera(info, color)
                beside = recording.on([info], CAMERA_INFO) + recording.on([color], IMAGE)
                self._partners += [(connection, camera) for connection in beside]
        every = (*self.inputs, *(connection for connection, _ in self._partners))
        self.connections = list({connection.id: connection for connection in every}.values())

    def read(
        self, messages: Iterable[Message]
    ) -> Iterator[tuple[Message, Cloud | CloudError | None]]:
        """Every message in its order, with its cloud or that cloud's error if it is an input's."""
        queue: deque[_Held] = deque()
        for message in messages:
            queue.append(self._accept(message))
            yield from self._release(queue, message.time_ns * 1e-9)
        yield from self._release(queue, inf)

    def _accept(self, message: Message) -> _Held:
        held, connection, now = _Held(message), message.connection, message.time_ns * 1e-9
        for partner, camera in self._partners:
            if partner.id == connection.id and connection.msgtype == IMAGE:
                camera.add_color(self._decoded(message), now)
            elif partner.id == connection.id:
                camera.add_info(self._decoded(message))
        if any(connection.id == chosen.id for chosen in self.inputs):
            if connection.topic in self._cameras:
                held.waits = True
                self._cameras[connection.topic].add(self._decoded(message), now, held)
            else:
                held.cloud = self._decoded(message)
        return held

    def _release(
        self, queue: deque[_Held], now: float
    ) -> Iterator[tuple[Message, Cloud | CloudError | None]]:
        for camera in self._cameras.values():
            for cloud, held in camera.pop(now):
                held.cloud, held.waits = cloud, False
        while queue and not queue[0].waits:
            held = queue.popleft()
            yield held.message, held.cloud

    def _decoded(self, message: Message) -> Any:
        try:
            return DECODERS[message.connection.msgtype](message.data, self._ros1)
        except CloudError as error:
            return error
