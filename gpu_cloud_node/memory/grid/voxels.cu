// voxels.py, with a warp for each column in use and a lane for each layer.

const int PLACES = 1 << PLACE_BITS;
const i64 SHAPE = (1ll << STATUS_AT) - 1;

__device__ int depth_of(i64 voxel) { return voxel >> DEPTH_AT & Z_MASK; }
__device__ int up_of(i64 voxel) { return voxel >> UP_AT & MOST_UP; }
__device__ int down_of(i64 voxel) { return voxel >> DOWN_AT & MOST_DOWN; }
__device__ int sights_of(i64 voxel) { return voxel >> STATUS_AT + SIGHTS_AT & SETTLED; }

// x and y in cells from the corner, and z in mm.
__device__ float3 position(int cell, i64 voxel, int side) {
  const int x = cell % side * PLACES + (voxel & PLACES - 1);
  const int y = cell / side * PLACES + (voxel >> PLACE_BITS & PLACES - 1);
  const int z = Z_ZERO - 1 - depth_of(voxel);
  return make_float3((x + 0.5f) / PLACES, (y + 0.5f) / PLACES, z);
}

KERNEL grid_hits(const Grid grid) {
  const View& view = *grid.view;
  FOR_EACH(number, *view.count) {
    const Point point(view, number);
    const Eye& eye = view.eyes[point.sensor];
    const float x = point.x * grid.per_place + PLACES * eye.x, y = point.y * grid.per_place + PLACES * eye.y;
    if (x < 0 || x >= PLACES * grid.side || y < 0 || y >= PLACES * grid.side) continue;
    if (point.height > view.highest || point.range <= NEAREST) continue;
    const Ray ray = eye.image->rays[point.fan][eye.image->nearest[point.fan][point.row]];
    if (point.kind != SOLID && !(point.kind == FLOOR && ray.is_step && point.z >= ray.z - SAME_LEVEL)) continue;

    i64 hit = (i64)HIT << STATUS_AT | (i64)(Z_ZERO - 1 - eye.z - (int)point.z) << DEPTH_AT;
    hit |= (int)y % PLACES << PLACE_BITS | (int)x % PLACES;
    if (fabsf(point.range - ray.range) <= same_surface(point.range)) {
      hit |= (i64)ray.traits << STATUS_AT | (i64)ray.down << DOWN_AT | (i64)ray.up << UP_AT;
    }
    const int cell = (int)y / PLACES * grid.side + (int)x / PLACES, slot = slot_of(grid, cell);
    const int layer = ((int)point.height + Z_ZERO) / grid.thickness % grid.layers;
    atomicMax((u64*)&grid.hits[(i64)slot * grid.layers + layer], (u64)hit);
    if (!atomicOr(&grid.used[slot], 1u << layer)) grid.columns[atomicAdd(&grid.counts->columns, 1)] = cell;
  }
}

__device__ const Ray* ray_below(const RangeImage& image, int fan, int row, float range, float z) {
  const Ray* nearest = &image.rays[fan][image.nearest[fan][row]];
  return nearest - (nearest->slope * range > z);
}

// The traits of one of these two rays that ended on the voxel, or PASSED.
__device__ int in_fan(const Ray* rays, float range, float z, i64 voxel) {
  if (fmaxf(rays[0].range, rays[1].range) - range < -SAME_SURFACE) return 0;
  const int units = sights_of(voxel) == SETTLED ? min(up_of(voxel), SETTLED_UP) : up_of(voxel);
  const float up = fmaxf(units * REACH_UNIT, LEAST_REACH);
  const float down = fmaxf(down_of(voxel) * REACH_UNIT, LEAST_REACH);
  int sight = 0;
  bool passed = false, skimmed = false, is_floor = true, is_high = false;
  for (int k = 0; k < 2; ++k) {
    const Ray ray = rays[k];
    const float above = ray.slope * range - z, behind = ray.range - range, away = fabsf(behind);
    if (above <= up && above >= -down) {
      if (away <= SAME_SURFACE) sight |= ray.traits & ~FIRM;
      passed |= behind > SAME_SURFACE;
    }
    const float off_level = fabsf(ray.z - z) - SAME_LEVEL;
    skimmed |= off_level <= 0 && ray.up == 0 && ray.z < 0 && behind > 0 && away <= TOP_DEPTH;
    is_floor &= ray.kind == FLOOR && away <= FLOOR_GAP && off_level <= away * FLOOR_SLOPE;
    is_high |= ray.kind == SOLID && !ray.traits && off_level <= 0 && away <= SAME_SURFACE;
  }
  return !sight && (is_floor || is_high || (passed && !(skimmed && up_of(voxel) == 0))) ? PASSED : sight;
}

