"""Colour as PCL packs it, in `rgb` or `rgba`, and as the channels of PLY and LAS."""

from typing import Any

import numpy as np

CHANNELS = ("red", "green", "blue")
_PLACES = {"red": 2, "green": 1, "blue": 0, "alpha": 3}  # of each channel's byte in `rgba`

Columns = dict[str, np.ndarray]


def rescaled(columns: Columns, kind: type) -> Columns:
    """The channels on the full scale of an unsigned type, or nothing where there are none.

    Their type does not tell their scale: floats may run to 1 or to 255, and many LAS files hold
    8-bit values. So the scale is the least usual one that holds them all.
    """
    if not all(name in columns and columns[name].ndim == 1 for name in CHANNELS):
        return {}
    values = np.nan_to_num(np.array([columns[name] for name in CHANNELS], np.float64), posinf=0)
    most = values.max(initial=0)
    is_fraction = columns["red"].dtype.kind == "f" and most < 2  # rounding may pass 1
    full, wanted = 1 if is_fraction else 255 if most <= 255 else 65535, np.iinfo(kind).max
    return dict(zip(CHANNELS, np.rint(values * (wanted / full)).clip(0, wanted).astype(kind)))


def pack(channels: Columns) -> Columns:
    """8-bit channels as `rgb`, or with an alpha as `rgba`."""
    colour: Any = sum(values.astype("<u4") << 8 * _PLACES[n] for n, values in channels.items())
    return {"rgba": colour} if "alpha" in channels else {"rgb": colour.view("<f4")}


def with_packed(columns: Columns) -> Columns:
    """With 8-bit channels replaced by `rgb` or `rgba`, which RViz shows and voxels average."""
    channels = {name: columns[name] for name in _PLACES if name in columns}
    if not {*CHANNELS} <= {*channels} or {"rgb", "rgba"} & {*columns}:
        return columns
    if any(values.dtype != np.uint8 or values.ndim > 1 for values in channels.values()):
        return columns
    return {name: values for name, values in columns.items() if name not in channels} | pack(
        channels
    )


def with_channels(columns: Columns) -> Columns:
    """With `rgb` or `rgba` replaced by 8-bit channels, unless their names are taken."""
    result: Columns = {}
    for name, column in columns.items():
        if name in ("rgb", "rgba") and column.itemsize == 4 and column.ndim == 1:
            parts = np.ascontiguousarray(column).view(np.uint8).reshape(-1, 4)
            channels = {one: parts[:, _PLACES[one]] for one in list(_PLACES)[: len(name)]}
            if not {*channels} & {*columns, *result}:
                result.update(channels)
                continue
            there = rescaled(columns, np.uint8)
            if all(np.array_equal(there.get(one, ()), channels[one]) for one in channels):
                continue  # it repeats the channels, as in a PCD that was made from LAS
        result[name] = column
    return result
