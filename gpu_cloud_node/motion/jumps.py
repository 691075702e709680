"""Finds the steps of a pose track that no body makes, as when the wheels' driver restarts."""

import numpy as np

# Each pair is for the turn and the travel, in radians and metres.
_LEAST_JUMP = np.array([0.1, 0.1])
_MOST_ACCELERATION = np.array([60.0, 20.0])
_MOST_SPEED = np.array([60.0, 150.0])
_SHORTEST_STEP = 0.02  # s; stamps that are closer may only have been bunched up by their driver
NEIGHBOURS = 16  # steps on each side that show what is usual
_LONGEST_JUMP = 2  # steps: one wrong sample leads away and back


def mend(steps: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Gives each jump among the (N, 6) `steps` its neighbours' velocity, and returns their indices.

    A jump departs from that velocity by more than acceleration can explain, and by far more than
    its neighbours do. So coarse stamps, and poses that are sent several times, are no jumps.
    """
    seconds = seconds[:, None]
    twists, allowed = steps / seconds, _LEAST_JUMP + _MOST_ACCELERATION * seconds**2 / 2
    too_fast = (_lengths(steps) > _MOST_SPEED * np.maximum(seconds, _SHORTEST_STEP)).any(axis=1)
    change = _lengths(twists[1:] - twists[:-1])
    suspect = too_fast.copy()
    suspect[1:] |= (change * seconds[1:] > allowed[1:]).any(axis=1)
    suspect[:-1] |= (change * seconds[:-1] > allowed[:-1]).any(axis=1)

    found = {}
    for index in np.flatnonzero(suspect):
        near = np.arange(max(index - NEIGHBOURS, 0), min(index + NEIGHBOURS + 1, len(steps)))
        near = near[(near != index) & ~too_fast[near]]
        if not len(near):  # nothing is known, so the body stands
            found[index] = np.zeros(6)
            continue
        usual = np.median(twists[near], axis=0)
        scatter = np.sort(_lengths(steps[near] - usual * seconds[near]), axis=0)
        limit = allowed[index] + 3 * scatter[max(len(near) - _LONGEST_JUMP, 0)]
        mended = usual * seconds[index]
        if too_fast[index] or (len(near) > 1 and (_lengths(steps[index] - mended) > limit).any()):
            found[index] = mended
    for index, mended in found.items():
        steps[index] = mended
    return np.array(list(found), np.intp)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    """(..., 2): of the turn, and of the travel."""
    return np.sqrt((vectors * vectors).reshape(*vectors.shape[:-1], 2, 3).sum(axis=-1))
