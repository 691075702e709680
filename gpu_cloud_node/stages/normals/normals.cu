// One thread finds a point's neighbours and describes their surface, as surface.py does.

SHARED struct Normals {
  Vector sensors[MAX_INPUTS];  // in the output frame
  int ends[MAX_INPUTS];        // the point number that follows each input's last
  Column columns[6];           // normal, curvature, linearity and planarity; the last two may be NONE
  double rounding;
  int neighbors;
};

// Fills `nearest` with the sorted places of the k nearest points, by distance and then by point
// number. False where they all coincide, or some are out of reach.
__device__ bool find_nearest(const Tree& tree, const Item* items, int size, int own, int k, int* nearest) {
  const Square far = square_bits(OUT_OF_REACH);
  Square squares[MAX_NEIGHBORS];
  squares[0] = far;  // the compiler cannot tell that only the first `found` are read
  int found = 0;
  search(tree, size, own, far, [&](Square squared, int place) -> Square {
    const auto precedes = [&](int j) {
      return squared < squares[j] || (squared == squares[j] && items[place].point < items[nearest[j]].point);
    };
    if (found < k || precedes(k - 1)) {
      int j = found < k ? found++ : k - 1;
      for (; j > 0 && precedes(j - 1); --j) squares[j] = squares[j - 1], nearest[j] = nearest[j - 1];
      squares[j] = squared, nearest[j] = place;
    }
    if (found < k) return far;
    // The next number up, since a point as far as the last may have a lower point number.
    return squares[k - 1] > 0 ? squares[k - 1] + 1 : 0;
  });
  return found == k && squares[k - 1] > 0;
}

// A symmetric matrix: off[r] joins the two axes other than r.
struct Symmetric { double diagonal[3], off[3]; };

__device__ Symmetric scatter(const Vector* xyz, int own, const int* nearest, int k) {
  double x = 0, y = 0, z = 0, xx = 0, yy = 0, zz = 0, yz = 0, xz = 0, xy = 0;
  for (int j = 0; j < k; ++j) {
    const Vector d = xyz[nearest[j]] - xyz[own];
    x += d.x, y += d.y, z += d.z;
    xx += d.x * d.x, yy += d.y * d.y, zz += d.z * d.z;
    yz += d.y * d.z, xz += d.x * d.z, xy += d.x * d.y;
  }
  return {{xx - x * x / k, yy - y * y / k, zz - z * z / k}, {yz - y * z / k, xz - x * z / k, xy - x * y / k}};
}

// Turns axes p and q so that their element becomes zero.
template <int p, int q, int r>
__device__ void jacobi_rotation(Symmetric& m, Vector* vectors) {
  const double gap = m.diagonal[q] - m.diagonal[p], twice = 2 * m.off[r];
  const double tangent = twice / (gap + copysign(sqrt(gap * gap + twice * twice + TINY), gap));
  const double cosine = 1 / sqrt(tangent * tangent + 1);
  const double sine = tangent * cosine, shift = tangent * m.off[r];
  m.diagonal[p] -= shift, m.diagonal[q] += shift, m.off[r] = 0;
  const auto turn = [=](double& u, double& v) {
    const double turned = cosine * u - sine * v;
    v = sine * u + cosine * v, u = turned;
  };
  turn(m.off[q], m.off[p]);
  turn(vectors[p].x, vectors[q].x);
  turn(vectors[p].y, vectors[q].y);
  turn(vectors[p].z, vectors[q].z);
}

// `values` are zeros at first, which is what a point with no plane keeps.
__device__ void describe(Symmetric m, Vector p, Vector sensor, double rounding, double* values) {
  const double trace = m.diagonal[0] + m.diagonal[1] + m.diagonal[2];
  if (!(trace > 0)) return;
  for (int k = 0; k < 3; ++k) m.diagonal[k] /= trace, m.off[k] /= trace;
  Vector vectors[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  for (int sweep = 0; sweep < JACOBI_SWEEPS; ++sweep) {
    jacobi_rotation<0, 1, 2>(m, vectors);
    jacobi_rotation<0, 2, 1>(m, vectors);
    jacobi_rotation<1, 2, 0>(m, vectors);
  }
  const double a = m.diagonal[0], b = m.diagonal[1], c = m.diagonal[2];
  const double least = fmin(fmin(a, b), c), most = fmax(fmax(a, b), c);
  const double middle = fmax(fmin(a, b), fmin(fmax(a, b), c));
  if (!(middle > LINE_SHARE + rounding * squared_length(p) / trace)) {
    values[4] = 1;
    return;
  }
  Vector n = vectors[2];
  if (b == least) n = vectors[1];
  if (a == least) n = vectors[0];
  const Vector sight = sensor - p;
  const double side = n.x * sight.x + n.y * sight.y + n.z * sight.z < 0 ? -1 : 1;
  values[0] = side * n.x, values[1] = side * n.y, values[2] = side * n.z;
  values[3] = least > 0 ? least : 0;
  values[4] = (most - middle) / most;
  values[5] = (middle - values[3]) / most;
}

KERNEL normals(const Points w, const Normals* stage, const Tree tree) {
  const int size = *w.length, k = min(stage->neighbors, size);
  const Item* items = sorted_items(tree.sort, size);
  FOR_EACH(own, size) {
    const int point = items[own].point;
    int nearest[MAX_NEIGHBORS], input = 0;
    while (point >= stage->ends[input]) ++input;
    double values[6] = {};
    if (find_nearest(tree, items, size, own, k, nearest)) {
      describe(scatter(tree.xyz, own, nearest, k), tree.xyz[own], stage->sensors[input], k * stage->rounding, values);
    }
    for (int j = 0; j < 6; ++j) {
      if (stage->columns[j].datatype) store(row_of(w, point), stage->columns[j], values[j]);
    }
  }
}
