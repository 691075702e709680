// floor.py: a block finds its fan's drop and paints its floor, and then a thread updates each cell.

const Drop NO_DROP = {FAR, FAR, FAR, FAR, FAR};

// The drop to this ray from the last one on the floor, if it is one.
__device__ Drop drop_to(const Fan& fan, int far, const Eye& eye, const View& view) {
  const Ray *rays = fan.rays, &lower = rays[far];
  int near = far - 1;
  while (near && !fan.is_floor(near)) --near;
  float level = near ? rays[near].z : eye.foot;
  if (level - lower.z <= view.step) return NO_DROP;
  const bool has_before = fan.is_floor(near - 1);
  if (has_before) level = fminf(level, rays[near - 1].z);
  const float last = rays[near].range, gap = lower.range - last, fall = level - lower.z - view.step;
  float before = has_before ? -fan.ground_slope(near, -1, gap) : (eye.foot - level) / last;
  before = near ? fmaxf(before, 0) + TILT : view.grade;
  const float behind = fan.is_floor(far + 1) ? -fan.ground_slope(far, 1, gap * 0.5f) : LAST_SLOPE;
  const float ramp = fminf(before + fminf(fmaxf(behind, 0), HIDDEN_SLOPE) * fan.is_floor(far), STEEPEST);
  const float excess = fall - ramp * gap;
  const bool is_ramp = excess <= (near ? 0 : -SAME_LEVEL), may_be_kerb = excess > -view.step / 2;
  const bool may_be_stairs = behind > HIDDEN_SLOPE && before < HIDDEN_SLOPE / 2;
  if ((is_ramp && !may_be_stairs && !may_be_kerb) || gap <= 0 || level >= 0) return NO_DROP;
  if (fabsf(lower.z - eye.foot) <= view.step && level - eye.foot <= TOP_RISE) return NO_DROP;
  const float sinks = fmaxf(level / fminf(lower.slope, -1e-6f), last);
  const bool in_doubt = !near || before + lower.slope > -GRAZING || sinks - last > WIDEST_EDGE;
  return {last, is_ramp || (in_doubt && fall <= gap * HIDDEN_SLOPE) ? FAR : sinks, lower.range, lower.slope, level};
}

__device__ bool is_under(const Ray& ray, const Drop& drop, const View& view) {
  return ray.z < drop.level - view.step / 2;
}

__device__ Drop find_drop(Fan& fan, const Eye& eye, const View& view) {
  FOR_BLOCK(ray, fan.length - 1) {
    if (ray && drop_to(fan, ray, eye, view).last < FAR) atomicMin(&fan.first_drop, ray);
  }
  __syncthreads();
  if (fan.first_drop == ROWS) return NO_DROP;
  Drop drop = drop_to(fan, fan.first_drop, eye, view);
  bool is_mirrored = false;
  FOR_BLOCK(ray, fan.length) {
    const Ray& own = fan.rays[ray];
    is_mirrored |= own.kind == FLOOR && !is_under(own, drop, view) && own.slope > drop.slope &&
                   own.range > drop.last && own.range + SEEN_GAP < drop.lands;
  }
  if (__syncthreads_or(is_mirrored)) drop.sinks = FAR;
  return drop;
}

__device__ void paint(const Fan& fan, int ray, const Drop& drop, const Eye& eye, const Grid& grid) {
  const View& view = *grid.view;
  auto is_floor = [&](const Ray& r) {
    return (r.kind == FLOOR || r.kind == LOW) && !(r.range > drop.last && is_under(r, drop, view));
  };
  auto step = [&](int i) {
    return i >= 1 && i < fan.length - 2 ? fan.rays[i + 1].slope - fan.rays[i].slope : 0;
  };
  const Ray &near = fan.rays[ray], &far = fan.rays[ray + 1];
  if (!is_floor(near) || near.range * grid.per_mm >= grid.bins - 1) return;
  const float gap = far.range - near.range;
  const float usual = fmaxf(fmaxf(step(ray - 2), step(ray - 1)), fmaxf(step(ray + 1), step(ray + 2)));
  bool seen = is_floor(far) && gap <= SEEN_GAP;
  const bool bridged = (is_floor(far) || (far.kind == SOLID && far.z > near.z - view.step)) &&
                       (gap <= SEEN_GAP || (step(ray) <= usual * MISSING_BEAM && gap <= BRIDGED_GAP));
  bool is_explained = true;
  if (bridged && near.z - far.z > (seen ? view.step : SAME_LEVEL)) {
    const float fall = near.z - far.z - SAME_LEVEL;
    const float before = -fan.ground_slope(ray, -1, gap), behind = -fan.ground_slope(ray + 1, 1, gap);
    is_explained = fall <= fmaxf(before, behind) * gap;
    const bool is_ramp = fall <= behind * gap && behind >= GENTLEST && behind <= HIDDEN_SLOPE;
    seen = is_floor(far) && (is_ramp || (seen && is_explained));
  }
  const int own = near.range * grid.per_mm;
  const int last = bridged ? min((int)((near.range + gap) * grid.per_mm), grid.bins - 2) : own;
  const int z = (int)(seen ? fminf(near.z, far.z) : near.z) + eye.z + Z_ZERO;
  int* polar = eye.polar + blockIdx.x * grid.bins;
  for (int bin = max(own - 1, 0); bin <= max(own, last); ++bin) {
    const int between = is_explained ? z + (BRIDGED << Z_BITS) : DOUBTED;
    atomicMax(polar + bin, seen || bin <= own ? z + (SEEN << Z_BITS) : between);
  }
}

