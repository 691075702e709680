"""Runs every stage on a simulated sweep, and compares a backend's bytes with NumPy's."""

from collections.abc import Iterator
from typing import Any

from ...errors import BackendError, SettingsError
from ...parameter import Parameter
from ...pipeline import ConstantTwist, Pipeline, Result
from ...settings import Settings
from ...stages import STAGES
from ..simulation import Lidar, rigid

# Limits and lists have no values to go through, so every trial has these.
_BASE = {
    "cuda.min_points": 0,
    "max_points": 8192,
    "filter.max_range": 60,
    "crop.boxes": "a",
    "crop.a.max": [20, 20, 20],
    "crop.a.radius": 15,
    "crop.a.polygon": [-9, -9, 12, -9, 0, 15],
    "crop.a.angles": [-2, 2],
    "fields.intensity_scale": 0.5,
    "voxel.leaf_size": 0.25,
}


def trials() -> Iterator[Settings]:
    """One for each mode and each switch that a stage declares, where it is valid on its own."""
    base = Settings(_BASE)
    yield base
    yield Settings({**_BASE, "odometry.enabled": True})
    yield Settings({**_BASE, "output.type": "grid", "transform.target_frame": "odom"})
    for stage in STAGES:
        for parameter in stage.PARAMETERS:
            name = parameter.name.replace("<name>", "a")
            for value in _other_values(parameter) if name in base else ():
                try:
                    yield Settings({**_BASE, name: value})
                except SettingsError:
                    continue


def _other_values(parameter: Parameter) -> list[Any]:
    if parameter.kind == "bool":
        return [not parameter.default]
    if parameter.kind == "int" and parameter.default == 0:  # 0 is off
        return [min(10, parameter.high)]
    # These choose where the node finds TF and motion. Every trial is given both.
    if parameter.name.endswith(".source"):
        return []
    return [choice for choice in parameter.choices if choice != parameter.default]


def compare(backend: str, device: str) -> dict[str, Any]:
    """Counts the trials in which `backend` and NumPy differ."""
    cloud = Lidar(driver="velodyne", beams=16, columns=512, noise=0.02).sweep().cloud
    transform, motion = rigid((0.5, 0, 1.8), (0, 0.02, 0.4)), ConstantTwist((9, 0, 0), (0, 0, 1))
    outputs: list[list[list[bytes]]] = []
    try:
        for name in ("numpy", backend):
            where = {"backend": name, "cuda.device": device}
            with Pipeline(Settings({**_BASE, **where})) as pipeline:
                outputs.append([])
                for trial in trials():
                    pipeline.configure(Settings({**trial.changed(), **where}))
                    outputs[-1].append(_bytes(pipeline.process(cloud, transform, motion=motion)))
                description = pipeline.backend_reason
    except BackendError as error:
        return {"error": str(error).removeprefix("backend is cuda, but ")}
    differing = sum(a != b for a, b in zip(*outputs))
    return {"trials": len(outputs[0]), "differing": differing, "device": description}


def _bytes(result: Result) -> list[bytes]:
    arrays = [cloud.data for cloud in (result.cloud, result.ground) if cloud is not None]
    if result.scan is not None:
        arrays.append(result.scan.ranges)
    if result.grid is not None:
        arrays.append(result.grid.data)
    if result.odometry is not None:  # the first pose is exact, and builds the map
        arrays.append(result.odometry.pose)
    return [array.tobytes() for array in arrays]
