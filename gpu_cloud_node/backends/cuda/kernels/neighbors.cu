// Exact neighbour search.
//
// Points are sorted by their cell in a fine grid along a Morton curve. A binary tree of bounding
// boxes over that order serves as every coarser grid at once, so that neither a far point nor a
// dense clump makes a search visit much of the cloud. Node 1 is the root, and node n has the
// children 2n and 2n + 1.
//
// The walk runs on rough float32 copies, as float64 is 64 times slower on the GPUs that robots
// have. Float64 decides wherever the rough answer is close.

const double NEIGHBOR_CELLS_PER_METRE = 65536;

SHARED struct Bounds { Vector low, high; };
struct __align__(16) RoughPoint { float x, y, z; };
struct RoughBounds { RoughPoint low, high; };
SHARED struct Tree {
  Sort sort;
  Vector* xyz;     // in sorted order
  Bounds* bounds;  // by node
  RoughPoint* rough_xyz;
  RoughBounds* rough_bounds;
};

__device__ RoughPoint rough_point(Vector p) { return {(float)p.x, (float)p.y, (float)p.z}; }

__device__ void set_bounds(const Tree& tree, int node, Bounds bounds) {
  tree.bounds[node] = bounds;
  tree.rough_bounds[node] = {rough_point(bounds.low), rough_point(bounds.high)};
}

KERNEL neighbor_sort(const Points w, const Sort sort) {
  sort_tiles(w, sort, [&](Item& item) {
    const Vector p = w.xyz[item.point];
    const double fine = NEIGHBOR_CELLS_PER_METRE;
    set_morton_key(item, {p.x * fine, p.y * fine, p.z * fine});
  });
}

__device__ int leaf_count(int size) {
  int leaves = 1;
  while (leaves * LEAF_POINTS < size) leaves *= 2;
  return leaves;
}

__device__ Bounds join(Bounds a, Bounds b) {
  return {{fmin(a.low.x, b.low.x), fmin(a.low.y, b.low.y), fmin(a.low.z, b.low.z)},
          {fmax(a.high.x, b.high.x), fmax(a.high.y, b.high.y), fmax(a.high.z, b.high.z)}};
}

// Each pass builds BLOCK_BITS levels. Pass 0 starts with the leaves.
KERNEL neighbor_tree(const Points w, const Tree tree, int pass) {
  const int size = *w.length;
  const int width = leaf_count(size) >> BLOCK_BITS * pass;
  const Item* items = sorted_items(tree.sort, size);
  FOR_EACH_TOGETHER(i, width) {
    if (pass == 0 && i < width) {
      const double far = infinity();
      Bounds bounds = {{far, far, far}, {-far, -far, -far}};
      for (int k = i * LEAF_POINTS; k < min((i + 1) * LEAF_POINTS, size); ++k) {
        const Vector p = w.xyz[items[k].point];
        tree.xyz[k] = p, tree.rough_xyz[k] = rough_point(p);
        bounds = join(bounds, {p, p});
      }
      set_bounds(tree, width + i, bounds);
    }
    for (int up = 1; up <= BLOCK_BITS && width >> up; ++up) {
      __syncthreads();
      const int node = (width + i) >> up;
      if (i < width && i % (1 << up) == 0) set_bounds(tree, node, join(tree.bounds[2 * node], tree.bounds[2 * node + 1]));
    }
  }
}

// Never above the squared distance to a point inside, rounding included.
__device__ double squared_gap(const Bounds& bounds, Vector p) {
  const Vector below = bounds.low - p, above = p - bounds.high;
  return squared_length({fmax(fmax(below.x, above.x), 0.0), fmax(fmax(below.y, above.y), 0.0),
                         fmax(fmax(below.z, above.z), 0.0)});
}

// The same in float32. A point is a box with no extent.
__device__ float rough_gap(RoughPoint low, RoughPoint high, RoughPoint p) {
  const float x = fmaxf(fmaxf(low.x - p.x, p.x - high.x), 0), y = fmaxf(fmaxf(low.y - p.y, p.y - high.y), 0),
              z = fmaxf(fmaxf(low.z - p.z, p.z - high.z), 0);
  return x * x + y * y + z * z;
}

// A squared distance's bits. They keep its order, and compare with no float64 instruction.
typedef i64 Square;
__device__ Square square_bits(double squared) { return __double_as_longlong(squared); }

// What a rough gap from `p` says about a bound. Above `high` it is beyond, whatever float32 has
// rounded away. Below `low` it is not worth asking float64.
struct Reach {
  float low, high;

  __device__ Reach(RoughPoint p, Square bound) {
    const float radius = sqrtf((float)__longlong_as_double(bound));
    const float doubt = 1e-6f * radius + 2e-7f * (fabsf(p.x) + fabsf(p.y) + fabsf(p.z)) + 1e-18f;
    const float inner = fmaxf(radius - doubt, 0), outer = radius + doubt;
    low = inner * inner, high = outer * outer;
  }
};

// Gives `visit` each squared distance below `bound` from sorted point `own`, itself included,
// and that point's sorted place, near boxes first. `visit` returns the bound from then on.
template <class Visit>
__device__ void search(const Tree& tree, int size, int own, Square bound, Visit visit) {
  const int leaves = leaf_count(size), own_leaf = leaves + own / LEAF_POINTS;
  const Vector p = tree.xyz[own];
  const RoughPoint q = tree.rough_xyz[own];
  Reach reach(q, bound);
  const auto gap_to = [&](int node) { return rough_gap(tree.rough_bounds[node].low, tree.rough_bounds[node].high, q); };
  const auto is_near = [&](int node, float gap) {
    return gap < reach.low || (!(gap > reach.high) && square_bits(squared_gap(tree.bounds[node], p)) < bound);
  };
  int waiting[24], depth = 0;
  waiting[depth++] = 1;
  while (depth && bound > 0) {
    int node = waiting[--depth];
    bool near = is_near(node, gap_to(node));
    while (near && node < leaves) {
      const float left = gap_to(2 * node), right = gap_to(2 * node + 1);
      const bool own_is_right = own_leaf >> (__clz(2 * node) - __clz(own_leaf)) > 2 * node;
      node = 2 * node + (right < left || (right == left && own_is_right));
      if (!(fmaxf(left, right) > reach.high)) waiting[depth++] = node ^ 1;
      near = is_near(node, fminf(left, right));
    }
    if (!near) continue;
    // Gathering the candidates first lets a warp's threads measure theirs in the same steps.
    const int first = (node - leaves) * LEAF_POINTS;
    u32 candidates = 0;
    for (int k = 0; k < min(LEAF_POINTS, size - first); ++k) {
      const RoughPoint other = tree.rough_xyz[first + k];
      candidates |= !(rough_gap(other, other, q) > reach.high) << k;
    }
    const Square before = bound;
    for (; candidates; candidates &= candidates - 1) {
      const int place = first + __ffs(candidates) - 1;
      const Square squared = square_bits(squared_length(p - tree.xyz[place]));
      if (squared < bound) bound = visit(squared, place);
    }
    if (bound != before) reach = Reach(q, bound);
  }
}
