# Every setting at its default. The defaults drop nothing valid. Keep only the lines you change.
# `[""]` is an empty list, because ROS cannot read `[]`. docs/parameters.md has the bounds.
/**:
  ros__parameters:
    # `auto` falls back to NumPy and says why; `cuda` never does, and exits non-zero. One of auto,
    # cuda, numpy.
    backend: auto
    # Capacity of the GPU workspace, in points per frame.
    max_points: 1048576
    # A frame above `max_points` runs on the CPU or is a counted drop, never truncated. One of cpu,
    # drop.
    on_overflow: cpu

    # The GPU's number.
    cuda.device: 0
    # Smaller frames stay on the CPU. The GPU was faster at every size measured.
    cuda.min_points: 0
    # `pinned`, which `auto` chooses, copies to the GPU. `mapped` lets it read host memory: no
    # faster on a discrete GPU, and untried on an integrated one. One of auto, pinned, mapped.
    cuda.memory: auto
    # Threads that copy a large cloud into pinned memory; 0 chooses by the number of cores.
    cuda.copy_threads: 0

    # Two to eight topics to merge in place of `input`.
    merge.inputs: [""]
    # Seconds that a frame waits for a sensor whose cloud is due. Below the default, it also limits
    # how far apart a frame's sweeps may begin.
    merge.window: 0.05
    # Seconds to add to each input's stamps, for clouds without point times: -0.1 for a 10 Hz driver
    # that stamps a sweep's end.
    merge.stamp_offsets: [""]
    # Adds a uint8 field of this name with each point's index in `merge.inputs`.
    merge.source_field: ""
    # One factor per input, applied on top of `fields.intensity_scale`.
    merge.intensity_scales: [""]
    # For `fixed`: x, y, z of each input in turn, in place of `transform.translation`.
    merge.translations: [""]
    # For `fixed`: roll, pitch, yaw of each input in turn, in place of `transform.rotation_rpy`.
    merge.rotations_rpy: [""]

    # Removes a depth image's pixels that hang between a near edge and the background: those joined
    # to both neighbours at less than this angle to the ray, in radians. 0 is off.
    depth.edge_angle: 0.0
    # Colour images that are aligned with the depth images, for the first inputs in order. They
    # become `rgb`.
    depth.color_topics: [""]

    # Where motion comes from. Points move to the sensor's pose at the cloud's stamp. `imu` corrects
    # rotation only. `lidar` turns odometry on, and takes its motion. One of none, twist, odom, imu,
    # tf, lidar.
    deskew.source: none
    # The frame that the motion describes; empty takes it from the motion's messages.
    deskew.frame: ""
    # For `tf`: a frame that does not move.
    deskew.fixed_frame: odom
    # Seconds that a cloud waits for motion that covers its sweep.
    deskew.timeout: 0.1
    # Motion samples further apart than this many seconds do not cover the time between them.
    deskew.max_gap: 0.25
    # A cloud that cannot be deskewed goes out uncorrected or is dropped, and is counted. One of
    # publish, drop.
    deskew.on_missing: publish
    # The field with each point's time; empty finds it. Also for `output.order` and merging.
    deskew.time_field: ""
    # The unit of the time field. One of auto, s, ms, us, ns.
    deskew.time_unit: auto
    # Whether point times count from the cloud's stamp or from the epoch. For times on a clock of
    # their own: whether the stamp is the first point's or the last one's. One of auto, relative,
    # absolute, sweep_start, sweep_end.
    deskew.time_reference: auto

    # Least distance from the sensor, in metres.
    filter.min_range: 0.0
    # Greatest distance from the sensor, in metres.
    filter.max_range: .inf
    # Drop (0, 0, 0), which many drivers send for no return.
    filter.drop_zeros: true
    # Fields with limits. x, y and z are in the sensor's frame here.
    filter.fields: [""]
    # The least value that passes.
    # filter.<field>.min: -.inf
    # The greatest value that passes.
    # filter.<field>.max: .inf
    # For an integer field: the limits apply to these bits alone. Without limits, they have to be
    # clear. 0 is off.
    # filter.<field>.mask: 0
    # Keep what lies outside the limits.
    # filter.<field>.invert: false

    # The output's frame; empty keeps the sensor's.
    transform.target_frame: ""
    # `tf` at the cloud's stamp, `tf_static` with no `/tf` subscription, or `fixed`. One of tf,
    # tf_static, fixed.
    transform.source: tf
    # Seconds that a cloud waits for its transform.
    transform.timeout: 0.1
    # For `fixed`: the sensor's position in the target frame, in metres.
    transform.translation: [0.0, 0.0, 0.0]
    # For `fixed`: the sensor's roll, pitch and yaw about the fixed axes, in radians.
    transform.rotation_rpy: [0.0, 0.0, 0.0]

    # Names of crop boxes and other shapes. A point has to pass every one.
    crop.boxes: [""]
    # A cylinder, a polygon and a sector stand along z. One of box, sphere, cylinder, polygon,
    # sector.
    # crop.<name>.shape: box
    # The box's lower corner, in metres. It bounds any other shape too.
    # crop.<name>.min: [-.inf, -.inf, -.inf]
    # The upper corner, likewise.
    # crop.<name>.max: [.inf, .inf, .inf]
    # For `sphere`, `cylinder` and `sector`, in metres. Only a sphere reads its z.
    # crop.<name>.center: [0.0, 0.0, 0.0]
    # For `sphere`, `cylinder` and `sector`, in metres.
    # crop.<name>.radius: .inf
    # For `polygon`: x, y of each corner in turn, in metres. It may be concave.
    # crop.<name>.polygon: [""]
    # For `sector`: two angles in radians. It runs anticlockwise from the first to the second.
    # crop.<name>.angles: [""]
    # Remove the inside, such as the robot's own body.
    # crop.<name>.invert: false
    # The shape's frame; empty is the output's.
    # crop.<name>.frame: ""
    # Which position it tests. `auto` is `measured` for an inverted shape or a sector, which ride on
    # the robot, except in a world frame such as `odom` or `map`. One of auto, measured, deskewed.
    # crop.<name>.points: auto

    # Pack only these fields after x, y, z; empty keeps the input's layout. In all these lists
    # `point_time` stands for the driver's time field.
    fields.keep: [""]
    # Entries such as `channel:ring`. Of several for one new name, the first that the cloud has
    # applies. The other settings under `fields` use the new names.
    fields.rename: [""]
    # Entries such as `ring:uint16`, with NumPy's type names. Integers round and saturate.
    fields.cast: [""]
    # Multiplies `intensity`: 255 brings 0 to 1 to 0 to 255, and 0.003891 does so for 0 to 65535.
    fields.intensity_scale: 1.0
    # Float fields that turn with the points, in threes such as `vx`, `vy`, `vz`. Normals always do.
    fields.vectors: [""]
    # Write the point times into this field, which is added or replaced; empty leaves them as the
    # driver sent them.
    fields.time_field: ""
    # The unit of `fields.time_field`. One of s, ms, us, ns.
    fields.time_unit: s
    # It counts from the stamp; or from the stamp moved back to the first point, so that no time is
    # negative; or from the epoch. One of relative, sweep_start, absolute.
    fields.time_reference: relative
    # Set the point times of a deskewed cloud to 0, so that no consumer deskews it again.
    fields.zero_times: false
    # Fields to average over a voxel. `centroid` averages intensity, reflectivity, signal, rgb and
    # rgba unless another list names them.
    fields.mean: [""]
    # Fields that take a voxel's least value.
    fields.min: [""]
    # Fields that take a voxel's greatest value.
    fields.max: [""]
    # Fields to copy from one point, as unnamed ones are.
    fields.first: [""]

    # What stands for a voxel: the mean, the real point nearest to it, or the first point. `none`
    # keeps every point. One of centroid, nearest, first, none.
    voxel.mode: centroid
    # The voxel's edge, in metres.
    voxel.leaf_size: [0.1, 0.1, 0.1]
    # Voxels with fewer points are dropped.
    voxel.min_points: 1
    # Above 0, the leaf adapts from frame to frame to give about this many points.
    voxel.target_points: 0
    # Least value of an adapting leaf's shortest edge.
    voxel.min_leaf_size: 0.01
    # Greatest value of an adapting leaf's shortest edge.
    voxel.max_leaf_size: 2.0

    # Remove isolated points after the voxel stage, as PCL's filters of these names do. One of none,
    # radius, statistical.
    outliers.mode: none
    # For `radius`: the search radius, in metres.
    outliers.radius: 1.0
    # For `radius`: other points that have to lie within it.
    outliers.min_neighbors: 3
    # For `statistical`: neighbours in each point's mean distance.
    outliers.mean_k: 10
    # For `statistical`: standard deviations above the mean distance that still pass.
    outliers.stddev: 1.0

    # Split the ground off at a height, by a plane, or by following the terrain. One of none,
    # height, plane, terrain.
    ground.mode: none
    # The up direction in the output frame, as x, y, z. Empty is z, or -y where the frame has
    # `optical` in its name.
    ground.up: [""]
    # For `plane` and `terrain`: the first sensor's height in metres, which rules out surfaces at
    # other heights. 0 estimates it in each frame.
    ground.sensor_height: 0.0
    # For `height`: points up to this height along `ground.up` are ground.
    ground.max_z: 0.0
    # For `plane` and `terrain`: points within this many metres of it are ground. 0.05 keeps a
    # pallet.
    ground.distance: 0.15
    # For `plane`: its normal's greatest angle to `ground.up`, in radians.
    ground.max_tilt: 0.26
    # For `terrain`: the steepest ground, as rise over run. 0.15 suits a robot, and makes the
    # surface too stiff to bend over a pallet.
    ground.max_slope: 0.5

    # A PointCloud2; a LaserScan of the points that are not ground; or an OccupancyGrid that
    # remembers them. The last two use no voxels. One of cloud, scan, grid.
    output.type: cloud
    # By each voxel's first point in the input, by point time, or along a Morton curve. One of
    # input, time, morton.
    output.order: input
    # With `voxel.mode: none`, keep the input's rows and columns, with NaN for removed points.
    output.organized: false
    # A result with no points goes out, or is a counted drop. Some SLAM programs crash on an empty
    # cloud. One of publish, drop.
    output.on_empty: publish

    # The lowest point that counts, in metres: z in the output frame or, with a ground mode, above
    # the ground.
    scan.min_height: -.inf
    # The highest point that counts, likewise.
    scan.max_height: .inf
    # The first beam's angle about z, in radians.
    scan.angle_min: -3.141592653589793
    # No beam lies beyond this angle, in radians.
    scan.angle_max: 3.141592653589793
    # Radians from beam to beam.
    scan.angle_increment: 0.017453292519943295
    # Least distance from the output frame's z axis, in metres.
    scan.range_min: 0.0
    # Greatest distance from that axis, in metres. With no limit, the message says
    # `filter.max_range`, or 1000 at most, since Nav2 cannot clear to infinity.
    scan.range_max: .inf
    # A beam with no point is +inf; false makes it `scan.range_max` + `scan.inf_epsilon`, and a
    # blocked one `scan.range_min` - `scan.inf_epsilon`.
    scan.use_inf: true
    # For `scan.use_inf: false`, in metres.
    scan.inf_epsilon: 1.0

    # Adds `normal_x`, `normal_y`, `normal_z` and `curvature`, from this many nearest points of the
    # output, the point itself included. 0 is off; 10 to 20 is usual.
    normals.neighbors: 0
    # Adds `linearity` and `planarity` too.
    normals.features: false

    # More outputs from the same upload, each on the topic of its name. They take the settings
    # above, and `outputs.<name>.<key>` replaces one for that output alone.
    outputs.names: [""]

    # Edge of the finest map cell, in metres; at least five times the range noise. Odometry uses it
    # too.
    registration.cell_size: 0.25

    # Register each frame of `output` to a local map. The node publishes `lidar_odom`.
    odometry.enabled: false
    # The fixed frame that the poses are given in.
    odometry.frame: odom
    # The node gives this frame's pose, such as `base_link`; empty is the output's frame.
    odometry.base_frame: ""
    # Also send the pose on `/tf`. No other node may give that frame a parent.
    odometry.publish_tf: false
    # Across more seconds than this with no cloud, the last velocity is not carried on and the pose
    # is searched for. Poses between sweeps stop there too.
    odometry.max_gap: 2.0
    # Any of `imu`, `odom` and `twist`: topics that guide the odometry together. With `imu`, z is
    # up. Empty takes the motion of `deskew.source`.
    odometry.aids: [""]
    # The base keeps its height, roll and pitch.
    odometry.planar: false
    # Poses a second, carried on between sweeps by the aids; 0 gives one for each sweep.
    odometry.rate: 0.0
    # The IMU's frame in TF; empty takes it from the IMU's messages.
    odometry.imu_frame: ""
    # Seconds added to the IMU's stamps, to bring them to the LiDAR's clock. Deskew uses it too.
    odometry.imu_time_offset: 0.0

    # A folder from `gpu_cloud map`, or a PCD, PLY or LAS file with z up, in which to find the
    # robot. It turns the odometry on.
    localization.map: ""
    # The map's frame.
    localization.frame: map
    # A rough x, y and yaw of `odometry.base_frame` at the start; empty searches the whole map.
    localization.initial_pose: [""]
    # The fit that a place needs to be accepted. Less suits a site that has changed much, and risks
    # a wrong place.
    localization.min_fit: 0.82
    # Send `localization.frame` → `odometry.frame` on `/tf`.
    localization.publish_tf: true
    # Seconds by which that transform is dated ahead, so that it serves until the next one.
    localization.transform_tolerance: 0.5

    # The grid's side in metres, of 16 to 4096 cells.
    grid.size: 25.6
    # A cell's side, in metres.
    grid.resolution: 0.05
    # The lowest point that counts, in metres: above the ground or, with no ground mode, z in the
    # output frame. What lies lower is floor.
    grid.min_height: -.inf
    # The highest point that counts, likewise.
    grid.max_height: 2.0
    # A higher step is an obstacle, up or down, even if the ground stage calls it ground. In metres.
    grid.max_step: 0.07
    # Seconds after which an obstacle that was not seen again is forgotten. 0 keeps it until a
    # sensor sees through its place.
    grid.decay: 0.0
    # A stamp that goes back, or forward by more than this many seconds, clears the grid.
    grid.max_gap: 10.0
    # So does a pose this many metres, or a third as many radians, beyond where the sensor can have
    # moved.
    grid.max_jump: 1.0

    # `serialized` takes and publishes clouds as bytes, which spares copies. `rclpy` converts them
    # as any Python node does. `auto` is `serialized` where a trial at start-up works. One of auto,
    # serialized, rclpy.
    transport.mode: auto
    # Take clouds over loopback UDP from a publisher with little shared memory, as Fast DDS gives by
    # default.
    transport.udp_detour: true

    # Start unconfigured, as a lifecycle node. Read at start-up.
    lifecycle.managed: false

    # Warn when an input has fewer clouds a second; 0 takes 60% of its best steady rate.
    health.min_rate: 0.0
    # Warn when an input's clouds have fewer valid points for 2 s; 0 is off.
    health.min_points: 1
    # Warn when stamps are further than this many seconds from the node's clock; 0 is off.
    health.max_age: 0.0
