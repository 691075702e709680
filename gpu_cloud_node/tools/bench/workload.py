"""The job that every headline figure times: range limits, a transform and voxel centroids."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ...cloud import Cloud
from ...errors import ToolError
from ...pipeline import Pipeline
from ...settings import Settings
from ..simulation import Drive, Lidar, rigid
from .timing import Call, rotating

LEAF, MIN_RANGE, MAX_RANGE = 0.25, 1.0, 100.0
JOB = {"filter.min_range": MIN_RANGE, "filter.max_range": MAX_RANGE, "voxel.leaf_size": LEAF}
TARGET_FROM_SENSOR = rigid((0.5, -0.2, 1.8), (0.02, -0.03, 0.4))

_BUFFERS = 8
_BUFFER_BYTES = 1 << 28


def open_pipeline(backend: str, changes: Mapping[str, Any], points: int = 0) -> Pipeline:
    """A pipeline that runs every cloud of up to `points` on `backend`, however small or large."""
    settings = Settings.from_dict(changes)
    capacity = max(points, settings["max_points"])
    return Pipeline(
        settings.replace({"backend": backend, "cuda.min_points": 0, "max_points": capacity})
    )


def buffers(cloud: Cloud) -> list[Cloud]:
    """Copies to rotate through, so that no call finds its input in the core's own caches."""
    count = min(_BUFFERS, max(2, _BUFFER_BYTES // max(1, cloud.data.nbytes)))
    return [replace(cloud, data=cloud.data.copy()) for _ in range(count)]


def processing(pipeline: Pipeline, clouds: list[Cloud], **arguments: Any) -> Call:
    """A call that processes the next cloud, with the job's transform unless told otherwise."""
    arguments = {"transform": TARGET_FROM_SENSOR, **arguments}
    return rotating(partial(pipeline.process, **arguments), clouds)


def simulated(driver: str = "ouster", columns: int = 1024) -> Cloud:
    return (
        Lidar(path=Drive(), driver=driver, beams=128, columns=columns, noise=0.02).sweep(30).cloud
    )


def read_sweep(path: Path) -> Cloud:
    """An .npz with a structured array `points`, and optionally `stamp_ns`."""
    try:
        with np.load(path) as arrays:
            points, stamp_ns = arrays["points"], int(arrays.get("stamp_ns", 0))
    except (AttributeError, BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise ToolError(f"{path} is not an .npz file with an array named 'points'") from None
    return Cloud.from_numpy(points, stamp_ns)


def same_bytes(a: Cloud, b: Cloud) -> bool:
    return a.layout == b.layout and np.array_equal(a.data, b.data)
