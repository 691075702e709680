"""Gives each depth image of one topic its CameraInfo and its colours, and so makes it a cloud."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np

from ..cloud import Cloud
from ..cloud.depth import depth_cloud
from ..errors import CloudError
from ..formats.images import CameraInfo, Image
from .window import MAX_FRAMES

Tag = TypeVar("Tag")

_FIRST_WAIT = 1.0  # seconds for the first CameraInfo, whose topic may connect later
_WAIT = 0.1  # seconds for a CameraInfo or a colour image that is due
_COLOR_SILENCE = 1.0  # seconds without a colour image, after which none is awaited
_SAME_NS = 5_000_000  # a colour image that is at most this much older is the depth image's own
_NEAR_NS = 50_000_000  # a colour image further off than this would not be aligned
_KEPT_COLORS = 8


def camera_info_topic(image_topic: str) -> str:
    """Beside the image, as image_transport has it."""
    return "".join(image_topic.rpartition("/")[:2]) + "camera_info"


class Camera(Generic[Tag]):
    """Each `now` is in seconds on any one clock. A message that is unreadable comes as its error.

    An image waits only for what is due: where CameraInfo is latched or slow, the latest serves.
    """

    def __init__(self, info_topic: str, color_topic: str = "") -> None:
        self._info_topic, self._color_topic = info_topic, color_topic
        self._waiting: deque[tuple[Image | CloudError, float, Tag]] = deque()
        self._infos: deque[CameraInfo] = deque(maxlen=MAX_FRAMES)  # the newest first
        self._no_info = f"no CameraInfo has come on {info_topic}; publish it there, or remap that"
        self._stamps: deque[int] = deque(maxlen=2)  # of the last images that have gone
        self._checked: object = None  # the last calibration and size that fitted each other
        self._colors: deque[Image] = deque(maxlen=_KEPT_COLORS)
        self._color_heard: float | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, image: Image | CloudError, now: float, tag: Tag) -> None:
        self._waiting.append((image, now, tag))
        if self._color_heard is None:
            self._color_heard = now

    def add_info(self, info: CameraInfo | CloudError) -> None:
        if isinstance(info, CloudError):
            self._no_info = f"the CameraInfo on {self._info_topic} is unreadable: {info}"
        else:
            self._infos.appendleft(info)

    def add_color(self, image: Image | CloudError, now: float) -> None:
        if isinstance(image, Image):
            self._colors.appendleft(image)
            self._color_heard = now

    def pop(self, now: float) -> Iterator[tuple[Cloud | CloudError, Tag]]:
        """In order, the images that need not wait any longer."""
        while self._waiting:
            image, arrived, tag = self._waiting[0]
            waited = now - arrived if len(self._waiting) <= MAX_FRAMES else np.inf
            try:
                cloud = image if isinstance(image, CloudError) else self._cloud(image, now, waited)
            except CloudError as error:
                cloud = CloudError(str(error), error.reason)  # its traceback holds the pixels
            if cloud is None:
                return
            self._waiting.popleft()
            if isinstance(image, Image):
                self._stamps.append(image.stamp_ns)
            yield cloud, tag

    def _cloud(self, image: Image, now: float, waited: float) -> Cloud | None:
        depth_bytes = image.depth_bytes()
        if self._color_topic and waited < _WAIT and self._color_is_due(image, now):
            return None
        if (info := self._info(image, waited)) is None:
            return None
        colors, channels, warnings = None, "", []
        if info.frame_id not in ("", image.frame_id):
            warnings.append(
                f"the image is in {image.frame_id!r}, but the CameraInfo on {self._info_topic} "
                f"is for {info.frame_id!r}; check that it is this camera's"
            )
        if self._color_topic:
            try:
                colors, channels = self._colors_for(image)
            except CloudError as error:  # the points matter more, and keep their fields
                colors, channels = np.zeros(image.width * image.height, np.uint8), "m"
                warnings.append(f"no colour from {self._color_topic}, so points are black: {error}")
        return depth_cloud(
            depth_bytes,
            colors,
            channels,
            width=image.width,
            height=image.height,
            stamp_ns=image.stamp_ns,
            frame_id=image.frame_id,
            warnings=tuple(warnings),
            pinhole=info.pinhole,
            in_metres=image.encoding == "32FC1",
        )

    def _info(self, image: Image, waited: float) -> CameraInfo | None:
        """The one that held at the image's stamp. None if a better one may still come."""
        if not self._infos:
            if waited < _FIRST_WAIT:
                return None
            raise CloudError(self._no_info, "camera_info")
        last = self._infos[0]
        is_own = (last.stamp_ns, last.frame_id) == (image.stamp_ns, image.frame_id)
        if is_own and self._checked == (last.calibration, image.width, image.height):
            return last  # the usual case, which every frame's latency includes
        # Two cameras in one namespace share the topic.
        infos = [each for each in self._infos if each.frame_id == image.frame_id] or [*self._infos]
        newest = infos[0]
        info = next((each for each in infos if each.stamp_ns <= image.stamp_ns), newest)
        may_come = info.stamp_ns != image.stamp_ns and waited < _WAIT
        # Drivers send it just after its image, and may change the region with any frame.
        if may_come and newest.stamp_ns < image.stamp_ns and self._each_has_its_own(infos):
            return None
        try:
            info.check(image, self._info_topic)
        except CloudError:
            if may_come:
                return None
            raise
        self._checked = info.calibration, image.width, image.height
        return info

    def _each_has_its_own(self, infos: list[CameraInfo]) -> bool:
        """Whether the last images had a CameraInfo with their stamp, even if that came late."""
        stamps = [info.stamp_ns for info in infos[:2]]
        return len(stamps) > 1 and stamps[::-1] == list(self._stamps)

    def _color_is_due(self, image: Image, now: float) -> bool:
        if self._colors and self._colors[0].stamp_ns >= image.stamp_ns - _SAME_NS:
            return False
        return self._color_heard is None or now - self._color_heard < _COLOR_SILENCE

    def _colors_for(self, image: Image) -> tuple[np.ndarray, str]:
        color = min(self._colors, key=lambda c: abs(c.stamp_ns - image.stamp_ns), default=None)
        if color is None or abs(color.stamp_ns - image.stamp_ns) > _NEAR_NS:
            raise CloudError(f"none is stamped within {_NEAR_NS // 10**6} ms of the depth image")
        if (color.width, color.height) != (image.width, image.height):
            raise CloudError(
                f"it has {color.width} x {color.height} pixels and the depth image {image.width} "
                f"x {image.height}; use the depth topic that is aligned with it"
            )
        return color.colors()
