# An indoor robot with one LiDAR, wheels on `odom` and an IMU on `imu`. The node gives
# odom -> base_link, and a grid for Nav2. With localization.map it gives map -> odom too.
# It needs the sensors' places on base_link in TF. docs/tutorial.md goes through it.
/**:
  ros__parameters:
    crop:
      boxes: [body]
      body:                     # change this to your robot, with its mast and its load
        frame: base_link
        min: [-0.5, -0.35, 0.0]
        max: [0.5, 0.35, 1.7]
        invert: true
    deskew:
      source: lidar
    odometry:
      enabled: true
      aids: [odom, imu]
      planar: true              # false, if the robot drives on ramps
      rate: 50.0
      base_frame: base_link
      publish_tf: true          # so the wheels' driver must not publish odom -> base_link
    outputs:
      names: [grid]
      grid:
        output.type: grid
        transform.target_frame: odom
        ground: {mode: terrain, distance: 0.05, max_slope: 0.15}
        grid.max_height: 1.8    # the robot passes under what is higher
