"""Moves each point by the pose that the sensor had when the point was measured."""

from typing import Any

import numpy as np

from ...backends.job import StageInput
from ...backends.numpy.vectors import apply_row
from ...backends.stage import FrontStage, Values, Writer
from ...errors import SettingsError
from ...parameter import Parameter as P
from ...parameter import choice
from .table import POSE_STEPS, PoseTable, deskew_table, has_jump

_JUMP = "the motion's poses jump, so the sweep is deskewed by the speed that they had around it"


class Deskew(FrontStage):
    NAME = "deskew"
    CONSTANTS = {"POSE_STEPS": POSE_STEPS, "POSE_COUNT": POSE_STEPS + 1}
    # fmt: off
    PARAMETERS = (
        choice("deskew.source", "none twist odom imu tf lidar",
               "Where motion comes from. Points move to the sensor's pose at the cloud's stamp. "
               "`imu` corrects rotation only. `lidar` turns odometry on, and takes its motion."),
        P("deskew.frame", "text", "",
          "The frame that the motion describes; empty takes it from the motion's messages."),
        P("deskew.fixed_frame", "text", "odom", "For `tf`: a frame that does not move."),
        P("deskew.timeout", "float", 0.1,
          "Seconds that a cloud waits for motion that covers its sweep.", 0, 60),
        P("deskew.max_gap", "float", 0.25,
          "Motion samples further apart than this many seconds do not cover the time between them.",
          1e-3, 60),
        choice("deskew.on_missing", "publish drop",
               "A cloud that cannot be deskewed goes out uncorrected or is dropped, and is "
               "counted."),
        P("deskew.time_field", "text", "",
          "The field with each point's time; empty finds it. Also for `output.order` and merging."),
        choice("deskew.time_unit", "auto s ms us ns", "The unit of the time field."),
        choice("deskew.time_reference", "auto relative absolute sweep_start sweep_end",
               "Whether point times count from the cloud's stamp or from the epoch. For times on a "
               "clock of their own: whether the stamp is the first point's or the last one's."),
    )
    # fmt: on

    @staticmethod
    def check(values: Values) -> None:
        if values["deskew.source"] == "tf" and values["transform.source"] == "tf_static":
            raise SettingsError("deskew.source: tf needs /tf, but transform.source is tf_static")
        if values["deskew.source"] == "tf" and not values["deskew.fixed_frame"]:
            raise SettingsError("deskew.source: tf needs deskew.fixed_frame")

    def __init__(self, settings: Values) -> None:
        self.settings, self.expects_motion = settings, settings["deskew.source"] != "none"

    def prepare(self, given: StageInput) -> PoseTable | None:
        if given.scan.motion is None and not self.expects_motion:
            return None
        table, fault = deskew_table(given.scan, self.settings, given.stamp_ns, given.merged)
        outcome = given.outcome
        outcome.details.setdefault("deskew", "corrected")
        if fault:
            outcome.details["deskew"] = "uncorrected"
            which = f"input {given.place} is " if given.merged else ""
            outcome.warnings.append(f"{which}not deskewed: {fault}")
        if table is not None and has_jump(given.scan, self.settings, given.stamp_ns):
            outcome.warnings.append(_JUMP)
        return table

    def move(
        self, table: PoseTable, rows: np.ndarray, index: np.ndarray, xyz: np.ndarray, shift: bool
    ) -> np.ndarray:
        place = np.zeros(len(index))
        if table.column is not None:
            times = table.column.of(rows)[index].astype(np.float64)
            place = (times - table.origin) * table.scale
            place[~((times >= table.low) & (times <= table.high))] = 0.0
        place = np.clip(place - table.start, -POSE_STEPS, 2 * POSE_STEPS)
        before = np.clip(np.floor(place), 0, POSE_STEPS - 1)
        fraction = place - before
        step = before.astype(np.intp)

        poses = np.ascontiguousarray(table.poses.transpose(1, 2, 0))
        moved = np.empty_like(xyz)
        for axis, values, changes in zip(moved, poses, np.diff(poses)):
            row = [  # `step` is in range, and "clip" is the faster mode
                value.take(step, mode="clip") + fraction * by.take(step, mode="clip")
                for value, by in zip(values, changes)
            ]
            apply_row(row, xyz, axis, shift)
        return moved

    def bind(self, struct: Any) -> Writer:
        poses = np.frombuffer(struct.poses).reshape(-1, 3, 4)

        def write(table: PoseTable | None) -> None:
            struct.enabled = table is not None
            if table is not None:
                struct.time = table.column or (0, 0)
                struct.origin, struct.scale, struct.start = table.origin, table.scale, table.start
                struct.low, struct.high = table.low, table.high
                poses[:] = table.poses

        return write
