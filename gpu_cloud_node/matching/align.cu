// Alignment on the GPU: a launch for each iteration, and a row of blocks for each guess.
// numpy_matcher.py is its twin.

// What all guesses share.
SHARED struct Problem {
  Samples samples;
  double prior[UNKNOWNS][UNKNOWNS];
  double units[WIDTH];
  u64 epoch;
};

SHARED struct Guess {
  MovingPose motion;
  double moved[UNKNOWNS];  // from where the prior pulls to
  double slack;
  i64 origin[3];
  int steps;  // that are still allowed
  int iterations;
  int keeps_matches;
  int finished_blocks;
};

// kernels.py says what the sums are.
SHARED struct Answer {
  MovingPose motion;
  double sums[SUMS];
  int converged;
  int iterations;
};

struct Match {
  Point corner;  // in its level's cells from the guess's origin
  Patch patch;   // with the mean from that origin
};
static_assert(sizeof(Match) == MATCH_BYTES, "the host allocates these");
static_assert(2 * SUMS <= BLOCK && UNKNOWNS * WIDTH <= BLOCK, "two threads make each sum");

__device__ void put(int* row, float scale, Point p) {
  row[0] = __float2int_rn(scale * p.x);
  row[1] = __float2int_rn(scale * p.y);
  row[2] = __float2int_rn(scale * p.z);
}

// Fills this thread's row. Returns whether it is an inlier.
__device__ bool linearize(const Map& map, const Problem& problem, const Guess& guess,
                          const Placement& placement, float noise, Match* matches, int* row) {
  int index = blockIdx.x * BLOCK + threadIdx.x, level = index % LEVELS;
  Point p;
  float time, edge = 1 << level;
  if (!load_sample(problem.samples, index / LEVELS, p, time)) return false;
  row[SAMPLE] = level == 0;
  float least_range = map.nearest * (edge - 1);
  if (dot(p, p) < least_range * least_range) return false;
  Point placed = placement.place(p, time);
  Match match = matches[index];
  Point corner = {rintf(placed.x / edge), rintf(placed.y / edge), rintf(placed.z / edge)};
  Point change = corner - match.corner;
  if (guess.iterations == 0 || (!guess.keeps_matches && dot(change, change) != 0)) {
    i64 in_map[3] = {(i64)corner.x, (i64)corner.y, (i64)corner.z};
    for (int i = 0; i < 3; ++i) in_map[i] += guess.origin[i] >> level;
    match = {corner, map.fixed.patches ? find_window(map.fixed, level, in_map)
                                       : fit_window(map, problem.epoch, level, in_map)};
    match.patch.mean = match.patch.mean + edge * corner;
    matches[index] = match;
  }
  const Patch& patch = match.patch;
  if (patch.thickness < 0) return false;

  const float* m = placement.pose;
  Point n = patch.normal;
  Point turned = {dot({m[0], m[4], m[8]}, n), dot({m[1], m[5], m[9]}, n), dot({m[2], m[6], m[10]}, n)};
  Point lever = cross((float)(1 / LONGEST_ARM) * p, turned);
  float residual = dot(n, placed - patch.mean), range = sqrtf(dot(p, p));
  float variance = (float)THICKNESS_WEIGHT * patch.thickness + noise;
  float along = dot(lever, lever) * (float)(LONGEST_ARM * LONGEST_ARM) / fmaxf(dot(p, p), 1);
  float across = map.grazing * range * along * along;
  variance += across * across;
  float excess = residual * residual / ((float)(KERNEL_WIDTH * KERNEL_WIDTH) * variance);
  float kept = 1 / (1 + excess);
  float bound = (float)(WHOLE * LONGEST_ARM) / fmaxf(range, (float)LONGEST_ARM);
  float share = fminf(range / (float)FULL_RANGE, 1);
  float root = sqrtf(share * noise / variance) * kept * bound;
  float timed = root * fminf(fmaxf(time * problem.samples.per_half, -1), 1);
  put(row, root, lever);
  put(row + 3, root, turned);
  put(row + 6, timed, lever);
  put(row + 9, timed, turned);
  row[UNKNOWNS] = __float2int_rn(root * (residual / sqrtf(noise)));

  const float least = (float)(EVEN_NOISE * EVEN_NOISE);
  float even = sqrtf(least / (patch.thickness + least)) * bound;
  bool is_near = fabsf(residual) < (float)INLIER_DISTANCE;
  put(row + OFFERED, even, turned);
  put(row + AGREED, is_near * even, lever);
  put(row + AGREED + 3, is_near * even, turned);
  row[COST] = __float2int_rn(share * excess * kept * (float)WHOLE);
  return is_near;
}

__device__ Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ Vector operator*(double s, Vector a) { return {s * a.x, s * a.y, s * a.z}; }

// pose = pose * exp(step)
__device__ void advance(double* pose, const double* step) {
  Vector turn = {step[0], step[1], step[2]}, move = {step[3], step[4], step[5]};
  double squared = turn.x * turn.x + turn.y * turn.y + turn.z * turn.z, angle = sqrt(squared);
  double a = 1 - squared / 6, b = 0.5 - squared / 24, c = 1.0 / 6;
  if (angle >= 1e-3) a = sin(angle) / angle, b = (1 - cos(angle)) / squared, c = (1 - a) / squared;
  move = move + b * cross(turn, move) + c * cross(turn, cross(turn, move));
  for (double* row = pose; row < pose + 12; row += 4) {
    Vector r = {row[0], row[1], row[2]}, once = cross(r, turn);
    row[3] += r.x * move.x + r.y * move.y + r.z * move.z;
    r = r + a * once + b * cross(once, turn);
    row[0] = r.x, row[1] = r.y, row[2] = r.z;
  }
}

