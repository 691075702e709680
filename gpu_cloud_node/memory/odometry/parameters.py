"""The settings of registration and odometry, and which of them contradict each other."""

from collections.abc import Iterator

from ...backends.stage import Values
from ...errors import SettingsError
from ...parameter import Parameter as P
from ...parameter import names

AIDS = ("imu", "odom", "twist")

# fmt: off
PARAMETERS: tuple[P, ...] = (
    P("registration.cell_size", "float", 0.25,
      "Edge of the finest map cell, in metres; at least five times the range noise. Odometry uses "
      "it too.",
      1e-3, 100),
    P("odometry.enabled", "bool", False,
      "Register each frame of `output` to a local map. The node publishes `lidar_odom`."),
    P("odometry.frame", "text", "odom", "The fixed frame that the poses are given in."),
    P("odometry.base_frame", "text", "",
      "The node gives this frame's pose, such as `base_link`; empty is the output's frame."),
    P("odometry.publish_tf", "bool", False,
      "Also send the pose on `/tf`. No other node may give that frame a parent."),
    P("odometry.max_gap", "float", 2.0,
      "Across more seconds than this with no cloud, the last velocity is not carried on and the "
      "pose is searched for. Poses between sweeps stop there too.",
      1e-3),
    names("odometry.aids", len(AIDS),
          "Any of `imu`, `odom` and `twist`: topics that guide the odometry together. With `imu`, "
          "z is up. Empty takes the motion of `deskew.source`."),
    P("odometry.planar", "bool", False, "The base keeps its height, roll and pitch."),
    P("odometry.rate", "float", 0.0,
      "Poses a second, carried on between sweeps by the aids; 0 gives one for each sweep.",
      0, 1000),
    P("odometry.imu_frame", "text", "",
      "The IMU's frame in TF; empty takes it from the IMU's messages."),
    P("odometry.imu_time_offset", "float", 0.0,
      "Seconds added to the IMU's stamps, to bring them to the LiDAR's clock. Deskew uses it too.",
      -4e9, 4e9),
)
# fmt: on

_NEED_ODOMETRY = ("odometry.aids", "odometry.planar", "odometry.rate", "odometry.publish_tf")


def is_on(values: Values) -> bool:
    implied = values["deskew.source"] == "lidar" or values.get("localization.map")
    return bool(values["odometry.enabled"] or implied)


def feeds_of(values: Values) -> tuple[str, ...]:
    """The topics that are read beyond what deskew hands over, which ends with each sweep."""
    source = values["deskew.source"]
    carries = values["odometry.rate"] and source in AIDS
    return values["odometry.aids"] or ((source,) if carries else ())


def check(values: Values) -> Iterator[str]:
    """Raises `SettingsError` for a contradiction, and gives a warning for each doubt."""
    for name in values["odometry.aids"]:
        if name not in AIDS:
            raise SettingsError(f"odometry.aids takes any of {', '.join(AIDS)}, not {name!r}")
    if is_on(values):
        _check_together(values)
        yield from _check_output_frames(values)
    else:
        idle = (key for key in _NEED_ODOMETRY if values[key])
        yield from (f"{key} has no effect until odometry.enabled is true" for key in idle)


def _check_together(values: Values) -> None:
    frame = values["odometry.frame"]
    if frame and values["odometry.base_frame"] == frame:
        raise SettingsError(
            f"odometry.base_frame and odometry.frame are both {frame!r}; the base moves, and the "
            f"other is fixed"
        )
    if values["odometry.rate"] and not feeds_of(values):
        raise SettingsError(
            "odometry.rate needs odometry.aids, which carry the pose between sweeps"
        )
    if not values["odometry.publish_tf"]:
        return
    if not frame:
        raise SettingsError("odometry.publish_tf needs a name in odometry.frame")
    if values["deskew.source"] == "tf" and values["deskew.fixed_frame"] == frame:
        raise SettingsError(
            f"deskew.source: tf waits for deskew.fixed_frame {frame!r}, which odometry.publish_tf "
            f"sends only after the cloud; use deskew.source: lidar"
        )


def _check_output_frames(values: Values) -> Iterator[str]:
    """The odometry reads the default output, which therefore cannot wait for its pose."""
    frame = values["odometry.frame"]
    keys = ["transform.target_frame", *(f"crop.{name}.frame" for name in values["crop.boxes"])]
    for key in keys if frame else ():
        is_target = key == keys[0]
        if values[key] != frame or (is_target and values["transform.source"] == "fixed"):
            continue
        cause = (
            f"{key} is odometry.frame {frame!r}, but the odometry needs `output` before it has "
            f"that frame's pose; give it to a named output instead"
        )
        new = any(values.get(other) for other in (*_NEED_ODOMETRY, "localization.map"))
        if values["odometry.publish_tf"] or (is_target and new):
            raise SettingsError(cause)
        if is_target:  # another node may send that frame, and then the clouds do go out
            yield cause
