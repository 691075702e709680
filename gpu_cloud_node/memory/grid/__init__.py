"""A rolling memory of obstacles, floor and drops. This is its part in a frame; see `method.py`."""

from collections import defaultdict
from math import ceil
from time import perf_counter

import numpy as np

from ...backends.device import Device, Resident
from ...backends.job import BranchJob
from ...backends.stage import Values
from ...cloud import Cloud, Field, Layout
from ...cloud.layout import FLOAT32, UINT8
from ...errors import SettingsError
from ...formats.products import Product
from ...stages.ground.viewpoint import hides_sensor
from ...stages.rays import Rays
from ..base import Call, Declaration, Memory
from ..frame import Frame
from .method import FAR, LIFETIME, SEEN, Z_BITS, Z_MASK, Z_ZERO, Heights, Picture, Store, View
from .numpy_store import NumpyStore
from .occupancy import OccupancyGrid
from .parameters import PARAMETERS, check, doubts, geometry_of, heights_of
from .recovery import refill
from .way import Footing, Passage, time_jump
from .window import Window

_XYZ = (Field(name, 4 * place, FLOAT32) for place, name in enumerate("xyz"))
_LAYOUT = Layout((*_XYZ, Field("drop", 12, UINT8)), 16)
_FLOOR_WITHIN = 0.3  # m under the height that the settings give as the floor's top
_LOWEST_MOUNT = 0.1  # m from a sensor to its floor


