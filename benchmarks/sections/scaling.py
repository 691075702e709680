"""Time against cloud size and leaf size, back to back and at a sensor's 10 Hz."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from gpu_cloud_node import Cloud
from gpu_cloud_node.tools.bench.native import Missing
from gpu_cloud_node.tools.bench.pcl import PclCloud
from gpu_cloud_node.tools.bench.timing import Call, paced, rotating
from gpu_cloud_node.tools.bench.workload import JOB, LEAF, buffers, processing

from ..checks import check_bytes
from ..context import CUDA, NUMPY, OUSTER, XYZI, Context, pipelines, xyzi
from ..peers.thrust import Thrust
from ..report import Item, Note, Table, Target

POINTS_COLUMN, LEAF_COLUMN = "Points", "Leaf (m)"
SIZES = (100, 300, 1_000, 3_000, 10_000, 100_000, 1_000_000, 10_000_000)
LEAVES = (0.02, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0)

_PERIOD_MS = 100
_PACED_FRAMES = 10
_Row = dict[str, float | int]


def sizes(context: Context) -> Iterator[Item]:
    label, cloud = context.sweep(XYZI)
    points = xyzi(cloud)
    points = points[np.isfinite(points).all(axis=1) & points[:, :3].any(axis=1)]
    rows = []
    for count in (size for size in SIZES if size <= context.max_points):
        clouds = buffers(resampled(points, count))
        with pipelines(JOB, count) as backends:
            ours = {name: processing(pipeline, clouds) for name, pipeline in backends.items()}
            yield from check_bytes(ours, f"{count:,} points")
            rows.append({POINTS_COLUMN: count, **_measure(context, ours, _peers(clouds), True)})
    yield _table(f"Sizes, from {label}: its valid points thinned or repeated. In ms.", rows)
    if f"{CUDA} p50" in rows[0]:
        for pace, suffix in (("back to back", "p50"), ("at 10 Hz", "10 Hz p50")):
            cuda, numpy = f"{CUDA} {suffix}", f"{NUMPY} {suffix}"
            both = [row for row in rows if cuda in row and numpy in row]
            where = break_even([(row[POINTS_COLUMN], row[cuda] / row[numpy]) for row in both])
            yield Note(f"Break-even {pace}: CUDA is faster {where}.")


def leaves(context: Context) -> Iterator[Item]:
    for sweep in (XYZI, OUSTER):
        label, cloud = context.sweep(sweep)
        clouds, rows = buffers(cloud), []
        for leaf in LEAVES:
            with pipelines({**JOB, "voxel.leaf_size": leaf}) as backends:
                ours = {name: processing(pipeline, clouds) for name, pipeline in backends.items()}
                yield from check_bytes(ours, f"{label}, leaf {leaf} m")
                row = {LEAF_COLUMN: leaf, "Points out": len(ours[NUMPY]().cloud)}
                rows.append({**row, **_measure(context, ours, {}, sweep == OUSTER)})
        yield _table(f"Leaves, {label}: in ms.", rows)
        times = [row[f"{CUDA} p50"] for row in rows if f"{CUDA} p50" in row]
        spread = max(times) / min(times) if times else None
        yield Target(f"CUDA's worst leaf over its best, {label}", spread, "at most", 2)


def resampled(points: np.ndarray, count: int) -> Cloud:
    """Fewer points are picked evenly. More repeat the sweep, each time shifted by some 2 cm."""
    if count <= len(points):
        return Cloud.from_numpy(points[np.arange(count) * len(points) // count])
    shifts = np.random.default_rng(0).normal(0, 0.02, (-(-count // len(points)), 1, 4))
    return Cloud.from_numpy((points + shifts.astype(np.float32)).reshape(-1, 4)[:count])


def break_even(ratios: Sequence[tuple[float, float]]) -> str:
    """From (points, CUDA's time over NumPy's) in ascending size, interpolated in logarithms."""
    slower = [place for place, (_, ratio) in enumerate(ratios) if ratio > 1]
    if not slower:
        return "at every size measured"
    if slower[-1] == len(ratios) - 1:
        return "at none of the largest sizes"
    (small, above), (large, below) = np.log(ratios[slower[-1] : slower[-1] + 2])
    return f"from about {np.exp(small + (large - small) * above / (above - below)):,.0f} points"


def _peers(clouds: list[Cloud]) -> dict[str, Call]:
    calls: dict[str, Call] = {}
    with suppress(Missing):  # `peers` gives the reason, and checks their outputs on real sweeps
        inputs = [PclCloud(cloud) for cloud in clouds]
        calls["PCL"] = rotating(partial(PclCloud.filter, leaf=LEAF), inputs)
    with suppress(Missing):
        thrust = Thrust(clouds[0])
        thrust.run(clouds[0])
        calls["Thrust"] = rotating(thrust.run, clouds)
    return calls


def _measure(
    context: Context, ours: Mapping[str, Call], peers: Mapping[str, Call], at_10_hz: bool
) -> _Row:
    row: _Row = {}
    timings = context.time({**ours, **peers}, 0.09)
    for name, call in ours.items():
        row[f"{name} p50"], row[f"{name} p99"] = timings[name].p50, timings[name].p99
        if at_10_hz and timings[name].p50 < _PERIOD_MS:
            slow = paced(call, context.count(_PACED_FRAMES), 1000 / _PERIOD_MS)
            row[f"{name} 10 Hz p50"], row[f"{name} 10 Hz max"] = slow.p50, slow.p99
    return {**row, **{f"{name} p50": timings[name].p50 for name in peers}}


def _table(title: str, rows: list[_Row]) -> Table:
    header = list(dict.fromkeys(name for row in rows for name in row))
    return Table(title, header, [[row.get(name) for name in header] for row in rows])
