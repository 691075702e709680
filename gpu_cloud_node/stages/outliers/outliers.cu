// PCL's radius and statistical outlier filters.

SHARED struct Outliers { double radius_squared, stddev; int min_neighbors, mean_k; };

KERNEL outliers_radius(const Points w, const Outliers* outliers, const Tree tree) {
  const int size = *w.length, needed = outliers->min_neighbors;
  const Item* items = sorted_items(tree.sort, size);
  const Square bound = square_bits(outliers->radius_squared) + 1;
  FOR_EACH_TOGETHER(own, size) {
    int found = 0;
    if (own < size) {
      search(tree, size, own, bound, [&](Square, int) { return ++found > needed ? 0 : bound; });
      w.state[items[own].point] = found > needed ? KEPT : DROPPED;
    }
    tally(w, COUNT_OUTLIERS, own < size && found <= needed);
  }
}

// Each point's mean distance to its nearest others, by its place in the list.
KERNEL outliers_distances(const Points w, const Outliers* outliers, const Tree tree, double* distances) {
  const int size = *w.length, k = min(outliers->mean_k, size - 1);
  const Item* items = sorted_items(tree.sort, size);
  FOR_EACH(own, size) {
    Square nearest[MAX_MEAN_K + 1];  // rising; the first is the point itself
    for (int j = 0; j <= k; ++j) nearest[j] = square_bits(infinity());
    search(tree, size, own, nearest[k], [&](Square squared, int) {
      int j = k;
      for (; j > 0 && nearest[j - 1] > squared; --j) nearest[j] = nearest[j - 1];
      nearest[j] = squared;
      return nearest[k];
    });
    double total = 0;
    for (int j = 1; j <= k; ++j) total += sqrt(__longlong_as_double(nearest[j]));
    distances[items[own].place] = round_to(total / k, FLOAT32);  // as PCL keeps it
  }
}

KERNEL outliers_sums(const Points w, const double* distances, double* partial_sums) {
  double total = 0, squares = 0;
  FOR_EACH(place, *w.length) {
    total += distances[place];
    squares += distances[place] * distances[place];
  }
  store_partial_sum(partial_sums, 0, total);
  store_partial_sum(partial_sums, 1, squares);
}

// A lone point's mean distance is NaN, which passes.
KERNEL outliers_statistical(const Points w, const Outliers* outliers, const double* distances,
                            const double* partial_sums) {
  const int size = *w.length;
  const double* sums = frame_sums(partial_sums, 2);
  const double variance = fmax((sums[1] - sums[0] * sums[0] / size) / (size - 1), 0.0);
  const double threshold = sums[0] / size + outliers->stddev * sqrt(variance);
  FOR_EACH_TOGETHER(place, size) {
    const bool outlier = place < size && distances[place] > threshold;
    if (place < size) w.state[w.list[place]] = outlier ? DROPPED : KEPT;
    tally(w, COUNT_OUTLIERS, outlier);
  }
}
