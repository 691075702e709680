# One node for the whole robot: `output` for SLAM, `obstacles` for Nav2 and `scan` for AMCL.
# It needs the sensor's place on base_link in TF.
/**:
  ros__parameters:
    # `output`: real points with all their fields, in the sensor's frame, where SLAM wants them.
    filter:
      # This clears the vehicle, and hides all else that near from `obstacles`; `scan` reads -inf.
      # A small robot should set 0.3, and remove its body with a crop box, as warehouse.yaml does.
      min_range: 1.0
    voxel:
      mode: first
      leaf_size: 0.25
    output:
      on_empty: drop            # an empty cloud crashes KISS-ICP's node
    outputs:
      names: [obstacles, scan]
      # All but the floor and its ramps: pallets, stairs, shelves, and the yard below a dock.
      # Give Nav2 the LiDAR's frame as the source's sensor_frame.
      # A car should loosen both outputs to ground.distance: 0.15 and ground.max_slope: 0.5,
      # which take kerbs, banks and grass for ground, and pallets too.
      obstacles:
        transform.target_frame: base_link
        voxel.mode: nearest
        voxel.leaf_size: 0.05   # the costmap's resolution
        ground: {mode: terrain, distance: 0.05, max_slope: 0.15}
        fields.keep: ["x", "y", "z"]
        output.on_empty: publish
      scan:
        output.type: scan
        output.on_empty: publish
        transform.target_frame: base_link
        ground: {mode: terrain, distance: 0.05, max_slope: 0.15}
        scan.max_height: 1.5    # above the ground, so that the robot passes under what is higher
        scan.angle_increment: 0.008726646259971648  # half a degree; finer than the LiDAR leaves gaps
        scan.range_max: 100.0
