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

__device__ int filled_pixels(const RangeImage& image, int number) {
  int count = 0;
  FOR_BLOCK(row, ROWS) count += __syncthreads_count(image.pixels[number % FANS][row] != NO_POINT);
  return count;
}

__device__ void collect_rays(Fan& fan, const Grid& grid, RangeImage& image, int number) {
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
