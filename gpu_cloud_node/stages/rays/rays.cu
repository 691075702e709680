SHARED struct RayStage {
  float* ends;
  u8* tags;
  int* count;
  const float* heights;  // null without a ground mode
  Vector sensors[MAX_INPUTS];
};

// A denormal that the device flushes would round to 0 anyway.
__device__ float millimetres(u32 metres) {
  const float most = LONGEST_RAY;
  return fminf(fmaxf(rintf(__uint_as_float(metres) * 1000.0f), -most), most);
}

KERNEL rays(const Points w, const Input* inputs, const RayStage* stage) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *stage->count = *w.length;
  FOR_EACH(place, *w.length) {
    const int point = w.list[place];
    int sensor = 0;
    while (point >= inputs[sensor].first + inputs[sensor].count) ++sensor;
    const Vector p = w.xyz[point], end = p - stage->sensors[sensor];
    const u32 height = stage->heights ? __float_as_uint(stage->heights[point]) : narrow(p.z);
    ((float4*)stage->ends)[place] = make_float4(millimetres(narrow(end.x)), millimetres(narrow(end.y)),
                                                millimetres(narrow(end.z)), millimetres(height));
    stage->tags[place] = sensor + (w.state[point] == GROUND ? IS_GROUND : 0);
  }
}
