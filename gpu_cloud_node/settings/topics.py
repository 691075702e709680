"""The node's own topic names, which neither an output nor a merged input may take."""

import re
from collections.abc import Iterator, Mapping

from ..backends.job import DEFAULT_OUTPUT
from ..backends.stage import Values
from ..errors import SettingsError

_TOPIC = re.compile(r"[A-Za-z](_?[A-Za-z0-9])*_?", re.ASCII)
_OF_ROS = ("tf", "tf_static", "diagnostics", "clock", "rosout", "parameter_events", "bond")
_MOTION = ("twist", "odom", "imu")
# Refused for an output whatever the settings. A topic that is added to the node goes in
# `_other_topics` instead, so that a parameter file which already has that name keeps working.
_RESERVED = ("input", "output", "ground", "lidar_odom", "crop_boxes", *_MOTION, *_OF_ROS)


def check_output_names(values: Values) -> None:
    # `outputs.names.<key>` could not be told from the list itself.
    taken = {*_RESERVED, "names", *values["merge.inputs"], *_other_topics(values)}
    taken.update(_cloud_topics(DEFAULT_OUTPUT, values))
    for name in values["outputs.names"]:
        if not _TOPIC.fullmatch(name) or len(name) > 64:
            raise SettingsError(
                f"outputs.names: {name!r} cannot be a topic; use up to 64 letters, digits and "
                f"single underscores, starting with a letter"
            )
        if name in taken:
            raise SettingsError(f"outputs.names: {name!r} is in use by the node; choose another")


def check_input_names(values: Values, outputs: Mapping[str, Values]) -> None:
    """An absolute name of a cloud may be another node's, which only a running node can tell."""
    every = {DEFAULT_OUTPUT: values, **outputs}
    clouds = {topic for name, each in every.items() for topic in _cloud_topics(name, each)}
    others = {topic for each in every.values() for topic in _other_topics(each)}
    for name in values["merge.inputs"]:
        if name in clouds:
            raise SettingsError(
                f"merge.inputs: {name!r} is both an input and the output, so the node would feed "
                f"itself; name the sensor's topic"
            )
        if name.removeprefix("/") in others:
            raise SettingsError(f"merge.inputs: {name!r} is in use by the node, and is no cloud")


def topic_doubts(values: Values) -> Iterator[str]:
    if "camera_info" in values["outputs.names"]:  # whether an input is an Image shows only later
        yield "outputs.names: 'camera_info' is the node's own topic where its input is an Image"


def _cloud_topics(output: str, values: Values) -> Iterator[str]:
    yield output
    prefix = "" if output == DEFAULT_OUTPUT else f"{output}/"
    if values["ground.mode"] != "none":
        yield f"{prefix}ground"
    if values["output.type"] == "grid":
        yield from (f"{prefix}cloud", f"{output}/cloud")


def _other_topics(values: Values) -> Iterator[str]:
    """Those that the node has under these settings, and that carry no cloud."""
    yield from _OF_ROS
    sources = values["deskew.source"], *values.get("odometry.aids", ())
    yield from (name for name in _MOTION if name in sources)
    if values["crop.boxes"]:
        yield "crop_boxes"
    if localizes := values.get("localization.map"):
        yield from ("lidar_pose", "initialpose")
    if localizes or values["odometry.enabled"] or "lidar" in sources:
        yield "lidar_odom"
