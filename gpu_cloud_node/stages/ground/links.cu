// Which lows connect to the floor under the robot. See links.py. A thread for each cell.
// Linked lows form trees in `grid.parents`. A parent's number is higher than its child's, so the
// floor's root is ORIGIN whatever the order of the links.

const int ORIGIN = GRID_CELLS;  // a low for the base under the sensor

__device__ float tilt_of(Slope base) { return sqrtf(base.a * base.a + base.b * base.b); }

// The listed low before (-1) or after (1) a cell; ORIGIN or the cell itself at a sector's end.
__device__ int next_listed(u64 rings, int cell, int direction) {
  const int ring = cell % RINGS;
  const u64 others = direction < 0 ? rings & ((1ull << ring) - 1) : rings >> ring >> 1;
  if (!others) return direction < 0 ? ORIGIN : cell;
  return direction < 0 ? cell - ring + 63 - __clzll(others) : cell + __ffsll(others);
}

KERNEL links_order(const PolarGrid grid, const TerrainLimits* limits, TerrainReport* report) {
  __shared__ u32 listed[BLOCK / 32];
  if (!report->has_base) return;
  const int cell = own_cell(), warp = threadIdx.x / RINGS * 2;
  Low& low = grid.lows[cell];
  const u32 half = __ballot_sync(WHOLE_WARP, low.listed);
  if (threadIdx.x % 32 == 0) listed[threadIdx.x / 32] = half;
  __syncthreads();
  const u64 rings = listed[warp] | (u64)listed[warp + 1] << 32;
  low.before = next_listed(rings, cell, -1);
  low.after = next_listed(rings, cell, 1);
  low.height = rintf(height_above(report->base, low));
  if (low.possible && low.before == ORIGIN) {
    atomicAdd(&report->flatness, fabsf(low.height) <= limits->step ? 1 : -2);
  }
  if (cell == 0) {
    Low origin = {0, 0, report->base.c};
    origin.possible = true;
    origin.before = grid.parents[ORIGIN] = ORIGIN;
    grid.lows[ORIGIN] = origin;
  }
}

KERNEL links_slopes(const PolarGrid grid, const TerrainLimits*, const TerrainReport* report) {
  Low& low = grid.lows[own_cell()];
  if (!report->has_base || !low.listed) return;
  const Low &before = grid.lows[low.before], &after = grid.lows[low.after];
  low.inner = low.range - before.range < SHORTEST_RUN ? before.before : low.before;
  low.outer = after.range - low.range < SHORTEST_RUN ? after.after : low.after;
  const Low &inner = grid.lows[low.inner], &outer = grid.lows[low.outer];
  const float r0 = inner.range, r = low.range, r1 = outer.range;
  const float h0 = inner.height, h = low.height, h1 = outer.height;
  const float off_line = fabsf(h - h0 - (h1 - h0) * (r - r0) / fmaxf(r1 - r0, 1));
  low.rough = low.stepped || off_line > CROOKED + CROOKED_GROWTH * (r1 - r0);
  const float inward = (h - h0) / fmaxf(r - r0, SHORTEST_RUN);
  const float outward = (h1 - h) / fmaxf(r1 - r, SHORTEST_RUN);
  const float slope = fminf(fmaxf(inward, fminf(outward, 0)), fmaxf(outward, 0));
  const bool edge_on = inner.z * r - low.z * r0 > -EDGE_ON * (r - r0) ||
                       low.z * r1 - outer.z * r > -EDGE_ON * (r1 - r);
  low.slope = low.rough || low.inner == ORIGIN || (edge_on && low.z < 0 && slope < 0) ? 0 : slope;
}

__device__ bool near_rough(const PolarGrid& grid) {
  return grid.lows[own_cell()].rough || grid.lows[cell_beside(own_cell(), -1)].rough ||
         grid.lows[cell_beside(own_cell(), 1)].rough;
}

// A barrier.
__device__ bool is_steep(const PolarGrid& grid, float tilt, const TerrainLimits& limits) {
  const Low& low = grid.lows[own_cell()];
  const bool rough = near_rough(grid);
  float beside = NO_LOW;
  for (int side = -1; side <= 1; side += 2) {
    const Low& other = grid.lows[cell_beside(own_cell(), side)];
    if (other.listed) beside = fminf(beside, other.height);
  }
  const float slope = tilt + (rough ? fminf(limits.slope, ROUGH_SLOPE) : limits.slope);
  const int own = low.listed ? rintf((low.range - grid.lows[low.before].range) * slope) : 0;
  int total;
  const float climb = sum_before(own, total) + own;  // whole numbers, so the differences are exact
  const bool counts = !rough || fabsf(low.height) <= limits.step || low.before == ORIGIN;
  const float agreed = counts ? fmaxf(fmaxf(low.height, 0), beside) : NO_LOW;
  const float lowest = least(low.listed, agreed - climb, -1);
  return low.listed && low.height - climb - lowest > limits.step;
}

__device__ bool is_on_flight(const PolarGrid& grid, float tilt, const TerrainLimits& limits) {
  const Low &low = grid.lows[own_cell()], &inner = grid.lows[low.inner];
  bool near = inner.steep && inner.possible;
  for (int k = 0, ahead = low.outer; k < FLIGHT_LOWS; ++k, ahead = grid.lows[ahead].outer) {
    near |= grid.lows[ahead].steep && grid.lows[ahead].possible;
  }
  const float rise = low.height - inner.height, run = low.range - inner.range;
  const bool is_step = fminf(rise, low.height) > limits.step && inner.possible;
  return near && is_step && (rise > (tilt + ROUGH_SLOPE) * run || low.inner == ORIGIN);
}

