"""The settings of localisation."""

from ...backends.stage import Values
from ...errors import SettingsError
from ...parameter import FAR
from ...parameter import Parameter as P

# fmt: off
PARAMETERS: tuple[P, ...] = (
    P("localization.map", "text", "",
      "A folder from `gpu_cloud map`, or a PCD, PLY or LAS file with z up, in which to find the "
      "robot. It turns the odometry on."),
    P("localization.frame", "text", "map", "The map's frame."),
    P("localization.initial_pose", "floats", (),
      "A rough x, y and yaw of `odometry.base_frame` at the start; empty searches the whole map.",
      -FAR, FAR),
    P("localization.min_fit", "float", 0.82,
      "The fit that a place needs to be accepted. Less suits a site that has changed much, and "
      "risks a wrong place.",
      0.6, 1),
    P("localization.publish_tf", "bool", True,
      "Send `localization.frame` → `odometry.frame` on `/tf`."),
    P("localization.transform_tolerance", "float", 0.5,
      "Seconds by which that transform is dated ahead, so that it serves until the next one.",
      0, 60),
)
# fmt: on


def check(values: Values) -> None:
    if len(values["localization.initial_pose"]) not in (0, 3):
        raise SettingsError("localization.initial_pose must be x, y and yaw, or empty")
    others = ("", values["odometry.frame"], values["odometry.base_frame"])
    if values["localization.map"] and (frame := values["localization.frame"]) in others:
        raise SettingsError(f"localization.frame must be a frame of its own, not {frame!r}")
