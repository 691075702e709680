SHARED struct Limit { Column column; double low, high; int invert; u64 mask, least, most; };  // see limits.py
SHARED struct Filter {
  double min_squared, max_squared;  // of the range
  const Limit* limits;
  int limit_count, drop_zeros;
  int marks_too_close;  // for a scan, whose beams such points may block
};

__device__ bool passes(const Limit& limit, const u8* row) {
  if (limit.mask) {
    u64 bits = 0;
    for (int k = 0; k < size_of(limit.column.datatype); ++k) bits |= (u64)row[limit.column.offset + k] << 8 * k;
    bits &= limit.mask;
    return (bits >= limit.least && bits <= limit.most) != (bool)limit.invert;
  }
  const double value = load(row, limit.column);  // NaN is neither inside nor outside
  return limit.invert ? value < limit.low || value > limit.high : value >= limit.low && value <= limit.high;
}

__device__ bool passes_limits(const Filter& filter, const u8* row) {
  for (int k = 0; k < filter.limit_count; ++k) {
    if (!passes(filter.limits[k], row)) return false;
  }
  return true;
}

__device__ int verdict_of(const Filter& filter, Point& point) {
  const Vector p = point.measured;
  if (filter.drop_zeros && p.x == 0 && p.y == 0 && p.z == 0) return COUNT_INVALID;
  const double squared = squared_length(p - point.origin);
  if (filter.marks_too_close && squared < filter.min_squared && passes_limits(filter, point.source)) {
    point.dropped_as = TOO_CLOSE;
  }
  if (squared < filter.min_squared || squared > filter.max_squared) return COUNT_RANGE;
  return passes_limits(filter, point.source) ? PASSED : COUNT_FIELD;
}

__device__ void apply(const Filter& filter, Point& point) {
  if (point.verdict == PASSED) point.verdict = verdict_of(filter, point);
}
