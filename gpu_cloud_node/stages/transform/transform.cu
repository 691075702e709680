SHARED struct Transform { int enabled; double target_from_sensor[16]; };

__device__ void apply(const Transform& stage, Point& point) {
  if (point.verdict != PASSED && point.dropped_as != TOO_CLOSE) return;
  if (stage.enabled) point.target_from_sensor = stage.target_from_sensor;
  const Vector p = stage.enabled ? transform(stage.target_from_sensor, point.in_sensor) : point.in_sensor;
  point.xyz = round_to(p, point.datatype);
}
