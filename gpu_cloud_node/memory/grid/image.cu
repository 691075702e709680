// image.py, with a block for each fan.

const u64 NO_POINT = ~0ull;

__device__ float azimuth(float x, float y) {
  const float along = fabsf(x), across = fabsf(y);
  const float u = (across - along) / fmaxf(across + along, 1e-3f);
  const float quarter = u * (1.35f - 0.35f * fabsf(u)) * (FANS / 8) - FANS / 8;
  return copysignf(copysignf(quarter, -x) - FANS / 4, y) + FANS / 2;
}

__device__ int fan_of(float angle) { return min((int)angle, FANS - 1); }
__device__ int row_of(float range, float z) { return z / (fabsf(z) + range) * (ROWS / 2 - 2) + ROWS / 2; }
__device__ float range_of(float x, float y) { return fmaxf(sqrtf(x * x + y * y), NEAREST); }
__device__ float same_surface(float range) { return range * OBLIQUE + SAME_SURFACE; }

struct Point {
  float x, y, z, height, range;
  int sensor, fan, row, kind;

  __device__ Point(const View& view, int number) {
    const float4 end = view.ends[number];
    const int tag = view.tags[number];
    x = end.x, y = end.y, z = end.z, sensor = tag % IS_GROUND;
    const float foot = view.eyes[sensor].foot;
    height = view.from_foot ? z - foot : end.w;
    range = range_of(x, y), fan = fan_of(azimuth(x, y)), row = row_of(range, z);
    const bool is_own_level = fabsf(z - foot) < range * view.grade + view.floor_top && range < OWN_LEVEL;
    if (tag >= IS_GROUND || (view.doubts_ground && is_own_level && height > 0)) kind = FLOOR;
    else if (height < view.floor_top) kind = height >= view.floor_from ? FLOOR : APART;
    else kind = height < view.lowest ? LOW : SOLID;
  }
};

KERNEL grid_pixels(const Grid grid) {
  const View& view = *grid.view;
  const int count = *view.count;
  FOR_EACH_TOGETHER(number, count) {
    int sensor = -1;
    if (number < count) {
      const Point point(view, number);
      sensor = point.sensor;
      u64* pixel = &view.eyes[sensor].image->pixels[point.fan][point.row];
      if (point.range > NEAREST) atomicMin(pixel, (u64)__float_as_uint(point.range) << 32 | number);
    }
    const Run run(sensor);
    if (run.is_head) atomicAdd(&grid.counts->points[sensor], run.length());
  }
}

// A block's fan, in shared memory. The whole block has to call what changes it.
struct Fan {
  Ray rays[ROWS];
  float height[ROWS];
  float spare[2][ROWS];
  u32 kept[ROWS / 32];
  int length, first_drop;

  __device__ bool is_floor(int ray) const { return ray >= 0 && ray < length && rays[ray].kind == FLOOR; }

  __device__ int rays_below(int row) const {
    int count = __popc(kept[row / 32] & (1u << row % 32) - 1);
    for (int word = 0; word < row / 32; ++word) count += __popc(kept[word]);
    return count;
  }

  __device__ float ground_slope(int ray, int way, float reach) const {
    float slope = 0;
    bool is_sound = false;
    for (int distance = 1; distance <= LAST_PROBE; distance *= 2) {
      if (!is_floor(ray + way * distance)) continue;
      const Ray& other = rays[ray + way * distance];
      const float rise = (other.z - rays[ray].z) * way, run = (other.range - rays[ray].range) * way;
      if (run > reach && distance > 1) continue;
      const float found = rise / fmaxf(run, BASELINE);
      if (!is_sound || fabsf(found) <= fabsf(slope)) slope = found;
      is_sound |= run >= BASELINE;
    }
    return slope;
  }
};

#define FOR_BLOCK(i, count) for (int i = threadIdx.x; i < (count); i += BLOCK)

__device__ int filled_pixels(const Image& image, int number) {
  int count = 0;
  FOR_BLOCK(row, ROWS) count += __syncthreads_count(image.pixels[number % FANS][row] != NO_POINT);
  return count;
}

