"""Reads a map's file, refuses one that cannot serve, and brings it to the device."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...backends.device import Device, Resident
from ...cloud import MAX_POINTS
from ...errors import CloudError, SettingsError, ToolError
from ...formats import count_points, read_file
from .engines import Engines, start
from .map import Map

_log = logging.getLogger("gpu_cloud_node")

MOST_METRES = 2000.0  # along each axis

_CLOUD = "cloud.pcd"  # in the folder that `gpu_cloud map` writes
_LEAST_WALLS = 20  # patches of 0.5 m
_COARSE = 0.05  # m between two numbers that the file's type can hold
# A live pipeline waits this long for a large file, and for a small one until it has been checked.
_PATIENCE, _SMALL = 0.15, 1 << 20  # s and bytes


class Loading:
    """A map on its way. If it is `live` the frames go on, and a late refusal is in `failure`."""

    def __init__(self, name: str, device: Device, live: bool) -> None:
        """Raises `SettingsError`."""
        self.name, self._device, self._live = name, device, live
        self._path = _checked_path(name)
        self._is_small = self._path.stat().st_size < _SMALL
        self._read, self._uploading = threading.Event(), threading.Lock()
        self._early: Engines | None = None  # made beside the frames
        self._closed = self._refused = False
        self.engines = Resident(device, self._engines)
        self._job = start(self._load, live)
        self._read.wait(None if self._is_small else _PATIENCE)
        if self._refused:
            raise SettingsError(str(self._job.exception()))

    @property
    def is_done(self) -> bool:
        return self._job.done()

    @property
    def failure(self) -> str:
        return str(self._job.exception() or "")

    @property
    def map(self) -> Map:
        return self._job.result()

    def close(self) -> None:
        with self._uploading:
            self._closed, early, self._early = True, self._early, None
        if early is not None:
            early.close()
        self.engines.close()

    def _load(self) -> Map:
        try:
            xyz, centre = _read_points(self._path)
            if not self._is_small:
                self._read.set()
            site = Map(xyz, centre)
            if site.plan.walls < _LEAST_WALLS:
                raise ToolError(f"{self._path}: it has no upright surfaces; is it in metres, z up?")
        except (CloudError, ToolError, MemoryError) as error:
            self._refused = True
            raise _refusal(error if str(error) else f"{self._path}: out of memory") from None
        finally:
            self._read.set()
        # What fails here fails again in `_engines`, where the device's rule for faults holds.
        with self._uploading, suppress(Exception):
            if self._live and not self._closed:
                self._early = Engines(site, self._device, self._live)
        return site

    def _engines(self, device: Device) -> Engines:
        early, self._early = self._early, None
        if early is not None and early.gpu is device.gpu:
            return early
        if early is not None:
            early.close()
        return Engines(self.map, device, self._live)


def _checked_path(name: str) -> Path:
    """By the header alone, so that a huge map is refused at once."""
    path = Path(name).expanduser()
    try:
        if path.is_dir():
            path /= _CLOUD
        if (count := count_points(path)) > MAX_POINTS:
            raise ToolError(f"{path}: {count:,} points are more than {MAX_POINTS:,}; thin it")
    except (CloudError, ToolError, OSError) as error:
        raise _refusal(error) from None
    return path


def _read_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """(3, N) float32 that count from the centre, and the centre."""
    cloud = read_file(path)[0]
    if not len(cloud):
        raise ToolError(f"{path}: it has no points")
    x, y, z = columns = [column.of(cloud.rows) for column in cloud.layout.xyz]
    # Zeros stand for no return, and would stretch a map in UTM coordinates to the equator.
    usable = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
    if not usable.any():
        raise ToolError(f"{path}: all its points are NaN or zero")
    xyz, centre = np.empty((3, np.count_nonzero(usable)), np.float32), np.zeros(3)
    for axis, column in enumerate(columns):
        values = column[usable]
        low, high = float(values.min()), float(values.max())
        if not high - low <= MOST_METRES:
            span = f"its {'xyz'[axis]} runs from {low:.10g} to {high:.10g}"
            raise ToolError(f"{path}: {span}, which is more than {MOST_METRES:g} m; crop it")
        if values.dtype.kind == "f" and (step := np.spacing(np.abs(values).max())) > _COARSE:
            _log.warning(
                f"{path}: {values.dtype} has rounded its {'xyz'[axis]} to steps of {step:g} m; "
                f"save it with float64 coordinates, or as LAS"
            )
        centre[axis] = np.rint(low / 2 + high / 2)
        np.subtract(values, centre[axis], out=xyz[axis], dtype=np.float64, casting="unsafe")
    return xyz, centre


def _refusal(cause: object) -> SettingsError:
    return SettingsError(f"localization.map is refused: {cause}")
