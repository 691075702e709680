// surfaces.py, with a block for each fan.

__device__ bool are_joined(const Ray& lower, const Ray& upper) {
  const float behind = upper.range - lower.range, above = upper.z - lower.z;
  const bool on_top = upper.z < 0 && behind > 0 && behind <= TOP_DEPTH &&
                      above >= -SAME_LEVEL && above <= TOP_RISE;
  return lower.kind == SOLID && upper.kind == SOLID && (on_top || fabsf(behind) <= SAME_SURFACE);
}

// The ray with what its own fan says of its surface. grid_traits adds what the others say.
__device__ Ray described(const Fan& fan, int ray, const Grid& grid) {
  const Ray* rays = fan.rays;
  Ray own = rays[ray];
  if (own.kind != SOLID || own.range >= grid.reach || fan.height[ray] > grid.view->highest + TRIM) return own;
  int first = ray, last = ray, top = ray, bottom = ray;
  while (are_joined(rays[first - 1], rays[first])) --first;
  while (are_joined(rays[last], rays[last + 1])) ++last;
  const int distances[] = {1, 6, ROWS};
  for (const int distance : distances) {
    const int higher = min(ray + distance, last), lower = max(ray - distance, first);
    if (rays[higher].range - own.range <= SAME_SURFACE) top = higher;
    if (rays[lower].range - own.range <= SAME_SURFACE) bottom = lower;
  }
  const float up = fmaxf(rays[top].z - own.z, 0);
  float down = fmaxf(own.z - rays[bottom].z, 0);
  const bool stands = fan.height[bottom] < (up + down) * 0.5f + STANDS_BELOW &&
                      rays[bottom - 1].range - own.range <= SAME_SURFACE;
  if (stands) down = fmaxf(down, fan.height[ray]);
  if (last > first) down = fmaxf(down, LEAST_DOWN);
  own.up = fminf(fmaxf(up * 0.5f, up - TRIM) / REACH_UNIT, MOST_UP);
  own.down_in_fan = fminf(down / REACH_UNIT, MOST_DOWN);
  own.traits = HIT + min(last - first, 2);
  return own;
}

KERNEL grid_traits(const Grid grid) {
  RangeImage& image = *grid.view->eyes[blockIdx.y].image;
  FOR_BLOCK(ray, image.lengths[blockIdx.x]) {
    Ray& own = image.rays[blockIdx.x][ray];
    if (!own.traits) continue;
    const int turn = (int)(WIDE / (own.range * FAN_WIDTH)) + 1;
    const float slack = same_surface(own.range);
    int links = own.traits - HIT, down = own.down_in_fan;
    bool is_wide = false;
    for (int way = -1; way <= 1; way += 2) {
      const int fan = (blockIdx.x + FANS + way * turn) % FANS;
      const Ray& beside = image.rays[fan][image.nearest[fan][own.row]];
      if (fabsf(beside.slope - own.slope) * own.range > slack) continue;
      is_wide |= beside.range - own.range <= slack;
      if (fabsf(beside.range - own.range) > slack || beside.kind != SOLID) continue;
      ++links, down = max(down, beside.down_in_fan);
    }
    own.down = down, own.traits = HIT + (is_wide && down) * BROAD + (links >= 2) * FIRM;
  }
}
