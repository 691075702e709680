"""Crop boxes and other shapes, each in the output frame or in one of its own."""

import ctypes
from collections.abc import Iterator
from functools import lru_cache, partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.cuda.source import enumeration
from ...backends.job import Context, StageInput
from ...backends.numpy.points import InputPoints
from ...backends.numpy.vectors import round_to, transform
from ...backends.stage import PointStage, Values, Writer
from ...errors import SettingsError
from ...geometry import IDENTITY
from ...parameter import FAR, check_order, choice, names
from ...parameter import Parameter as P
from ..transform import frame_from_sensor
from .bearing import SLACK, TURN
from .shapes import SHAPE_KEYS, Shape, rides_on_robot

MAX_SHAPES = 16
MAX_CORNERS = 256
_LOW, _HIGH = (-inf, -inf, -inf), (inf, inf, inf)
_UNSET = {"center": (0.0, 0.0, 0.0), "radius": inf, "polygon": (), "angles": ()}


class ShapePose(NamedTuple):
    """Where a shape is for one cloud."""

    shape_from_sensor: np.ndarray | None  # None in the output frame
    rides: bool  # on the robot, so that it tests points as they were measured


class Crop(PointStage):
    NAME = "crop"
    DROPS = {"crop": "crop boxes"}
    CONSTANTS = {"BEARING_SLACK": SLACK, "BEARING_TURN": TURN, **enumeration("SHAPE", SHAPE_KEYS)}
    # fmt: off
    PARAMETERS = (
        names("crop.boxes", MAX_SHAPES,
              "Names of crop boxes and other shapes. A point has to pass every one.",
              "crop.<name>"),
        choice("crop.<name>.shape", " ".join(SHAPE_KEYS),
               "A cylinder, a polygon and a sector stand along z."),
        P("crop.<name>.min", "vector", _LOW,
          "The box's lower corner, in metres. It bounds any other shape too."),
        P("crop.<name>.max", "vector", _HIGH, "The upper corner, likewise."),
        P("crop.<name>.center", "vector", _UNSET["center"],
          "For `sphere`, `cylinder` and `sector`, in metres. Only a sphere reads its z.",
          -FAR, FAR),
        P("crop.<name>.radius", "float", _UNSET["radius"],
          "For `sphere`, `cylinder` and `sector`, in metres.", 0),
        P("crop.<name>.polygon", "floats", _UNSET["polygon"],
          "For `polygon`: x, y of each corner in turn, in metres. It may be concave.", -FAR, FAR),
        P("crop.<name>.angles", "floats", _UNSET["angles"],
          "For `sector`: two angles in radians. It runs anticlockwise from the first to the "
          "second.", -7, 7),
        P("crop.<name>.invert", "bool", False, "Remove the inside, such as the robot's own body."),
        P("crop.<name>.frame", "text", "", "The shape's frame; empty is the output's."),
        choice("crop.<name>.points", "auto measured deskewed",
               "Which position it tests. `auto` is `measured` for an inverted shape or a sector, "
               "which ride on the robot, except in a world frame such as `odom` or `map`."),
    )
    # fmt: on
    varies = True

    @staticmethod
    def check(values: Values) -> None:
        for key in (f"crop.{name}" for name in values["crop.boxes"]):
            check_order(values, f"{key}.min", f"{key}.max")
            kind, given = values[f"{key}.shape"], len(values[f"{key}.polygon"])
            if kind == "polygon" and (given % 2 or not 3 <= given // 2 <= MAX_CORNERS):
                raise SettingsError(
                    f"{key}.polygon has {given} numbers, but {key}.shape: polygon needs x, y of "
                    f"3 to {MAX_CORNERS} corners"
                )
            if kind == "sector" and (given := len(values[f"{key}.angles"])) != 2:
                raise SettingsError(
                    f"{key}.angles has {given} numbers, but {key}.shape: sector needs two"
                )

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        for name in values["crop.boxes"]:
            key, kind = f"crop.{name}", values[f"crop.{name}.shape"]
            given = [part for part, unset in _UNSET.items() if values[f"{key}.{part}"] != unset]
            if kind == "box" and (values[f"{key}.min"], values[f"{key}.max"]) == (_LOW, _HIGH):
                yield f"crop.boxes lists {name!r}, but {key}.min and {key}.max are unset"
            if kind in ("sphere", "cylinder") and "radius" not in given:
                yield f"{key}.shape is {kind}, but {key}.radius is unset"
            for part in given:
                if part not in SHAPE_KEYS[kind]:
                    yield f"{key}.{part} has no effect, as {key}.shape is {kind}"

    def __init__(self, context: Context, index: int) -> None:
        settings, self.datatype = context.settings, context.rows.datatype
        self.frames = {name: settings[f"crop.{name}.frame"] for name in settings["crop.boxes"]}
        self.shapes = [Shape(settings, name, self.datatype) for name in self.frames]
        self.rides = lru_cache(maxsize=64)(partial(rides_on_robot, settings))
        self.marks_masked = context.output_type == "scan"
        self.enabled = bool(self.shapes)

    def prepare(self, given: StageInput) -> list[ShapePose]:
        placements = []
        for name, frame in self.frames.items():
            if frame in ("", given.frame_id):
                matrix = None
            elif frame == given.scan.cloud.frame_id.lstrip("/"):
                matrix = IDENTITY
            else:
                advice = f"crop.{name}.frame needs it in `frames`"
                matrix = frame_from_sensor(given.scan, frame, advice)
            placements.append(ShapePose(matrix, self.rides(name, frame or given.frame_id)))
        return placements

    def run(self, points: InputPoints, placements: list[ShapePose]) -> None:
        deskewed = points.uses_front and bool(points.front.steps)

        def located(matrix: np.ndarray | None, as_measured: bool) -> np.ndarray:
            """The points in a shape's frame; with no matrix, in the output's."""
            if as_measured and deskewed:
                matrix = points.target_from_sensor if matrix is None else matrix
                measured = points.front.select(points.index, moved=False)
                return round_to(transform(measured, matrix), self.datatype)
            if matrix is None:
                return points.xyz
            return round_to(transform(points.in_sensor, matrix), self.datatype)

        removed, masked = np.zeros((2, len(points.index)), bool)
        for shape, (matrix, rides) in zip(self.shapes, placements):
            xyz = located(matrix, rides).astype(np.float64, copy=False)
            failed = shape.contains(xyz) == shape.invert
            removed |= failed
            if rides and self.marks_masked:
                masked |= failed
        if masked.any():
            points.masked.append(located(None, True)[:, masked])
        points.keep(~removed, "crop")
        if points.too_close:
            self.run(points.too_close, placements)
            points.masked += points.too_close.masked

    def bind(self, struct: Any, graph: Graph) -> Writer:
        shapes = graph.table("Shape", [_as_struct(shape, graph) for shape in self.shapes])
        struct.shapes, struct.count = graph.block.address(shapes), len(shapes)
        struct.marks_masked = self.marks_masked
        views = [(shape, np.frombuffer(shape.shape_from_sensor).reshape(3, 4)) for shape in shapes]

        def write(placements: list[ShapePose]) -> None:
            for (shape, rows), (matrix, rides) in zip(views, placements):
                shape.has_frame, shape.rides = matrix is not None, rides
                if matrix is not None:
                    rows[:] = matrix[:3]

        return write


def _as_struct(shape: Shape, graph: Graph) -> Any:
    struct = graph.structs["Shape"](low=shape.low, high=shape.high, center=shape.center)
    struct.radius_squared, struct.bearings = shape.radius_squared, shape.bearings
    struct.kind, struct.invert = list(SHAPE_KEYS).index(shape.kind), shape.invert
    if shape.corners:
        struct.corners = graph.block.address(graph.table(ctypes.c_double, shape.corners))
        struct.corner_count = len(shape.corners) // 2
    return struct
