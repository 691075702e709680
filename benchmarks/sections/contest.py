"""Our backends and some peers on one cloud, with every output checked before it is timed."""

from collections.abc import Callable, Generator, Mapping

from gpu_cloud_node.tools.bench.display import Cell
from gpu_cloud_node.tools.bench.native import Missing
from gpu_cloud_node.tools.bench.timing import Call, Timing, once

from ..checks import agreement, check_results
from ..context import CUDA, NUMPY, Context, why_no_gpu
from ..peers.peer import Peer
from ..report import Failure, Item, Note, Table, ratio

PCL = "PCL"
_HEADER = ["", "p50 ms", "p99 ms", "Calls", "vs PCL", "First call ms", "Points out", "Output"]


def contest(
    context: Context, title: str, ours: Mapping[str, Call], peers: Mapping[str, Callable[[], Peer]]
) -> Generator[Item, None, dict[str, Timing]]:
    """Yields the table, and returns the timings of those whose output is right."""
    calls = dict(ours)
    details: dict[str, list[Cell]] = {CUDA: [None, None, "missing"]}
    missing = {} if CUDA in ours else {CUDA: why_no_gpu()}
    labels, wrong = {}, set()
    results = {}
    for name, call in ours.items():
        result, first = once(call)
        results[name] = result
        details[name] = [first, len(result.cloud), "same bytes" if len(ours) > 1 else "reference"]
    for failure in check_results(results, title):  # of the first calls, before any buffer is right
        yield failure
        wrong.add(CUDA)
        details[CUDA][2] = details[NUMPY][2] = "DIFFERENT BYTES"
    for name, prepare in peers.items():
        try:
            peer = prepare()
            result, first = once(peer.call)
        except Missing as reason:
            details[name], missing[name] = [None, None, "missing"], str(reason)
            continue
        points = peer.xyz(result)
        share = agreement(points, peer.expected)
        calls[name], labels[name] = peer.call, f"{name} ({peer.version})" if peer.version else name
        details[name] = [first, len(points), f"{share:.2%} within 1 mm of ours"]
        if share < peer.least_agreement:
            wrong.add(name)
            yield Failure(f"{title}: only {share:.2%} of {name}'s output agrees with ours")

    results.clear()  # held results would keep the pipeline from reusing their buffers
    timings = context.time(calls)
    table, pcl = Table(title, _HEADER), timings[PCL].p50 if PCL in timings else None
    for name, detail in details.items():
        t = timings.get(name)
        figures = [t.p50, t.p99, t.samples, ratio(pcl, t.p50)] if t else [None] * 4
        table.rows.append([labels.get(name, name), *figures, *detail])
    yield table
    if missing:
        yield Note("\n".join(f"- {name} is missing: {why}." for name, why in missing.items()))
    return {name: timing for name, timing in timings.items() if name not in wrong}