__device__ int look(float3 place, i64 voxel, int sensor, const Grid& grid) {
  const Eye& eye = grid.view->eyes[sensor];
  const float x = (place.x - eye.x) * grid.resolution, y = (place.y - eye.y) * grid.resolution;
  const float z = place.z - eye.z, range = range_of(x, y), angle = azimuth(x, y);
  const int fan = fan_of(angle), row = row_of(range, z);
  const Ray* below = ray_below(*eye.image, fan, row, range, z);
  const int sight = in_fan(below, range, z, voxel);
  if (sight != PASSED) return sight;
  const int beside = (fan + (angle - fan < 0.5f ? FANS - 1 : 1)) % FANS;
  if (in_fan(ray_below(*eye.image, beside, row, range, z), range, z, voxel) != PASSED) return 0;
  const float columns = (float)grid.counts->points[sensor] / max(grid.counts->pixels[sensor], 1);
  const bool slips = (below[1].slope - below[0].slope) * range > THINNEST && !up_of(voxel) && !down_of(voxel);
  return PASSED + RESOLVED * (range < columns * (THINNEST / FAN_WIDTH) && !slips);
}

__device__ i64 aged(i64 voxel, int sight, const View& view) {
  int lives = voxel >> STATUS_AT & (1 << SIGHTS_AT) - 1, sights = sights_of(voxel);
  int age = (voxel >> STATUS_AT + AGE_AT) + view.ticks;
  if (sight & HIT) {
    const int gained = lives * (sights >= SURE) + (sight & BROAD ? -2 * GAIN : GAIN);
    sights = min(max(sights + 1, sight & FIRM ? SURE : 0), SETTLED), age = 0;
    lives = sights < SURE ? TRIAL : min(max(gained, LIVES), view.is_still ? RESOLVED_LIVES : MOST_LIVES);
  } else if (sights < SURE) {
    lives = sight & PASSED ? 0 : lives - 1;
  } else if (sight & PASSED) {
    lives = (sight & RESOLVED ? min(lives, RESOLVED_LIVES) : lives) - 1;
  }
  if (lives <= 0 || age > LIFETIME) return 0;
  return (i64)(age << AGE_AT | sights << SIGHTS_AT | lives) << STATUS_AT | (voxel & SHAPE);
}

#define FOR_EACH_COLUMN(place) \
  for (int place = (blockIdx.x * BLOCK + threadIdx.x) / 32; place < grid.counts->columns; \
       place += gridDim.x * BLOCK / 32)

KERNEL grid_voxels(const Grid grid) {
  const View& view = *grid.view;
  const int layer = threadIdx.x % 32;
  FOR_EACH_COLUMN(place) {
    const int cell = grid.columns[place], slot = slot_of(grid, cell);
    i64 voxel = 0;
    if (grid.used[slot] >> layer & 1) {
      const i64 at = (i64)slot * grid.layers + layer, hit = grid.hits[at];
      int sight = hit >> STATUS_AT;
      voxel = grid.voxels[at];
      if (!hit) {
        const float3 point = position(cell, voxel, grid.side);
        for (int sensor = 0; sensor < view.sensors; ++sensor) sight |= look(point, voxel, sensor, grid);
      } else if (up_of(voxel) + down_of(voxel) <= 2 * (up_of(hit) + down_of(hit))) {
        const bool is_flat = voxel && !view.is_still && !up_of(hit) && !down_of(hit);
        const int lag = is_flat ? min(max(depth_of(voxel) - depth_of(hit), -INSET), INSET) : 0;
        voxel = (voxel & ~SHAPE) | (hit & SHAPE) + lag * (1 << DEPTH_AT);
      }
      grid.voxels[at] = voxel = aged(voxel, sight, view), grid.hits[at] = 0;
    }
    const u32 used = __ballot_sync(WHOLE_WARP, voxel != 0);
    const u32 sure = __ballot_sync(WHOLE_WARP, sights_of(voxel) >= SURE);
    if (layer) continue;
    grid.used[slot] = used, grid.sure[cell] = sure;
    atomicAdd(&grid.row_counts[cell / grid.side * 2], __popc(sure));
  }
}

KERNEL grid_load(const Grid grid, const int* keys, const i64* voxels, int count) {
  FOR_EACH(number, count) {
    const int slot = keys[number] / 32, layer = keys[number] % 32;
    grid.voxels[(i64)slot * grid.layers + layer] = voxels[number];
    atomicOr(&grid.used[slot], 1u << layer);
  }
}
