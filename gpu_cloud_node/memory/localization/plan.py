"""The map from above, for the search: which way its walls face, and the heights in each column."""

import numpy as np

from .method import FACINGS, LEAST_FOOTING, PIXEL, TOP_VALUE, UPRIGHT

REACH = 40.0  # m; further points would need finer steps of heading

_MARGIN = int(REACH / PIXEL) + 2
_OUTSIDE = 10  # pixels by which the sensor may be beyond the map's last point
_HEIGHT_STEP = 0.25
_STOREY = 8  # the least number of steps between two heights that are both worth trying
_MOST_STOREYS = 8


class Plan:
    """`pixels` is the layers, one after another, each with a margin so that no probe leaves it."""

    def __init__(self, xyz: np.ndarray, surfaces: np.ndarray) -> None:
        """From a point in each cube of a pixel's size, (3, N), and its surface."""
        cells, border = np.floor(xyz[:2] / PIXEL).astype(np.int32), _MARGIN + _OUTSIDE
        self.corner = cells.min(axis=1) - border
        self.width, self.height = (cells.max(axis=1) + 1 + border - self.corner).tolist()
        self.layer = self.width * self.height
        self.places = range(_MARGIN * (self.width + 1), self.layer - _MARGIN * (self.width + 1))
        self.lowest, self.highest = float(xyz[2].min()), float(xyz[2].max())
        self.walls = int((is_upright(surfaces) & (surfaces[3] > 0)).sum())
        x, y = cells - self.corner[:, None]
        self.pixels = self._draw(x, y, surfaces)

        columns = self._column(x, y)
        order = columns.argsort(kind="stable")
        counts = np.bincount(columns, minlength=self._column(self.width, self.height))
        self._starts = np.append(0, counts.cumsum()).astype(np.int32)
        self._heights = xyz[2].take(order)
        self._is_level = (np.abs(surfaces[2]) >= UPRIGHT).take(order)

    def position(self, places: np.ndarray) -> np.ndarray:
        """(N, 2) metres, of the middle of each pixel."""
        y, x = np.divmod(places, self.width)
        return (np.stack([x, y], axis=-1) + self.corner + 0.5) * PIXEL

    def contains(self, xy: np.ndarray) -> np.ndarray:
        """Whether each of (2, N) points lies within the map's outline."""
        x, y = np.floor(xy / np.float32(PIXEL)).astype(np.int64) - self.corner[:, None]
        x, y = np.clip(x, 0, self.width - 1), np.clip(y, 0, self.height - 1)
        return self.pixels.take(FACINGS * self.layer + y * self.width + x) != 0

    def band(self, y: float, reach: float) -> range:
        """The places within `reach` metres of a y."""
        rows = (np.array([y - reach, y + reach]) / PIXEL - self.corner[1]).clip(0, self.height)
        low, high = (int(row) * self.width for row in rows)
        return range(max(low, self.places.start), min(high, self.places.stop))

    def heights(self, xyz: np.ndarray, level: np.ndarray, is_floor: np.ndarray) -> list[float]:
        """How far to raise (3, N) points so that most meet a surface of their kind, by storey."""
        x, y = np.floor(xyz[:2] / PIXEL).astype(np.intp) - self.corner[:, None]
        columns = np.clip(self._column(x, y), 0, len(self._starts) - 2)
        starts = self._starts.take(columns)
        counts = self._starts.take(columns + 1) - starts
        points = np.repeat(np.arange(len(counts)), counts)
        others = np.arange(len(points)) + np.repeat(starts + counts - counts.cumsum(), counts)
        alike = self._is_level.take(others) == level.take(points)
        points, others = points[alike], others[alike]
        if not len(points):
            return []
        rises = (self._heights.take(others) - xyz[2].take(points)) / _HEIGHT_STEP
        base = np.floor(rises.min()) - 2
        bins = np.rint(rises - base).astype(np.intp)
        # A point votes once for each height that brings it within a step of a surface.
        met = np.zeros((len(counts), bins.max() + 3), bool)
        met[points, bins] = True
        near = met.copy()
        near[:, 1:-1] |= met[:, :-2] | met[:, 2:]
        meets = np.where(level[:, None], (met + near.view(np.uint8)) / 2, near)
        floors, others = meets[is_floor].sum(axis=0), meets[~is_floor].sum(axis=0)
        if near[is_floor].sum(axis=0).max() > LEAST_FOOTING * is_floor.sum():
            found = _peaks((floors + others) * (floors > 0.6 * floors.max()))
        else:
            found = _feet(others)
        return [float(place + base) * _HEIGHT_STEP for place in found[:_MOST_STOREYS]]

    def _column(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """A column is 2 x 2 pixels."""
        return (y >> 1) * (self.width + 1 >> 1) + (x >> 1)

    def _draw(self, x: np.ndarray, y: np.ndarray, surfaces: np.ndarray) -> np.ndarray:
        """A wall marks the two layers nearest to its facing. Poles and bushes mark all, faintly."""
        layers = np.zeros((FACINGS + 1, self.height, self.width), np.uint8)
        rough = (surfaces[3] == 0) & (np.abs(surfaces[2]) < 0.9) & surfaces[:3].any(axis=0)
        layers[:FACINGS, y[rough], x[rough]] = TOP_VALUE // 2
        walls = is_upright(surfaces) & (surfaces[3] > 0)
        first = np.floor(facing(surfaces[:, walls])).astype(np.intp)
        for layer in (first, first + 1):
            layers[layer % FACINGS, y[walls], x[walls]] = TOP_VALUE
        for layer in layers[:FACINGS]:  # a pose between two steps of the search still scores
            around = layer.copy()
            for view in (around, around.T):
                view[1:-1] = np.maximum(np.maximum(view[:-2], view[2:]), view[1:-1])
            layer[:] = (layer + around) // 2
        # The outline: what lies between the map's points, along both axes. It needs no floor.
        outline = layers[FACINGS]
        outline[y, x] = 1
        outline[:] = _between(outline) & _between(outline.T).T
        return layers.ravel()


def facing(normals: np.ndarray) -> np.ndarray:
    """The direction of (3, N) normals, in layers."""
    return np.arctan2(normals[1], normals[0]) * (FACINGS / np.pi)


def is_upright(surfaces: np.ndarray) -> np.ndarray:
    return surfaces[0] ** 2 + surfaces[1] ** 2 > 1 - UPRIGHT**2


def _peaks(votes: np.ndarray) -> list[int]:
    found, least = [], 0.8 * votes.max()
    while votes[peak := int(votes.argmax())] > least:
        found.append(peak)
        votes[max(peak - _STOREY, 0) : peak + _STOREY + 1] = 0
    return found


def _feet(votes: np.ndarray) -> list[int]:
    """Walls alone fit at many heights. A robot sees their feet, so it is the lowest of each run."""
    good = np.flatnonzero(votes >= 0.93 * votes.max())
    return good[np.append(True, np.diff(good) > _STOREY)].tolist()


def _between(marks: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(marks) & np.maximum.accumulate(marks[::-1])[::-1]
