# For a depth camera (RealSense, ZED), as a depth image or a cloud, such as one that feeds RTAB-Map.
# The output has no NaN, and its is_dense says so.
/**:
  ros__parameters:
    filter:
      min_range: 0.2
      max_range: 5.0    # depth noise grows with the square of the distance
    voxel:
      mode: centroid    # averages that noise, and the colour per channel
      leaf_size: 0.02
    # For 16 bytes a point, set fields.keep to [rgb], or [rgba] if the camera calls it that.
