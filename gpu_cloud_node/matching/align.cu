// Alignment on the GPU, one launch for each iteration. numpy_matcher.py is its twin.

SHARED struct Problem {
  Samples samples;
  Motion motion;
  double prior[UNKNOWNS][UNKNOWNS];
  double moved[UNKNOWNS];  // the sum of the steps so far
  double slack;
  u64 epoch;
  int steps;  // that are still allowed
  int iterations;
  int keeps_matches;
  int finished_blocks;
};

// `sums` holds the Hessian with the gradient as a 13th column, then `Fit`'s offered, agreed,
// cost, inliers and samples.
SHARED struct Answer {
  Motion motion;
  double sums[SUMS];
  int converged;
  int iterations;
};

struct Match {
  i64 corner[3];
  Patch patch;
};
static_assert(sizeof(Match) <= MATCH_BYTES, "the host allocates these");

// Every sum adds up weight * row[i] * row[j] over the matches.
enum { RESIDUAL = UNKNOWNS, ONE, COLUMNS };
enum { ROBUST, OFFERED, AGREED, COST, INLIER, SAMPLE, WEIGHTS };
const int WIDTH = UNKNOWNS + 1, SYSTEM = UNKNOWNS * WIDTH;
static_assert(SUMS == SYSTEM + 9 + 36 + 3 && SUMS <= BLOCK, "a thread makes each sum");

// Fills this thread's row and weights, and returns whether the match is an inlier.
__device__ bool linearize(const Map& map, const Problem& problem, Match* matches, double* row,
                          float* weights) {
  int index = blockIdx.x * BLOCK + threadIdx.x, level = index % LEVELS;
  Vector p;
  double time;
  if (!load_sample(problem.samples, index / LEVELS, map.cell, p, time)) return false;
  weights[SAMPLE] = level == 0;
  Vector in_map = place(problem.motion, map.cell, p, time);
  double placed[3] = {in_map.x, in_map.y, in_map.z}, edge = 1 << level;
  Match match = matches[index];
  if (!problem.keeps_matches) {
    bool is_new = problem.iterations == 0;
    for (int i = 0; i < 3; ++i) {
      i64 corner = __double2ll_rn(placed[i] / edge);
      is_new |= corner != match.corner[i];
      match.corner[i] = corner;
    }
    if (is_new) {
      match.patch = fit_window(map, problem.epoch, level, match.corner);
      matches[index] = match;
    }
  }
  const Patch& patch = match.patch;
  if (patch.thickness < 0) return false;

  float residual = 0, turned[3] = {}, local[3] = {(float)p.x, (float)p.y, (float)p.z};
  for (int i = 0; i < 3; ++i) {
    residual += patch.normal[i] * ((float)(placed[i] - match.corner[i] * edge) - patch.mean[i]);
    for (int j = 0; j < 3; ++j) turned[j] += (float)problem.motion.pose[4 * i + j] * patch.normal[i];
  }
  residual *= (float)map.cell;
  float noise = NOISE * NOISE + problem.slack * problem.slack;
  float variance = ((float)THICKNESS_WEIGHT * patch.thickness + noise) * (float)(map.cell * map.cell);
  float excess = residual * residual / ((float)(KERNEL_WIDTH * KERNEL_WIDTH) * variance);
  float kept = 1 / (1 + excess);
  float range = sqrtf(local[0] * local[0] + local[1] * local[1] + local[2] * local[2]);
  float share = fminf(range / (float)(FULL_RANGE * map.cell), 1);
  bool is_near = fabsf(residual) < (float)(INLIER_DISTANCE * map.cell);
  for (int i = 0; i < 3; ++i) {
    int j = (i + 1) % 3, k = (i + 2) % 3;
    row[i] = local[j] * turned[k] - local[k] * turned[j];
    row[3 + i] = turned[i];
  }
  for (int i = 0; i < 6; ++i) row[6 + i] = row[i] * time;
  row[RESIDUAL] = residual;
  weights[ROBUST] = share * kept * kept / variance;
  weights[OFFERED] = 1 / (patch.thickness + (float)(EVEN_NOISE * EVEN_NOISE));
  weights[AGREED] = is_near * weights[OFFERED];
  weights[COST] = share * excess * kept;
  return is_near;
}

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

