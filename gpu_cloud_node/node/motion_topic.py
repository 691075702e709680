"""The subscription that `deskew.source` calls for."""

import importlib
from typing import Any

from ..errors import SettingsError
from ..settings import Settings
from .feeds import Feeds
from .health import Health
from .motions import MESSAGE_TYPES, Motions
from .topics import Inbox, Info, best_effort

_DEPTH = 1000  # a second of the fastest IMUs


class MotionTopic:
    def __init__(self, health: Health, feeds: Feeds, motions: Motions) -> None:
        self._health, self._feeds, self._motions = health, feeds, motions
        self._inbox: Inbox | None = None
        self._source = "none"

    def configure(self, settings: Settings) -> None:
        source = settings["deskew.source"]
        if source != self._source:
            inbox = self._open(source) if source in MESSAGE_TYPES else None
            if self._inbox:
                self._feeds.close(self._inbox)
            self._inbox, self._source = inbox, source
        self._motions.configure(settings, self._inbox.name if self._inbox else "")

    def _open(self, source: str) -> Inbox:
        package, _, name = MESSAGE_TYPES[source].split("/")
        try:
            kind = getattr(importlib.import_module(f"{package}.msg"), name)
        except ImportError:
            raise SettingsError(f"deskew.source: {source} needs {package}; install it") from None
        return self._feeds.open(kind, source, best_effort(_DEPTH), self._receive)

    def _receive(self, msg: Any, _: Info) -> None:
        if not self._motions.add(msg):
            self._health.counts["motion_rejected"] += 1
            advice = "its values are missing or not finite; check its publisher"
            self._health.warn("motion", f"ignored a message on `{self._source}`: {advice}")
