"""Rebuilds what a lost GPU remembered, from the last picture that it sent to the host."""

import numpy as np

from . import method as m
from .method import PLACE_BITS, Z_BITS, Z_ZERO, Geometry, Picture, Store, View


def refill(store: Store, picture: Picture, view: View, geometry: Geometry) -> None:
    """Every obstacle, drop and free cell comes back. Points on trial and the floor's z do not."""
    rows = picture.rows.view(np.float32).reshape(-1, 4)
    x, y, z = (rows[:, :3].astype(np.float64) - view.corner).T * 1000
    x, y = (
        np.clip(each / geometry.resolution, 0, geometry.side - 1e-6) * (1 << PLACE_BITS)
        for each in (x, y)
    )
    x, y, z, notes = (each.astype(np.int64) for each in (x, y, np.rint(z), rows.view("u4")[:, 3]))
    cells, is_drop = (y >> PLACE_BITS) * geometry.side + (x >> PLACE_BITS), (notes & 1) > 0

    floor = (picture.cells == 0) * np.int32(m.BRIDGED << Z_BITS)
    floor.flat[cells[is_drop]] = (m.EDGE << Z_BITS) + Z_ZERO - m.EDGE_HEIGHT + z[is_drop]
    within = (1 << PLACE_BITS) - 1
    voxels = notes >> m.NOTE_REACH_AT << m.UP_AT | m.SURE << m.STATUS_AT + m.SIGHTS_AT
    voxels |= Z_ZERO - 1 - z << m.DEPTH_AT | (y & within) << PLACE_BITS | x & within
    keys = cells << 5 | notes >> m.NOTE_LAYER_AT & 31
    keys, firsts = np.unique(keys[~is_drop], return_index=True)
    store.load(view.first, floor, keys.astype(np.int32), voxels[~is_drop][firsts])
