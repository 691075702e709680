"""Our odometry beside its peers, in one run. Exits with 1 if a target is missed."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

from . import pairs, sequences, simulated, speed

PEERS = "kiss-icp==1.3.0 genz-icp==0.3.2 rko_lio==0.4.0 small_gicp==1.0.1"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.odometry_peers", description=__doc__
    )
    parser.add_argument("--backend", choices=("cuda", "numpy"), default="cuda")
    parser.add_argument("--clouds", type=Path, help="the folder with the real sweeps")
    parser.add_argument("--sequences", type=Path, help="a folder of real ones; see sequences.py")
    parser.add_argument("--alone", action="store_true", help="run those without the peers")
    parser.add_argument("--seeds", type=int, default=3, help="of each simulation; 0 skips them")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="runs at a time")
    parser.add_argument("--timed", type=int, default=60, help="sweeps to time; 0 skips that")
    parser.add_argument("--frames", type=int, default=10_000, help="of the long run; 0 skips it")
    args = parser.parse_args()
    needed = {
        "kiss_icp": args.timed or args.seeds or (args.sequences and not args.alone),
        "genz_icp": args.seeds or (args.sequences and not args.alone),
        "rko_lio": args.seeds,
        "small_gicp": args.timed or args.clouds,
    }
    if not all(find_spec(peer) for peer, is_needed in needed.items() if is_needed):
        sys.exit(f"this benchmark needs its peers: pip install {PEERS}")
    if 0 < args.timed < speed.LEAST_TIMED or 0 < args.frames < 5:
        parser.error(f"--timed has to be at least {speed.LEAST_TIMED}, and --frames 5")
    missed = []
    if args.timed:
        missed += speed.report_speed(args.backend, args.timed)
    if args.frames:
        missed += speed.report_memory(args.backend, args.frames)
    if args.clouds:
        missed += pairs.report_real_pairs(args.backend, args.clouds)
    with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn")) as pool:
        if args.sequences:
            missed += sequences.report_sequences(args.backend, args.sequences, pool, not args.alone)
        if args.seeds:
            missed += simulated.report_simulated(args.backend, args.seeds, pool)
    for target in missed:
        print(f"Missed: {target}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
