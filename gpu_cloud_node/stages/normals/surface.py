"""The surface around a point, from its neighbours. normals.cu does the same, step for step.

LAPACK and the closed form, which needs a cosine, would not give a GPU's last bits.
"""

import numpy as np

from ...backends.numpy.vectors import squared_length

POINTS_AT_ONCE = 8192  # so that the arrays stay in the cache
JACOBI_SWEEPS = 4  # each squares the error or better; four reach float64's precision
LINE_SHARE = 1e-12  # points are on a line if the middle eigenvalue's share is no more than this
TINY = 1e-300  # keeps a rotation that has nothing to do from dividing by zero
CONSTANTS = {"JACOBI_SWEEPS": JACOBI_SWEEPS, "LINE_SHARE": LINE_SHARE, "TINY": TINY}

# A symmetric matrix is xx, yy, zz, yz, xz, xy: element 3 + r joins the two axes other than r.
_PAIRS = ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1))


def scatter(xyz: np.ndarray, places: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """k times the covariance of each row of `nearest`, as (6, N).

    Sums run from the nearest outwards, about the point itself, so UTM coordinates lose nothing.
    """
    centres = xyz.take(places, axis=1)
    total, products = np.zeros((3, len(places))), np.zeros((6, len(places)))
    for neighbors in nearest.T:
        offsets = xyz.take(neighbors, axis=1) - centres
        total += offsets
        for product, (a, b) in zip(products, _PAIRS):
            product += offsets[a] * offsets[b]
    for product, (a, b) in zip(products, _PAIRS):
        product -= total[a] * total[b] / nearest.shape[1]
    return products


def describe(sums: np.ndarray, xyz: np.ndarray, sensors: np.ndarray, rounding: float) -> np.ndarray:
    """The normal, curvature, linearity and planarity, as (6, N).

    `rounding` times a point's squared length is the scatter that rounding alone can give a line.
    """
    trace = sums[0] + sums[1] + sums[2]
    (a, b, c), vectors = _eigen(sums / trace)
    least, most = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    middle = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    normal = np.where(a == least, vectors[0], np.where(b == least, vectors[1], vectors[2]))
    towards = normal * (sensors - xyz)
    normal = np.where(towards[0] + towards[1] + towards[2] < 0, -normal, normal)
    least = np.where(least > 0, least, 0.0)

    values = np.vstack([normal, least, (most - middle) / most, (middle - least) / most])
    no_plane = ~(middle > LINE_SHARE + rounding * squared_length(xyz) / trace) | ~(trace > 0)
    values[:, no_plane] = 0
    values[4, no_plane & (trace > 0)] = 1
    return values


def _eigen(matrix: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Three eigenvalues and their vectors, by Jacobi rotations. The matrices have a trace of 1."""
    values, off = list(matrix[:3]), list(matrix[3:])
    vectors = list(np.eye(3)[:, :, None])
    for p, q, r in ((0, 1, 2), (0, 2, 1), (1, 2, 0)) * JACOBI_SWEEPS:
        gap, twice = values[q] - values[p], 2 * off[r]
        tangent = twice / (gap + np.copysign(np.sqrt(gap * gap + twice * twice + TINY), gap))
        cosine = 1 / np.sqrt(tangent * tangent + 1)
        sine, shift = tangent * cosine, tangent * off[r]
        values[p], values[q], off[r] = values[p] - shift, values[q] + shift, 0.0
        off[q], off[p] = cosine * off[q] - sine * off[p], sine * off[q] + cosine * off[p]
        u, v = vectors[p], vectors[q]
        vectors[p], vectors[q] = cosine * u - sine * v, sine * u + cosine * v
    return values, vectors
