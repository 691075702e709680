"""What one sweep says of a place: that something is there, or that its rays pass through."""

import zlib
from typing import NamedTuple

import numpy as np

REACH = 60.0  # m; farther out the rays are too far apart to show that a place is empty
_FANS = 720  # around the vertical
_ROW = np.float32(np.radians(0.125))
_MOST_ROWS_APART = 40  # a ray says nothing of a direction farther from it than this
_CLOSE = 0.05  # m; a ray farther above a point may be passing over the shelf that it is on
_EITHER_SIDE = 0.34
_THIN = 6  # a sight of a thin pole counts this many times, as most sweeps' rays slip past it


class Sight(NamedTuple):
    """A sensor's rays as an image [row, fan] of the least range, kept compressed."""

    origin: np.ndarray
    first_row: int
    image: bytes

    @classmethod
    def of(cls, origin: np.ndarray, rays: np.ndarray) -> "Sight":
        """`rays` are (N, 3) float32 from `origin` to each return, in the map's axes."""
        fans, rows, ranges = _polar(*rays.T)
        rows = np.floor(rows).astype(np.intp)
        first = int(rows.min()) - 1
        image = np.zeros((rows.max() + 2 - first, _FANS), np.uint16)  # cm; 0 is no ray
        order = np.argsort(-ranges)  # so that a pixel's nearest ray is written last
        image[rows[order] - first, fans[order]] = np.ceil(ranges[order] * 100)
        return cls(origin, first, zlib.compress(image.tobytes(), 1))


class Witness:
    """Answers for one `Sight`."""

    def __init__(self, sight: Sight) -> None:
        self.origin, self._first = sight.origin, sight.first_row
        image = np.frombuffer(zlib.decompress(sight.image), np.uint16).reshape(-1, _FANS)
        rows = np.arange(len(image), dtype=np.int16)[:, None]
        below = np.maximum.accumulate(np.where(image > 0, rows, 0), axis=0)
        above = np.minimum.accumulate(np.where(image > 0, rows, rows[-1])[::-1], axis=0)[::-1]
        ranges = np.minimum(
            np.take_along_axis(image, below, 0), np.take_along_axis(image, above, 0)
        )
        gaps = np.array([rows - below, above - rows])
        # In each fan, the nearer of the rays below and above a pixel. NaN where either is missing.
        known = (ranges > 0) & (gaps.min(axis=0) <= _MOST_ROWS_APART)
        ranges = np.where(known, ranges * np.float32(0.01), np.float32(np.nan))
        left, right = np.roll(ranges, 1, axis=1), np.roll(ranges, -1, axis=1)
        self._nearest = np.fmin(ranges, np.fmin(left, right))
        gaps[:, ~known] = 2**14
        gaps = np.minimum(gaps, np.minimum(np.roll(gaps, 1, axis=2), np.roll(gaps, -1, axis=2)))
        self._gaps = gaps.reshape(2, -1)
        left = np.where(np.isnan(left), np.roll(left, 1, axis=1), left)
        right = np.where(np.isnan(right), np.roll(right, -1, axis=1), right)
        thin = ~(np.fmin(left, right) < ranges + 2 * _margin(ranges)) & known
        self._thin = thin | np.roll(thin, 1, axis=1) | np.roll(thin, -1, axis=1)

    def judge(self, offsets: np.ndarray) -> np.ndarray:
        """Votes (3, N) on places (3, N) from the sensor: seen, passed below, and passed above.

        A ray that passes has to come close, and all rays within the noise have to go on too.
        """
        fans, rows, ranges = _polar(*offsets)
        rows -= self._first
        last = len(self._nearest) - 1

        def pixels(rows: np.ndarray, fans: np.ndarray) -> np.ndarray:
            return np.clip(rows, 0, last).astype(np.intp) * _FANS + fans  # type: ignore[no-any-return]

        places, margins = pixels(rows, fans), _margin(ranges)
        beyond = np.where(ranges < REACH, self._nearest.take(places) - ranges, np.float32(np.nan))
        votes = np.zeros(offsets.shape, np.float32)
        votes[0] = (np.abs(beyond) <= margins) * (
            1 + (_THIN - 1) * self._thin.take(places).view("u1")
        )
        some = np.flatnonzero(beyond > margins)
        rows, fans, ends = rows[some], fans[some], ranges[some] + margins[some]
        noise = (0.04 / np.maximum(ranges[some], 0.1) + 0.002) / _ROW  # in rows
        close = np.minimum(noise, _CLOSE / _ROW / np.maximum(ranges[some], 0.1))
        around = np.minimum(*(self._nearest.take(pixels(rows + n, fans)) for n in (-noise, noise)))
        gaps = self._gaps.take(places[some], axis=1)
        # A ray in the place's own pixel may pass on either side.
        votes[1:, some] = ((gaps <= close) & (around > ends)) * np.where(gaps, 1, _EITHER_SIDE)
        return votes


def _margin(ranges: np.ndarray) -> np.ndarray:
    """Metres within which two ranges are of one surface."""
    return 0.12 + 0.01 * ranges


def _polar(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each direction's fan, its elevation in rows, and the range."""
    level = x * x + y * y
    fans = (np.arctan2(y, x) * np.float32(_FANS / 2 / np.pi) + _FANS / 2).astype(np.intp)
    return np.minimum(fans, _FANS - 1), np.arctan2(z, np.sqrt(level)) / _ROW, np.sqrt(level + z * z)
