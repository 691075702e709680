// steps.py, with a block for each fan.

// The level from which this ray rises as a step, or FAR.
__device__ float step_base(const Fan& fan, int ray, const Eye& eye, const View& view) {
  const Ray& own = fan.rays[ray];
  float base = FAR, slope = 0;
  for (int distance = 1; distance <= LAST_PROBE; distance *= 2) {
    const int foot = ray - distance;
    if (!fan.is_floor(foot)) continue;
    const float level = fmaxf(fan.rays[foot].z, fan.rays[foot - 1].z);
    const float rise = own.z - level, run = own.range - fan.rays[foot].range;
    if (rise >= view.step && rise > run * STEEPEST && run >= -SAME_SURFACE && run <= FLOOR_GAP) {
      base = fminf(base, level), slope = fmaxf(slope, rise / fmaxf(run, 1));
    }
  }
  if (fan.is_floor(ray - 1)) {
    const float earlier = fan.rays[ray - 2].z, before = fan.rays[ray - 1].z, level = fmaxf(before, earlier);
    const bool is_level = fmaxf(fabsf(earlier - before), fabsf(fan.rays[ray + 1].z - before)) <= SAME_LEVEL;
    if (is_level && own.z - level >= view.step) base = fminf(base, level), slope = fmaxf(slope, STEEPEST);
  }
  const float floor = own.range * view.grade + eye.foot;
  if (ray == 1 && own.z - floor >= view.step) base = floor, slope = (own.z - floor) / own.range;
  if (base == FAR) return FAR;
  return slope * SAME_BANK > fminf(fan.ground_slope(ray, 1, TOP_DEPTH), STEEPEST_BANK) ? base : FAR;
}

__device__ void find_steps(Fan& fan, const Eye& eye, const View& view) {
  float *bases = fan.spare[0], *rises = fan.spare[1];
  bool found = false;
  FOR_BLOCK(ray, fan.length) {
    bases[ray] = fan.is_floor(ray) ? step_base(fan, ray, eye, view) : FAR;
    found |= bases[ray] < FAR;
  }
  if (!__syncthreads_or(found)) return;
  FOR_BLOCK(ray, fan.length) {
    int riser = ray;
    while (riser && bases[riser] == FAR) --riser;
    const Ray& own = fan.rays[ray];
    const bool on_top = own.kind == FLOOR && own.z - bases[riser] >= view.step &&
                        own.range - fan.rays[riser].range <= STEP_DEPTH && fabsf(own.z - eye.foot) >= view.step;
    rises[ray] = on_top ? own.z - bases[riser] : 0;
  }
  __syncthreads();
  FOR_BLOCK(ray, fan.length) {
    if (!rises[ray]) continue;
    int riser = ray, last = ray;
    while (bases[riser] == FAR) --riser;
    while (rises[last + 1]) ++last;
    const bool ends_in_fall = fan.rays[last].z - fan.rays[last + 1].z >= view.step;
    const bool is_solid = riser > 1 && (riser == ray || ends_in_fall);
    Ray& own = fan.rays[ray];
    own.kind = rises[ray] < view.lowest ? LOW : is_solid ? SOLID : APART;
    own.is_step = own.kind == SOLID, fan.height[ray] = rises[ray];
  }
  __syncthreads();
}
