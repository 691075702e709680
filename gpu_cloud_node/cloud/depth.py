"""A depth image as a cloud. Its points are made where they are needed, which may be on the GPU.

The arithmetic is depth_image_proc's, in float32. backends/cuda/kernels/depth.cu repeats it.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import CloudError
from .cloud import Cloud, check_size
from .layout import FLOAT32, XYZ, Field, Layout

MILLIMETRE = float(np.float32(0.001))
LEAST_DEPTH = 1e-6  # of a neighbour that counts, which keeps denormals out of the test for edges
_PLAIN = Layout.packed(Field(name, 0, FLOAT32) for name in XYZ)
_COLORED = Layout.packed(Field(name, 0, FLOAT32) for name in (*XYZ, "rgb"))
_FOCAL_LENGTHS = (1e-3, 1e9)  # in pixels; the second also bounds the principal point


class Pinhole(NamedTuple):
    """Focal lengths and the principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def check(self, what: str, reason: str = "malformed") -> None:
        """A focal length may be negative, as some data sets flip an axis that way."""
        least, most = _FOCAL_LENGTHS
        if not all(abs(v) < most for v in self) or min(abs(self.fx), abs(self.fy)) < least:
            numbers = ", ".join(f"{name} {value:g}" for name, value in zip(self._fields, self))
            raise CloudError(f"{what} is not a calibration: {numbers}", reason)

    def edge_steps(self, edge_angle: float) -> tuple[float, float]:
        """How much a surface at this angle to the ray deepens in one column and in one row, as a
        share of its depth."""
        x, y = (min(1 / (abs(f) * math.tan(edge_angle)), 1e9) for f in (self.fx, self.fy))
        return x, y


@dataclass(frozen=True, eq=False)
class DepthCloud(Cloud):
    """`pixels` has the depths, little-endian and without padding, and then any colours."""

    data: np.ndarray = field(  # made at first use
        default=cached_property(lambda self: self.unprojected().data),  # type: ignore[arg-type]
        init=False,
        repr=False,
    )
    pixels: np.ndarray = field(kw_only=True, repr=False)
    pinhole: Pinhole = field(kw_only=True)
    in_metres: bool = field(kw_only=True)  # float32 metres, or else uint16 millimetres
    channels: str = field(kw_only=True)  # of a colour pixel, such as "bgra"; "m" is grey

    is_depth = True

    def __post_init__(self) -> None:
        check_size(self.width, self.height, self.point_step)
        size = self.depth_bytes + len(self) * len(self.channels)
        if self.pixels.shape != (size,):
            raise CloudError(f"{self.width} x {self.height} pixels must be {size} bytes")

    @property
    def payload(self) -> np.ndarray:
        return self.pixels

    @property
    def depth_bytes(self) -> int:
        return len(self) * (4 if self.in_metres else 2)

    @property
    def depths(self) -> np.ndarray:
        depths = self.pixels[: self.depth_bytes].view("<f4" if self.in_metres else "<u2")
        return depths.reshape(self.height, self.width)

    @property
    def scales(self) -> tuple[float, float, float]:
        """What a depth is multiplied by for x, y and z; for x and y, also by the pixel's offset."""
        unit = 1.0 if self.in_metres else MILLIMETRE
        return unit / self.pinhole.fx, unit / self.pinhole.fy, unit

    @property
    def blue_green_red(self) -> tuple[int, ...]:
        """Their places in a colour pixel."""
        return tuple(max(self.channels.find(name), 0) for name in "bgr")

    def unprojected(self, edge_angle: float = 0.0) -> Cloud:
        """The points on the host. A pixel with no depth, or one that hangs at an edge, is NaN."""
        single, shape = np.float32, (self.height, self.width)
        points = np.empty((*shape, len(self.fields)), single)
        across = np.arange(self.width, dtype=single) - single(self.pinhole.cx)
        down = np.arange(self.height, dtype=single)[:, None] - single(self.pinhole.cy)
        with np.errstate(all="ignore"):
            depths = self.depths.astype(single)
            unusable = ~np.isfinite(depths) if self.in_metres else depths == 0
            if edge_angle:
                per_column, per_row = self.pinhole.edge_steps(edge_angle)
                unusable[:, 1:-1] |= _hanging(depths.T, per_column).T
                unusable[1:-1] |= _hanging(depths, per_row)
            np.copyto(depths, single(np.nan), where=unusable)
            for axis, values in enumerate((across * depths, down * depths, depths)):
                np.multiply(values, single(self.scales[axis]), out=points[..., axis])
        if self.channels:
            colors = self.pixels[self.depth_bytes :].reshape(*shape, len(self.channels))
            points[..., 3] = 0
            for place, channel in enumerate(self.blue_green_red, 12):
                points.view(np.uint8)[..., place] = colors[..., channel]
        data, header = points.reshape(-1).view(np.uint8), (self.stamp_ns, self.frame_id)
        return Cloud(data, self.layout, self.width, self.height, *header, False, self.warnings)


