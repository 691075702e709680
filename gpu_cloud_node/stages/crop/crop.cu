// Which points a shape contains, by the same arithmetic as shapes.py.

SHARED struct Shape {
  Vector low, high, center;
  double radius_squared, bearings[2];
  const double* corners;  // x, y, x, y, ...
  int corner_count, kind, invert;
  int has_frame;  // other than the output's
  int rides;      // on the robot
  double shape_from_sensor[12];
};
SHARED struct Crop { const Shape* shapes; int count, marks_masked; };

// A stand-in for the angle about z: see bearing.py.
__device__ double bearing(Vector p) {
  const double size = fabs(p.x) + fabs(p.y), rise = p.y / (size == 0 ? 1.0 : size);
  return p.x >= 0 ? rise : (p.y < 0 ? -2.0 : 2.0) - rise;
}

__device__ bool in_polygon(const Shape& shape, double x, double y) {
  const double* a = shape.corners + 2 * (shape.corner_count - 1);
  bool odd = false;
  for (int k = 0; k < shape.corner_count; ++k) {
    const double* b = shape.corners + 2 * k;
    const double side = (b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]);
    if (side == 0 && (x - a[0]) * (x - b[0]) + (y - a[1]) * (y - b[1]) <= 0) return true;
    odd ^= (y < a[1]) != (y < b[1]) && (side > 0) == (b[1] > a[1]);
    a = b;
  }
  return odd;
}

__device__ bool in_round_shape(const Shape& shape, Vector p) {
  const double squared = shape.kind == SHAPE_SPHERE ? squared_length(p) : p.x * p.x + p.y * p.y;
  if (!(squared <= shape.radius_squared)) return false;
  if (shape.kind != SHAPE_SECTOR || squared == 0) return true;
  double direction = bearing(p);
  while (direction < shape.bearings[0]) direction += BEARING_TURN;
  return direction <= shape.bearings[1];
}

__device__ bool contains(const Shape& shape, Vector p) {
  const bool in_bounds = p.x >= shape.low.x && p.y >= shape.low.y && p.z >= shape.low.z &&
                         p.x <= shape.high.x && p.y <= shape.high.y && p.z <= shape.high.z;
  if (!in_bounds || shape.kind == SHAPE_BOX) return in_bounds;
  return shape.kind == SHAPE_POLYGON ? in_polygon(shape, p.x, p.y) : in_round_shape(shape, p - shape.center);
}

// Where the point was measured, before deskew, in the output frame.
__device__ Vector as_measured(const Point& point) {
  const double* matrix = point.target_from_sensor;
  return round_to(matrix ? transform(matrix, point.measured) : point.measured, point.datatype);
}

__device__ bool removes(const Shape& shape, const Point& point) {
  Vector p = point.xyz;
  if (shape.has_frame) {
    p = round_to(transform(shape.shape_from_sensor, shape.rides ? point.measured : point.in_sensor), point.datatype);
  } else if (shape.rides && point.front && point.front->deskew.enabled) {
    p = as_measured(point);
  }
  return contains(shape, p) == (bool)shape.invert;
}

__device__ void apply(const Crop& crop, Point& point) {
  if (point.verdict != PASSED && point.dropped_as != TOO_CLOSE) return;
  for (int k = 0; k < crop.count; ++k) {
    if (!removes(crop.shapes[k], point)) continue;
    if (point.verdict == PASSED) point.verdict = COUNT_CROP;
    point.dropped_as = DROPPED;
    if (!crop.marks_masked) return;
    if (crop.shapes[k].rides) {  // a scan tries every shape, so that their order does not matter
      point.dropped_as = MASKED, point.xyz = as_measured(point);
      return;
    }
  }
}
