// What the ground's modes share, and the simplest of them.

// See upright.py.
SHARED struct Upright {
  int turns, knows_height, hidden;
  double rotation[9];
  Vector sensor;
  double least_height, greatest_height, fallback_z;
  float mount_height;
};

// Before the voxel stage there is no list. A place is then a point's number, kept or not.
#define FOR_EACH_KEPT(place, w) \
  FOR_EACH(place, w.list ? *w.length : w.branch->count) if (w.list || w.state[place] == KEPT)

// The point at a place in the list, with z up.
__device__ Vector upright_point(const Points& w, const Upright& upright, int place) {
  const Vector p = w.xyz[w.list ? w.list[place] : place];
  if (!upright.turns) return p;
  const double* m = upright.rotation;
  return {p.x * m[0] + p.y * m[1] + p.z * m[2], p.x * m[3] + p.y * m[4] + p.z * m[5],
          p.x * m[6] + p.y * m[7] + p.z * m[8]};
}

__device__ void label(const Points& w, int place, bool is_ground, float height, float* heights) {
  w.state[w.list[place]] = is_ground ? GROUND : KEPT;
  heights[w.list[place]] = height;
}

__device__ void label(const Points& w, int place, bool is_ground, double height, float* heights) {
  label(w, place, is_ground, __uint_as_float(narrow(height)), heights);
}

__device__ void label_none(const Points& w, const Upright& upright, float* heights) {
  FOR_EACH(place, *w.length) {
    label(w, place, false, upright_point(w, upright, place).z - upright.fallback_z, heights);
  }
}

KERNEL ground_height(const Points w, const Upright* upright, const double* max_z, float* heights) {
  FOR_EACH(place, *w.length) {
    const double z = upright_point(w, *upright, place).z;
    label(w, place, z <= *max_z, z - *max_z, heights);
  }
}
