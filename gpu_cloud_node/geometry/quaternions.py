"""Poses as a translation and an x, y, z, w quaternion.

Sums and products go in the order that rounds as tf2 does. A transform's last bit shows in the
output wherever a coordinate is nearly 0, as on flat ground.
"""

import math
from typing import NamedTuple

Numbers = tuple[float, ...]
_CYCLES = (0, 1, 2), (1, 2, 0), (2, 0, 1)


class Pose(NamedTuple):
    translation: Numbers = (0.0, 0.0, 0.0)
    xyzw: Numbers = (0.0, 0.0, 0.0, 1.0)

    def __matmul__(self, other: "Pose") -> "Pose":
        (x, y, z), (dx, dy, dz) = _rotate(self.xyzw, other.translation), self.translation
        moved = x + dx, y + dy, z + dz
        return Pose(moved, _product(self.xyzw, other.xyzw))

    def inverse(self) -> "Pose":
        back = _conjugate(self.xyzw)
        return Pose(_rotate(back, tuple(-part for part in self.translation)), back)

    def towards(self, other: "Pose", ratio: float) -> "Pose":
        pairs = zip(self.translation, other.translation)
        between = tuple((1.0 - ratio) * a + ratio * b for a, b in pairs)
        return Pose(between, _slerp(self.xyzw, other.xyzw, ratio))

    def normalized(self) -> "Pose":
        return Pose(self.translation, _from_matrix(_to_matrix(self.xyzw)))


def _dot(a: Numbers, b: Numbers) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]


def _conjugate(q: Numbers) -> Numbers:
    return -q[0], -q[1], -q[2], q[3]


def _product(a: Numbers, b: Numbers) -> Numbers:
    (ax, ay, az, aw), (bx, by, bz, bw) = a, b
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by + ay * bw + az * bx - ax * bz,
        aw * bz + az * bw + ax * by - ay * bx,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def _rotate(q: Numbers, vector: Numbers) -> Numbers:
    return _product(_product(q, (*vector, 0.0)), _conjugate(q))[:3]


def _slerp(a: Numbers, b: Numbers, ratio: float) -> Numbers:
    """The shorter way round."""
    cosine = _dot(a, b) / math.sqrt(_dot(a, a) * _dot(b, b))
    angle = math.acos(min(abs(cosine), 1.0))
    if not angle:
        return a
    of_a, of_b = math.sin((1.0 - ratio) * angle), math.sin(ratio * angle)
    of_b, scale = -of_b if cosine < 0 else of_b, 1.0 / math.sin(angle)
    return tuple((p * of_a + q * of_b) * scale for p, q in zip(a, b))


def _to_matrix(q: Numbers) -> tuple[Numbers, ...]:
    (x, y, z, w), scale = q, 2.0 / _dot(q, q)
    xs, ys, zs = x * scale, y * scale, z * scale
    return (
        (1.0 - (y * ys + z * zs), x * ys - w * zs, x * zs + w * ys),
        (x * ys + w * zs, 1.0 - (z * zs + x * xs), y * zs - w * xs),
        (x * zs - w * ys, y * zs + w * xs, 1.0 - (x * xs + y * ys)),
    )


def _from_matrix(m: tuple[Numbers, ...]) -> Numbers:
    """Finds the greatest part first and the others by it, so that no divisor is small."""
    trace = m[0][0] + m[1][1] + m[2][2]
    if trace > 0.0:
        root = math.sqrt(trace + 1.0)
        return *((m[k][j] - m[j][k]) * (0.5 / root) for _, j, k in _CYCLES), 0.5 * root
    i, j, k = max(_CYCLES, key=lambda cycle: m[cycle[0]][cycle[0]])
    root = math.sqrt(m[i][i] - m[j][j] - m[k][k] + 1.0)
    xyz = (0.5 * root if n == i else (m[n][i] + m[i][n]) * (0.5 / root) for n in range(3))
    return *xyz, (m[k][j] - m[j][k]) * (0.5 / root)
