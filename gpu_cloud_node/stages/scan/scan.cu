// The least range in each beam, and the beams that are blocked: see blocked.py.
// Ranges are float32 bits, which for positive numbers order as the numbers do.

const u32 NO_RANGE = 0x7f800000;  // +inf

SHARED struct Scanner {
  double low, high, near, far;  // limits of the height and of the range
  double ground_top;            // the height up to which a dropped point is ground
  double sensor_z;
  const float* heights;  // by point; null without a ground mode
  const double* edges;   // bearings: beam i lies between edges i and i + 1
  u32* ranges;           // NO_RANGE at the start of each frame
  u32* marks;            // BEAM_ bits; scan_download clears them for the next frame
  u32* output;
  u64 nearest;  // the point that gives the floor's z. From the top bit: not ground, range, number
  u32 no_return, too_close, unknown;  // what such beams read
  int count, seeks_floor;
};

// Calls `visit` with each beam that takes the point, and says whether any does. Two do where it
// lies on an edge, or where the scan's ends overlap.
template <class Visit> __device__ bool for_beams_of(const Scanner& scan, Vector p, Visit visit) {
  bool taken = false;
  for (double direction = bearing(p); direction <= scan.edges[scan.count] + BEARING_SLACK; direction += BEARING_TURN) {
    if (direction < scan.edges[0] - BEARING_SLACK) continue;
    int beam = 0;
    for (int last = scan.count - 1; beam < last;) {
      const int middle = (beam + last) / 2;
      if (scan.edges[middle + 1] + BEARING_SLACK < direction) beam = middle + 1; else last = middle;
    }
    for (; beam < scan.count && scan.edges[beam] - BEARING_SLACK <= direction; ++beam) visit(beam);
    taken = true;
  }
  return taken;
}

__device__ u32 plane_range(Vector p) { return narrow(sqrt(p.x * p.x + p.y * p.y)); }

__device__ double height_of(const Scanner& scan, int point) { return widen(__float_as_uint(scan.heights[point])); }

// Here and below, reading before an atomic spares most of the atomics.
__device__ void mark(const Scanner& scan, int beam, u32 bit) {
  if (!(scan.marks[beam] & bit)) atomicOr(&scan.marks[beam], bit);
}

KERNEL scan_points(const Points w, Scanner* stage) {
  const Scanner scan = *stage;
  const int size = *w.length;
  u64 nearest = ~0ull;
  FOR_EACH_TOGETHER(place, size) {
    bool dropped = false;
    if (place < size) {
      const int point = w.list[place];
      const bool is_ground = w.state[point] == GROUND;
      const Vector p = w.xyz[point];
      const u32 range = is_ground && !scan.seeks_floor ? 0 : plane_range(p);
      nearest = min(nearest, (u64)!is_ground << 63 | (u64)range << 32 | point);
      const double height = scan.heights ? height_of(scan, point) : p.z;
      dropped = !is_ground;
      if (!is_ground && height >= scan.low && height <= scan.high && widen(range) <= scan.far) {
        if (widen(range) < scan.near) {
          for_beams_of(scan, p, [&](int beam) { mark(scan, beam, BEAM_UNDER_RANGE_MIN); });
        } else {
          dropped = !for_beams_of(scan, p, [&](int beam) {
            if (range < scan.ranges[beam]) atomicMin(&scan.ranges[beam], range);
          });
        }
      }
      if (dropped) w.state[point] = DROPPED;
    }
    tally(w, COUNT_SCAN, dropped);
  }
  if (!scan.seeks_floor) return;
  __shared__ u64 block_nearest;  // so that only one thread of each block meets the other blocks
  if (threadIdx.x == 0) block_nearest = ~0ull;
  __syncthreads();
  if (nearest < block_nearest) atomicMin(&block_nearest, nearest);
  __syncthreads();
  if (threadIdx.x == 0 && block_nearest < stage->nearest) atomicMin(&stage->nearest, block_nearest);
}

// With a ground mode and no point to find the floor by, any height may be the scan's.
__device__ bool at_scan_height(const Points& w, const Scanner& scan, double height) {
  if (scan.heights) {
    if (scan.nearest == ~0ull) return true;
    const int point = (u32)scan.nearest;
    height -= w.xyz[point].z - height_of(scan, point);
  }
  return height >= scan.low && height <= scan.high && height > (scan.heights ? scan.ground_top : -infinity());
}

KERNEL scan_dropped_points(const Points w, const Scanner* stage) {
  const Scanner& scan = *stage;
  FOR_EACH(point, w.branch->count) {
    const int state = w.state[point];
    if (state != TOO_CLOSE && state != MASKED) continue;
    const Vector p = w.xyz[point];
    const u32 range = plane_range(p);
    if (!(widen(range) <= scan.far) || !at_scan_height(w, scan, p.z)) continue;
    if (state == MASKED && !(p.z >= scan.sensor_z)) continue;
    for_beams_of(scan, p, [&](int beam) {
      if (state == MASKED) {
        mark(scan, beam, BEAM_MASKED);
      } else if (widen(range) < scan.near) {
        mark(scan, beam, BEAM_UNDER_RANGE_MIN);
      } else if (range < scan.ranges[beam] && !(scan.marks[beam] & BEAM_CLOSE_TWICE)) {
        if (atomicOr(&scan.marks[beam], (u32)BEAM_CLOSE) & BEAM_CLOSE) mark(scan, beam, BEAM_CLOSE_TWICE);
      }
    });
  }
}

KERNEL scan_download(const Points w, const Scanner* scan) {
  FOR_EACH_TOGETHER(beam, scan->count) {
    bool too_close = false;
    if (beam < scan->count) {
      const u32 range = scan->ranges[beam], marks = scan->marks[beam];
      const bool empty = range == NO_RANGE;
      too_close = marks & BEAM_CLOSE_TWICE || (empty && marks & (BEAM_CLOSE | BEAM_UNDER_RANGE_MIN));
      scan->output[beam] = too_close ? scan->too_close : !empty ? range : marks ? scan->unknown : scan->no_return;
      scan->marks[beam] = 0;
    }
    tally(w, COUNT_TOO_CLOSE, too_close);
  }
}
