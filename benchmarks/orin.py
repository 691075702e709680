"""Model the least time that a frame takes on an Orin Nano, from its instructions on this GPU.

Jetsons and GeForces run float64 at a sixty-fourth of float32's rate, which a data-centre GPU
hides. Nsight Compute (`ncu`) counts each kernel's instructions. The time is a floor, not a
prediction: it leaves out memory, launches and the host.
"""

import argparse
import csv
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gpu_cloud_node import Cloud, Pipeline, Settings
from gpu_cloud_node.environment import share_path
from gpu_cloud_node.tools.bench.workload import JOB, read_sweep
from gpu_cloud_node.tools.files.pcd import Style, write_pcd

# An Orin Nano has 8 multiprocessors at about 1 GHz. In a cycle each issues 4 warp instructions,
# and does 2 of a warp's 32 float64 operations. A warp pays for one busy lane as for all.
_CYCLES_PER_MS = 8 * 1e6
_CYCLES = {"smsp__inst_executed_pipe_fp64.sum": 32 / 2, "smsp__inst_executed.sum": 1 / 4}
_END = "end_of_case"  # an empty kernel, which parts the cases in the profile
_DRIVE = (0,) * 8 + (1, 2)  # sweeps: it stands until it is localised, and then gains its speed
CASES = ("voxels", "normals", "outliers", "robot", "whole")


def settings_of(case: str, map_file: Path) -> dict[str, Any]:
    robot = Settings.from_yaml(share_path("config/robot.yaml")).changed()
    robot["deskew.source"] = "lidar"
    memories = {
        "localization.map": str(map_file),
        "outputs.names": [*robot["outputs.names"], "grid"],
        "outputs.grid.output.type": "grid",
        "outputs.grid.transform.target_frame": "odom",
        "outputs.grid.ground.mode": "terrain",
    }
    return {
        "voxels": JOB,
        "normals": JOB | {"normals.neighbors": 10},
        "outliers": JOB | {"outliers.mode": "statistical"},
        "robot": robot,
        "whole": robot | memories,
    }[case]


def run_cases(cases: list[str], folder: Path) -> None:
    """Under ncu. The last sweep of each case is profiled."""
    import cupy

    sweeps = [read_sweep(folder / f"ouster_os1_128_{i}.npz") for i in range(3)]
    end = cupy.RawKernel(f'extern "C" __global__ void {_END}() {{}}', _END)
    with TemporaryDirectory() as work:
        map_file = Path(work, "map.pcd")
        with Pipeline({"backend": "numpy", "voxel.leaf_size": 0.1}) as thinning:
            write_pcd(map_file, thinning.process(sweeps[0]).cloud, Style())
        for case in cases:
            with Pipeline(settings_of(case, map_file) | {"backend": "cuda"}) as pipeline:
                for i, which in enumerate(_DRIVE):
                    cloud: Cloud = replace(sweeps[which], stamp_ns=(10 + i) * 10**8)
                    if i == len(_DRIVE) - 1:
                        cupy.cuda.runtime.deviceSynchronize()
                        cupy.cuda.profiler.start()
                    result = pipeline.process(cloud, frames={"base_link": np.eye(4)})
                end((1,), (1,), ())
                cupy.cuda.runtime.deviceSynchronize()
                cupy.cuda.profiler.stop()
                place = result.localization
                if result.errors or (place and place.state != "tracking"):
                    sys.exit(f"{case} is no usual frame: {result.errors or place}")


def profiles(log: Path) -> Iterator[dict[str, Counter[str]]]:
    """For each case: the ms that each kernel takes by each count."""
    kernels: dict[str, Counter[str]] = defaultdict(Counter)
    for row in csv.DictReader(line for line in log.read_text().splitlines() if line[:1] == '"'):
        name, metric = row["Kernel Name"], row["Metric Name"]
        if name != _END:
            count = float(row["Metric Value"].replace(",", ""))
            kernels[name][metric] += count * _CYCLES[metric] / _CYCLES_PER_MS
        elif kernels:
            yield kernels
            kernels = defaultdict(Counter)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.orin", description=__doc__)
    parser.add_argument("clouds", type=Path, help="a folder with ouster_os1_128_{0,1,2}.npz")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--kernels", type=int, default=3, help="how many of the worst to name")
    parser.add_argument("--under-ncu", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.under_ncu:
        return run_cases(args.cases, args.clouds)
    with TemporaryDirectory() as work:
        log = Path(work, "profile.csv")
        ncu = "ncu --profile-from-start off --clock-control none --cache-control none --csv"
        command = [*ncu.split(), "--metrics", ",".join(_CYCLES), "--log-file", str(log)]
        command += [sys.executable, "-m", "benchmarks.orin", "--under-ncu", *sys.argv[1:]]
        subprocess.run(command, check=True)
        print("| Least ms on an Orin Nano | By float64 | By all instructions | Worst kernels |")
        print("|---|---|---|---|")
        for case, kernels in zip(args.cases, profiles(log), strict=True):
            totals = [f"{sum(one[metric] for one in kernels.values()):.2f}" for metric in _CYCLES]
            worst = Counter({name: max(one.values()) for name, one in kernels.items()})
            names = ", ".join(f"`{name}` {ms:.2f}" for name, ms in worst.most_common(args.kernels))
            print(f"| {case} | {' | '.join(totals)} | {names} |")


if __name__ == "__main__":
    main()
