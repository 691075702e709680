"""Gives each cloud of a frame its transforms and its motion, by the node's rules."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from ...cloud import Cloud
from ...errors import CloudError
from ...pipeline import Motion, Scan
from ...pipeline.deskew import sweep_interval
from ...pipeline.frames import fixed_transform
from ...settings import Settings
from .feeds import Feeds, NotYet

_log = logging.getLogger("gpu_cloud_node")


class Wait(Exception):
    """The frame's timeout has not run out, so read on."""


class Poses:
    def __init__(self, settings: Settings, feeds: Feeds) -> None:
        self._settings, self._feeds = settings, feeds
        fixed = settings["transform.source"] == "fixed"
        self._fixed_target = settings["transform.target_frame"] if fixed else ""
        self._warned: set[str] = set()

    def scan(self, clouds: Sequence[Cloud | None], index: int, waited: float) -> Scan | None:
        """`waited` is in seconds. Raises `Wait`, or `CloudError` for a cloud to be dropped."""
        settings, cloud = self._settings, clouds[index]
        if cloud is None or not cloud.fields:
            return None if cloud is None else Scan(cloud)
        present = [other for other in clouds if other is not None and other.fields]
        frame_stamp_ns = min(other.stamp_ns for other in present)
        motion, body_from_sensor = None, None
        if settings["deskew.source"] != "none":
            try:
                motion, body_from_sensor = self._motion(index, cloud, frame_stamp_ns)
            except CloudError as error:
                if isinstance(error, NotYet) and waited <= settings["deskew.timeout"]:
                    raise Wait from None
                if settings["deskew.on_missing"] == "drop":
                    raise CloudError(f"it cannot be deskewed: {error}", "deskew") from None
                self._warn_once(f"a cloud goes out uncorrected: {error}")

        # Deskew moves the points to where the sensor was at the frame's stamp.
        stamp_ns = cloud.stamp_ns if motion is None else frame_stamp_ns
        target = settings["transform.target_frame"] or present[0].frame_id
        box_frames = {settings[f"crop.{name}.frame"] for name in settings["crop.boxes"]}
        try:
            transform = None
            if settings["transform.source"] != "fixed" and target != cloud.frame_id:
                transform = self._feeds.lookup(target, cloud.frame_id, stamp_ns)
            frames = {
                name: self._from_sensor(name, index, cloud, stamp_ns)
                for name in box_frames - {"", target, cloud.frame_id}
            }
        except NotYet:
            if waited <= settings["transform.timeout"]:
                raise Wait from None
            raise
        return Scan(cloud, transform, motion, body_from_sensor, frames)

    def _motion(
        self, index: int, cloud: Cloud, stamp_ns: int
    ) -> tuple[Motion | None, np.ndarray | None]:
        settings = self._settings
        try:
            start_ns, end_ns = sweep_interval(cloud, settings, stamp_ns)
        except CloudError:
            return None, None  # the pipeline names the fault in the point times
        if start_ns == end_ns:
            return None, None
        body = settings["deskew.frame"] or self._feeds.frame
        if not body and settings["deskew.source"] == "tf":
            body = self._fixed_target or cloud.frame_id
        motion = self._feeds.between(start_ns, end_ns, body)
        if body in ("", cloud.frame_id):
            return motion, None
        return motion, self._from_sensor(body, index, cloud, cloud.stamp_ns)

    def _from_sensor(self, name: str, index: int, cloud: Cloud, stamp_ns: int) -> np.ndarray:
        """name_from_sensor. A fixed transform stands for the sensor's link in the TF tree."""
        if not self._fixed_target:
            return self._feeds.lookup(name, cloud.frame_id, stamp_ns)
        target_from_sensor = fixed_transform(self._settings, index)
        if name == self._fixed_target:
            return target_from_sensor
        return self._feeds.lookup(name, self._fixed_target, stamp_ns) @ target_from_sensor

    def _warn_once(self, warning: str) -> None:
        kind = re.sub(r"[\d.]+", "", warning)
        if kind not in self._warned:
            self._warned.add(kind)
            _log.warning(warning)
