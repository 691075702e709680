"""Moves the points from the sensor's frame to the output's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.job import Context, StageInput
from ...backends.numpy.points import InputPoints
from ...backends.numpy.vectors import round_to, transform
from ...backends.stage import PointStage, Values, Writer
from ...cloud.scan import Scan
from ...errors import CloudError
from ...geometry import as_matrix, from_rpy
from ...parameter import FAR, choice
from ...parameter import Parameter as P


class Transform(PointStage):
    NAME = "transform"
    # fmt: off
    PARAMETERS = (
        P("transform.target_frame", "text", "", "The output's frame; empty keeps the sensor's."),
        choice("transform.source", "tf tf_static fixed",
               "`tf` at the cloud's stamp, `tf_static` with no `/tf` subscription, or `fixed`."),
        P("transform.timeout", "float", 0.1,
          "Seconds that a cloud waits for its transform.", 0, 60),
        P("transform.translation", "vector", (0.0, 0.0, 0.0),
          "For `fixed`: the sensor's position in the target frame, in metres.", -FAR, FAR),
        P("transform.rotation_rpy", "vector", (0.0, 0.0, 0.0),
          "For `fixed`: the sensor's roll, pitch and yaw about the fixed axes, in radians.", -7, 7),
    )
    # fmt: on
    varies = True

    @staticmethod
    def doubts(values: Values) -> Iterator[str]:
        if any(values["transform.translation"] + values["transform.rotation_rpy"]):
            if values["transform.source"] != "fixed":
                yield "transform.translation and .rotation_rpy need transform.source: fixed"
            elif not values["transform.target_frame"]:
                yield "points move but keep the sensor's frame_id; set transform.target_frame"

    def __init__(self, context: Context, index: int) -> None:
        self.datatype = context.rows.datatype
        fixed = context.settings["transform.source"] == "fixed"
        self.fixed = fixed_transform(context.settings, index) if fixed else None

    def prepare(self, given: StageInput) -> np.ndarray | None:
        """target_from_sensor; None where the points stay as they are."""
        scan, frame = given.scan, given.frame_id
        if scan.transform is not None:
            return as_matrix(scan.transform, "the transform")
        if self.fixed is not None or frame == scan.cloud.frame_id.lstrip("/"):
            return self.fixed
        advice = f"pass frames={{{frame!r}: matrix}}, or set transform.source: fixed"
        return frame_from_sensor(scan, frame, advice)

    def run(self, points: InputPoints, matrix: np.ndarray | None) -> None:
        if self.NAME not in points.shared:
            points.shared[self.NAME] = round_to(transform(points.in_sensor, matrix), self.datatype)
        points.xyz, points.target_from_sensor = points.shared[self.NAME], matrix
        if points.too_close:
            self.run(points.too_close, matrix)
        if matrix is not None:
            points.turns.append(lambda vectors: transform(vectors, matrix, shift=False))

    def bind(self, struct: Any, graph: Graph) -> Writer:
        numbers = np.frombuffer(struct.target_from_sensor).reshape(4, 4)

        def write(matrix: np.ndarray | None) -> None:
            struct.enabled = matrix is not None
            if matrix is not None:
                numbers[...] = matrix

        return write


def fixed_transform(settings: Values, index: int = 0) -> np.ndarray:
    """target_from_sensor as `transform.source: fixed` gives it for an input."""
    triple = slice(3 * index, 3 * index + 3) if settings["merge.inputs"] else slice(0)
    return from_rpy(
        settings["merge.translations"][triple] or settings["transform.translation"],
        settings["merge.rotations_rpy"][triple] or settings["transform.rotation_rpy"],
    )


def frame_from_sensor(scan: Scan, frame: str, advice: str) -> np.ndarray:
    """The matrix that the caller gave for `frame`."""
    if scan.frames is None or frame not in scan.frames:
        message = f"no transform from {scan.cloud.frame_id!r} to {frame!r}; {advice}"
        raise CloudError(message, "transform")
    return as_matrix(scan.frames[frame], f"the transform to {frame!r}")