// The whole block solves for the step, by Gauss-Jordan with a thread for each element.
__device__ void take_step(double cell, Problem& problem, const double* sums, Answer* answer) {
  __shared__ double system[UNKNOWNS][WIDTH], traces[4], step[UNKNOWNS];
  int t = threadIdx.x, i = t / WIDTH, j = t % WIDTH;
  if (t < 4) {
    const double* diagonal = sums + 3 * t * (WIDTH + 1);
    traces[t] = diagonal[0] + diagonal[WIDTH + 1] + diagonal[2 * (WIDTH + 1)] + 1e-9;
  }
  __syncthreads();
  double element = 0;
  if (t < SYSTEM) {
    const double* prior = problem.prior[i];
    element = sums[t];
    if (j < UNKNOWNS) element += prior[j] + (i == j) * (DAMPING * traces[i / 3] + LEAST_DAMPING);
    for (int k = 0; j == UNKNOWNS && k < UNKNOWNS; ++k) element += prior[k] * problem.moved[k];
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
    problem.moved[i] -= element;
    if (i >= 6) problem.motion.twist[i - 6] -= element;
  }
  __syncthreads();
  if (t == 0) {
    advance(problem.motion.pose, step);
    double squared = 0, slack = problem.slack;
    for (int k = 0; k < UNKNOWNS; ++k) squared += step[k] * step[k] * traces[k / 3];
    double length = sqrt(squared / traces[1]) / cell;
    bool converged = slack == 0 && length < TOLERANCE;
    problem.keeps_matches |= slack == 0 && length < KEEP_MATCHES;
    slack = fmin(slack, fmax(slack / 4, 4 * length));
    problem.slack = slack >= LEAST_SLACK ? slack : 0;
    problem.steps = converged ? 0 : problem.steps - 1;
    problem.iterations += 1;
    problem.finished_blocks = 0;
    if (problem.steps == 0) {
      answer->motion = problem.motion;
      answer->converged = converged;
      answer->iterations = problem.iterations;
    }
  }
  __syncthreads();
  if (problem.steps == 0 && t < SUMS) answer->sums[t] = sums[t];
}

// A thread for each sample and level. Each block sums its matches in their order, and the block
// that finishes last sums the blocks in theirs, so timing changes nothing.
KERNEL iterate(const Map map, Problem* problem, Match* matches, double* partial, Answer* answer) {
  __shared__ double rows[BLOCK][COLUMNS + 1], sums[SUMS];  // odd widths spread over the banks
  __shared__ float weights[BLOCK][WEIGHTS + 1];
  if (problem->steps == 0) return;
  int t = threadIdx.x;
  for (int k = 0; k < COLUMNS; ++k) rows[t][k] = k == ONE;
  for (int k = 0; k < WEIGHTS; ++k) weights[t][k] = 0;
  u32 near = __ballot_sync(WHOLE_WARP, linearize(map, *problem, matches, rows[t], weights[t]));
  weights[t][INLIER] = t % LEVELS == 0 && near >> t % 32 & (1 << LEVELS) - 1;
  __syncthreads();

  if (t < SUMS) {
    int i = t / WIDTH, j = t % WIDTH, weight = ROBUST, rest = t - SYSTEM;
    if (rest >= 0) i = 3 + rest / 3, j = 3 + rest % 3, weight = OFFERED;
    if ((rest -= 9) >= 0) i = rest / 6, j = rest % 6, weight = AGREED;
    if ((rest -= 36) >= 0) i = j = ONE, weight = COST + rest;
    double sum = 0;
#pragma unroll 16
    for (int m = 0; m < BLOCK; ++m) sum += weights[m][weight] * (rows[m][i] * rows[m][j]);
    partial[blockIdx.x * SUMS + t] = sum;
  }
  __threadfence();
  __syncthreads();
  bool is_last = t == 0 && atomicAdd(&problem->finished_blocks, 1) == gridDim.x - 1;
  if (!__syncthreads_count(is_last)) return;
  __threadfence();
  if (t < SUMS) {
    double sum = 0;
#pragma unroll 32
    for (int block = 0; block < gridDim.x; ++block) sum += __ldcg(partial + block * SUMS + t);
    sums[t] = sum;
  }
  __syncthreads();
  take_step(map.cell, *problem, sums, answer);
}
