// The map on the GPU. cells.py is its twin, and method.py describes it.

// A point p, measured at time t, lies at pose * exp(twist * t) * p. The pose is 4x4, by rows.
SHARED struct Motion {
  double pose[16];
  double twist[6];
};

// Rows of x, y, z and time, of which `most` at most are used.
SHARED struct Samples {
  const float* rows;
  int count;
  int most;
};

SHARED struct Map {
  u64* tags;    // of the cell whose sums a slot holds
  u64* claims;  // the greatest tag that has asked for the slot
  u64* sums;    // MOMENTS for each slot; they may wrap around
  double cell;  // the finest edge, in metres
};

SHARED struct Insertion {
  Samples samples;
  Motion motion;
  double reach;
  u64 epoch;
};

// In finest cells. The mean counts from the window's corner. With no plane, thickness is -1.
struct Patch {
  float normal[3], mean[3], thickness;
};

__device__ Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Vector operator*(double s, Vector a) { return {s * a.x, s * a.y, s * a.z}; }
__device__ Vector cross(Vector a, Vector b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// Rows are chosen as in stages/sample. False where there is no such sample, or it is unusable.
__device__ bool load_sample(Samples samples, i64 run, double cell, Vector& p, double& time) {
  if (run >= min(samples.count, samples.most)) return false;
  if (samples.count > samples.most) {
    run = (run * 65536 + run * 40503 % 65536) * samples.count / (samples.most * 65536ll);
  }
  const float* row = samples.rows + 4 * run;
  p = {row[0], row[1], row[2]};
  time = row[3];
  double far = FAR * cell;
  return fabs(p.x) < far && fabs(p.y) < far && fabs(p.z) < far && fabs(time) < far;
}

// Moves p to time 0 in its own frame, and returns its place in the map, in finest cells.
__device__ Vector place(const Motion& motion, double cell, Vector& p, double time) {
  const double *m = motion.pose, *twist = motion.twist;
  Vector turn = {twist[0], twist[1], twist[2]};
  Vector velocity = cross(turn, p) + Vector{twist[3], twist[4], twist[5]};
  p = p + time * (velocity + time / 2 * cross(turn, velocity));
  return {(m[0] * p.x + m[1] * p.y + m[2] * p.z + m[3]) / cell,
          (m[4] * p.x + m[5] * p.y + m[6] * p.z + m[7]) / cell,
          (m[8] * p.x + m[9] * p.y + m[10] * p.z + m[11]) / cell};
}

struct Address {
  static const u64 KEY_MASK = (1ull << KEY_BITS) - 1;
  u64 slot, tag;

  __device__ Address(int level, i64 x, i64 y, i64 z, u64 epoch) {
    u64 code = level * MIXER_0 + x * MIXER_1 + y * MIXER_2 + z * MIXER_3;
    u64 hash = (code ^ code >> 32) * MIXER_4;
    slot = hash >> (64 - SLOT_BITS);
    tag = epoch << KEY_BITS | (hash & KEY_MASK);
  }

  __device__ bool is_held_by(u64 other) const {
    return ((other ^ tag) & KEY_MASK) == 0 && (other >> KEY_BITS) + MEMORY >= tag >> KEY_BITS;
  }
};

// A thread for each sample and level. Three launches: claim a slot, take it over, add to it.
KERNEL map_insert(const Map map, const Insertion* job, int pass) {
  int index = blockIdx.x * BLOCK + threadIdx.x, level = index % LEVELS;
  Vector p;
  double time;
  if (!load_sample(job->samples, index / LEVELS, map.cell, p, time)) return;
  if (p.x * p.x + p.y * p.y + p.z * p.z > job->reach * job->reach * (1 << 2 * level)) return;
  Vector quanta = (1 << QUANTUM_BITS) * place(job->motion, map.cell, p, time);
  i64 q[3] = {__double2ll_rn(quanta.x), __double2ll_rn(quanta.y), __double2ll_rn(quanta.z)};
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
__device__ Vector flattest(const double* covariance, double& least, double& middle) {
  double xx = covariance[0], xy = covariance[1], xz = covariance[2];
  double yy = covariance[3], yz = covariance[4], zz = covariance[5];
  double trace = xx + yy + zz;
  double minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz;
  double determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz);
  least = 0;
  for (int step = 0; step < 3; ++step) {
    double value = ((least - trace) * least + minors) * least - determinant;
    least -= value / ((3 * least - 2 * trace) * least + minors);
  }
  double half = (trace - least) / 2;
  middle = half - sqrt(fmax(half * half - minors + 2 * half * least, 0.0));
  xx -= least, yy -= least, zz -= least;
  double a = yy * zz - yz * yz, b = xx * zz - xz * xz, c = xx * yy - xy * xy;
  double d = xz * yz - xy * zz, e = xy * yz - xz * yy, f = xy * xz - xx * yz;
  Vector n = a >= b && a >= c ? Vector{a, d, e} : b >= c ? Vector{d, b, f} : Vector{e, f, c};
  double length = sqrt(n.x * n.x + n.y * n.y + n.z * n.z);
  least = fmax(least, 0.0);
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
  Patch patch = {{}, {}, -1};
  if (sums[0] < LEAST_POINTS) return patch;
  u64 origin[3], moved[3];
  double mean[3], covariance[6], quantum = 1 << QUANTUM_BITS, count = sums[0];
  for (int i = 0; i < 3; ++i) {
    origin[i] = (u64)corner[i] << (QUANTUM_BITS + level);
    moved[i] = sums[1 + i] - sums[0] * origin[i];
    patch.mean[i] = mean[i] = (i64)moved[i] / (count * quantum);
  }
  for (int i = 0, k = 0; i < 3; ++i) {
    for (int j = i; j < 3; ++j, ++k) {
      i64 second = sums[4 + k] - origin[i] * moved[j] - sums[1 + i] * origin[j];
      covariance[k] = second / (count * quantum * quantum) - mean[i] * mean[j];
    }
  }
  double thickness, width;
  Vector n = flattest(covariance, thickness, width);
  patch.normal[0] = n.x, patch.normal[1] = n.y, patch.normal[2] = n.z;
  double least_width = LEAST_WIDTH * LEAST_WIDTH * (1 << 2 * level) + TRACE_WIDTH * TRACE_WIDTH;
  if (width > least_width && is_finite(n.x)) patch.thickness = thickness;
  return patch;
}