class Grid(Memory):
    PARAMETERS = PARAMETERS
    PER_OUTPUT = True
    COUNTS = {
        "grid.frames": "frames in a grid",
        "grid.skipped": "frames left out of a grid, such as those with no pose",
        "grid.clears": "times that a grid was cleared",
    }
    RENEWED_BY = (
        *("grid.size", "grid.resolution", "grid.min_height", "grid.max_height"),
        "transform.target_frame",
    )
    check, doubts = staticmethod(check), staticmethod(doubts)

    @classmethod
    def declare(cls, output: str, values: Values) -> Declaration | None:
        if values["output.type"] != "grid":
            return None
        return Declaration(
            cls,
            "grid" if output == "grid" else f"grid.{output}",
            output,
            values,
            products=(
                Product(output, "grid", output, "grid", latched=True),
                Product(f"{output}/cloud", "cloud", output, "cloud"),
            ),
            services=(Call(f"~/clear_{output}", "std_srvs/srv/Trigger", "reset"),),
        )

    def __init__(self, declared: Declaration, device: Device, live: bool) -> None:
        super().__init__(declared, device, live)
        self._geometry, self._heights = (
            geometry_of(declared.settings),
            heights_of(declared.settings),
        )
        self._window: Window | None = None  # None while nothing is remembered
        self._last: tuple[Picture, View] | None = None
        self._stamp_ns: int | None = None
        self._passages: dict[int, Passage] = {}  # by place in the merge, as the next
        self._footings: dict[int, Footing] = defaultdict(Footing)
        self._clears, self._odometry_resets, self._aged_ns = 0, 0, 0
        self._store = Resident(device, self._make_store, self._refill)
        device.run(lambda: self._store.state)  # so that one too large is refused now

    def configure(self, declared: Declaration) -> None:
        self.declared, self._heights = declared, heights_of(declared.settings)

    def update(self, frame: Frame) -> None:
        name, settings, started = self.declared.output, self.declared.settings, perf_counter()
        self._check_time(frame)
        if name in frame.errors or name not in frame.jobs:
            return _count(frame, "grid.skipped")
        job, result = frame.jobs[name], frame.results[name]
        rays: Rays = job.outcome.for_memory["rays"]
        self._check_poses(frame, rays, job.stamp_ns)
        view = self._view(list(frame.inputs.scans), job)
        picture = self.device.run(lambda: self._remember(rays, view, frame))
        self._last, picture.rows.flags.writeable = (picture, view), False  # `refill` reads them

        (cells, rows, _), place = picture, (view.corner[:2], settings["grid.resolution"])
        result.grid = OccupancyGrid(cells.copy(), *place, job.frame_id, job.stamp_ns)
        result.cloud = Cloud(rows, _LAYOUT, len(rows) // 16, 1, job.stamp_ns, job.frame_id, True)
        for product in self.declared.products:
            if frame.wanted is None or product.topic in frame.wanted:
                frame.products.append((product, getattr(result, product.member)))
        self._report(frame, len(result.cloud), (perf_counter() - started) * 1e3)

    def reset(self) -> str:
        self._window = self._last = None
        self._clears += 1
        self._footings.clear()
        return "the grid starts again with the next cloud"

    def close(self) -> None:
        self._store.close()

    def _remember(self, rays: Rays, view: View, frame: Frame) -> Picture:
        store = self._store.state
        if rays.on_device and self.device.gpu is None:  # they were lost with the GPU
            rays = Rays(rays.poses, np.empty((4, 0), np.float32), np.empty(0, np.uint8), None)
            _count(frame, "grid.skipped")
        return store.update(rays, view)

    def _check_time(self, frame: Frame) -> None:
        """Frames with no pose count too, so that a long wait for TF is no jump."""
        if stamps := [s.cloud.stamp_ns for s in frame.inputs.scans.values() if s.cloud.fields]:
            last, self._stamp_ns = self._stamp_ns, min(stamps)
            if last is not None:
                limit = self.declared.settings["grid.max_gap"]
                self._clear_for(time_jump(last, self._stamp_ns, limit), frame)

    def _check_poses(self, frame: Frame, rays: Rays, stamp_ns: int) -> None:
        settings, odometry = self.declared.settings, frame.odometry
        for place, pose in zip(frame.inputs.scans, rays.poses):
            last = self._passages.get(place)
            passage = self._passages[place] = Passage.of(pose, stamp_ns, last)
            self._clear_for(passage.jump(last, settings["grid.max_jump"]), frame)
            if self._window and not self._window.holds_z(passage.position[2]):
                self._clear_for("the sensor has risen or fallen by 2 km", frame)
        if odometry and odometry.resets != self._odometry_resets:
            self._odometry_resets = odometry.resets
            if odometry.fixed_frame == settings["transform.target_frame"]:
                self._clear_for("the odometry has started again", frame)

    def _clear_for(self, cause: str, frame: Frame) -> None:
        if cause and self._window:
            frame.warnings[f"{self.declared.name} cleared"] = f"the grid is cleared: {cause}"
            self.reset()

    def _view(self, places: list[int], job: BranchJob) -> View:
        """The window follows the first sensor."""
        passages, footing = [self._passages[place] for place in places], self._footings[places[0]]
        first, is_new = passages[0].position, self._window is None
        window = self._window = self._window or Window(self._geometry, first)
        window.follow(first[0], first[1])
        if is_new:
            self._aged_ns = job.stamp_ns
        floor, heights = self._floor(footing, first, job.outcome.details.get("sensor_height"))
        return View(
            eyes=[window.eye(passage.position, floor) for passage in passages],
            first=window.first,
            corner=window.corner,
            is_new=is_new,
            heights=heights,
            step=round(self.declared.settings["grid.max_step"] * 1000, 0),
            grade=footing.grade,
            is_still=all(passage.is_still for passage in passages),
            ticks=self._ticks(job.stamp_ns),
        )

    def _floor(
        self, footing: Footing, sensor: list[float], found: float | None
    ) -> tuple[float, Heights]:
        """The floor's z under a sensor, whose height the ground stage has `found`."""
        settings, heights = self.declared.settings, self._heights
        guess = settings["ground.sensor_height"] or found
        height = footing.height(sensor, guess, self._height_over_seen_floor(sensor)) or 0.0
        if not heights.doubts_ground:
            top = "grid.min_height" if settings["ground.mode"] == "none" else "ground.max_z"
            return settings[top] - _FLOOR_WITHIN, heights
        if not height and sensor[2] < _LOWEST_MOUNT:  # so z = 0 is no floor, and all points count
            return sensor[2], heights._replace(floor_top=-FAR, lowest=-FAR, from_foot=True)
        floor = sensor[2] - height if height else 0.0
        if found is None:
            return floor, heights._replace(from_foot=True)
        if found - height > settings["grid.max_step"]:  # it took a lower level for the ground
            heights = heights._replace(highest=heights.highest + round((found - height) * 1000))
        return floor, heights

    def _height_over_seen_floor(self, sensor: list[float]) -> float | None:
        """By the floor that lay under it in the last frame, if a ray has ever ended there."""
        if not self._last or self._last[0].underfoot >> Z_BITS != SEEN:
            return None
        picture, view = self._last
        return sensor[2] - view.corner[2] - ((picture.underfoot & Z_MASK) - Z_ZERO) / 1000

    def _ticks(self, stamp_ns: int) -> int:
        """Those that have passed since the voxels last aged."""
        tick_ns = ceil(self.declared.settings["grid.decay"] * 1e9 / LIFETIME)
        ticks = max((stamp_ns - self._aged_ns) // tick_ns, 0) if tick_ns else 0
        self._aged_ns = self._aged_ns + ticks * tick_ns if tick_ns else stamp_ns
        return int(min(ticks, LIFETIME + 1))

    def _report(self, frame: Frame, points: int, ms: float) -> None:
        name, clears, self._clears = self.declared.name, self._clears, 0
        _count(frame, "grid.frames")
        _count(frame, "grid.clears", clears)
        frame.status[f"{name}.points"], frame.status[f"{name}.ms"] = points, ms
        if hidden := [s.cloud.frame_id for s in frame.inputs.scans.values() if hides_sensor(s)]:
            frame.warnings[f"{name} origin"] = (
                f"the grid traces rays from the origin of {hidden[0]!r}, where no sensor is; give "
                "it the cloud in the sensor's frame"
            )

    def _make_store(self, device: Device) -> Store:
        try:
            if device.gpu is None:
                return NumpyStore(self._geometry)
            from .cuda_store import CudaStore

            return CudaStore(self._geometry, device)
        except MemoryError as error:
            raise SettingsError(
                f"grid.size and grid.resolution give {self._geometry.side} cells a side, which is "
                f"too large: {error}"
            ) from None

    def _refill(self) -> None:
        if self._last:
            refill(self._store.state, *self._last, self._geometry)


def _count(frame: Frame, key: str, count: int = 1) -> None:
    """Several grids share their counts."""
    frame.counts[key] = frame.counts.get(key, 0) + count
