"""`gpu_cloud doctor`: checks the machine, and prints the fix for each failure."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np

from .finding import Finding
from .gpu import check_gpu
from .ros import judge_numpy, judge_ros, ros_facts
from .transport import free_shared_memory, judge_profile, judge_shared_memory, judge_sockets


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", type=int, default=0, help="the GPU's number (default: 0)")
    parser.add_argument("--require-gpu", action="store_true", help="fail where there is no GPU")
    parser.epilog = "Exits with 1 if a check fails. Warnings, no GPU and no ROS are not failures."


def run(args: argparse.Namespace) -> int:
    levels: Counter[str] = Counter()
    for finding in _findings(args):
        levels[finding.level] += 1
        print(f"{finding.level:<5} {finding.check:<12} {finding.detail}", flush=True)
        if finding.fix:
            print(f"{'':<18} fix: {finding.fix}", flush=True)
    print(f"\nfailures: {levels['FAIL']}, warnings: {levels['warn']}")
    return int(levels["FAIL"] > 0)


def _findings(args: argparse.Namespace) -> Iterator[Finding]:
    yield from check_gpu(args.device, args.require_gpu)
    ros = ros_facts()
    rmw = ros.get("rmw", "")
    yield judge_numpy(np.__version__, ros)
    yield judge_ros(ros)
    yield judge_profile(os.environ, rmw, ros["distro"])
    yield judge_sockets(rmw=rmw)
    yield judge_shared_memory(free_shared_memory(), rmw)
