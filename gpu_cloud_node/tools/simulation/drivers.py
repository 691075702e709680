"""What each driver publishes: layout, missing returns, point time, stamp and point order."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Driver:
    dtype: np.dtype
    no_return: Literal["nan", "zeros", "inf", "dropped"]
    # `beam_rows` is (beams, columns), `beam_columns` is (columns, beams), `flat` is firing order.
    order: Literal["beam_rows", "beam_columns", "flat"]
    time_field: str | None = None
    time_unit: float = 1.0  # seconds per count
    time_absolute: bool = False
    stamp: Literal["start", "end"] = "start"
    instant: bool = False  # all points are measured at the stamp, so motion skews nothing


def _layout(step: int, *fields: tuple[str, str, int]) -> np.dtype:
    names, formats, offsets = zip(("x", "<f4", 0), ("y", "<f4", 4), ("z", "<f4", 8), *fields)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": step})


_I = ("intensity", "<f4", 12)
_IR = (_I, ("ring", "<u2", 16))
_IRT = (*_IR, ("timestamp", "<f8", 18))
_VELODYNE = _layout(22, *_IR, ("time", "<f4", 18))
_OUSTER = _layout(
    48,
    ("intensity", "<f4", 16),
    ("t", "<u4", 20),
    ("reflectivity", "<u2", 24),
    ("ring", "<u2", 26),
    ("ambient", "<u2", 28),
    ("range", "<u4", 32),
)
_LIVOX = _layout(26, _I, ("tag", "u1", 16), ("line", "u1", 17), ("timestamp", "<f8", 18))
_NEBULA = _layout(
    32,
    ("intensity", "u1", 12),
    ("return_type", "u1", 13),
    ("channel", "<u2", 14),
    ("azimuth", "<f4", 16),
    ("elevation", "<f4", 20),
    ("distance", "<f4", 24),
    ("time_stamp", "<u4", 28),
)
_GAZEBO = _layout(32, ("intensity", "<f4", 16), ("ring", "<u2", 24))

DRIVERS: dict[str, Driver] = {
    "velodyne": Driver(_VELODYNE, "nan", "beam_columns", "time", stamp="end"),
    "velodyne_zeros": Driver(_VELODYNE, "zeros", "flat", "time", stamp="end"),
    "ouster": Driver(_OUSTER, "nan", "beam_rows", "t", 1e-9),
    "ouster_zeros": Driver(_OUSTER, "zeros", "beam_rows", "t", 1e-9),
    "livox": Driver(_LIVOX, "zeros", "flat", "timestamp", 1e-9, time_absolute=True),
    "hesai": Driver(_layout(26, *_IRT), "zeros", "flat", "timestamp", time_absolute=True),
    "robosense_xyzirt": Driver(
        _layout(26, *_IRT), "nan", "beam_columns", "timestamp", time_absolute=True
    ),
    "robosense_xyzif": Driver(_layout(17, _I, ("feature", "u1", 16)), "nan", "beam_columns"),
    "robosense_xyzirtf": Driver(
        _layout(27, *_IRT, ("feature", "u1", 26)),
        "nan",
        "beam_columns",
        "timestamp",
        time_absolute=True,
    ),
    "nebula": Driver(_NEBULA, "dropped", "flat", "time_stamp", 1e-9),
    "gazebo": Driver(_GAZEBO, "inf", "beam_rows", instant=True),
    "gazebo_packed": Driver(_layout(18, *_IR), "inf", "beam_rows", instant=True),
    "realsense": Driver(_layout(20, ("rgb", "<f4", 16)), "dropped", "flat", instant=True),
    "zed": Driver(_layout(16, ("rgb", "<f4", 12)), "nan", "beam_rows", instant=True),
    "depth_image_proc": Driver(_layout(32, ("rgb", "<f4", 16)), "nan", "beam_rows", instant=True),
}
