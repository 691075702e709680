"""Section by section, what the results should be: slow, plain and independent of the backends."""

import math
from collections import defaultdict

import numpy as np


def xyz_of(array):
    return np.stack([array[name] for name in "xyz"], axis=-1).reshape(-1, 3)


def valid(xyz):
    return np.isfinite(xyz).all(axis=1) & (xyz != 0).any(axis=1)


def moved(xyz, matrix):
    return (xyz.astype(float) @ matrix[:3, :3].T + matrix[:3, 3]).astype(xyz.dtype)


def cells(xyz, leaf):
    kind = xyz.dtype.type
    return np.floor(xyz * (kind(1) / np.broadcast_to(leaf, 3).astype(kind)))


def voxels(xyz, leaf):
    """The point numbers in each voxel, in the order of the voxels' first points."""
    members = defaultdict(list)
    for number, cell in enumerate(cells(xyz, leaf).tolist()):
        if all(-(2**31) <= value < 2**31 for value in cell):
            members[tuple(cell)].append(number)
    return list(members.values())


def means(values, groups):
    values = values.astype(float).tolist()
    return np.array([math.fsum(values[i] for i in group) / len(group) for group in groups])


def centroids(xyz, groups):
    return np.stack([means(axis, groups) for axis in xyz.T], axis=1)


def assert_near(got, exact):
    """Within 1e-5 m or one step of the output type, whichever is larger."""
    assert got.shape == np.shape(exact)
    allowed = np.maximum(1e-5, np.spacing(np.abs(got)))
    assert (np.abs(got.astype(float) - exact) <= allowed).all()


def distances(xyz):
    """Each point's rising distances to all the others."""
    xyz = xyz.astype(float)
    return np.sort(np.linalg.norm(xyz[:, None] - xyz[None], axis=2), axis=1)[:, 1:]
