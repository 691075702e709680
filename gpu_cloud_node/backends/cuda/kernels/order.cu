// Sorts a list by time or along a Morton curve: a merge sort in which each item finds its own
// place. Ties keep the list's order.

const double NEIGHBOR_CELLS_PER_METRE = 65536;

__device__ u64 spread_bits(u64 bits) {
  bits &= 0x1fffff;
  bits = (bits | bits << 32) & 0x001f00000000ffffull;
  bits = (bits | bits << 16) & 0x001f0000ff0000ffull;
  bits = (bits | bits << 8) & 0x100f00f00f00f00full;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3ull;
  return (bits | bits << 2) & 0x1249249249249249ull;
}

// Cells within 2^20 of the origin differ in the low key alone; the high key orders the rest.
__device__ void add_morton_axis(Item& item, double cell, int axis) {
  const double edge = 1ll << 40;
  const u64 biased = (i64)fmin(fmax(cell, -edge), edge) + (1ll << 41) + (1 << 20);
  item.low |= spread_bits(biased) << axis;
  item.high |= spread_bits(biased >> 21) << axis;
}

__device__ Item make_item(const Workspace& w, int key, int place, int point) {
  const Frame& frame = *w.frame;
  Item item = {0, 0, place, point};
  if (key == KEY_TIME) {
    const double time = load(row_of(frame, point), frame.time);
    item.low = time == time ? ordered_key(time) : ~0ull;
    return item;
  }
  const Vector p = w.xyz[point];
  const double fine = NEIGHBOR_CELLS_PER_METRE;
  const Vector cell = key == KEY_MORTON ? cell_of(frame, p) : Vector{p.x * fine, p.y * fine, p.z * fine};
  add_morton_axis(item, cell.x, 0);
  add_morton_axis(item, cell.y, 1);
  add_morton_axis(item, cell.z, 2);
  return item;
}

__device__ bool operator<(const Item& a, const Item& b) {
  if (a.high != b.high) return a.high < b.high;
  return a.low != b.low ? a.low < b.low : a.place < b.place;
}

// Where the item at `place` goes when sorted runs of `length` are merged in pairs.
__device__ int merged_place(const Item* items, int count, int place, int length) {
  const Item item = items[place];
  const int other = (place & -length) ^ length;
  int low = other, high = min(other + length, count);
  while (low < high) {
    const int middle = (low + high) / 2;
    if (items[middle] < item) low = middle + 1; else high = middle;
  }
  return (place & -2 * length) + (place & (length - 1)) + (low - other);
}

KERNEL sort_tiles(const Workspace w, int list, int key) {
  __shared__ Item tile[BLOCK];
  const int size = w.frame->report.list_size[list];
  FOR_EACH_TOGETHER(place, size) {
    const int count = min(size - (place - (int)threadIdx.x), BLOCK);
    const bool active = threadIdx.x < count;
    Item item;
    if (active) item = make_item(w, key, place, w.lists[list][place]);
    int own = threadIdx.x;
    for (int length = 1; length < BLOCK; length *= 2) {
      if (active) tile[own] = item;
      __syncthreads();
      if (active) own = merged_place(tile, count, own, length);
      __syncthreads();
    }
    if (active) w.items[0][place - threadIdx.x + own] = item;
  }
}

// The graph holds enough passes for the largest frame; those that a frame does not need return.
KERNEL sort_merge(const Workspace w, int list, int pass) {
  const int size = w.frame->report.list_size[list], length = BLOCK << pass;
  if (length >= size) return;
  const Item* from = w.items[pass % 2];
  FOR_EACH(place, size) w.items[1 - pass % 2][merged_place(from, size, place, length)] = from[place];
}

__device__ const Item* sorted_items(const Workspace& w, int size) {
  int passes = 0;
  while (BLOCK << passes < size) ++passes;
  return w.items[passes % 2];
}

KERNEL sort_apply(const Workspace w, int list) {
  const int size = w.frame->report.list_size[list];
  const Item* items = sorted_items(w, size);
  FOR_EACH(place, size) w.lists[list][place] = items[place].point;
}
