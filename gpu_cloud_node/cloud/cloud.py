"""A point cloud in its plain form: little-endian, with no padding between rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from operator import index
from typing import Any

import numpy as np

from ..errors import CloudError
from .layout import (
    MAX_FIELDS,
    XYZ,
    Field,
    Layout,
    check_field_count,
    layout_of_dtype,
    layout_of_fields,
)

MAX_POINTS = 1 << 24  # also keeps a voxel's fixed-point sums within 64 bits
MAX_BYTES = 1 << 30
_ON_GPU = (2, 13)  # DLPack's device types for CUDA's own memory and its managed memory


@dataclass(frozen=True, eq=False)
class Cloud:
    """`width * height` points of `layout` in `data`. Processing never changes `data`."""

    data: np.ndarray
    layout: Layout
    width: int
    height: int = 1
    stamp_ns: int = 0
    frame_id: str = ""
    is_dense: bool = False
    warnings: tuple[str, ...] = ()  # what was wrong with the message, but could be read

    on_device = False  # whether `data` is a CuPy array
    is_depth = False  # whether it is a depth image, whose `data` is made at first use

    def __post_init__(self) -> None:
        data, step = self.data, self.layout.point_step
        check_size(self.width, self.height, step)
        if data.dtype != np.uint8 or data.shape != (len(self) * step,):
            raise CloudError(f"data must be {len(self) * step} bytes in one dimension")
        if not data.flags.c_contiguous:
            raise CloudError("data must be contiguous")

    def __len__(self) -> int:
        return self.width * self.height

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.layout.fields

    @property
    def point_step(self) -> int:
        return self.layout.point_step

    @property
    def row_step(self) -> int:
        return self.width * self.layout.point_step

    @property
    def of_camera(self) -> bool:
        """A camera's own cloud is known by its optical frame."""
        return self.is_depth or "optical" in self.frame_id.lower()

    @property
    def payload(self) -> np.ndarray:
        """The bytes to upload."""
        return self.data

    @property
    def rows(self) -> np.ndarray:
        """The data as (points, point_step) bytes."""
        return self.data.reshape(len(self), self.layout.point_step)

    def to_numpy(self) -> np.ndarray:
        """The points as a structured 1-D array that shares this cloud's memory."""
        if not len(self):
            return np.empty(0, self.layout.dtype)
        return self.data.view(self.layout.dtype)

    def xyz(self) -> np.ndarray:
        """A copy of the coordinates, (N, 3) in their own type."""
        if not self.fields:
            return np.empty((0, 3), np.float32)
        return np.stack([column.of(self.rows) for column in self.layout.xyz], axis=1)

    def to_host(self) -> "Cloud":
        """Itself, or a copy of a cloud that is on the GPU."""
        return self

    def to_msg(self) -> Any:
        """A sensor_msgs/PointCloud2 with a copy of the points."""
        from .message import to_msg

        return to_msg(self.to_host())

    @staticmethod
    def from_depth(
        depth: Any, k: Any, color: Any = None, stamp_ns: int = 0, frame_id: str = ""
    ) -> "Cloud":
        """Wrap a rectified depth image. Its points are depth_image_proc's, in the optical frame.

        depth: (H, W) of uint16 millimetres or float32 metres.
        k: the 3x3 camera matrix.
        color: an aligned (H, W, 3) RGB image, which becomes the field `rgb`.
        """
        from .depth import cloud_of_arrays

        return cloud_of_arrays(depth, k, color, int(stamp_ns), frame_id)

    @classmethod
    def from_dlpack(cls, array: Any, stamp_ns: int = 0, frame_id: str = "") -> "Cloud":
        """Wrap a plain array of CuPy, PyTorch or NumPy, and leave it where it is."""
        if hasattr(array, "__dlpack_device__"):
            if array.__dlpack_device__()[0] in _ON_GPU:
                from .device import device_cloud

                return device_cloud(array, int(stamp_ns), frame_id)
            if not hasattr(array, "__array__") and hasattr(np, "from_dlpack"):  # NumPy 1.23 on
                array = np.from_dlpack(array)
        return cls.from_numpy(array, stamp_ns, frame_id)

    @classmethod
    def from_numpy(cls, points: Any, stamp_ns: int = 0, frame_id: str = "") -> "Cloud":
        """Wrap a structured array, or plain x, y, z[, intensity, column_4, ...] in the last axis.

        With two dimensions of points, it is an organised cloud.
        """
        try:
            points = np.asarray(points)
        except (ValueError, TypeError, RuntimeError) as error:
            advice = "; see Cloud.from_dlpack" if hasattr(points, "__dlpack__") else ""
            raise CloudError(f"not an array of points: {error}{advice}") from error
        if points.dtype.names is None:
            dtype, shape = plain_dtype(points), points.shape[:-1]
            points = np.ascontiguousarray(points, dtype[0]).reshape(-1).view(dtype).reshape(shape)
        if points.ndim not in (1, 2):
            raise CloudError(f"a structured array must have 1 or 2 dimensions, not {points.ndim}")
        layout = layout_of_dtype(points.dtype)
        height, width = points.shape if points.ndim == 2 else (1, len(points))
        check_size(width, height, layout.point_step)
        # Copying as bytes keeps the padding, which a structured copy leaves unset.
        whole = np.ascontiguousarray(points.view(np.dtype((np.void, layout.point_step))))
        data = whole.reshape(-1).view(np.uint8)
        swapped = [f for k, f in enumerate(layout.fields) if not points.dtype[k].base.isnative]
        if swapped:
            data = _swap_bytes(data, layout.point_step, swapped)
        return cls(data, layout, width, height, int(stamp_ns), frame_id)

    @classmethod
    def from_msg(cls, msg: Any) -> "Cloud":
        """Wrap anything with PointCloud2's attributes, without a copy where it is plain."""
        try:
            return cls._from_msg(msg)
        except (AttributeError, TypeError) as error:
            raise CloudError(f"not a PointCloud2: {error}") from error

    @classmethod
    def _from_msg(cls, msg: Any) -> "Cloud":
        width, height, step = index(msg.width), index(msg.height), index(msg.point_step)
        check_field_count(len(msg.fields))
        fields = tuple(
            (str(f.name), index(f.offset), index(f.datatype), index(f.count)) for f in msg.fields
        )
        layout = layout_of_fields(fields, step if fields or width * height else 0)
        check_size(width, height, step)
        data, warnings = _plain_rows(_as_bytes(msg.data), width, height, step, index(msg.row_step))
        if msg.is_bigendian and len(data):
            data = _swap_bytes(data, step, layout.named.values())
        stamp_ns, frame_id = _read_header(getattr(msg, "header", None))
        dense = bool(getattr(msg, "is_dense", False))
        return cls(data, layout, width, height, stamp_ns, frame_id, dense, warnings)