def _hanging(depths: np.ndarray, step: float) -> np.ndarray:
    """For all rows but the outer two: whether a pixel lies far behind the one above or below it,
    and far ahead of the other. An object's own edge, or a thin pole, is behind neither."""
    before, centre, after = depths[:-2], depths[1:-1], depths[2:]
    near, far, gap = np.minimum(before, after), np.maximum(before, after), centre * np.float32(step)
    between = (near > np.float32(LEAST_DEPTH)) & (centre > near)
    return between & (centre - near > gap) & (far - centre > gap)


def depth_cloud(
    depth_bytes: np.ndarray, colors: np.ndarray | None, channels: str, **members: Any
) -> DepthCloud:
    """From checked pixels. `members` are the rest of a `DepthCloud`'s."""
    if colors is None:
        return DepthCloud(layout=_PLAIN, pixels=depth_bytes, channels="", **members)
    pixels = np.concatenate((depth_bytes, colors.reshape(-1)))
    return DepthCloud(layout=_COLORED, pixels=pixels, channels=channels, **members)


def cloud_of_arrays(depth: Any, k: Any, color: Any, stamp_ns: int, frame_id: str) -> DepthCloud:
    """Checks what `Cloud.from_depth` is given."""
    try:
        depth, k = np.asarray(depth), np.asarray(k, np.float64)
        color = None if color is None else np.asarray(color)
    except (ValueError, TypeError, RuntimeError) as error:
        raise CloudError(f"depth, k and color must be arrays on the host: {error}") from error
    depth = depth[..., 0] if depth.shape[2:] == (1,) else depth
    if depth.ndim != 2 or not (depth.dtype.kind == "f" or depth.dtype.str[1:] == "u2"):
        raise CloudError(
            f"depth must be (H, W) of uint16 millimetres or float32 metres, not {depth.dtype} of "
            f"shape {depth.shape}",
            "encoding",
        )
    if k.shape not in ((3, 3), (9,)):
        raise CloudError(f"k must be the 3x3 camera matrix, not of shape {k.shape}", "camera_info")
    fx, _, cx, _, fy, cy, *last_row = k.reshape(9).tolist()
    pinhole = Pinhole(fx, fy, cx, cy)
    pinhole.check("k", "camera_info")
    if last_row[:2] != [0, 0]:
        raise CloudError(f"k ends in {last_row}, not [0, 0, 1]; is it transposed?", "camera_info")
    if color is not None and (color.shape != (*depth.shape, 3) or color.dtype != np.uint8):
        raise CloudError(
            f"color must be uint8 of shape {(*depth.shape, 3)}, aligned with the depth, not "
            f"{color.dtype} of shape {color.shape}"
        )
    (height, width), in_metres = depth.shape, depth.dtype.kind == "f"
    check_size(width, height, 1)  # before a conversion allocates
    with np.errstate(all="ignore"):  # float64 may overflow
        plain = np.ascontiguousarray(depth, "<f4" if in_metres else "<u2")
    members = {"width": width, "height": height, "stamp_ns": stamp_ns, "frame_id": frame_id}
    members.update(pinhole=pinhole, in_metres=in_metres)
    return depth_cloud(plain.reshape(-1).view(np.uint8), color, "rgb", **members)
