// The base: a plane for the floor under the sensor. See base.py.

static_assert(GUESSES == BLOCK, "a thread to a guess");

__device__ int votes_of(int cell) {
  return max(min(3 * (cell % RINGS) + 1, 64 - 2 * (cell % RINGS)), 1);
}

__device__ bool under_body(float z, const Upright& upright) {
  const float above_origin = z + upright.mount_height * (float)GRID_UNITS;
  return above_origin > -BELOW_BODY && above_origin < ABOVE_BODY && upright.mount_height > 0;
}

// A thread for each cell. Fills in the lows, and finds those that may support the base.
KERNEL terrain_sift(const Points w, const Upright* upright, const PolarGrid grid,
                    const TerrainLimits* limits) {
  const int cell = own_cell();
  const u64 key = grid.keys[cell];
  Low low = {};
  bool standing = false;
  if (key != NO_POINT) {
    const Located p = locate(about_sensor(w, *upright, (u32)key));
    low = {p.x, p.y, p.z, p.range, true, grid.lows[cell].bare, grid.lows[cell].stepped};
    for (int column = max(p.column - 1, 0); column <= p.column + 1; ++column) {
      standing |= grid.tops[column] - p.z > limits->rise;
    }
  }
  const float z = low.z, climb = limits->slope * low.range, distance = fmaxf(low.range, 1);
  const float lowest_ray = least(low.present, fmaxf(z, 0) / distance, 1);
  low.listed = low.present && !(z - CLEARANCE > lowest_ray * distance);
  low.possible = low.listed && !standing;

  const u64 beside = min(grid.keys[cell_beside(cell, 1)], grid.keys[cell_beside(cell, -1)]);
  const float agreed = beside == NO_POINT ? NO_LOW : fmaxf(z, z_of(beside));
  const float inward = least(low.present, agreed - climb, -1);
  const float outward = least(low.present, agreed + climb, 1);
  const bool steep = z - climb > inward + limits->step || z + climb > outward + limits->step;
  const bool perched = z > least(low.present, standing ? z : NO_LOW, -1) + limits->rise;
  low.trusted = low.possible && low.bare && (!(steep || perched) || under_body(z, *upright));
  const float span = -least(low.present, -z, -1) - least(low.present, z, -1);
  low.underfoot = span < NEAR_BASE && under_body(z, *upright);
  grid.lows[cell] = low;
}

// This thread's plane through three trusted lows. False if no ground may have its slope or height.
__device__ bool guess_base(const PolarGrid& grid, const unsigned short* trusted, int count,
                           const Upright& upright, double steepest, Slope& guess) {
  Vector corners[3];
  for (int k = 0; k < 3; ++k) {
    const Low& low = grid.lows[trusted[scatter(k * GUESSES + threadIdx.x, count)]];
    corners[k] = {low.x, low.y, low.z};
  }
  const Vector first = corners[0], u = corners[1] - first, v = corners[2] - first;
  const double up = u.x * v.y - u.y * v.x;
  double a = (u.z * v.y - u.y * v.z) / up, b = (u.x * v.z - u.z * v.x) / up;
  const double longer = fmax(u.x * u.x + u.y * u.y, v.x * v.x + v.y * v.y);
  bool sliver = upright.least_height > 0 && up * up < LEAST_WIDTH * LEAST_WIDTH * longer;
  if (upright.mount_height > 0 && threadIdx.x < LEVEL_GUESSES) a = b = sliver = 0;
  const double c = first.z - a * first.x - b * first.y;
  guess = {(float)a, (float)b, (float)c};
  return a * a + b * b <= steepest * steepest && !sliver &&
         -c >= upright.least_height * GRID_UNITS && -c <= upright.greatest_height * GRID_UNITS;
}

// One block.
KERNEL terrain_base(const Upright* upright, const PolarGrid grid, const TerrainLimits* limits,
                    TerrainReport* report) {
  __shared__ unsigned short present[GRID_CELLS], trusted[GRID_CELLS];
  __shared__ struct { float x, y, z; u8 trusted, underfoot; short votes; } voters[VOTERS];
  __shared__ int best;
  if (threadIdx.x == 0) best = 0;
  // Each thread lists a stretch of the cells. The two counts share a number, 16 bits each.
  const int stretch = GRID_CELLS / BLOCK, begin = threadIdx.x * stretch;
  u32 is_present = 0, is_trusted = 0;
#pragma unroll
  for (int k = 0; k < stretch; ++k) {
    const Low& low = grid.lows[begin + k];
    is_present |= (u32)low.present << k;
    is_trusted |= (u32)low.trusted << k;
  }
  int totals, before = sum_before(__popc(is_trusted) << 16 | __popc(is_present), totals);
  __syncthreads();  // its wide loads can cover the shared memory beside its own
  for (int k = 0; k < stretch; ++k) {
    if (is_present >> k & 1) present[before & 0xffff] = begin + k;
    if (is_trusted >> k & 1) trusted[before >> 16] = begin + k;
    before += (is_trusted >> k & 1) << 16 | (is_present >> k & 1);
  }
  __syncthreads();
  if (totals >> 16 == 0) return;
  for (int k = threadIdx.x; k < VOTERS; k += BLOCK) {
    const int cell = present[scatter(3 * GUESSES + k, totals & 0xffff)];
    const Low& low = grid.lows[cell];
    voters[k] = {low.x, low.y, low.z, low.trusted, low.underfoot, (short)votes_of(cell)};
  }
  __syncthreads();

  Slope guess;
  int rank = 0;  // the score, made positive, x 256 + (255 - guess): of equals, the first wins
  if (guess_base(grid, trusted, totals >> 16, *upright, limits->slope, guess)) {
    int support = 0, bonus = 0, against = 0;
    for (int k = 0; k < VOTERS; ++k) {
      const auto voter = voters[k];
      const float height = height_above(guess, voter), size = fabsf(height);
      const int vote = ((size < NEAR_BASE) + (size < CLOSE_TO_BASE)) * voter.trusted * voter.votes;
      support += vote;
      bonus += BODY_WEIGHT * voter.underfoot * vote;
      against += (height < -UNDER) * voter.votes;
    }
    const bool is_near = guess.c + upright->mount_height * (float)GRID_UNITS > -BELOW_BODY / 2;
    const float tilt = sqrtf(guess.a * guess.a + guess.b * guess.b);
    const bool is_footing = under_body(guess.c, *upright) && (is_near || tilt < BODY_TILT);
    const int score = (1 << 16) + 2 * (support + is_footing * bonus) - against;
    rank = score * GUESSES + GUESSES - 1 - threadIdx.x;
    atomicMax(&best, rank);
  }
  __syncthreads();
  if (rank && rank == best) {
    report->base = guess;
    report->has_base = true;
  }
}