__device__ void collect_rays(Fan& fan, const Grid& grid, Image& image, int number) {
  const int filled = filled_pixels(image, number), before = number + FANS - 1;
  if (threadIdx.x == 0) atomicAdd(&grid.counts->pixels[blockIdx.y], filled);
  const bool is_gap = !filled && filled_pixels(image, before) && filled_pixels(image, number + 1);
  const u64* pixels = image.pixels[is_gap ? before % FANS : number];

  float *ranges = fan.spare[0], *slopes = fan.spare[1];  // by row; a range of 0 is no point
  FOR_BLOCK(row, ROWS) {
    ranges[row] = pixels[row] == NO_POINT ? 0 : __uint_as_float(pixels[row] >> 32);
    if (ranges[row]) slopes[row] = grid.view->ends[(u32)pixels[row]].z / ranges[row];
  }
  __syncthreads();
  FOR_BLOCK(row, ROWS) {
    auto is_twin = [&](int other) { return ranges[other] && fabsf(slopes[other] - slopes[row]) < SAME_BEAM; };
    const bool kept = row == 0 || row == ROWS - 1 ||
                      (ranges[row] && !(is_twin(row + 1) && ranges[row + 1] < ranges[row]) &&
                       !(is_twin(row - 1) && ranges[row - 1] <= ranges[row]));
    const u32 word = __ballot_sync(WHOLE_WARP, kept);
    if (row % 32 == 0) fan.kept[row / 32] = word;
  }
  __syncthreads();
  FOR_BLOCK(row, ROWS) {
    if (!(fan.kept[row / 32] >> row % 32 & 1)) continue;
    const int ray = fan.rays_below(row);
    const float end = row ? FAR : -FAR;
    fan.rays[ray] = {1, end, end, (short)row, NO_RAY}, fan.height[ray] = 0;
    if (ranges[row]) {
      const Point point(*grid.view, (u32)pixels[row]);
      fan.rays[ray] = {point.range, point.z, slopes[row], (short)row, (u8)point.kind};
      fan.height[ray] = point.height;
    }
    if (row == ROWS - 1) fan.length = image.lengths[number] = ray + 1, fan.first_drop = ROWS;
  }
  __syncthreads();
  FOR_BLOCK(row, ROWS) {
    const int above = fan.rays_below(row);
    const bool lower = above && row - fan.rays[above - 1].row <= fan.rays[above].row - row;
    image.nearest[number][row] = above - lower;
  }
}

// The level from which this ray rises as a step, or FAR.
__device__ float step_base(const Fan& fan, int ray, const Eye& eye, const View& view) {
  const Ray& own = fan.rays[ray];
  float base = FAR, slope = 0;
  for (int distance = 1; distance <= LAST_PROBE; distance *= 2) {
    const int foot = ray - distance;
    if (!fan.is_floor(foot)) continue;
    const float level = fmaxf(fan.rays[foot].z, fan.rays[foot - 1].z);
    const float rise = own.z - level, run = own.range - fan.rays[foot].range;
    if (rise >= view.step && rise > run * STEEPEST && run >= -SAME_SURFACE && run <= FLOOR_GAP) {
      base = fminf(base, level), slope = fmaxf(slope, rise / fmaxf(run, 1));
    }
  }
  const float floor = own.range * view.grade + eye.foot;
  if (ray == 1 && own.z - floor >= view.step) base = floor, slope = (own.z - floor) / own.range;
  if (base == FAR) return FAR;
  return slope * SAME_BANK > fminf(fan.ground_slope(ray, 1, TOP_DEPTH), STEEPEST_BANK) ? base : FAR;
}

