// A polar grid around the sensor, and the lowest point in each of its cells. See cells.py.

struct Located {
  float x, y, z, range;
  int cell, column;
};

// A plane of z = a x + b y + c.
SHARED struct Slope { float a, b, c; };

// One for each cell, and one more for the ground under the sensor: see links.cu.
SHARED struct Low {
  float x, y, z, range;
  u8 present, bare, stepped;
  u8 listed;     // present, and not overhead
  u8 possible;   // may be ground: listed, not standing and, once that is known, not steep
  u8 trusted;    // it may support the base
  u8 underfoot;  // under the body, and level with all before it in its sector
  u8 rough, steep, cut_off, usable, sure;  // see links.py
  u8 borne_out, borne_widely;  // its plane rests on usable lows nearby, or did in WIDE_PASS
  int before, after;  // the listed lows next to it in its sector
  int inner, outer;   // the same, or the ones after those if they are too near to show a slope
  float height, slope, least_slope, greatest_slope;  // relative to the base
  Slope plane;
  int lift_sum, lift_count;  // of the heights of the points near that plane
};

SHARED struct PolarGrid {
  u64* keys;  // by cell: the least of z and place in the list, as one number
  int* tops;  // by column
  Low* lows;
  int* parents;  // by cell: a low that it is linked to
  i64* sums;     // three tables, of TERMS for each block of cells
};

// See limits.py.
SHARED struct TerrainLimits { float band, foot, depth, noise, rise, step, ledge, roughness, bend, slope; };

SHARED struct TerrainReport {
  Slope base;
  int has_base, found;
  int flatness;  // positive if the floor around the robot is flat
  int lows_on, on, under, open, all;  // a count, and four sums of votes
};

const u64 NO_POINT = ~0ull;
const int Z_OFFSET = 1 << 20;  // makes a key's z positive

__device__ int z_of(u64 key) { return (int)(key >> 32) - Z_OFFSET; }

// A scattered number below `count` for each seed.
__device__ int scatter(u32 seed, int count) {
  u32 mixed = (seed + 1) * 0x9E3779B1u;
  mixed = (mixed ^ mixed >> 16) * 0x85EBCA6Bu;
  mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35u;
  return (u64)mixed * count >> 32;
}

__device__ float whole(double metres) {
  return rintf(fminf(fmaxf((float)metres * (float)GRID_UNITS, -GRID_REACH), GRID_REACH));
}

// `local` is about the sensor.
__device__ Located locate(Vector local) {
  const float x = whole(local.x), y = whole(local.y), distance = sqrtf(x * x + y * y);
  // From 0 to 4 around the sensor, as an angle would go, but without trigonometry.
  const float side = y / fmaxf(fabsf(x) + fabsf(y), 1), turn = x < 0 ? 3 - side : 1 + side;
  const int across = SECTORS * SECTOR_COLUMNS, along = RINGS * RING_COLUMNS;
  const int sector = min((int)(turn * (across / 4)), across - 1);
  const int ring = distance / (distance + (float)MIDDLE_RANGE) * along;
  const int cell = sector / SECTOR_COLUMNS * RINGS + ring / RING_COLUMNS;
  return {x, y, whole(local.z), distance, cell, sector * along + ring};
}

__device__ Vector about_sensor(const Points& w, const Upright& upright, int place) {
  return upright_point(w, upright, place) - upright.sensor;
}

__device__ float below_top(const PolarGrid& grid, const Located& p) {
  return (float)grid.tops[p.column] - p.z;
}

template <typename Point>
__device__ float height_above(Slope plane, const Point& p) {
  return p.z - (plane.a * p.x + plane.b * p.y + plane.c);
}

// For kernels with a thread for each cell, and so whole sectors to a block.
__device__ int own_cell() { return blockIdx.x * BLOCK + threadIdx.x; }
static_assert(BLOCK % RINGS == 0, "whole sectors to a block");

__device__ int cell_beside(int cell, int side) {
  return (cell + GRID_CELLS + side * RINGS) % GRID_CELLS;
}

const float NO_LOW = 3e38f;

// The least value that `counts` in the thread's sector, from its ring inward (-1) or outward (1).
// A barrier.
__device__ float least(bool counts, float value, int direction) {
  __shared__ float values[BLOCK];
  const int ring = threadIdx.x % RINGS;
  __syncthreads();
  values[threadIdx.x] = counts ? value : NO_LOW;
  __syncthreads();
  for (int other = ring; counts && other >= 0 && other < RINGS; other += direction) {
    value = fminf(value, values[threadIdx.x - ring + other]);
  }
  return value;
}

KERNEL cells_clear(const PolarGrid grid) {
  FOR_EACH(column, GRID_COLUMNS) grid.tops[column] = NO_TOP;
  FOR_EACH(i, GRID_CELLS * TERMS) grid.sums[i] = 0;
  FOR_EACH(cell, GRID_CELLS) {
    grid.keys[cell] = NO_POINT;
    grid.lows[cell].bare = true;
    grid.lows[cell].stepped = false;
  }
}

KERNEL cells_lowest(const Points w, const Upright* upright, const PolarGrid grid) {
  FOR_EACH_KEPT(place, w) {
    const Located p = locate(about_sensor(w, *upright, place));
    atomicMin(&grid.keys[p.cell], (u64)((int)p.z + Z_OFFSET) << 32 | place);
  }
}

KERNEL cells_tops(const Points w, const Upright* upright, const PolarGrid grid,
                  const TerrainLimits* limits) {
  FOR_EACH_KEPT(place, w) {
    const Located p = locate(about_sensor(w, *upright, place));
    const float above = p.z - z_of(grid.keys[p.cell]);
    if (above > RISER && above < HEADROOM + HEADROOM_GROWTH * p.range) {
      atomicMax(&grid.tops[p.column], (int)p.z);
      if (above > limits->rise) grid.lows[p.cell].bare = false;
    }
  }
}

KERNEL cells_risers(const Points w, const Upright* upright, const PolarGrid grid) {
  FOR_EACH_KEPT(place, w) {
    const Located p = locate(about_sensor(w, *upright, place));
    if (below_top(grid, p) > RISER + RISER_GROWTH * p.range) grid.lows[p.cell].stepped = true;
  }
}
