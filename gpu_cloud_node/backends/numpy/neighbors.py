"""Exact nearest neighbours: SciPy's k-d tree where it is installed, else a slower one here."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from .vectors import squared_length

OUT_OF_REACH = 1e200  # a squared distance; sums of greater ones might overflow
_LEAF_POINTS = 128
_NUMBERS_AT_ONCE = 1 << 18
_DISTANCES_AT_ONCE = 1 << 22


@lru_cache(maxsize=1)
def scipy_tree() -> Any:
    try:
        from scipy.spatial import cKDTree
    except Exception as error:  # one built for another NumPy raises ValueError
        logging.getLogger("gpu_cloud_node").warning(
            "outliers and normals on the CPU are several times faster with SciPy, which does not "
            "import: %s",
            error,
        )
        return None
    return cKDTree


def neighbor_distances(
    points: np.ndarray, k: int, radius: float, repeats: bool
) -> Iterator[tuple[Any, np.ndarray]]:
    """Some points' places, and rising distances to their `k` nearest others; then the next ones.

    Distances beyond `radius` may come as infinity. `repeats` says that points may coincide.
    """
    tree_type = scipy_tree()
    if tree_type is None:
        for leaf, squares in _search_leaves(points, k + 1, radius, numbered=False):
            yield leaf, np.sqrt(squares[:, 1:])
        return
    tree = tree_type(
        points[_first_copies(points, k + 1)] if repeats else points,
        balanced_tree=False,
        compact_nodes=False,
    )
    run = _DISTANCES_AT_ONCE // (k + 1)
    for start in range(0, len(points), run):
        distances, _ = tree.query(
            points[start : start + run],
            k + 1,
            distance_upper_bound=radius * 1.001,  # SciPy's bound is exclusive
            workers=-1 if len(points) > 4096 else 1,
        )
        yield slice(start, start + run), distances[:, 1:]


def nearest_points(
    points: np.ndarray, k: int, repeats: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some points' places, and those of their `k` nearest, itself included; then the next ones.

    They come by distance, and of equally near ones the earlier first. A point whose nearest all
    coincide with it, or are not all within reach, gets its own place k times.
    """
    for places, pairs in (
        _search_tree(points, k, repeats)
        if scipy_tree()
        else _search_leaves(points, k, np.inf, numbered=True)
    ):
        last = pairs[:, -1:].real
        usable = (last > 0) & (last < OUT_OF_REACH)
        yield places, np.where(usable, pairs.imag.astype(np.intp), places[:, None])


def _pairs(squares: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Complex numbers sort by their real part and then the imaginary one, which breaks the ties."""
    pairs = squares.astype(np.complex128)
    pairs.imag = places
    return pairs


def _search_tree(
    points: np.ndarray, k: int, repeats: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """SciPy breaks ties anyhow, so ask it for more until the last is clearly beyond the k-th."""
    unsure, asked, axes = np.arange(len(points)), k + 1, np.ascontiguousarray(points.T)
    held = _first_copies(points, k) if repeats else unsure
    tree = scipy_tree()(points[held], balanced_tree=False, compact_nodes=False)
    while len(unsure):
        asked, again = min(asked, len(held)), []
        run = max(_NUMBERS_AT_ONCE // asked, 1)
        for places in np.split(unsure, range(run, len(unsure), run)):
            _, found = tree.query(points[places], asked, workers=-1 if len(places) > 4096 else 1)
            found = found.reshape(-1, asked)
            near = held.take(found, mode="clip")
            squares = squared_length(axes.take(near, axis=1) - axes[:, places, None])
            squares[found == len(held)] = np.inf  # SciPy's mark for a distance that overflowed
            pairs = np.sort(_pairs(squares, near), axis=1, kind="stable")
            kth, last = pairs[:, k - 1].real, pairs[:, -1].real
            tied = (last <= kth * (1 + 1e-12)) & (kth > 0) & (kth < OUT_OF_REACH)
            tied &= asked < len(held)
            again.append(places[tied])
            yield places[~tied], pairs[~tied, :k]
        unsure, asked = np.concatenate(again), 2 * asked


def _first_copies(points: np.ndarray, most: int) -> np.ndarray:
    """Places of at most `most` copies of a point: a tree cannot split them, and would scan all."""
    order = np.lexsort(points.T)
    ordered = points.take(order, axis=0)
    keep = np.ones(len(ordered), bool)
    keep[most:] = (ordered[most:] != ordered[:-most]).any(axis=1)
    return order[keep]


def _search_leaves(
    points: np.ndarray, k: int, radius: float, numbered: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each leaf of a k-d tree, visit the leaves by distance until none can be nearer.

    Gives its places and their `k` least squared distances, rising; as `_pairs` if `numbered`.
    """
    leaves = list(_split(points, np.arange(len(points))))
    low = np.array([points[leaf].min(axis=0) for leaf in leaves])
    high = np.array([points[leaf].max(axis=0) for leaf in leaves])
    for number, leaf in enumerate(leaves):
        gaps = squared_length(np.maximum(np.maximum(low - high[number], low[number] - high), 0).T)
        nearest_first = np.argsort(gaps, kind="stable")
        members = points[leaf].T
        best = np.full((len(leaf), k), np.inf, np.complex128 if numbered else np.float64)
        for start in range(0, len(leaves), 4):
            gap, last = gaps[nearest_first[start]], best[:, -1].real
            unsure = np.flatnonzero((last >= gap) & (last > 0) if numbered else last > gap)
            if not len(unsure) or gap > radius * radius * 1.001:
                break
            others = np.concatenate([leaves[n] for n in nearest_first[start : start + 4]])
            found = squared_length(members[:, unsure, None] - points[others].T[:, None, :])
            found = _pairs(found, others) if numbered else found
            best[unsure] = np.partition(np.hstack([best[unsure], found]), k - 1, axis=1)[:, :k]
        yield leaf, np.sort(best, axis=1)


def _split(points: np.ndarray, index: np.ndarray) -> Iterator[np.ndarray]:
    if len(index) <= _LEAF_POINTS:
        yield index
        return
    members, half = points[index], len(index) // 2
    index = index[np.argpartition(members[:, np.ptp(members, axis=0).argmax()], half)]
    yield from _split(points, index[:half])
    yield from _split(points, index[half:])
