"""What ground settings keep and lose, found by putting boxes and ramps into the user's sweep."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...cloud import Cloud
from ...pipeline import Pipeline, Result, Scan
from ...settings import Settings

RANGES = (2, 4, 8)  # m from the sensor to a box
_HEIGHTS = (0.05, 0.1, 0.14, 0.2, 0.3, 0.5)  # m; 0.14 is a pallet's
_SLOPES = (0.5, 0.3, 0.2, 0.15, 0.1, 0.05)
_BOX, _RAMP = (0.8, 0.8), (3.0, 2.0)  # m, along the view and across it
_WHOLE_RAMP = (10.0, 6.0)  # it goes on around the part that is judged, so its edges do not count
_RAMP_RANGES = (3, 6)
_DIRECTIONS, _MOST_PLACES = 24, 4
_PASSES = 0.9  # the share of a ramp's top that has to be ground
_OTHERS = ((0.05, 0.15), (0.1, 0.3), (0.15, 0.5))  # ground.distance and ground.max_slope
_STUDIED = (
    "backend",
    "cuda.",
    "max_points",
    "filter.min_range",
    "filter.max_range",
    "ground.",
    "voxel.",
    "outliers.",
)


class GroundRow(NamedTuple):
    distance: float
    max_slope: float
    share: float  # of the points, that is ground
    lowest: list[float | None]  # by range, the lowest box that is kept; None with no place for one
    steepest: float | None  # ramp that is ground


class _Place(NamedTuple):
    """Open floor. Its own axes run away from the sensor, across, and up."""

    turn: np.ndarray  # place_from_sensor
    foot: np.ndarray  # the middle of its near edge, in those axes from the sensor

    def local(self, points: np.ndarray) -> np.ndarray:
        return points @ self.turn.T - self.foot  # type: ignore[no-any-return]


class GroundStudy:
    def __init__(
        self, pipeline: Pipeline, settings: Settings, scan: Scan, mount: np.ndarray
    ) -> None:
        """`settings` are an output's, and `mount` is output_from_sensor."""
        self._pipeline, self._settings = pipeline, settings
        self._base = {k: v for k, v in settings.changed().items() if k.startswith(_STUDIED)}
        self._base |= {"ground.up": (), "voxel.target_points": 0}
        if settings["output.type"] != "cloud":
            self._base["voxel.mode"] = "none"
        optical = "optical" in (settings["transform.target_frame"] or scan.cloud.frame_id)
        up = np.array(settings["ground.up"] or ((0, -1, 0) if optical else (0, 0, 1)), float)
        across = np.linalg.svd(up[None])[2][1:]
        level_from_sensor = np.vstack([across, up / np.linalg.norm(up)]) @ mount[:3, :3]
        xyz = scan.cloud.xyz()
        xyz = xyz[np.isfinite(xyz).all(axis=1) & xyz.any(axis=1)]
        self._points = (xyz - (scan.origin or (0, 0, 0))) @ level_from_sensor.T
        split = self._run(self._points, {"voxel.mode": "none", "outliers.mode": "none"})
        assert split.ground is not None
        ground, others = split.ground.xyz(), split.cloud.xyz()
        self._boxes = [list(_places(ground, others, at, _BOX)) for at in RANGES]
        self._ramps = [p for at in _RAMP_RANGES for p in _places(ground, others, at, _RAMP)][:1]

    def rows(self) -> list[GroundRow]:
        now = self._settings["ground.distance"], self._settings["ground.max_slope"]
        if self._settings["ground.mode"] == "plane":
            return [self._row(*one) for one in sorted({now, *((d, now[1]) for d, _ in _OTHERS)})]
        return [self._row(*one) for one in sorted({now, *_OTHERS})]

    def _row(self, distance: float, max_slope: float) -> GroundRow:
        tried = {"ground.distance": distance, "ground.max_slope": max_slope}
        stats = self._run(self._points, tried).stats
        lowest = [
            next((h for h in _HEIGHTS if self._keeps(places, h, tried)), np.inf) if places else None
            for places in self._boxes
        ]
        passed = (slope for slope in _SLOPES if self._passes(slope, tried))
        share = stats.points_ground / max(stats.points_ground + stats.points_out, 1)
        return GroundRow(
            distance, max_slope, share, lowest, next(passed, 0) if self._ramps else None
        )

    def _keeps(self, places: list[_Place], height: float, tried: dict[str, Any]) -> bool:
        """Whether a point stays of more than half of the boxes."""
        points = self._points
        for place in places:
            points = _with_solid(points, place, _BOX, height, 0)
        kept = self._run(points, tried).cloud.xyz()
        stay = [place for place in places if _within(place.local(kept), _BOX, 0.1).any()]
        return len(stay) > len(places) / 2

    def _passes(self, slope: float, tried: dict[str, Any]) -> bool:
        (place,) = self._ramps
        result = self._run(_with_solid(self._points, place, _WHOLE_RAMP, 0, slope), tried)
        assert result.ground is not None
        ground, others = (
            _within(place.local(cloud.xyz()), _RAMP, -0.2).sum()
            for cloud in (result.ground, result.cloud)
        )
        return bool(ground > _PASSES * (ground + others))

    def _run(self, points: np.ndarray, changes: dict[str, Any]) -> Result:
        if (settings := Settings(self._base | changes)) != self._pipeline.settings:
            self._pipeline.configure(settings)
        return self._pipeline.process(Cloud.from_numpy(points.astype(np.float32)))


def _places(
    ground: np.ndarray, others: np.ndarray, distance: float, size: tuple[float, float]
) -> Iterator[_Place]:
    """At most one in each quarter of the view: with floor in sight, and nothing else near."""
    for quarter in np.split(np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS, _MOST_PLACES):
        for cos, sin in zip(np.cos(quarter), np.sin(quarter)):
            turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
            place = _Place(turn, np.array([distance, 0, 0]))
            floor = ground[_within(place.local(ground), size, 0.3, np.inf), 2]
            if len(floor) >= 5 and np.ptp(floor) < 0.1:
                place = place._replace(foot=np.array([distance, 0, np.median(floor)]))
                # At the edge of a view there can be floor beside the place, but no ray to meet it.
                met = _within(place.local(_with_solid(ground, place, size, 0.3, 0)), size, 0.01)
                if met.sum() >= 5 and not _within(place.local(others), size, 0.3).any():
                    yield place
                    break


def _within(
    local: np.ndarray, size: tuple[float, float], margin: float, top: float = 2.0
) -> np.ndarray:
    along, across = np.abs(local[:, 0] - size[0] / 2), np.abs(local[:, 1])
    inside = (along < size[0] / 2 + margin) & (across < size[1] / 2 + margin)
    return inside & (local[:, 2] < top)  # type: ignore[no-any-return]


def _with_solid(
    points: np.ndarray, place: _Place, size: tuple[float, float], height: float, slope: float
) -> np.ndarray:
    """The sweep as it would be with a solid there, whose top starts at `height` and rises."""
    normals = np.array([[-1, 0, 0], [1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, -1], [-slope, 0, 1]])
    limits = np.array([0, size[0], size[1] / 2, size[1] / 2, 0, height]) + normals @ place.foot
    rates = points @ (normals @ place.turn).T
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = limits / rates  # of each ray, at which it crosses each face's plane
    enters = np.where(np.signbit(rates), shares, 0).max(axis=1)
    leaves = np.where(np.signbit(rates), 1, shares).min(axis=1)
    return points * np.where((enters > 0) & (enters < leaves), enters, 1)[:, None]  # type: ignore[no-any-return]
