"""A spinning LiDAR on a moving body, and the truth about each of its sweeps."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...cloud import Cloud
from .drivers import DRIVERS, Driver
from .paths import Arc, Path, rigid
from .raycast import cast
from .scenes import Kind, Scene, street
from .sway import Sway

EPOCH_NS = 1_700_000_000 * 10**9

# by kind of surface
_INTENSITY = np.array([20.0, 90, 160, 230, 120, 20, 20, 70, 110, 200, 130, 150, 60, 40, 0])
_COLOUR = np.array(
    [
        *(0x505050, 0xC8A078, 0x2850C8, 0xDCDCDC, 0x8C5A28, 0x606060, 0x404040, 0x909090),
        *(0xD2B48C, 0xE07020, 0xB08850, 0xE0C020, 0xC03030, 0x202020, 0x505050),
    ],
    "<u4",
).view("<f4")


@dataclass(frozen=True, eq=False)
class Sweep:
    """A cloud and its truth. The arrays have a row for each of the cloud's points, in order."""

    cloud: Cloud
    world_from_sensor: np.ndarray  # at the stamp
    valid: np.ndarray  # false where there was no return
    ground: np.ndarray  # on `Kind.GROUND` or `Kind.RAMP`
    deskewed: np.ndarray  # (N, 3) float64 in the sensor's frame at the stamp; NaN if not valid
    offsets: np.ndarray  # s from the stamp to the measurement
    seconds: float  # the stamp on the path's clock
    kinds: np.ndarray  # the `Kind` of what was hit
    solids: np.ndarray  # its row in `scene.at(seconds)`; -1 for the terrain, the robot and nothing