// A barrier.
__device__ bool is_cut_off(const PolarGrid& grid, bool on_slope, bool is_flat,
                           const TerrainLimits& limits) {
  __shared__ bool is_cut[BLOCK + 1];  // by stretch
  const Low &low = grid.lows[own_cell()], &before = grid.lows[low.before];
  const bool first = low.before == ORIGIN;
  const float size = fabsf(low.height), rise = low.height - before.height, run = low.range - before.range;
  const float explained = fminf(fmaxf(rise, fminf(low.least_slope, before.least_slope) * run),
                                fmaxf(low.greatest_slope, before.greatest_slope) * run);
  const bool abrupt = fabsf(rise - explained) > limits.step;
  const bool leads_away = size > fabsf(before.height) && before.range < NEAR_ROBOT;
  const int starts = low.listed && (abrupt || first);
  int total;
  const int stretch = sum_before(starts, total) + starts;
  if (starts) is_cut[stretch] = abrupt && leads_away && (is_flat || !first);
  __syncthreads();
  if (low.listed && (on_slope || size <= limits.step || low.height > OVER_CLUTTER)) is_cut[stretch] = false;
  __syncthreads();
  return low.listed && is_cut[stretch] && size > limits.ledge && (low.height < 0 || low.range < NEAR_ROBOT);
}

// Rules out what is too steep or cut off, and starts each low as floor or as a tree of its own.
KERNEL links_floor(const PolarGrid grid, const TerrainLimits* limits, const TerrainReport* report) {
  if (!report->has_base) return;
  const float tilt = tilt_of(report->base);
  Low& low = grid.lows[own_cell()];
  const Low &inner = grid.lows[low.inner], &outer = grid.lows[low.outer];
  low.steep = is_steep(grid, tilt, *limits);
  __syncthreads();
  const bool on_flight = low.listed && is_on_flight(grid, tilt, *limits);
  __syncthreads();
  low.steep |= on_flight;
  low.possible &= !low.steep;
  __syncthreads();
  const bool seen = low.possible && inner.possible && outer.possible;
  if (!seen || fabsf(low.slope) / SLOPE_SLACK > tilt + limits->slope) low.slope = 0;
  __syncthreads();
  const float slopes[] = {inner.slope, low.slope, outer.slope};
  int shown = 0;
  for (const float slope : slopes) {
    low.least_slope = fminf(low.least_slope, slope);
    low.greatest_slope = fmaxf(low.greatest_slope, slope);
    shown += fabsf(slope) > LEAST_SLOPE;
  }
  __syncthreads();
  const bool on_slope = !low.rough && shown > 1;
  low.cut_off = is_cut_off(grid, on_slope, report->flatness > 0, *limits);
  if (low.cut_off && low.height > 0) low.steep = true, low.possible = false;
  grid.parents[own_cell()] = own_cell();
  if (!low.possible || low.cut_off) return;
  const bool level = fabsf(low.height) <= limits->step;
  const bool on_landing = !near_rough(grid) && fabsf(low.height) > OVER_CLUTTER;
  low.sure = on_slope || on_landing || (level && low.range < NEAR_ROBOT);
  const bool along_base = low.greatest_slope - low.least_slope < LEAST_SLOPE;
  const bool rises = fminf(outer.slope, grid.lows[outer.outer].slope) > LEAST_SLOPE;
  const bool within = low.height > 0 && low.height < low.greatest_slope * ONTO_RAMP;
  const bool on_base = level && along_base && low.range < BASE_REACH;
  if (on_base || (low.before == ORIGIN && rises && within)) grid.parents[own_cell()] = ORIGIN;
}

// Halves the path on its way. Other threads may be joining trees, but any ancestor stays one.
__device__ int root_of(volatile int* parents, int cell) {
  for (int parent = parents[cell]; parent != cell; parent = parents[cell]) {
    const int next = parents[parent];
    if (next != parent) parents[cell] = next;
    cell = next;
  }
  return cell;
}

__device__ void join_if_linked(const PolarGrid& grid, int first, int second,
                               const TerrainLimits& limits) {
  const Low &a = grid.lows[first], &b = grid.lows[second];
  if (!a.possible || !b.possible || a.cut_off || b.cut_off) return;
  if (b.before == first && a.height > OVER_CLUTTER && fabsf(b.height) <= limits.step) return;
  const float along = fminf(b.range - a.range, LONGEST_GAP);
  const float across = fabsf(a.x * b.y - a.y * b.x) / fmaxf(b.range, 1);
  const float unseen = fminf(limits.slope * (across + UNSEEN * fabsf(along)), 2 * limits.step) +
                       (b.greatest_slope - b.least_slope) * fmaxf(along - LONG_GAP, 0);
  const float one = fminf(a.least_slope, b.least_slope) * along;
  const float other = fmaxf(a.greatest_slope, b.greatest_slope) * along;
  const float rise = b.height - a.height;
  const float explained = fminf(fmaxf(rise, fminf(one, other)), fmaxf(one, other));
  if (fabsf(rise - explained) > unseen + limits.step) return;
  while (true) {
    first = root_of(grid.parents, first);
    second = root_of(grid.parents, second);
    const int child = min(first, second), parent = max(first, second);
    if (child == parent || atomicCAS(&grid.parents[child], child, parent) == child) return;
  }
}

KERNEL links_join(const PolarGrid grid, const TerrainLimits* limits, const TerrainReport* report) {
  if (!report->has_base) return;
  const int cell = own_cell();
  join_if_linked(grid, grid.lows[cell].before, cell, *limits);
  for (int step = -1; step <= 1; ++step) {
    const int ring = cell % RINGS + step;
    if (ring >= 0 && ring < RINGS) join_if_linked(grid, cell, cell_beside(cell, 1) + step, *limits);
  }
}
