// Each field's value for a voxel, RULES_PER_PASS rules at a time.
// A rule has two totals: an extreme, kept as a greatest key, and a sum.

static_assert(RULES_PER_PASS * 2 == 4, "a voxel has four totals");

SHARED struct Rule { Column column; int operation; };
SHARED struct Rules { int count; Rule rules[RULES_PER_PASS]; };

__device__ double offset_in_voxel(const Points& w, Column column, int i, int leader) {
  return load(row_of(w, i), column) - load(row_of(w, leader), column);
}

// Fixed-point units for a mean: 1 for integers, else fitted to the spread of the voxel's values.
__device__ double unit_of(Column column, u64 spread_bits) {
  if (!is_float(column.datatype)) return 1;
  const int exponent = max((int)(spread_bits >> 52) - 1022, -900);
  return __longlong_as_double((i64)(1023 + MEAN_BITS - exponent) << 52);
}

__device__ bool has_mean(u64 spread_bits) { return spread_bits >> 52 < 0x7ff; }

KERNEL field_extremes(const Points w, const Voxels v, const Rules* pass) {
  const int count = w.branch->count;
  FOR_EACH_TOGETHER(i, count) {
    const int leader = i < count ? v.leader[i] : -1;
    const Run run(leader);
    for (int k = 0; k < pass->count; ++k) {
      const Rule rule = pass->rules[k];
      u64 key = 0;
      if (leader >= 0 && rule.operation != RULE_MEAN) {
        const double value = load(row_of(w, i), rule.column);
        if (value == value) key = rule.operation == RULE_MAX ? ordered_key(value) : ~ordered_key(value);
      } else if (leader >= 0 && is_float(rule.column.datatype)) {
        key = __double_as_longlong(offset_in_voxel(w, rule.column, i, leader)) & ~(1ull << 63);
      }
      run.raise(v.totals + 4 * (i64)leader + 2 * k, key);
    }
  }
}

KERNEL field_sums(const Points w, const Voxels v, const Rules* pass) {
  const int count = w.branch->count;
  FOR_EACH_TOGETHER(i, count) {
    const int leader = i < count ? v.leader[i] : -1;
    const Run run(leader);
    for (int k = 0; k < pass->count; ++k) {
      const Rule rule = pass->rules[k];
      if (rule.operation != RULE_MEAN) continue;
      u64* totals = v.totals + 4 * (i64)leader + 2 * k;
      i64 whole = 0;
      if (leader >= 0 && has_mean(totals[0])) {
        const double offset = offset_in_voxel(w, rule.column, i, leader);
        whole = __double2ll_rn(offset * unit_of(rule.column, totals[0]));
      }
      run.add(totals + 1, whole);
    }
  }
}

// Where a rule has no answer, the row's own value stays.
KERNEL field_store(const Points w, const Voxels v, const Rules* pass) {
  const int count = w.branch->count;
  FOR_EACH_TOGETHER(point, count) {
    const int i = gather_chosen(point, point < count && v.leader[point] == point);
    if (i < 0) continue;
    u8* row = row_of(w, w.chosen[i]);
    for (int k = 0; k < pass->count; ++k) {
      const Rule rule = pass->rules[k];
      u64* totals = v.totals + 4 * (i64)i + 2 * k;
      const u64 key = take(totals[0]);
      const i64 sum = take(totals[1]);
      if (rule.operation != RULE_MEAN) {
        if (key) store(row, rule.column, from_ordered_key(rule.operation == RULE_MAX ? key : ~key));
      } else if (has_mean(key)) {
        const double mean = (double)sum / v.size[i] * inverse_of_power(unit_of(rule.column, key));
        const double value = load(row_of(w, i), rule.column) + mean;
        if (is_finite(value)) store(row, rule.column, value);
      }
    }
  }
}
