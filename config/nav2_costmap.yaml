# For a Nav2 obstacle or voxel layer: bare points, one for each occupied cell.
# docs/nav2.md has the layer's side of it.
/**:
  ros__parameters:
    # The costmap traces rays from the origin of the cloud's frame, so there is no transform.
    # The ground stays. Nav2 first discards the points outside a source's min_obstacle_height and
    # max_obstacle_height, so ground returns clear cells only through a source that admits them.
    filter:
      min_range: 0.3    # clears the robot's body; a crop box with `invert` fits it more closely
      # No max_range: Nav2 shortens a long ray to raytrace_max_range, and clears along it. Where
      # the only return behind a departed obstacle is a far one, nothing else clears that cell.
    voxel:
      mode: nearest     # a point on the obstacle; a mean can lie between two of them
      leaf_size: 0.05   # the costmap's resolution
      min_points: 1     # any more erases chair legs and wires
    fields:
      keep: ["x", "y", "z"]  # quoted, because ROS reads a bare y as true
