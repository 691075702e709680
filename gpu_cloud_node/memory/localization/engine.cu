// The map on the GPU, beside the matcher's own kernels. numpy_engine.py is its twin.

// See map.py and plan.py.
SHARED struct Site {
  FixedMap windows;
  Table bricks;
  const u64* masks;
  const u8* pixels;
  int corner[2];
  int width, height;
  float lowest, highest;
  int is_sparse;
};

// A window in metres. `Find` gives the Patch at a corner.
struct Window {
  Point normal, mean;
  bool is_flat, has_plane;

  template <class Find> __device__ Window(Find find_patch, int level, Point p) {
    float edge = (float)CELL * (1 << level);
    Point corner = {rintf(p.x / edge), rintf(p.y / edge), rintf(p.z / edge)};
    i64 whole[3] = {(int)corner.x, (int)corner.y, (int)corner.z};
    Patch patch = find_patch(level, whole);
    float most = ((float)FLAT_SPREAD + (float)FLAT_SPREAD_PER_EDGE * edge) / (float)CELL;
    normal = patch.normal, mean = (float)CELL * patch.mean + edge * corner;
    has_plane = patch.thickness >= 0, is_flat = has_plane && patch.thickness < most * most;
  }
};

__device__ Window window_at(const Site& site, int level, Point p) {
  return Window([&](int l, const i64* corner) { return find_window(site.windows, l, corner); }, level, p);
}

__device__ Point point_at(const float* points, int index) {
  return {points[4 * index], points[4 * index + 1], points[4 * index + 2]};
}

// method.py's `surfaces`, in the matcher's own map.
KERNEL survey(const Map map, const float* points, int count, float* found) {
  int index = blockIdx.x * BLOCK + threadIdx.x;
  if (index >= count) return;
  auto fit = [&](int level, const i64* corner) { return fit_window(map, MEMORY + 1, level, corner); };
  Point p = point_at(points, index), normal = {};
  bool is_flat = false, is_blank = true;
  for (int level = 0; level < LEVELS && !is_flat; ++level) {
    Window window(fit, level, p);
    if (window.is_flat || (window.has_plane && is_blank)) normal = window.normal;
    is_flat = window.is_flat, is_blank &= !window.has_plane;
  }
  found[index] = normal.x, found[count + index] = normal.y, found[2 * count + index] = normal.z;
  found[3 * count + index] = is_flat;
}

__device__ bool is_mapped(const Site& site, Point p) {
  int x = min(max(__float2int_rd(p.x / (float)PIXEL) - site.corner[0], 0), site.width - 1);
  int y = min(max(__float2int_rd(p.y / (float)PIXEL) - site.corner[1], 0), site.height - 1);
  bool inside = site.pixels[(FACINGS * site.height + y) * site.width + x];
  return inside && p.z > site.lowest && p.z < site.highest;
}

__device__ bool holds(const Site& site, int x, int y, int z) {
  u64 mask = site.masks[find(site.bricks, 0, x >> BRICK_BITS, y >> BRICK_BITS, z >> BRICK_BITS)];
  auto spread = [](int cell) { return (cell & 1) | (cell & 2) << 2; };
  return mask >> (spread(x) << 2 | spread(y) << 1 | spread(z)) & 1;
}

// The lanes of a ray share the cells and the levels.
__device__ bool is_on(const Site& site, Point p, float range, int lane) {
  int span = 2 + site.is_sparse;
  auto first = [&](float at) { return __float2int_rd(at / (float)CELL - (span - 1) * 0.5f); };
  for (int k = lane; k < span * span * span; k += RAY_LANES) {
    int x = first(p.x) + k / span / span, y = first(p.y) + k / span % span;
    if (holds(site, x, y, first(p.z) + k % span)) return true;
  }
  if (lane != 1 && lane != 2) return false;
  Window window = window_at(site, lane, p);
  Point offset = p - window.mean;
  float reach = (float)ON_REACH + (float)(ON_REACH_PER_EDGE * CELL) * (1 << lane);
  return window.is_flat && dot(offset, offset) < reach * reach &&
         fabsf(dot(window.normal, offset)) < (float)ON_DISTANCE + (float)ON_ANGLE * range;
}

