"""Which clouds make a frame."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cloud_node.sync.window import Interval, MergeWindow

MS = 10**6


def frames(window, arrivals):
    """Feeds (input, stamp in ms, arrival in s). The frames, with each cloud as its stamp."""
    closed = []
    for index, stamp_ms, now in [*arrivals, (None, None, 1e9)]:
        closed += iter(lambda now=now: window.pop(now), None)
        if index is not None:
            window.add(index, Interval(round(stamp_ms * MS), now), stamp_ms)
            closed += iter(lambda now=now: window.pop(now), None)
    assert not len(window)
    return [group.items for group in closed]


@given(st.data(), st.integers(2, 8))
def test_any_order_of_arrival_gives_each_period_its_own_frame(data, inputs):
    phases = data.draw(st.lists(st.integers(0, 10), min_size=inputs, max_size=inputs))
    lost = data.draw(st.sets(st.tuples(st.integers(0, inputs - 1), st.integers(2, 5)), max_size=4))
    expected = [
        [None if (i, sweep) in lost else 100 * sweep + phase for i, phase in enumerate(phases)]
        for sweep in range(6)
    ]
    queues = [[frame[i] for frame in expected if frame[i] is not None] for i in range(inputs)]
    turns = data.draw(st.permutations([i for i, queue in enumerate(queues) for _ in queue]))
    arrivals = [(i, queues[i].pop(0), 0.0) for i in turns]
    expected = [frame for frame in expected if frame != [None] * inputs]
    assert frames(MergeWindow(inputs, 10.0), arrivals) == expected


def test_a_frame_waits_for_exactly_the_window():
    window = MergeWindow(3, 0.04)
    window.add(1, Interval(0, 1.0), "b")
    window.add(0, Interval(0, 1.03), "a")
    assert (window.deadline, window.pop(1.039)) == (pytest.approx(1.04), None)
    assert window.pop(1.04).items == ["a", "b", None]
    assert window.deadline is None


def test_a_late_cloud_is_refused_and_does_not_join_the_next_frame():
    arrivals = [(0, 0, 0.0), (1, 5, 0.08), (0, 100, 0.1), (1, 105, 0.11)]
    assert frames(MergeWindow(2, 0.04), arrivals) == [[0, None], [100, 105]]


def test_free_running_sensors_pair_with_the_nearer_sweep():
    stamps = sorted([(100 * k, 0) for k in range(3)] + [(100 * k + 70, 1) for k in range(2)])
    arrivals = [(index, stamp, stamp / 1000) for stamp, index in stamps]
    assert frames(MergeWindow(2, 0.05), arrivals) == [[0, None], [100, 70], [200, 170]]


@pytest.mark.parametrize("inputs", [2, 4, 5])
def test_sensors_locked_to_even_phases_stay_together_despite_jitter(inputs):
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, 20 * inputs)
    stamps = (np.arange(20 * inputs) * 100 / inputs + jitter).tolist()
    arrivals = [(k % inputs, stamp, stamp / 1000) for k, stamp in enumerate(stamps)]
    assert frames(MergeWindow(inputs, 0.1), arrivals) == np.reshape(stamps, (20, -1)).tolist()


def test_fast_sensors_do_not_pair_across_periods():
    arrivals = [(0, 0, 0), (1, 0, 0), (0, 25, 0), (0, 50, 0), (1, 50, 0)]
    assert frames(MergeWindow(2, 0.05), arrivals) == [[0, 0], [25, None], [50, 50]]


def test_stamps_that_come_again_are_not_late():
    arrivals = [(0, 0, 0.0), (0, 100, 0.1), (1, 100, 0.1), (0, 0, 1.0), (1, 0, 1.0)]
    assert frames(MergeWindow(2, 0.05), arrivals) == [[0, None], [100, 100], [0, 0]]
