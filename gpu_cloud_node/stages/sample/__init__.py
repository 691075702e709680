"""Sets points aside for odometry, each with its time. It changes nothing in the output.

It runs before the ground is split off, because the ground fixes height, roll and pitch.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...backends.cuda.graph import Graph
from ...backends.job import BranchJob, Context, Job
from ...backends.numpy.points import Points
from ...backends.stage import CloudStage, Values
from ...cloud import Cloud, Column
from ...cloud.scan import Scan
from ...errors import CloudError
from ..deskew.clock import PointTime
from ..deskew.point_time import find_point_time, time_field

MOST_SAMPLES = 32768


class Samples(NamedTuple):
    rows: np.ndarray  # (N, 4) float32: x, y, z, and seconds from the middle of the sweep
    address: int  # of the same on the GPU, until the next frame; 0 on NumPy
    start: float  # of the sweep, in seconds from the stamp
    end: float
    deskewed: bool


class _Clock(NamedTuple):
    """A point's time is `(value - origin) * unit + shift`; with no column, just `shift`."""

    column: Column | None
    origin: float
    unit: float
    shift: float


class Sample(CloudStage):
    NAME = "sample"
    CONSTANTS = {"MOST_SAMPLES": MOST_SAMPLES}

    def __init__(self, context: Context) -> None:
        self.settings, self.enabled = context.settings, context.request.samples

    def run(self, points: Points) -> None:
        clocks, start, end = point_clocks(
            points.job.scans, self.settings, points.branch_job.stamp_ns
        )
        places = sample(len(points), MOST_SAMPLES)
        index, rows = points.index.take(places), np.empty((len(places), 4), np.float32)
        rows[:, :3] = points.xyz.take(places, axis=1).T
        for scan, first, clock in zip(points.job.scans, points.starts, clocks):
            of_input = np.flatnonzero((index >= first) & (index < first + len(scan.cloud)))
            times = np.zeros(len(of_input))
            if clock.column is not None:
                times[:] = clock.column.of(scan.cloud.rows)[index.take(of_input) - first]
            times = (times - clock.origin) * clock.unit + clock.shift
            in_sweep = np.abs(times) <= end - start  # false for NaN too
            rows[of_input, 3] = np.where(in_sweep, times, 0.0)
        samples = Samples(rows, 0, start, end, _moved(points.job))
        points.branch_job.outcome.for_memory["samples"] = samples

    def launch(self, graph: Graph) -> None:
        memory, (count, returned) = graph.results("samples"), graph.report("SampleCount")
        stage = graph.struct("Sample", on_device=graph.array("samples", size=16 * MOST_SAMPLES))
        graph.launch("sample", graph.points, graph.inputs, stage, count)
        sweep = [0.0, 0.0]

        def prepare(job: Job, branch_job: BranchJob) -> None:
            clocks, sweep[0], sweep[1] = point_clocks(job.scans, self.settings, branch_job.stamp_ns)
            stage.on_host, stage.duration = memory.take(16 * MOST_SAMPLES), sweep[1] - sweep[0]
            for place, (column, *rest) in enumerate(clocks):
                stage.clocks[place] = (column or (0, 0), *rest)

        def hand_over(job: Job, branch_job: BranchJob) -> None:
            size = 16 * returned.rows
            rows = memory.hand_over(size)[:size].view(np.float32).reshape(-1, 4)
            samples = Samples(rows, stage.on_device, sweep[0], sweep[1], _moved(job))
            branch_job.outcome.for_memory["samples"] = samples

        graph.before.append(prepare)
        graph.after.append(hand_over)


def point_clocks(
    scans: Iterable[Scan], settings: Values, stamp_ns: int
) -> tuple[list[_Clock], float, float]:
    """Each input's clock, counting from the middle of the sweep; the sweep's start and end."""
    clocks: list[_Clock] = []
    ends: list[float] = []
    for scan in scans:
        late = (scan.cloud.stamp_ns - stamp_ns) * 1e-9
        try:
            time = _point_time(scan.cloud, settings)
            clocks.append(_Clock(time.column, time.origin, time.unit, late))
            ends += late + time.start, late + time.end
        except CloudError:  # then all its points count as measured at its stamp
            clocks.append(_Clock(None, 0.0, 0.0, late))
            ends.append(late)
    start, end = min(ends), max(ends)
    return [_Clock(*clock[:3], clock.shift - (start + end) / 2) for clock in clocks], start, end


def _point_time(cloud: Cloud, settings: Values) -> PointTime:
    """Times on a clock that disagrees with the stamp still tell how the sweep is skewed."""
    try:
        return find_point_time(cloud, settings)
    except CloudError:
        if not time_field(cloud.layout, settings):
            raise
        return find_point_time(cloud, {**settings, "deskew.time_reference": "sweep_start"})


def sample(count: int, most: int) -> np.ndarray:
    """One row from each of `most` equal runs, at a place that matches no scan pattern."""
    run = np.arange(min(count, most), dtype=np.int64)
    if count <= most:
        return run
    return (run * 65536 + run * 40503 % 65536) * count // (most * 65536)


def _moved(job: Job) -> bool:
    return any("deskew" in values for values in job.front_values)
