// PCL's radius and statistical outlier filters, by exact neighbour search.
//
// Points are sorted by their cell in a fine grid along a Morton curve. A binary tree of bounding
// boxes over that order serves as every coarser grid at once, so that neither a far point nor a
// dense clump makes a search visit much of the cloud. Node 1 is the root, and node n has the
// children 2n and 2n + 1.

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
KERNEL neighbor_tree(const Workspace w, int list, int pass) {
  const int size = w.frame->report.list_size[list];
  const int width = leaf_count(size) >> BLOCK_BITS * pass;
  const Item* items = sorted_items(w, size);
  FOR_EACH_TOGETHER(i, width) {
    if (pass == 0 && i < width) {
      const double far = infinity();
      Bounds bounds = {{far, far, far}, {-far, -far, -far}};
      for (int k = i * LEAF_POINTS; k < min((i + 1) * LEAF_POINTS, size); ++k) {
        const Vector p = w.xyz[items[k].point];
        w.spare_xyz[k] = p;
        bounds = join(bounds, {p, p});
      }
      w.bounds[width + i] = bounds;
    }
    for (int up = 1; up <= BLOCK_BITS && width >> up; ++up) {
      __syncthreads();
      const int node = (width + i) >> up;
      if (i < width && i % (1 << up) == 0) w.bounds[node] = join(w.bounds[2 * node], w.bounds[2 * node + 1]);
    }
  }
}

// Never above the squared distance to a point inside, rounding included.
__device__ double squared_gap(const Bounds& bounds, Vector p) {
  const Vector below = bounds.low - p, above = p - bounds.high;
  return squared_length({fmax(fmax(below.x, above.x), 0.0), fmax(fmax(below.y, above.y), 0.0),
                         fmax(fmax(below.z, above.z), 0.0)});
}

// Gives `visit` each squared distance below `bound` from sorted point `own`, itself included,
// near boxes first. `visit` returns the bound from then on.
template <class Visit>
__device__ void search(const Workspace& w, int size, int own, double bound, Visit visit) {
  const int leaves = leaf_count(size), own_leaf = leaves + own / LEAF_POINTS;
  const Vector p = w.spare_xyz[own];
  int waiting[24], depth = 0;
  waiting[depth++] = 1;
  while (depth && bound > 0) {
    int node = waiting[--depth];
    double gap = squared_gap(w.bounds[node], p);
    while (gap < bound && node < leaves) {
      const double left = squared_gap(w.bounds[2 * node], p);
      const double right = squared_gap(w.bounds[2 * node + 1], p);
      const bool own_is_right = own_leaf >> (__clz(2 * node) - __clz(own_leaf)) > 2 * node;
      node = 2 * node + (right < left || (right == left && own_is_right));
      gap = fmin(left, right);
      if (fmax(left, right) < bound) waiting[depth++] = node ^ 1;
    }
    if (!(gap < bound)) continue;
    const int first = (node - leaves) * LEAF_POINTS;
    for (int k = first; k < min(first + LEAF_POINTS, size); ++k) {
      const double squared = squared_length(p - w.spare_xyz[k]);
      if (squared < bound) bound = visit(squared);
    }
  }
}

KERNEL outliers_radius(const Workspace w, int list) {
  Frame& frame = *w.frame;
  const int size = frame.report.list_size[list], needed = frame.min_neighbors;
  const Item* items = sorted_items(w, size);
  const double bound = __longlong_as_double(__double_as_longlong(frame.radius_squared) + 1);
  FOR_EACH_TOGETHER(own, size) {
    int found = 0;
    if (own < size) {
      search(w, size, own, bound, [&](double) { return ++found > needed ? 0.0 : bound; });
      w.state[items[own].point] = found > needed ? KEPT : DROPPED;
    }
    tally(frame, COUNT_OUTLIERS, own < size && found <= needed);
  }
}

// Each point's mean distance to its nearest others, by its place in the list.
KERNEL outliers_distances(const Workspace w, int list) {
  const int size = w.frame->report.list_size[list], k = min(w.frame->mean_k, size - 1);
  const Item* items = sorted_items(w, size);
  FOR_EACH(own, size) {
    double nearest[MAX_MEAN_K + 1];  // rising; the first is the point itself
    for (int j = 0; j <= k; ++j) nearest[j] = infinity();
    search(w, size, own, infinity(), [&](double squared) {
      int j = k;
      for (; j > 0 && nearest[j - 1] > squared; --j) nearest[j] = nearest[j - 1];
      nearest[j] = squared;
      return nearest[k];
    });
    double total = 0;
    for (int j = 1; j <= k; ++j) total += sqrt(nearest[j]);
    w.distance[items[own].place] = round_to(total / k, FLOAT32);  // as PCL keeps it
  }
}

KERNEL outliers_sums(const Workspace w, int list) {
  double total = 0, squares = 0;
  FOR_EACH(place, w.frame->report.list_size[list]) {
    total += w.distance[place];
    squares += w.distance[place] * w.distance[place];
  }
  store_partial_sum(w, 0, total);
  store_partial_sum(w, 1, squares);
}

// A lone point's mean distance is NaN, which passes.
KERNEL outliers_statistical(const Workspace w, int list) {
  Frame& frame = *w.frame;
  const int size = frame.report.list_size[list];
  const double* sums = frame_sums(w, 2);
  const double variance = fmax((sums[1] - sums[0] * sums[0] / size) / (size - 1), 0.0);
  const double threshold = sums[0] / size + frame.stddev * sqrt(variance);
  FOR_EACH_TOGETHER(place, size) {
    const bool outlier = place < size && w.distance[place] > threshold;
    if (place < size) w.state[w.lists[list][place]] = outlier ? DROPPED : KEPT;
    tally(frame, COUNT_OUTLIERS, outlier);
  }
}
