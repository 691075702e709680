"""Image and CameraInfo from their serialized bytes. An image's pixels are a view of those."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..cloud.cloud import check_size
from ..cloud.depth import Pinhole
from ..errors import CloudError
from .cdr import Cursor

DEPTH_ENCODINGS = {"16UC1": 2, "mono16": 2, "32FC1": 4}  # bytes a pixel; REP 118's, and an alias
_COLOR_ENCODINGS = {"rgb8": "rgb", "bgr8": "bgr", "rgba8": "rgba", "bgra8": "bgra", "mono8": "m"}

Size = tuple[int, int]  # across and down


class Image(NamedTuple):
    stamp_ns: int
    frame_id: str
    height: int
    width: int
    encoding: str
    is_bigendian: bool
    step: int  # bytes from one row to the next
    data: np.ndarray

    def depth_bytes(self) -> np.ndarray:
        """Little-endian, and without padding."""
        if self.encoding not in DEPTH_ENCODINGS:
            kind = "a colour image" if self.encoding in _COLOR_ENCODINGS else "not a depth image"
            raise CloudError(
                f"the image's encoding is {self.encoding[:40]!r}, so it is {kind}; a depth topic "
                f"has one of {', '.join(DEPTH_ENCODINGS)}",
                "encoding",
            )
        size = DEPTH_ENCODINGS[self.encoding]
        row = self.width * size
        if self.step == row and len(self.data) == row * self.height and not self.is_bigendian:
            return self.data  # as nearly all drivers send it
        depths = self._pixels(np.dtype(f"{'>' if self.is_bigendian else '<'}u{size}"), 1)
        return np.ascontiguousarray(depths, f"<u{size}").reshape(-1).view(np.uint8)

    def colors(self) -> tuple[np.ndarray, str]:
        """The pixels, and a letter for each of their channels."""
        if (channels := _COLOR_ENCODINGS.get(self.encoding)) is None:
            known = ", ".join(_COLOR_ENCODINGS)
            raise CloudError(f"its encoding is {self.encoding[:40]!r}, not {known}", "encoding")
        return self._pixels(np.dtype(np.uint8), len(channels)), channels

    def _pixels(self, dtype: np.dtype, channels: int) -> np.ndarray:
        check_size(self.width, self.height, 1)
        if not self.width * self.height:
            return np.empty(0, dtype)
        pixel = dtype.itemsize * channels
        row, size = self.width * pixel, f"{self.width} x {self.height} pixels of {self.encoding}"
        # Some drivers leave the step at 0, or give it in pixels.
        step = row if self.step < row and len(self.data) == row * self.height else self.step
        needed = max(step, row) * (self.height - 1) + row
        if len(self.data) < needed:
            raise CloudError(
                f"data is too short: {len(self.data)} bytes, but {size} with a step of "
                f"{self.step} need {needed}"
            )
        if step < row:
            raise CloudError(f"the step is {step}, but {size} have rows of {row} bytes")
        shape, strides = (self.height, self.width, channels), (step, pixel, dtype.itemsize)
        return np.ndarray(shape, dtype, self.data, 0, strides)


class CameraInfo(NamedTuple):
    stamp_ns: int
    frame_id: str
    pinhole: Pinhole  # of the images as they are sent, after the region and the binning
    region: Size  # its width and height before the binning; 0 where that is not given
    binning: Size

    @property
    def calibration(self) -> tuple[Pinhole, Size, Size]:
        return self.pinhole, self.region, self.binning

    def check(self, image: Image, topic: str) -> None:
        """Raises `CloudError` unless it describes images like this one."""
        self.pinhole.check(f"the CameraInfo on {topic}", "camera_info")
        sizes = zip((image.width, image.height), self.region, self.binning)
        # Drivers round a last, partial bin either way.
        if any(whole and abs(size * binning - whole) >= binning for size, whole, binning in sizes):
            width, height = (whole // binning for whole, binning in zip(self.region, self.binning))
            raise CloudError(
                f"the image has {image.width} x {image.height} pixels, but the CameraInfo on "
                f"{topic} describes {width} x {height}; remap that topic to the image's own",
                "camera_info",
            )


def image_of(msg: Any) -> Image:
    """From rclpy's message."""
    stamp, frame_id = msg.header.stamp, msg.header.frame_id.lstrip("/")
    form = msg.height, msg.width, msg.encoding, bool(msg.is_bigendian), msg.step
    pixels = np.frombuffer(msg.data, np.uint8)
    return Image(stamp.sec * 10**9 + stamp.nanosec, frame_id, *form, pixels)


def decode_image(data: Any, ros1: bool) -> Image:
    serialized = data if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
    cursor = Cursor(serialized.data, ros1)
    stamp_ns, frame_id = cursor.header()
    height, width, encoding = cursor.word(), cursor.word(), cursor.string()
    big, step, size = bool(cursor.byte()), cursor.word(), cursor.word()
    cursor.next(size)
    pixels = serialized[cursor.at - size : cursor.at]
    return Image(stamp_ns, frame_id, height, width, encoding, big, step, pixels)


def decode_camera_info(data: Any, ros1: bool) -> CameraInfo:
    """As image_geometry reads it: a rectified image's matrix is P, moved to the region's corner
    and then scaled by the binning. K stands in where a driver leaves P empty."""
    message = bytes(data)
    stamp_ns = Cursor(memoryview(message), ros1).stamp()
    start = bytes(4) if ros1 else message[:4]  # ROS 1 starts with a number that counts up
    return CameraInfo(stamp_ns, *_calibration(start + bytes(8) + message[12:], ros1))


@lru_cache(maxsize=16)
def _calibration(unstamped: bytes, ros1: bool) -> tuple[str, Pinhole, Size, Size]:
    """Cached, since a driver repeats it with every image."""
    cursor = Cursor(memoryview(unstamped), ros1)
    _, frame_id = cursor.header()
    height, width, _model = cursor.word(), cursor.word(), cursor.string()
    _distortion = cursor.doubles(cursor.word())
    k, _rotation, p = cursor.doubles(9), cursor.doubles(9), cursor.doubles(12)
    binning = cursor.word() or 1, cursor.word() or 1
    left, top, region_height, region_width = (cursor.word() for _ in range(4))
    fx, fy, cx, cy = (p[0], p[5], p[2], p[6]) if p[0] else (k[0], k[4], k[2], k[5])
    across, down = 1 / binning[0], 1 / binning[1]
    pinhole = Pinhole(fx * across, fy * down, (cx - left) * across, (cy - top) * down)
    return frame_id, pinhole, (region_width or width, region_height or height), binning
