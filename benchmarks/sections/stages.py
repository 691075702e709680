"""Where the time goes on the GPU, by CUDA events."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

from gpu_cloud_node.tools.bench.native import Missing
from gpu_cloud_node.tools.bench.timing import rotating
from gpu_cloud_node.tools.bench.workload import JOB, TARGET_FROM_SENSOR, buffers, open_pipeline

from ..context import OUSTER, VELODYNE, XYZI, Context, require_gpu
from ..peers.thrust import Thrust
from ..report import Item, Note, Table

Profile = Callable[[], dict[str, float]]


def stages(context: Context) -> Iterator[Item]:
    require_gpu()
    sweeps = dict(map(context.sweep, (XYZI, OUSTER, VELODYNE)))
    with open_pipeline("cuda", JOB) as pipeline:
        profile = partial(pipeline.profile, transform=TARGET_FROM_SENSOR)
        profiles = {label: rotating(profile, buffers(cloud)) for label, cloud in sweeps.items()}
        yield stage_table(context, "Ours, one launch at a time", profiles)
    try:
        profiles = {
            k: rotating(Thrust(cloud).profile, buffers(cloud)) for k, cloud in sweeps.items()
        }
        yield stage_table(context, "Thrust", profiles)
    except Missing as reason:
        yield Note(f"Thrust is missing: {reason}.")


def stage_table(context: Context, title: str, profiles: dict[str, Profile]) -> Table:
    columns = []
    for profile in profiles.values():
        profile()  # warm-up
        runs = [profile() for _ in range(context.count(50))]
        runs = [{"total": sum(run.values()), **run} for run in runs]
        columns.append({stage: float(median(run[stage] for run in runs)) for stage in runs[0]})
    names = dict.fromkeys(stage for column in columns for stage in column if stage != "total")
    rows = [[stage, *(column.get(stage) for column in columns)] for stage in (*names, "total")]
    return Table(f"{title}. Median ms between CUDA events.", ["Stage", *profiles], rows)
