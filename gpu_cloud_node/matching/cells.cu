// The map on the GPU. cells.py is its twin, and method.py describes it.

// A point p, measured at time t, lies at pose * exp(twist * t) * p. The pose is 4x4, by rows.
SHARED struct MovingPose {
  double pose[16];
  double twist[6];
};

// Rows of x, y, z and time, of which `most` at most are used. See method.py's SweepTimes.
SHARED struct Samples {
  const float* rows;
  double cell;  // the map's finest edge, in metres
  float per_metre;
  int count;
  int most;
  float per_half;  // 1 / SweepTimes.half
  int has_path;
  float path[KNOTS][12];
};

// See table.py.
SHARED struct Table {
  const u64* slots;
  u64 size;
};

// See fixed.py. `patches` holds a Patch for each number in the table.
SHARED struct FixedMap {
  Table table;
  const float* patches;
};

SHARED struct Map {
  u64* tags;    // of the cell whose sums a slot holds
  u64* claims;  // the greatest tag that has asked for the slot
  u64* sums;    // MOMENTS for each slot; they may wrap around
  float narrow;  // see method.py's Caution
  float grazing;
  float nearest;
  FixedMap fixed;  // if there is one, clouds are aligned to it
};

SHARED struct Insertion {
  Samples samples;
  MovingPose motion;
  i64 origin[3];
  u64 epoch;
  float squared_reach;  // in finest cells
};

struct Point { float x, y, z; };

// In finest cells. The mean counts from the window's corner. With no plane, thickness is -1.
struct Patch {
  Point normal, mean;
  float thickness;
};

__device__ Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ Point operator*(float s, Point a) { return {s * a.x, s * a.y, s * a.z}; }
__device__ float dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
template <class V> __device__ V cross(V a, V b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// `m` is the top three rows of a 4x4 matrix.
__device__ Point transform(const float* m, Point p) {
  return {m[0] * p.x + m[1] * p.y + m[2] * p.z + m[3], m[4] * p.x + m[5] * p.y + m[6] * p.z + m[7],
          m[8] * p.x + m[9] * p.y + m[10] * p.z + m[11]};
}

// A MovingPose in float32, in finest cells from an origin. Keep it in shared memory.
struct Placement {
  float pose[12], twist[6];

  // The whole block calls this, so that only one warp does float64.
  __device__ void set(const MovingPose& motion, const i64* origin, double cell) {
    int t = threadIdx.x;
    if (t < 18) {
      double value = t < 12 ? motion.pose[t] : motion.twist[t - 12];
      if (t < 12 ? t % 4 == 3 : t >= 15) value = value / cell - (t < 12 ? origin[t / 4] : 0);
      (t < 12 ? pose[t] : twist[t - 12]) = value;
    }
    __syncthreads();
  }

  // Moves p to time 0 in its own frame, and returns its place in the map.
  __device__ Point place(Point& p, float time) const {
    Point turn = {twist[0], twist[1], twist[2]};
    Point velocity = cross(turn, p) + Point{twist[3], twist[4], twist[5]};
    p = p + time * (velocity + time / 2 * cross(turn, velocity));
    return transform(pose, p);
  }
};

// A graph has blocks for `most` samples. A smaller cloud leaves the last ones idle.
__device__ int busy_blocks(const Samples& samples) {
  return max((min(samples.count, samples.most) * LEVELS + BLOCK - 1) / BLOCK, 1);
}

// Rows are chosen as in stages/sample. False where there is no such sample, or it is unusable.
__device__ bool load_sample(const Samples& samples, i64 run, Point& p, float& time) {
  if (run >= min(samples.count, samples.most)) return false;
  if (samples.count > samples.most) {
    run = (run * 65536 + run * 40503 % 65536) * samples.count / (samples.most * 65536ll);
  }
  const float* row = samples.rows + 4 * run;
  p = {row[0], row[1], row[2]};
  time = row[3];
  float far = (float)FAR / samples.per_metre;
  if (!(fabsf(p.x) < far && fabsf(p.y) < far && fabsf(p.z) < far && fabsf(time) < far)) return false;
  if (samples.has_path) {
    float along = (fminf(fmaxf(time * samples.per_half, -1), 1) + 1) * ((KNOTS - 1) / 2);
    int knot = min((int)along, KNOTS - 2);
    Point before = transform(samples.path[knot], p);
    p = before + (along - knot) * (transform(samples.path[knot + 1], p) - before);
  }
  p = samples.per_metre * p;
  return true;
}

__device__ u64 hash_of(int level, i64 x, i64 y, i64 z) {
  u64 code = level * MIXER_0 + x * MIXER_1 + y * MIXER_2 + z * MIXER_3;
  return (code ^ code >> 32) * MIXER_4;
}

// The cell's number, or 0.
__device__ u64 find(const Table& table, int level, i64 x, i64 y, i64 z) {
  u64 hash = hash_of(level, x, y, z);
  const u64* slot = table.slots + ((hash >> 32) * table.size >> 32);
  while (*slot >> 32 && (u32)*slot != (u32)hash) ++slot;
  return *slot >> 32;
}

__device__ Patch find_window(const FixedMap& map, int level, const i64* corner) {
  u64 number = find(map.table, level, corner[0], corner[1], corner[2]);
  return number ? ((const Patch*)map.patches)[number] : Patch{{}, {}, -1};
}

struct Address {
  static const u64 KEY_MASK = (1ull << KEY_BITS) - 1;
  u64 slot, tag;

  __device__ Address(int level, i64 x, i64 y, i64 z, u64 epoch) {
    u64 hash = hash_of(level, x, y, z);
    slot = hash >> (64 - SLOT_BITS);
    tag = epoch << KEY_BITS | (hash & KEY_MASK);
  }

  __device__ bool is_held_by(u64 other) const {
    return ((other ^ tag) & KEY_MASK) == 0 && (other >> KEY_BITS) + MEMORY >= tag >> KEY_BITS;
  }
};

// A thread for each sample and level. Three launches: claim a slot, take it over, add to it.
KERNEL map_insert(const Map map, const Insertion* job, int pass) {
  __shared__ Placement placement;
  if (blockIdx.x >= busy_blocks(job->samples)) return;
  placement.set(job->motion, job->origin, job->samples.cell);
  int index = blockIdx.x * BLOCK + threadIdx.x, level = index % LEVELS;
  Point p;
  float time;
  if (!load_sample(job->samples, index / LEVELS, p, time)) return;
  if (dot(p, p) > job->squared_reach * (1 << 2 * level)) return;
  Point quanta = (1 << QUANTUM_BITS) * placement.place(p, time);
  i64 q[3] = {__float2ll_rn(quanta.x), __float2ll_rn(quanta.y), __float2ll_rn(quanta.z)};
  for (int i = 0; i < 3; ++i) q[i] += job->origin[i] * (1 << QUANTUM_BITS);
  int bits = QUANTUM_BITS + level;
  Address at(level, q[0] >> bits, q[1] >> bits, q[2] >> bits, job->epoch);
  u64* sums = map.sums + at.slot * MOMENTS;
  if (pass == 0) atomicMax(map.claims + at.slot, at.tag);
  if (pass == 0 || map.claims[at.slot] != at.tag) return;
  if (pass == 1) {  // every thread of the cell writes the same, so they may race
    if (!at.is_held_by(map.tags[at.slot])) {
      for (int k = 0; k < MOMENTS; ++k) sums[k] = 0;
    }
    map.tags[at.slot] = at.tag;
    return;
  }
  atomicAdd(sums++, 1ull);
  for (int i = 0; i < 3; ++i) atomicAdd(sums++, (u64)q[i]);
  for (int i = 0; i < 3; ++i) {
    for (int j = i; j < 3; ++j) atomicAdd(sums++, (u64)q[i] * q[j]);
  }
}

// The direction of least variance, that variance, and the next greater one.
__device__ Point flattest(const float* covariance, float& least, float& middle) {
  float xx = covariance[0], xy = covariance[1], xz = covariance[2];
  float yy = covariance[3], yz = covariance[4], zz = covariance[5];
  float trace = xx + yy + zz;
  float minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz;
  float determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz);
  least = 0;
  for (int step = 0; step < 3; ++step) {
    float value = ((least - trace) * least + minors) * least - determinant;
    least -= value / ((3 * least - 2 * trace) * least + minors);
  }
  float half = (trace - least) / 2;
  middle = half - sqrtf(fmaxf(half * half - minors + 2 * half * least, 0));
  xx -= least, yy -= least, zz -= least;
  float a = yy * zz - yz * yz, b = xx * zz - xz * xz, c = xx * yy - xy * xy;
  float d = xz * yz - xy * zz, e = xy * yz - xz * yy, f = xy * xz - xx * yz;
  Point n = a >= b && a >= c ? Point{a, d, e} : b >= c ? Point{d, b, f} : Point{e, f, c};
  float length = sqrtf(n.x * n.x + n.y * n.y + n.z * n.z);
  least = fmaxf(least, 0);
  return {n.x / length, n.y / length, n.z / length};
}