__device__ void find_steps(Fan& fan, const Eye& eye, const View& view) {
  float *bases = fan.spare[0], *rises = fan.spare[1];
  bool found = false;
  FOR_BLOCK(ray, fan.length) {
    bases[ray] = fan.is_floor(ray) ? step_base(fan, ray, eye, view) : FAR;
    found |= bases[ray] < FAR;
  }
  if (!__syncthreads_or(found)) return;
  FOR_BLOCK(ray, fan.length) {
    int riser = ray;
    while (riser && bases[riser] == FAR) --riser;
    const Ray& own = fan.rays[ray];
    const bool on_top = own.kind == FLOOR && own.z - bases[riser] >= view.step &&
                        own.range - fan.rays[riser].range <= STEP_DEPTH && fabsf(own.z - eye.foot) >= view.step;
    rises[ray] = on_top ? own.z - bases[riser] : 0;
  }
  __syncthreads();
  FOR_BLOCK(ray, fan.length) {
    if (!rises[ray]) continue;
    int riser = ray, last = ray;
    while (bases[riser] == FAR) --riser;
    while (rises[last + 1]) ++last;
    const bool is_solid = riser > 1 && (riser == ray || fan.rays[last].z - fan.rays[last + 1].z >= view.step);
    Ray& own = fan.rays[ray];
    own.kind = rises[ray] < view.lowest ? LOW : is_solid ? SOLID : APART;
    own.is_step = own.kind == SOLID, fan.height[ray] = rises[ray];
  }
  __syncthreads();
}

__device__ bool are_joined(const Ray& lower, const Ray& upper) {
  const float behind = upper.range - lower.range, above = upper.z - lower.z;
  const bool on_top = upper.z < 0 && behind > 0 && behind <= TOP_DEPTH && above >= -SAME_LEVEL && above <= TOP_RISE;
  return lower.kind == SOLID && upper.kind == SOLID && (on_top || fabsf(behind) <= SAME_SURFACE);
}

// The ray with what its own fan says of its surface. grid_traits adds what the others say.
__device__ Ray described(const Fan& fan, int ray, const Grid& grid) {
  const Ray* rays = fan.rays;
  Ray own = rays[ray];
  if (own.kind != SOLID || own.range >= grid.reach || fan.height[ray] > grid.view->highest + TRIM) return own;
  int first = ray, last = ray, top = ray, bottom = ray;
  while (are_joined(rays[first - 1], rays[first])) --first;
  while (are_joined(rays[last], rays[last + 1])) ++last;
  const int distances[] = {1, 6, ROWS};
  for (const int distance : distances) {
    const int higher = min(ray + distance, last), lower = max(ray - distance, first);
    if (rays[higher].range - own.range <= SAME_SURFACE) top = higher;
    if (rays[lower].range - own.range <= SAME_SURFACE) bottom = lower;
  }
  const float up = fmaxf(rays[top].z - own.z, 0);
  float down = fmaxf(own.z - rays[bottom].z, 0);
  if (fan.height[bottom] < (up + down) * 0.5f + STANDS_BELOW && rays[bottom - 1].range - own.range <= SAME_SURFACE) {
    down = fmaxf(down, fan.height[ray]);
  }
  if (last > first) down = fmaxf(down, LEAST_DOWN);
  own.up = fminf(fmaxf(up * 0.5f, up - TRIM) / REACH_UNIT, MOST_UP);
  own.down_in_fan = fminf(down / REACH_UNIT, MOST_DOWN);
  own.traits = HIT + min(last - first, 2);
  return own;
}

KERNEL grid_traits(const Grid grid) {
  Image& image = *grid.view->eyes[blockIdx.y].image;
  FOR_BLOCK(ray, image.lengths[blockIdx.x]) {
    Ray& own = image.rays[blockIdx.x][ray];
    if (!own.traits) continue;
    const int turn = (int)(WIDE / (own.range * FAN_WIDTH)) + 1;
    const float slack = same_surface(own.range);
    int links = own.traits - HIT, down = own.down_in_fan;
    bool is_wide = false;
    for (int way = -1; way <= 1; way += 2) {
      const int fan = (blockIdx.x + FANS + way * turn) % FANS;
      const Ray& beside = image.rays[fan][image.nearest[fan][own.row]];
      if (fabsf(beside.slope - own.slope) * own.range > slack) continue;
      is_wide |= beside.range - own.range <= slack;
      if (fabsf(beside.range - own.range) > slack || beside.kind != SOLID) continue;
      ++links, down = max(down, beside.down_in_fan);
    }
    own.down = down, own.traits = HIT + (is_wide && down) * BROAD + (links >= 2) * FIRM;
  }
}
