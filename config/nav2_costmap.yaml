# For a Nav2 obstacle or voxel layer: bare points near the robot.
/**:
  ros__parameters:
    # The costmap traces rays from the origin of the cloud's frame, so there is no transform.
    # The ground stays too: its returns clear the cells in front of them.
    filter:
      min_range: 0.3    # clears the robot's body; a crop box with `invert` fits it more closely
      max_range: 10.0   # keep it at or above the layer's raytrace_max_range
    voxel:
      mode: nearest     # a point on the obstacle; a mean can lie between two of them
      leaf_size: 0.05   # the costmap's resolution
      min_points: 1     # any more erases chair legs and wires
    fields:
      keep: ["x", "y", "z"]  # quoted, because ROS reads a bare y as true