__device__ Patch fit_window(const Map& map, u64 epoch, int level, const i64* corner) {
  u64 sums[MOMENTS] = {};
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    Address at(level, corner[0] - k / 4, corner[1] - k / 2 % 2, corner[2] - k % 2, epoch);
    if (!at.is_held_by(map.tags[at.slot])) continue;
    for (int m = 0; m < MOMENTS; ++m) sums[m] += map.sums[at.slot * MOMENTS + m];
  }
  const Patch none = {{}, {}, -1};
  if (sums[0] < LEAST_POINTS) return none;
  // The sums move to the whole quantum nearest to the mean, where float32 loses nothing.
  u64 origin[3], moved[3];
  float mean[3], rest[3], covariance[6], count = (i64)sums[0];
  const float quantum = 1.0f / (1 << QUANTUM_BITS);
  for (int i = 0; i < 3; ++i) {
    origin[i] = (u64)corner[i] << (QUANTUM_BITS + level);
    int near = __float2int_rn((float)(i64)(sums[1 + i] - sums[0] * origin[i]) / count);
    origin[i] += near;
    moved[i] = sums[1 + i] - sums[0] * origin[i];
    rest[i] = (float)(i64)moved[i] / count;
    mean[i] = (near + rest[i]) * quantum;
  }
  for (int i = 0, k = 0; i < 3; ++i) {
    for (int j = i; j < 3; ++j, ++k) {
      i64 second = sums[4 + k] - origin[i] * moved[j] - sums[1 + i] * origin[j];
      covariance[k] = ((float)second / count - rest[i] * rest[j]) * (quantum * quantum);
    }
  }
  float thickness, width;
  Point normal = flattest(covariance, thickness, width);
  width = sqrtf(width - (float)(TRACE_WIDTH * TRACE_WIDTH));
  if (!(width > (float)LEAST_WIDTH * (1 << level) && fabsf(normal.x) < 2)) return none;
  float lacking = fmaxf((float)FULL_WIDTH * (1 << level) - width, 0);
  return {normal, {mean[0], mean[1], mean[2]}, thickness + map.narrow * lacking * lacking};
}
