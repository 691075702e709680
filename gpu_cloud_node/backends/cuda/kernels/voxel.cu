// One point for each occupied cell, by hashing.

const u32 EMPTY = 0xffffffffu;

__device__ u32 hash(Cell cell) {
  u64 mixed = ((u64)(u32)cell.x << 32 | (u32)cell.y) * 0x9E3779B97F4A7C15ull;
  mixed = (mixed ^ mixed >> 32 ^ (u32)cell.z) * 0xC2B2AE3D27D4EB4Full;
  return (mixed ^ mixed >> 29) * 0x9E3779B97F4A7C15ull >> 32;
}

// A slot holds a point, not a key: comparing that point's cell gives 96-bit keys with 32-bit
// atomics. The table is at most half full, so a probe always ends.
KERNEL voxel_insert(const Workspace w) {
  const u32 mask = w.frame->slot_mask;
  FOR_EACH(i, w.frame->count) {
    if (w.state[i] != KEPT) continue;
    const Cell cell = w.cell[i];
    for (u32 slot = hash(cell) & mask;; slot = (slot + 1) & mask) {
      u32 holder = *(volatile u32*)&w.table[slot];
      if (holder == EMPTY) holder = atomicCAS(&w.table[slot], EMPTY, (u32)i);
      if (holder != EMPTY) {
        const Cell other = w.cell[holder];
        if (other.x != cell.x || other.y != cell.y || other.z != cell.z) continue;
        if (i < holder) atomicMin(&w.table[slot], (u32)i);
      }
      w.slot[i] = slot;
      break;
    }
  }
}

// Sums fixed-point offsets from the voxel's first point.
KERNEL voxel_sum(const Workspace w) {
  const Frame& frame = *w.frame;
  FOR_EACH_TOGETHER(i, frame.count) {
    const int leader = i < frame.count && w.state[i] == KEPT ? (int)w.table[w.slot[i]] : -1;
    if (i < frame.count) w.leader[i] = leader;
    const Run run(leader);
    if (run.is_head) atomicAdd(&w.size[leader], run.length());
    if (frame.voxel_mode == VOXEL_FIRST) continue;
    const Vector offset = leader < 0 ? Vector{} : w.xyz[i] - w.xyz[leader];
    u64* totals = w.totals + 4 * (i64)leader;
    run.add(totals + 0, __double2ll_rn(offset.x * frame.units.x));
    run.add(totals + 1, __double2ll_rn(offset.y * frame.units.y));
    run.add(totals + 2, __double2ll_rn(offset.z * frame.units.z));
  }
}

// Reads a voxel's total and leaves it zero for the next stage.
__device__ u64 take(u64& total) {
  u64 value = total;
  total = 0;
  return value;
}

__device__ double take_mean(u64& total, int size) { return (double)(i64)take(total) / size; }

KERNEL voxel_centroid(const Workspace w) {
  Frame& frame = *w.frame;
  FOR_EACH_TOGETHER(i, frame.count) {
    const int leader = i < frame.count ? w.leader[i] : -1;
    const int size = leader < 0 ? 0 : w.size[leader];
    const bool full = size >= frame.min_points;
    if (leader >= 0) w.state[i] = leader == i && full ? KEPT : DROPPED;
    if (leader == i) {
      w.table[w.slot[i]] = EMPTY;
      u64* totals = w.totals + 4 * (i64)i;
      Vector p = w.xyz[i];
      p.x += take_mean(totals[0], size) / frame.units.x;
      p.y += take_mean(totals[1], size) / frame.units.y;
      p.z += take_mean(totals[2], size) / frame.units.z;
      if (frame.voxel_mode == VOXEL_CENTROID) w.xyz[i] = round_to(p, frame.xyz[0].datatype);
      if (frame.voxel_mode == VOXEL_NEAREST) {
        w.spare_xyz[i] = p;
        w.distance[i] = infinity();
        w.chosen[i] = frame.count;
      }
    }
    tally(frame, COUNT_VOXELS, leader == i);
    tally(frame, COUNT_MERGED, full && leader != i);
    tally(frame, COUNT_MIN_POINTS, leader >= 0 && !full);
  }
}

// Pass 0 finds each voxel's least distance to its centroid, and pass 1 the first point there.
KERNEL voxel_nearest(const Workspace w, int pass) {
  FOR_EACH(i, w.frame->count) {
    const int leader = w.leader[i];
    if (leader < 0) continue;
    const u64 distance = __double_as_longlong(squared_length(w.xyz[i] - w.spare_xyz[leader]));
    u64* least = (u64*)&w.distance[leader];  // the bits of non-negative numbers keep their order
    if (pass == 0 && distance < *(volatile u64*)least) atomicMin(least, distance);
    if (pass == 1 && distance == *least) atomicMin(&w.chosen[leader], i);
  }
}
