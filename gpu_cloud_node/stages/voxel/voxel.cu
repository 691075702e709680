// One point for each occupied cell, by hashing. A slot holds a point's number, and comparing that
// point's cell gives 96-bit keys with 32-bit atomics. `atomicMin` leaves the first point there.

const u32 EMPTY = 0xffffffffu;

SHARED struct Grid { Vector inverse_leaf, units; int datatype; };  // see cells.py

// A voxel goes by the number of its first point, its leader.
SHARED struct Voxels {
  const Grid* grid;
  int mode, min_points;
  u32* table;        // by slot: a leader; all EMPTY between frames
  int* slot;         // by point
  int* leader;       // by point; -1 for a dropped one
  int* size;         // by voxel: its points
  u64* totals;       // four to a voxel; all zero between stages
  Vector* centroid;  // by voxel, for `nearest`
  u64* least;        // likewise: the bits of the least squared distance to it
};

struct Cell { int x, y, z; };

// PCL's rule. The product of two float32 is exact in float64, so it is rounded only once.
__device__ Vector cell_of(const Grid& grid, Vector p) {
  const Vector inverse = grid.inverse_leaf;
  const Vector scaled = round_to({p.x * inverse.x, p.y * inverse.y, p.z * inverse.z}, grid.datatype);
  return {floor(scaled.x), floor(scaled.y), floor(scaled.z)};
}

__device__ bool fits_grid(Vector cell) {
  const double edge = 2147483648.0;
  return cell.x >= -edge && cell.y >= -edge && cell.z >= -edge &&
         cell.x < edge && cell.y < edge && cell.z < edge;
}

__device__ u32 hash(Cell cell) {
  u64 mixed = ((u64)(u32)cell.x << 32 | (u32)cell.y) * 0x9E3779B97F4A7C15ull;
  mixed = (mixed ^ mixed >> 32 ^ (u32)cell.z) * 0xC2B2AE3D27D4EB4Full;
  return (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15ull >> 32;
}

// A slot holds a point, not a key: comparing that point's cell gives 96-bit keys with 32-bit
// atomics. The table is at most half full, so a probe always ends.
__device__ u32 insert(const Points& w, const Voxels& v, u32 i, Vector cell) {
  const u32 slot_mask = (2u << (32 - __clz(max(w.branch->count - 1, 1)))) - 1;
  for (u32 slot = hash({(int)cell.x, (int)cell.y, (int)cell.z});; ++slot) {
    slot &= slot_mask;
    u32 holder = *(volatile u32*)&v.table[slot];
    if (holder == EMPTY) holder = atomicCAS(&v.table[slot], EMPTY, i);
    if (holder == EMPTY) return slot;
    const Vector other = cell_of(*v.grid, w.xyz[holder]);
    if (other.x != cell.x || other.y != cell.y || other.z != cell.z) continue;
    if (i < holder) atomicMin(&v.table[slot], i);
    return slot;
  }
}

KERNEL voxel_insert(const Points w, const Voxels v) {
  const int count = w.branch->count;
  FOR_EACH_TOGETHER(i, count) {
    const bool kept = i < count && w.state[i] == KEPT;
    const Vector cell = kept ? cell_of(*v.grid, w.xyz[i]) : Vector{};
    const bool fits = fits_grid(cell);
    if (kept && fits) v.size[i] = 0, v.slot[i] = insert(w, v, i, cell);
    if (!fits) w.state[i] = DROPPED;
    tally(w, COUNT_OUT_OF_GRID, !fits);
    tally(w, COUNT_COARSE, fits && fmax(fmax(fabs(cell.x), fabs(cell.y)), fabs(cell.z)) >= COARSE_CELL);
  }
}

// Without voxels, only points that the transform took beyond their type's range are dropped.
KERNEL voxel_none(const Points w) {
  FOR_EACH_TOGETHER(i, w.branch->count) {
    const bool lost = i < w.branch->count && w.state[i] == KEPT && !is_finite(w.xyz[i]);
    if (lost) w.state[i] = DROPPED;
    tally(w, COUNT_OUT_OF_GRID, lost);
  }
}

// Sums fixed-point offsets from the voxel's first point.
KERNEL voxel_sum(const Points w, const Voxels v) {
  const int count = w.branch->count;
  FOR_EACH_TOGETHER(i, count) {
    const int leader = i < count && w.state[i] == KEPT ? (int)v.table[v.slot[i]] : -1;
    if (i < count) v.leader[i] = leader;
    const Run run(leader);
    if (run.is_head) atomicAdd(&v.size[leader], run.length());
    if (v.mode == VOXEL_FIRST) continue;
    const Vector offset = leader < 0 ? Vector{} : w.xyz[i] - w.xyz[leader];
    u64* totals = v.totals + 4 * (i64)leader;
    run.add(totals + 0, __double2ll_rn(offset.x * v.grid->units.x));
    run.add(totals + 1, __double2ll_rn(offset.y * v.grid->units.y));
    run.add(totals + 2, __double2ll_rn(offset.z * v.grid->units.z));
  }
}

// Reads a voxel's total and leaves it zero for the next stage.
__device__ u64 take(u64& total) {
  u64 value = total;
  total = 0;
  return value;
}

__device__ double take_mean(u64& total, int size) { return (double)(i64)take(total) / size; }

__device__ void finish_voxel(const Points& w, const Voxels& v, int leader) {
  v.table[v.slot[leader]] = EMPTY;
  if (v.mode == VOXEL_FIRST) return;
  u64* totals = v.totals + 4 * (i64)leader;
  const int size = v.size[leader];
  Vector p = w.xyz[leader];
  p.x += take_mean(totals[0], size) * inverse_of_power(v.grid->units.x);
  p.y += take_mean(totals[1], size) * inverse_of_power(v.grid->units.y);
  p.z += take_mean(totals[2], size) * inverse_of_power(v.grid->units.z);
  if (v.mode == VOXEL_CENTROID) {
    w.xyz[leader] = round_to(p, v.grid->datatype);
    store(row_of(w, leader), w.branch->xyz, p);
  } else {
    v.centroid[leader] = p;
    v.least[leader] = ~0ull;
    w.chosen[leader] = w.branch->count;
  }
}

KERNEL voxel_centroid(const Points w, const Voxels v) {
  const int count = w.branch->count;
  FOR_EACH_TOGETHER(i, count) {
    const int leader = i < count ? v.leader[i] : -1;
    const int size = leader < 0 ? 0 : v.size[leader];
    const bool full = size >= v.min_points;
    if (leader >= 0) w.state[i] = leader == i && full ? KEPT : DROPPED;
    const int voxel = gather_chosen(i, leader == i);
    if (voxel >= 0) finish_voxel(w, v, voxel);
    tally(w, COUNT_VOXELS, leader == i);
    tally(w, COUNT_MERGED, full && leader != i);
    tally(w, COUNT_MIN_POINTS, leader >= 0 && !full);
  }
}

// Pass 0 finds each voxel's least distance to its centroid, and pass 1 the first point there.
KERNEL voxel_nearest(const Points w, const Voxels v, int pass) {
  FOR_EACH(i, w.branch->count) {
    const int leader = v.leader[i];
    if (leader < 0) continue;
    const u64 distance = __double_as_longlong(squared_length(w.xyz[i] - v.centroid[leader]));
    u64* least = &v.least[leader];  // the bits of non-negative numbers keep their order
    if (pass == 0 && distance < *(volatile u64*)least) atomicMin(least, distance);
    if (pass == 1 && distance == *least) atomicMin(&w.chosen[leader], i);
  }
}