def _read_header(header: Any) -> tuple[int, str]:
    if header is None:
        return 0, ""
    stamp_ns = index(header.stamp.sec) * 1_000_000_000 + index(header.stamp.nanosec)
    return stamp_ns, str(header.frame_id).lstrip("/")


def check_size(width: int, height: int, step: int) -> None:
    count = width * height
    if width < 0 or height < 0:
        raise CloudError(f"width {width} and height {height} must not be negative")
    if count > MAX_POINTS or count * step > MAX_BYTES:
        raise CloudError(
            f"width {width} x height {height} points of {step} bytes exceed the limit of "
            f"{MAX_POINTS} points and {MAX_BYTES} bytes",
            "too_large",
        )
    if count and not step:
        raise CloudError(f"{count} points, but point_step is 0 and there are no fields")


def _as_bytes(data: Any) -> np.ndarray:
    if len(data) > MAX_BYTES:
        raise CloudError(f"{len(data)} bytes of data exceed the limit of {MAX_BYTES}", "too_large")
    try:
        if isinstance(data, np.ndarray):
            return np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        return np.frombuffer(bytes(data) if isinstance(data, list | tuple) else data, np.uint8)
    except (ValueError, BufferError) as error:
        raise CloudError(f"data is not a sequence of bytes: {error}") from error


def _plain_rows(
    data: np.ndarray, width: int, height: int, step: int, row_step: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    row = width * step
    size = row * height
    if len(data) < size:
        raise CloudError(
            f"data is too short: {len(data)} bytes, but {width} x {height} points "
            f"of {step} bytes need {size}"
        )
    if height == 0 and 0 < row <= len(data):
        return data[:0], ("the driver sends points but a height of 0, so its clouds are empty",)
    if size == 0 or row_step == row:
        return data[:size], ()
    if row_step > row and len(data) >= row_step * (height - 1) + row:
        padded = np.lib.stride_tricks.as_strided(data, (height, row), (row_step, 1))
        return np.ascontiguousarray(padded).reshape(-1), ()
    if height > 1 and len(data) > size:
        raise CloudError(
            f"row_step {row_step} fits neither {width} points of {step} bytes nor "
            f"{len(data)} bytes in {height} rows, so the rows cannot be found"
        )
    return data[:size], ("the driver's row_step is wrong; reading rows of width x point_step",)


def _swap_bytes(data: np.ndarray, step: int, fields: Iterable[Field]) -> np.ndarray:
    rows = data.reshape(-1, step)
    order = np.arange(step)
    for field in fields:
        places = np.arange(field.offset, field.offset + field.size)
        order[places] = places.reshape(field.elements, -1)[:, ::-1].ravel()
    return rows.take(order, axis=1).reshape(-1)


def plain_dtype(points: Any) -> np.dtype:
    """Names for the last axis of a plain NumPy or CuPy array."""
    columns = points.shape[-1] if points.ndim in (2, 3) else 0
    if not 3 <= columns <= MAX_FIELDS or points.dtype.kind not in "fiu":
        raise CloudError(
            f"a plain array must be numbers of shape (N, C) or (H, W, C), with C from 3 to "
            f"{MAX_FIELDS}, not {points.dtype} of shape {points.shape}"
        )
    dtype = _named_columns(columns, points.dtype.kind == "f" and points.dtype.itemsize <= 4)
    check_size(points.size // columns, 1, dtype.itemsize)  # before a conversion allocates
    return dtype


@cache
def _named_columns(count: int, single: bool) -> np.dtype:
    names = (*XYZ, "intensity", *(f"column_{number}" for number in range(4, count)))
    return np.dtype([(name, "<f4" if single else "<f8") for name in names[:count]])