__device__ int trace(const Site& site, Point sensor, Point arm, float range, int lane) {
  int vote = 0, level = 1 + site.is_sparse, steps = range / (float)RAY_STEP;
  Point stride = (float)RAY_STEP / range * arm;
  for (int step = lane; step < steps; step += RAY_LANES) {
    Window window = window_at(site, level, sensor + (float)step * stride);
    if (!window.is_flat) continue;
    Point towards = window.mean - sensor;
    float before = dot(window.normal, towards), whole = dot(window.normal, arm);
    float depth = fminf(fabsf(before), before < 0 ? before - whole : whole - before);
    Point miss = before / whole * arm - towards;
    float radius = (float)CELL * level;
    if (!(depth > (float)SOLID_DEPTH && dot(miss, miss) < radius * radius)) continue;
    Window wider = window_at(site, level + 1, window.mean);
    vote |= THROUGH | (wider.is_flat && fabsf(wider.normal.z) < (float)UPRIGHT) * THROUGH_WALL;
  }
  return vote;
}

// RAY_LANES threads for each point, and a row of blocks for each pose's top three rows.
KERNEL vote(const Site site, const float* points, int count, const float* poses, u8* votes) {
  int thread = blockIdx.x * BLOCK + threadIdx.x, index = thread / RAY_LANES, lane = thread % RAY_LANES;
  int vote = 0;
  if (index < count) {
    const float* m = poses + 12 * blockIdx.y;
    Point p = point_at(points, index), sensor = {m[3], m[7], m[11]};
    Point arm = {dot({m[0], m[1], m[2]}, p), dot({m[4], m[5], m[6]}, p), dot({m[8], m[9], m[10]}, p)};
    float range = sqrtf(dot(p, p));
    vote = is_on(site, arm + sensor, range, lane) * (ON | MAPPED) | trace(site, sensor, arm, range, lane);
    if (lane == 0) vote |= is_mapped(site, arm + sensor) * MAPPED;
  }
  u32 ray_lanes = ((1u << RAY_LANES) - 1) << threadIdx.x % 32 / RAY_LANES * RAY_LANES;
  int all = 0;
  for (int bit = 1; bit <= THROUGH_WALL; bit *= 2) {
    all |= __ballot_sync(WHOLE_WARP, vote & bit) & ray_lanes ? bit : 0;
  }
  if (index < count && lane == 0) votes[blockIdx.y * count + index] = all;
}

// One sector. A thread scores four pixels at once, a byte of a word for each.
KERNEL correlate(const Site site, const int* probes, int per_turn, int start, int count,
                 u64* scores) {
  int index = blockIdx.x * BLOCK + threadIdx.x;
  if (4 * index >= count) return;
  const u32* words = (const u32*)site.pixels + index;
  u32 best[4] = {};
  for (int turn = 0; turn < TURNS; ++turn, probes += per_turn) {
    u32 even = 0, odd = 0;  // two sums of 16 bits each
    for (int first = 0; first < per_turn; first += ADDS_PER_BYTE) {
      u32 part = 0;
#pragma unroll 7
      for (int k = first; k < min(first + ADDS_PER_BYTE, per_turn); ++k) {
        u32 at = start + probes[k];
        part += __funnelshift_r(words[at / 4], words[at / 4 + 1], at % 4 * 8);
      }
      even += part & 0x00ff00ff, odd += part >> 8 & 0x00ff00ff;
    }
    u32 totals[4] = {even & 0xffff, odd & 0xffff, even >> 16, odd >> 16};
    for (int k = 0; k < 4; ++k) best[k] = max(best[k], totals[k] << TURN_BITS | turn);
  }
  scores[index] = best[0] | best[1] << 16 | (u64)(best[2] | best[3] << 16) << 32;
}
