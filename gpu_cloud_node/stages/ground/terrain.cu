// Ground that follows the terrain. See terrain.py. The first two kernels run with a thread for
// each cell.

// Starts the surface from the base.
KERNEL terrain_start(const PolarGrid grid, const TerrainLimits* limits, const TerrainReport* report) {
  if (!report->has_base) return;
  Low& low = grid.lows[own_cell()];
  low.usable = root_of(grid.parents, own_cell()) == ORIGIN;
  low.plane = report->base;
  add_to_pass(grid, own_cell(), 0, report->base, *limits);
}

// Ends one pass, and starts the next or takes the votes on the finished surface.
KERNEL terrain_pass(const PolarGrid grid, const TerrainLimits* limits, TerrainReport* report,
                    int step) {
  if (!report->has_base) return;
  const int cell = own_cell();
  Low& low = grid.lows[cell];
  if (low.present) solve_pass(grid, cell, step);
  if (step + 1 < PASSES) return add_to_pass(grid, cell, step + 1, report->base, *limits);
  const float height = height_above(low.plane, low);
  const bool is_sunk = fmaxf(height, height_above(report->base, low)) < -limits->rise;
  low.borne_out |= low.borne_widely && is_sunk;
  const bool is_open = low.bare && (low.usable || (low.possible && height < CLEARANCE));
  const bool is_under = height < -UNDER;
  if (!low.present || (is_open && is_under)) return;
  if (low.bare && fabsf(height) < ON_SURFACE && low.plane.c < CLEARANCE + 0.02f * low.range) {
    atomicAdd(&report->lows_on, 1);
    atomicAdd(&report->on, votes_of(cell));
  }
  if (is_under) atomicAdd(&report->under, votes_of(cell));
  if (is_open) atomicAdd(&report->open, votes_of(cell));
  atomicAdd(&report->all, votes_of(cell));
}

KERNEL terrain_lift(const Points w, const Upright* upright, const PolarGrid grid,
                    const TerrainLimits* limits, const TerrainReport* report) {
  if (!report->has_base) return;
  FOR_EACH_KEPT(place, w) {
    const Located p = locate(about_sensor(w, *upright, place));
    Low& low = grid.lows[p.cell];
    const float height = height_above(low.plane, p);
    if (fabsf(height) <= limits->noise) {
      atomicAdd(&low.lift_sum, (int)rintf(height));
      atomicAdd(&low.lift_count, 1);
    }
  }
}

KERNEL terrain_label(const Points w, const Upright* upright, const PolarGrid grid,
                     const TerrainLimits* limits, TerrainReport* report, float* heights) {
  const int on = report->on;
  const bool plenty = 20 * on > 7 * report->all || 20 * on > 17 * report->open;
  const bool found = report->lows_on >= 12 && 10 * report->under < 3 * on && plenty;
  if (blockIdx.x == 0 && threadIdx.x == 0) report->found = found;
  if (!found) return label_none(w, *upright, heights);
  FOR_EACH(place, *w.length) {
    const Located p = locate(about_sensor(w, *upright, place));
    const Low& low = grid.lows[p.cell];
    const float lift = (float)max(low.lift_sum, 0) / (low.lift_count + LIFT_DAMPING);
    const float height = height_above(low.plane, p) - lift;
    const float highest = below_top(grid, p) > limits->rise ? limits->foot : limits->band;
    const bool within = height <= highest && height >= -limits->depth;
    const bool is_ground = within && low.borne_out && !low.steep;
    label(w, place, is_ground, height * (float)(1 / GRID_UNITS), heights);
  }
}
