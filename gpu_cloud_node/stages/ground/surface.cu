// A surface through the lows that connect to the floor, fitted coarse to fine. See surface.py.
// A pass adds to one table of sums, reads the one before it, and clears the one after it.

__device__ int level_of(int step) { return (PASSES - step) / 2; }

__device__ float ring_width(int ring) {
  return (float)(MIDDLE_RANGE * RINGS) / ((RINGS - 0.5f - ring) * (RINGS - 0.5f - ring));
}

__device__ i64* block_sums(const PolarGrid& grid, int step, int sector, int ring) {
  return grid.sums + (step % 3 * GRID_CELLS + sector * RINGS + ring) * TERMS;
}

__device__ void add_to_pass(const PolarGrid& grid, int cell, int step, Slope base,
                            const TerrainLimits& limits) {
  const Low& low = grid.lows[cell];
  const int level = level_of(step), side = 1 << level, ring = cell % RINGS;
  for (int k = 0; k < TERMS; ++k) block_sums(grid, step + 1, cell / RINGS, ring)[k] = 0;
  u64* sums = (u64*)block_sums(grid, step, cell / RINGS >> level, ring >> level);
  if (ring == 0) {  // the ground under the sensor
    atomicAdd(&sums[0], (u64)FULL_WEIGHT);
    atomicAdd(&sums[3], (u64)((i64)FULL_WEIGHT * (int)rintf(base.c)));
  }
  if (!low.usable) return;
  const int lengths = step == 0 ? 3 * side : max(side, 2);
  const float reach = limits.roughness + limits.bend * ring_width(ring) * lengths;
  const float height = height_above(low.plane, low);
  const float miss = height / (height > 0 ? reach : DEEPER * reach);
  const float closeness = fmaxf(1 - miss * miss, low.sure);
  const int weight = rintf(closeness * closeness * FULL_WEIGHT);
  if (!weight) return;
  const i64 x = (int)low.x, y = (int)low.y, z = (int)low.z;
  const i64 terms[TERMS] = {1, x, y, z, x * x, x * y, y * y, x * z, y * z};
#pragma unroll
  for (int k = 0; k < TERMS; ++k) atomicAdd(&sums[k], (u64)(weight * terms[k]));
}

// Least squares over the cell's block and its neighbours, drawn towards the cell's last plane.
__device__ void solve_pass(const PolarGrid& grid, int cell, int step) {
  const int level = level_of(step), sectors = SECTORS >> level;
  i64 sums[TERMS] = {};
#pragma unroll
  for (int near = 0; near < 9; ++near) {
    const int across = near / 3 - 1, along = near % 3 - 1, ring = (cell % RINGS >> level) + along;
    if (ring < 0 || ring >= RINGS >> level) continue;
    const int sector = ((cell / RINGS >> level) + across + sectors) % sectors;
    const i64* block = block_sums(grid, step, sector, ring);
#pragma unroll
    for (int k = 0; k < TERMS; ++k) sums[k] += block[k] * (across ? 1 : 2) * (along ? 1 : 2);
  }
  Low& low = grid.lows[cell];
  low.borne_out = sums[0] > 0;
  if (step == WIDE_PASS) low.borne_widely = low.borne_out;
  if (!low.borne_out) return;

  // About the low, the sums are small enough for float32.
  const i64 px = (int)low.x, py = (int)low.y, pz = (int)low.z;
  const i64 dx = sums[1] - px * sums[0], dy = sums[2] - py * sums[0], dz = sums[3] - pz * sums[0];
  const float total = (int)sums[0], count = total / (4 * FULL_WEIGHT), each = 1 / total;
  const float mx = dx * each, my = dy * each, mz = dz * each;
  const float length = ring_width(cell % RINGS) * (1 << level);
  const float hold = STIFFNESS * length * length * (1 + 2 / count);
  const Slope last = low.plane;
  const float xx = (sums[4] - px * sums[1] - px * dx) * each - mx * mx + hold;
  const float xy = (sums[5] - px * sums[2] - py * dx) * each - mx * my;
  const float yy = (sums[6] - py * sums[2] - py * dy) * each - my * my + hold;
  const float xz = (sums[7] - px * sums[3] - pz * dx) * each - mx * mz + hold * last.a;
  const float yz = (sums[8] - py * sums[3] - pz * dy) * each - my * mz + hold * last.b;
  const float determinant = xx * yy - xy * xy;
  const float a = (xz * yy - yz * xy) / determinant, b = (yz * xx - xz * xy) / determinant;
  Located mean = {low.x + mx, low.y + my, low.z + mz};
  mean.z -= height_above(last, mean) * (LAST_WEIGHT / (count + LAST_WEIGHT));
  low.plane = {a, b, mean.z - a * mean.x - b * mean.y};
}