@dataclass(frozen=True, eq=False)
class Lidar:
    """The body's origin rides on the ground and stays level, so a slope is seen as a tilt."""

    scene: Scene = field(default_factory=street)
    path: Path = field(default_factory=Arc)
    driver: str = "ouster"
    beams: int = 64
    columns: int = 1024
    body_from_sensor: np.ndarray = field(default_factory=lambda: rigid((0, 0, 1.8)))
    rate: float = 10.0  # sweeps a second
    fov_deg: tuple[float, float] = (-22.5, 22.5)  # the lowest and the highest beam
    max_range: float = 120.0
    noise: float = 0.0  # m, the standard deviation of range
    seed: int = 0
    frame_id: str = "lidar"
    epoch_ns: int = EPOCH_NS  # the clock's reading at the path's time 0
    body: Scene | None = None  # solids in the body's frame, which ride with the sensor
    sway: Sway | None = None  # of the body about its path. `twist` leaves it out, as wheels do.

    def __post_init__(self) -> None:
        if self.driver not in DRIVERS:
            raise ValueError(f"no driver {self.driver!r}; choose from {', '.join(DRIVERS)}")
        for name in ("beams", "columns", "rate", "max_range"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}")
        if not -90 < self.fov_deg[0] <= self.fov_deg[1] < 90:
            raise ValueError(f"fov_deg must ascend between -90 and 90, not {self.fov_deg}")

    def stamp_ns(self, seconds: float) -> int:
        return self.epoch_ns + round(seconds * 1e9)

    def world_from_body(self, seconds: float | np.ndarray) -> np.ndarray:
        """(4, 4), or (..., 4, 4) for an array of times."""
        x, y, yaw, _, _ = self.path.state(np.asarray(seconds, float))
        pose = _about_z(yaw)
        pose[..., :3, 3] = np.stack([x, y, self.scene.height(x, y)], axis=-1)
        return pose if self.sway is None else pose @ self.sway.offset(np.asarray(seconds, float))

    def world_from_sensor(self, seconds: float | np.ndarray) -> np.ndarray:
        return self.world_from_body(seconds) @ self.body_from_sensor

    def twist(self, seconds: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The body's linear and angular velocity in its own frame, (..., 3) each."""
        x, y, yaw, speed, yaw_rate = self.path.state(np.asarray(seconds, float))
        zero, climb = np.zeros_like(speed), self.scene.grade * speed * np.cos(yaw)
        if self.scene.relief is not None or (self.scene.kinds == Kind.RAMP).any():
            dx, dy = 1e-4 * np.cos(yaw), 1e-4 * np.sin(yaw)
            height = self.scene.height
            climb = speed * (height(x + dx, y + dy) - height(x - dx, y - dy)) / 2e-4
        return np.stack([speed, zero, climb], axis=-1), np.stack([zero, zero, yaw_rate], axis=-1)

    def sweep(self, index: int = 0) -> Sweep:
        """The turn that starts at `index / rate` seconds."""
        driver = DRIVERS[self.driver]
        times = (index + np.arange(self.columns) / self.columns * (not driver.instant)) / self.rate
        seconds = float(times[-1 if driver.stamp == "end" else 0])
        stamp_ns, world_from_sensor = self.stamp_ns(seconds), self.world_from_sensor(seconds)
        world_from_fan = self.world_from_sensor(times) @ _about_z(self._azimuths)
        ranges, kinds, solids = self._cast(self.scene.at(seconds), world_from_fan)
        if self.noise:
            ranges += np.random.default_rng([self.seed, index]).normal(0, self.noise, ranges.shape)
        valid = np.isfinite(ranges) & (ranges > 0)
        ranges[~valid], kinds[~valid], solids[~valid] = np.nan, Kind.NOTHING, -1

        stamped_from_fan = (np.linalg.inv(world_from_sensor) @ world_from_fan)[:, :3].T[..., None]
        forward, _, up, origins = stamped_from_fan
        rays = forward * np.cos(self._elevations) + up * np.sin(self._elevations)
        deskewed = origins + rays * ranges
        offsets = (times - seconds)[:, None]
        values = self._values(driver, ranges, kinds, valid)
        if driver.time_field:
            counts = (offsets + driver.time_absolute * stamp_ns / 1e9) / driver.time_unit
            whole = driver.dtype[driver.time_field].kind == "u"
            values[driver.time_field] = np.rint(counts) if whole else counts

        def arrange(grid: np.ndarray) -> np.ndarray:
            grid = np.broadcast_to(grid, valid.shape)
            if driver.order == "flat":
                return grid[valid] if driver.no_return == "dropped" else grid.ravel()
            return grid.T if driver.order == "beam_rows" else grid

        points = np.zeros(arrange(valid).shape, driver.dtype)
        for name in driver.dtype.names or ():
            if name in values:
                points[name] = arrange(values[name])
        return Sweep(
            Cloud.from_numpy(points, stamp_ns, self.frame_id),
            world_from_sensor,
            arrange(valid).flatten(),
            arrange((kinds == Kind.GROUND) | (kinds == Kind.RAMP)).flatten(),
            np.stack([arrange(axis) for axis in deskewed], axis=-1).reshape(-1, 3),
            arrange(offsets).flatten(),
            seconds,
            arrange(kinds).flatten(),
            arrange(solids).flatten(),
        )

    def _cast(self, scene: Scene, world_from_fan: np.ndarray) -> tuple[np.ndarray, ...]:
        """Ranges, kinds and solids, (columns, beams) each."""
        ranges, solids = cast(scene, world_from_fan, self._elevations, self.max_range)
        terrain = Kind.YARD if scene.yard_depth else Kind.GROUND
        kinds = np.append(scene.kinds, terrain).astype(np.uint8)[solids]
        if self.body is not None:
            on_body = self._body_ranges < ranges
            ranges[on_body], kinds[on_body], solids[on_body] = (
                self._body_ranges[on_body],
                Kind.ROBOT,
                -1,
            )
        return ranges, kinds, solids

    @cached_property
    def _body_ranges(self) -> np.ndarray:
        """The same in every sweep. Infinite where a ray misses the robot."""
        assert self.body is not None
        body_from_fan = self.body_from_sensor @ _about_z(self._azimuths)
        ranges, solids = cast(self.body, body_from_fan, self._elevations, self.max_range)
        return np.where(solids < 0, np.inf, ranges)

    def _values(
        self, driver: Driver, ranges: np.ndarray, kinds: np.ndarray, valid: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Every field but time, under each name that a driver gives it."""
        missing = {"nan": np.nan, "inf": np.inf}.get(driver.no_return, 0.0)
        signs = np.copysign(1, self._rays) if driver.no_return == "inf" else 1
        x, y, z = np.where(valid, self._rays * ranges, missing * signs)
        distance = np.where(valid, ranges, 0)
        intensity = np.rint(_INTENSITY[kinds] * valid / (1 + distance / 100))
        return {
            "x": x,
            "y": y,
            "z": z,
            **dict.fromkeys(("intensity", "reflectivity", "ambient"), intensity),
            **dict.fromkeys(("ring", "line", "channel"), np.arange(self.beams)),
            "range": np.rint(distance * 1000),
            "distance": distance,
            "azimuth": self._azimuths[:, None],
            "elevation": self._elevations,
            "return_type": valid,
            "rgb": _COLOUR[kinds],
        }

    @cached_property
    def _azimuths(self) -> np.ndarray:
        return np.pi - 2 * np.pi * np.arange(self.columns) / self.columns  # clockwise from behind

    @cached_property
    def _elevations(self) -> np.ndarray:
        return np.radians(np.linspace(self.fov_deg[0], self.fov_deg[1], self.beams))

    @cached_property
    def _rays(self) -> np.ndarray:
        """(3, columns, beams) in the sensor's frame."""
        azimuth, elevation = np.meshgrid(self._azimuths, self._elevations, indexing="ij")
        level = np.cos(elevation)
        return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])


def _about_z(angle: np.ndarray) -> np.ndarray:
    matrix = np.tile(np.eye(4), (*np.shape(angle), 1, 1))
    matrix[..., 0, 0] = matrix[..., 1, 1] = np.cos(angle)
    matrix[..., 1, 0] = np.sin(angle)
    matrix[..., 0, 1] = -np.sin(angle)
    return matrix
