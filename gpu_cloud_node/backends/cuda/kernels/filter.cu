// Everything that looks at one point alone: filter, deskew, transform, crop, and its cell.

const int PASSED = -1;

// PASSED, or the counter of the first test that the point fails.
__device__ int filter(const Frame& frame, const Source& source, const u8* point, Vector p) {
  const double squared = squared_length(p);
  const bool zero = p.x == 0 && p.y == 0 && p.z == 0;
  if (!is_finite(squared) || (frame.drop_zeros && zero)) return COUNT_INVALID;
  if (squared < source.min_range_squared || squared > source.max_range_squared) return COUNT_RANGE;
  for (int k = 0; k < source.limit_count; ++k) {
    const Limit& limit = source.limits[k];
    double value = load(point, limit.column);
    bool inside = value >= limit.low && value <= limit.high;
    bool outside = value < limit.low || value > limit.high;  // NaN is neither
    if (!(limit.invert ? outside : inside)) return COUNT_FIELD;
  }
  return PASSED;
}

__device__ Vector transform(const double* m, Vector p, bool shift = true) {
  Vector turned = {m[0] * p.x + m[1] * p.y + m[2] * p.z,
                   m[4] * p.x + m[5] * p.y + m[6] * p.z,
                   m[8] * p.x + m[9] * p.y + m[10] * p.z};
  return shift ? Vector{turned.x + m[3], turned.y + m[7], turned.z + m[11]} : turned;
}

__device__ Vector deskew(const Source& source, const u8* point, Vector p, bool shift = true) {
  if (!source.has_deskew) return p;
  double place = (load(point, source.time) - source.time_origin) * source.time_scale;
  if (!is_finite(place)) place = 0;
  place = fmin(fmax(place - source.time_start, -1.0 * POSE_STEPS), 2.0 * POSE_STEPS);
  double before = fmin(fmax(floor(place), 0.0), POSE_STEPS - 1.0), fraction = place - before;
  const double* earlier = source.poses + 12 * (int)before;
  double pose[12];
#pragma unroll
  for (int k = 0; k < 12; ++k) pose[k] = earlier[k] + fraction * (earlier[12 + k] - earlier[k]);
  return transform(pose, p, shift);
}

__device__ Vector to_target(const Source& source, Vector p, bool shift = true) {
  return source.has_transform ? transform(source.target_from_sensor, p, shift) : p;
}

__device__ bool crop(const Source& source, Vector in_target, Vector in_sensor, int datatype) {
  for (int k = 0; k < source.box_count; ++k) {
    const Box& box = source.boxes[k];
    Vector p = in_target;
    if (box.own_frame) p = round_to(transform(box.box_from_sensor, in_sensor), datatype);
    bool inside = p.x >= box.low.x && p.y >= box.low.y && p.z >= box.low.z &&
                  p.x <= box.high.x && p.y <= box.high.y && p.z <= box.high.z;
    if (inside == (bool)box.invert) return false;
  }
  return true;
}

__device__ bool fits_grid(Vector cell) {
  const double edge = 2147483648.0;
  return cell.x >= -edge && cell.y >= -edge && cell.z >= -edge &&
         cell.x < edge && cell.y < edge && cell.z < edge;
}

__device__ void copy_field(const Copy& copy, const u8* point, u8* row) {
  if (copy.size == 0) {
    store(row, copy.target, (load(point, copy.source) - copy.origin) * copy.scale);
    return;
  }
  const u8* from = point + copy.source.offset;
  u8* to = row + copy.target.offset;
  int k = 0;
  for (; k + 4 <= copy.size; k += 4) store_word(to + k, load_word(from + k));
  for (; k < copy.size; ++k) to[k] = from[k];
}

// Writes every byte of the working row but the coordinates, which `place_points` sets.
__device__ void repack(const Frame& frame, const Source& source, const u8* point, u8* row) {
  if (frame.time.datatype) store(row, frame.time, 0.0);  // stays where point times are unusable
  for (int k = 0; k < source.copy_count; ++k) copy_field(source.copies[k], point, row);
  if (source.time_copy.target.datatype) copy_field(source.time_copy, point, row);
  if (frame.source_index.datatype) store(row, frame.source_index, (double)source.index);
}

__device__ void turn_normal(const Source& source, const u8* point, u8* row) {
  if (!source.normals[0].datatype || !(source.has_deskew || source.has_transform)) return;
  Vector normal = to_target(source, deskew(source, point, load(row, source.normals), false), false);
  if (is_finite(normal)) store(row, source.normals, normal);
}

// blockIdx.y is the input.
KERNEL filter_points(const Workspace w) {
  Frame& frame = *w.frame;
  const Source& source = frame.sources[blockIdx.y];
  const int datatype = frame.xyz[0].datatype;
  FOR_EACH_TOGETHER(own, source.count) {
    int verdict = PASSED;
    bool coarse = false;
    if (own < source.count) {
      const int i = source.first + own;
      const u8* point = source.points + (i64)own * source.step;
      Vector p = load(point, source.xyz);
      verdict = filter(frame, source, point, p);
      if (verdict == PASSED) {
        Vector in_sensor = deskew(source, point, p);
        p = round_to(to_target(source, in_sensor), datatype);
        if (!crop(source, p, in_sensor, datatype)) verdict = COUNT_CROP;
      }
      if (frame.repack && (verdict == PASSED || frame.organized)) {
        repack(frame, source, point, row_of(frame, i));
        if (verdict == PASSED) turn_normal(source, point, row_of(frame, i));
      }
      if (verdict == PASSED && frame.voxel_mode == VOXEL_NONE) {
        if (!is_finite(p)) verdict = COUNT_OUT_OF_GRID;
      } else if (verdict == PASSED) {
        Vector cell = cell_of(frame, p);
        if (fits_grid(cell)) {
          w.cell[i] = {(int)cell.x, (int)cell.y, (int)cell.z};
          w.size[i] = 0;
          coarse = fmax(fmax(fabs(cell.x), fabs(cell.y)), fabs(cell.z)) >= COARSE_CELL;
        } else {
          verdict = COUNT_OUT_OF_GRID;
        }
      }
      w.xyz[i] = p;
      w.chosen[i] = i;
      w.state[i] = verdict == PASSED ? KEPT : DROPPED;
    }
    for (int reason = COUNT_INVALID; reason <= COUNT_OUT_OF_GRID; ++reason) {
      tally(frame, reason, verdict == reason);
    }
    tally(frame, COUNT_COARSE, coarse);
  }
}
