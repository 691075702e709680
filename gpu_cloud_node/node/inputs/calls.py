"""The services and the topics that the memories declare."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from ...errors import SettingsError
from ...memory.base import Call
from ...pipeline import Pipeline
from ...settings import Settings
from ..log import log
from ..supervision.health import Health
from ..topics import best_effort, needed_class


class Calls:
    def __init__(self, node: Node, health: Health, pipeline: Pipeline) -> None:
        self._node, self._health, self._pipeline = node, health, pipeline
        self._closers: dict[Call, Callable[[], Any]] = {}

    def configure(self, settings: Settings) -> None:
        calls = {c for one in settings.memories.values() for c in (*one.services, *one.feeds)}
        for call in self._closers.keys() - calls:
            self._closers.pop(call)()
        for call in calls - self._closers.keys():
            try:
                self._closers[call] = self._open(call, needed_class(call.type, call.name))
            except SettingsError as error:  # the memory works without it
                log.warning(str(error))

    def close(self) -> None:
        while self._closers:
            self._closers.popitem()[1]()

    def _open(self, call: Call, kind: Any) -> Callable[[], Any]:
        node = self._node
        if "/srv/" in call.type:
            service = node.create_service(kind, call.name, partial(self._serve, call))
            return partial(node.destroy_service, service)
        receive: Callable[..., Any] = partial(self._pass, call)
        topic = node.create_subscription(kind, call.name, receive, best_effort(5))
        return partial(node.destroy_subscription, topic)

    def _serve(self, call: Call, _: Any, response: Any) -> Any:
        success, message = self._pass(call)
        if hasattr(response, "success"):
            response.success, response.message = success, message
        return response

    def _pass(self, call: Call, *msg: Any) -> tuple[bool, str]:
        """To each memory that has declared it. Returns whether all took it, and their answers."""
        success, answers = True, []
        for memory in self._pipeline.memories.values():
            if call in (*memory.declared.services, *memory.declared.feeds):
                try:
                    answers.append(getattr(memory, call.method)(*msg))
                except Exception as error:
                    success, answers = False, [*answers, str(error)]
                    self._health.warn(call.name, f"{call.name} was refused: {error}")
        return success, "; ".join(dict.fromkeys(filter(None, answers)))
