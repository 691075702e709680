// Runs everything that looks at one point alone. blockIdx.y is the input.

SHARED struct Input {
  const u8* rows;
  int count, step;
  int first;  // the number of its first point among all inputs
  Column xyz[3];
  Vector origin;
  FrontStages front;
};

__device__ Point decode(const Input& input, int in_input) {
  Point point = {};
  point.source = input.rows + (i64)in_input * input.step;
  point.origin = input.origin;
  point.measured = point.in_sensor = load(point.source, input.xyz);
  point.verdict = is_finite(squared_length(point.measured)) ? PASSED : COUNT_INVALID;
  return point;
}

// Only for several branches. They read the measured point from the input, which costs no more
// than reading a stored copy would.
KERNEL shared_front(const Input* inputs, Vector* moved) {
  const Input& input = inputs[blockIdx.y];
  FOR_EACH(in_input, input.count) {
    Point point = decode(input, in_input);
    apply(input.front, point);
    moved[input.first + in_input] = point.in_sensor;
  }
}

// `moved` is null where no shared front has run.
KERNEL point_stages(const Points w, const Input* inputs, const PointStages* stages, const Vector* moved) {
  const Branch& branch = *w.branch;
  const Input& input = inputs[blockIdx.y];
  FOR_EACH_TOGETHER(in_input, input.count) {
    int verdict = PASSED;
    if (in_input < input.count) {
      const int i = input.first + in_input;
      Point point = decode(input, in_input);
      point.row = row_of(w, i);
      point.datatype = branch.xyz[0].datatype;
      if (branch.uses_front) {
        point.front = &input.front;
        if (moved) point.in_sensor = moved[i]; else apply(input.front, point);
      }
      apply(stages[blockIdx.y], point);
      verdict = point.verdict;
      if (verdict == PASSED) store(point.row, branch.xyz, point.xyz);
      w.xyz[i] = point.xyz;
      w.chosen[i] = i;
      w.state[i] = verdict == PASSED ? KEPT : point.dropped_as;
    }
    for (int reason = 0; reason < POINT_COUNTERS; ++reason) tally(w, reason, verdict == reason);
  }
}
