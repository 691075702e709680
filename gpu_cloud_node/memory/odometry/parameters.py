"""The settings of registration and odometry."""

from ...parameter import Parameter as P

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
      "A stamp that goes back, or forward by more than this many seconds, resets the odometry.",
      1e-3),
)
# fmt: on