// Where the sum over row[i] * row[j] lies, among those of the first WIDTH columns.
__device__ int place_of(int i, int j) {
  int low = min(i, j);
  return low * (2 * WIDTH - low - 1) / 2 + max(i, j);
}

// The whole block solves for the step, by Gauss-Jordan with a thread for each element.
__device__ void take_step(const Problem& problem, Guess& guess, const double* sums, Answer& answer) {
  __shared__ double system[UNKNOWNS][WIDTH], traces[4], step[UNKNOWNS];
  const int SYSTEM = UNKNOWNS * WIDTH, t = threadIdx.x, i = t / WIDTH, j = t % WIDTH;
  if (t < 4) {
    double trace = 0;
    for (int k = 3 * t; k < 3 * t + 3; ++k) trace += sums[place_of(k, k)];
    traces[t] = trace + 1e-9;
  }
  __syncthreads();
  double element = 0;
  if (t < SYSTEM) {
    const double* prior = problem.prior[i];
    element = sums[place_of(i, j)];
    if (j < UNKNOWNS) element += prior[j] + (i == j) * (DAMPING * traces[i / 3] + LEAST_DAMPING);
    for (int k = 0; j == UNKNOWNS && k < UNKNOWNS; ++k) element += prior[k] * guess.moved[k];
  }
  for (int k = 0; k < UNKNOWNS; ++k) {
    if (t < SYSTEM) system[i][j] = element;
    __syncthreads();
    if (t < SYSTEM) {
      double scaled = system[k][j] / system[k][k];
      element = i == k ? scaled : element - system[i][k] * scaled;
    }
    __syncthreads();
  }
  if (t < SYSTEM && j == UNKNOWNS) {
    step[i] = -element;
    guess.moved[i] -= element;
    if (i >= 6) guess.motion.twist[i - 6] -= element;
  }
  __syncthreads();
  if (t == 0) {
    advance(guess.motion.pose, step);
    double squared = 0, slack = guess.slack;
    for (int k = 0; k < UNKNOWNS; ++k) squared += step[k] * step[k] * traces[k / 3];
    double length = sqrt(squared / traces[1]) / problem.samples.cell;
    bool converged = slack == 0 && length < TOLERANCE;
    guess.keeps_matches |= slack == 0 && length < KEEP_MATCHES;
    slack = fmin(slack, fmax(slack / 4, 4 * length));
    guess.slack = slack >= LEAST_SLACK ? slack : 0;
    guess.steps = converged ? 0 : guess.steps - 1;
    guess.iterations += 1;
    guess.finished_blocks = 0;
    if (guess.steps == 0) {
      answer.motion = guess.motion;
      answer.converged = converged;
      answer.iterations = guess.iterations;
    }
  }
  __syncthreads();
  if (guess.steps == 0 && t < SUMS) answer.sums[t] = sums[t];
}

// A thread for each sample and level. The block that finishes last takes the step, and leaves
// `totals` at zero for the next launch.
KERNEL iterate(const Map map, const Problem* problem, Guess* guesses, Match* matches, u64* totals,
               Answer* answers) {
  __shared__ int rows[BLOCK][COLUMNS | 1];  // an odd width spreads over the banks
  __shared__ double sums[SUMS];
  __shared__ Placement placement;
  __shared__ float noise;
  Guess& guess = guesses[blockIdx.y];
  const int blocks = busy_blocks(problem->samples);
  if (blockIdx.x >= blocks || guess.steps == 0) return;
  matches += blockIdx.y * gridDim.x * BLOCK;
  totals += blockIdx.y * SUMS;
  int t = threadIdx.x, *row = rows[t];
  if (t == 0) noise = NOISE * NOISE + guess.slack * guess.slack;
  placement.set(guess.motion, guess.origin, problem->samples.cell);
  for (int k = 0; k < COLUMNS; ++k) row[k] = k == ONE;
  bool is_inlier = linearize(map, *problem, guess, placement, noise, matches, row);
  u32 own = t % LEVELS ? 0 : ((1u << LEVELS) - 1) << t % 32;  // the lanes of this sample
  row[INLIER] = (__ballot_sync(WHOLE_WARP, is_inlier) & own) != 0;
  __syncthreads();

  const int HALF = BLOCK / 2, which = t % HALF;
  if (which < SUMS) {
    const int i = FIRST_FACTOR[which], j = SECOND_FACTOR[which], first = t - which;
    i64 sum = 0;
#pragma unroll 16
    for (int m = 0; m < HALF; ++m) sum += (i64)rows[first + m][i] * rows[first + m][j];
    if (sum) atomicAdd(totals + which, (u64)sum);
  }
  __threadfence();
  __syncthreads();
  bool is_last = t == 0 && atomicAdd(&guess.finished_blocks, 1) == blocks - 1;
  if (!__syncthreads_count(is_last)) return;
  __threadfence();
  if (t < SUMS) {
    const int i = FIRST_FACTOR[t], j = SECOND_FACTOR[t];
    double sum = (i64)atomicExch(totals + t, 0ull), spread = sqrtf(noise);
    if (j < WIDTH) sum *= problem->units[i] / (i < UNKNOWNS ? spread : 1);
    if (j < WIDTH) sum *= problem->units[j] / (j < UNKNOWNS ? spread : 1);
    sums[t] = sum;
  }
  __syncthreads();
  take_step(*problem, guess, sums, answers[blockIdx.y]);
}