KERNEL grid_fans(const Grid grid) {
  __shared__ Fan fan;
  const View& view = *grid.view;
  const Eye& eye = view.eyes[blockIdx.y];
  FOR_BLOCK(bin, grid.bins) eye.polar[blockIdx.x * grid.bins + bin] = 0;
  collect_rays(fan, grid, *eye.image, blockIdx.x);
  if (view.doubts_ground) find_steps(fan, eye, view);
  const Drop drop = find_drop(fan, eye, view);
  if (threadIdx.x == 0) eye.image->drops[blockIdx.x] = drop;
  FOR_BLOCK(ray, fan.length) {
    eye.image->rays[blockIdx.x][ray] = described(fan, ray, grid);
    if (ray < fan.length - 1) paint(fan, ray, drop, eye, grid);
  }
}

__device__ Drop confirmed(const Drop* drops, int fan) {
  Drop drop = drops[fan % FANS];
  for (int turn = FANS - 1; turn <= FANS + 1; turn += 2) {
    if (fabsf(drops[(fan + turn) % FANS].sinks - drop.sinks) > drop.sinks * 0.5f) return NO_DROP;
  }
  return drop;
}

__device__ int updated_cell(int cell, int column, int row, const Eye& eye, const Grid& grid) {
  if (eye.x < 0 || eye.x >= grid.side || eye.y < 0 || eye.y >= grid.side) return cell;
  const float x = column - (int)eye.x, y = row - (int)eye.y, step = grid.view->step;
  const int fan = (int)(azimuth(x, y) + (FANS - 0.5f)) % FANS;
  const int bin = min((int)rintf(sqrtf(x * x + y * y)), grid.bins - 1);
  int now = min(eye.polar[fan * grid.bins + bin], eye.polar[(fan + 1) % FANS * grid.bins + bin]);
  if (now >> Z_BITS == SEEN) return now;
  if (now == DOUBTED) now = VOID;
  const bool was_ramp = cell >> Z_BITS == EDGE && (cell & Z_MASK) - (now & Z_MASK) > (int)step;
  if (now && ((cell != VOID && cell >> Z_BITS < SEEN) || was_ramp)) cell = now;

  const Drop own = confirmed(eye.image->drops, fan), next = confirmed(eye.image->drops, fan + 1);
  const Drop drop = next.sinks < own.sinks ? next : own;
  const float radius = bin * grid.resolution, end = drop.sinks + fmaxf(BEYOND_EDGE, 2 * grid.resolution);
  if (radius < fmaxf(drop.last, drop.sinks - BEFORE_EDGE) || radius > fmaxf(end, drop.lands)) return cell;
  if (bin == grid.bins - 1) return cell;
  const int state = cell >> Z_BITS;
  const float z = (cell & Z_MASK) - (eye.z + Z_ZERO);
  const bool is_band = radius <= end;
  const bool is_lower = is_band && drop.sinks - drop.last <= SEEN_GAP && z < drop.level - step;
  const bool is_gone = radius >= drop.sinks && (is_lower || drop.slope * radius < z - UNDERCUT);
  if (state == SEEN && !is_gone) return cell;
  if (is_band) return (int)drop.level + eye.z + Z_ZERO + (EDGE << Z_BITS);
  return state == EDGE ? cell : VOID;
}

// Also empties the cells that have just entered the window, and lists the columns that stay in use.
KERNEL grid_cells(const Grid grid) {
  const View& view = *grid.view;
  FOR_EACH(cell, grid.side * grid.side) {
    const int column = cell % grid.side, row = cell / grid.side, slot = slot_of(grid, cell);
    int floor = grid.floor[slot];
    if ((u32)(column + view.moved[0]) >= grid.side || (u32)(row + view.moved[1]) >= grid.side) {
      i64* voxels = grid.voxels + (i64)slot * grid.layers;
      for (u32 left = grid.used[slot]; left; left &= left - 1) voxels[__ffs(left) - 1] = 0;
      floor = grid.used[slot] = 0;
    }
    for (int sensor = 0; sensor < view.sensors; ++sensor) {
      floor = updated_cell(floor, column, row, view.eyes[sensor], grid);
    }
    grid.floor[slot] = floor, grid.sure[cell] = 0;
    if (grid.used[slot]) grid.columns[atomicAdd(&grid.counts->columns, 1)] = cell;
    if (floor >> Z_BITS == EDGE) atomicAdd(&grid.row_counts[2 * row + 1], 1);
  }
}
