"""Localisation beside KISS-Matcher and small_gicp. Exits with 1 if a target is missed."""

import argparse
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from . import speed, starts


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.localization", description=__doc__)
    add = parser.add_argument
    add("--backend", choices=("cuda", "numpy"), default="cuda")
    add(
        "--sequences",
        type=Path,
        help="a folder with kitti00/ and balm/, each with clouds/*.pcd, poses.txt and times.txt",
    )
    add("--only", choices=("starts", "speed", "largest"))
    add("--starts", type=int, default=100, help="at most; a third in a changed or wrong map")
    add("--workers", type=int, default=os.cpu_count(), help="maps at a time")
    add("--no-peers", dest="peers", action="store_false")
    args = parser.parse_args()
    if args.peers and not (find_spec("kiss_matcher") and find_spec("small_gicp")):
        sys.exit("pip install kiss-matcher==1.0.2 small_gicp==1.0.1, or pass --no-peers")
    logging.disable(logging.WARNING)
    missed = []
    if args.only in (None, "speed"):
        missed += speed.report(args.backend, args.peers)
    if args.only in (None, "largest"):
        missed += speed.report_largest(args.backend)
    if args.only in (None, "starts"):
        missed += starts.report(args.backend, args.sequences, args.starts, args.peers, args.workers)
    for target in missed:
        print(f"Missed: {target}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
